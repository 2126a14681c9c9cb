// The steps of a plan that need no kernel.
#pragma once

#include "device/device.h"
#include "graph/primitives.h"

namespace proa {

bool is_host_step(const Step& step);
/// Null for a ReadSize, which the executor attends to.
std::unique_ptr<Launch> bind_host_step(const Call& call, const Ints& symbols, const Device& device);
const ReadSize* size_read_by(const Step& step);

}  // namespace proa
