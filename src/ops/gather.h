// Reading and writing the places that integer tensors name. Indices are int64 and already checked.
#pragma once

#include "ops/check.h"

namespace proa::ops {

/// x[:, :, i, j] in NumPy's terms: `indices` name places along the axes from `first` on, and the
/// shape that they broadcast to takes the place of those axes.
Value pick(const Value& x, int64_t first, const Values& indices);
/// The reverse of `pick`: combines `updates`, broadcast to what that would give, into `x`.
Value place(const Value& x, int64_t first, const Values& indices, const Value& updates,
            Combine combine);
/// How often each number below `size` is in the vector `indices`.
Value tally(const Value& indices, const Dim& size);

}  // namespace proa::ops
