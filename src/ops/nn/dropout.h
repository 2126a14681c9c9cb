// Dropout, for the ops that are written in it.
#pragma once

#include "ops/argument.h"

namespace proa::ops {

/// Float32 or float64 `x`, with each element zeroed with chance `p` and the rest scaled to keep the
/// mean. One draw is made for each element of `mask_shape`, which broadcasts to `x`.
Value dropped(const Value& x, const Operand& p, const Shape& mask_shape, const Seed& seed);

}  // namespace proa::ops
