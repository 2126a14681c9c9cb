// A weight that is computed from another, such as a rounded one, or integers from their bits.
#pragma once

#include "device/device.h"

namespace proa {

/// For a call that has a recipe. What that makes is never kept: its forms are forms of `source`.
std::unique_ptr<Kernel> compile_with_recipe(const Call& call, Weight& source, Device& device);

}  // namespace proa
