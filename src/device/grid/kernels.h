// Every step of a plan as source for a grid of threads, which any plugin can compile.
//
// The source is the same for all plugins and devices. It holds no size but as a choice among a few
// variants. A buffer is a device's address, unless LoopNest::is_number says otherwise: it is
// then the host's, with room for two elements.
#pragma once

#include "device/accelerator.h"

namespace proa::grid {

std::unique_ptr<Kernel> compile_nest(const Accelerator& device, const LoopNest& nest);
/// By the plugin's library, a generated kernel or the host, whichever is first to take it.
std::unique_ptr<Kernel> compile_call(const Accelerator& device, const Call& call);

}  // namespace proa::grid
