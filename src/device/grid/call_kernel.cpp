#include "core/error.h"
#include "device/grid/kernels.h"

namespace proa::grid {

std::unique_ptr<Kernel> compile_call(const Accelerator& device, const Call& /*call*/) {
  fail(ErrorKind::NotImplemented, "{} runs no calls", device.name());
}

}  // namespace proa::grid
