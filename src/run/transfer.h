// Tensors on their way between devices.
#pragma once

#include "run/tensor.h"

namespace proa {

/// `x` itself if it is on the device, and otherwise a copy there, through which gradients flow.
/// Unless it `waits`, a page-locked `x` must not be written until the device has done the copy.
Tensor moved_to(const Tensor& x, Device& device, bool waits = true);
/// A copy in host memory that the accelerator reads at full speed. Gradients flow through it too.
Tensor page_locked(const Tensor& x, Device& accelerator);

}  // namespace proa
