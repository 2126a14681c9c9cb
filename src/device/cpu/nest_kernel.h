// A loop nest's code, and its division among threads.
#pragma once

#include "device/device.h"

namespace proa::cpu {

std::unique_ptr<Kernel> compile_nest(const LoopNest& nest);

}  // namespace proa::cpu
