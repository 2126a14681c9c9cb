// The Suppress call.
#pragma once

#include "device/cpu/calls.h"
#include "graph/suppress.h"

namespace proa::cpu {

std::unique_ptr<Launch> bind(const Suppress& suppress, Operands operands, const BoundView& result);

}  // namespace proa::cpu
