// Shares the items of an Extern among the threads.
#pragma once

#include "device/cpu/calls.h"
#include "graph/extern.h"

namespace proa::cpu {

std::unique_ptr<Launch> bind(const Extern& function, Operands operands, const BoundView& result);

}  // namespace proa::cpu
