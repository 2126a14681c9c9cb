#include "core/error.h"
#include "device/grid/kernels.h"

namespace proa::grid {

std::unique_ptr<Kernel> compile_nest(const Accelerator& device, const LoopNest& /*nest*/) {
  fail(ErrorKind::NotImplemented, "{} runs no loop nests", device.name());
}

}  // namespace proa::grid
