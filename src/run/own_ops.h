// The few ops that the runtime itself calls.
#pragma once

#include "run/tensor.h"

namespace proa {

/// Runs a kernel that copies `source` into the elements of `target`. Nothing is recorded.
void copy_elements(const Tensor& target, const Tensor& source);
/// Adds `addend` to `total` in place, in a step that no other thread interrupts.
void accumulate(const Tensor& total, const Tensor& addend);
void accumulate_rows(const Tensor& total, const Rows& rows);

// These are recorded like any op.

Tensor added(const Tensor& a, const Tensor& b);
/// `x` itself if it has that dtype.
Tensor converted(const Tensor& x, DType dtype);
/// The same values, covering a storage that nothing else aliases.
Tensor own_copy(const Tensor& x);
/// `x` itself if its strides are row-major, and otherwise a copy that is so in memory too.
Tensor contiguous(const Tensor& x);
/// The values of `base`, with those that `view` aliases replaced by `value`.
Tensor with_view_replaced(const Tensor& base, const Tensor& view, const Tensor& value);
/// The values of `view`, read from `base`.
Tensor view_read_again(const Tensor& base, const Tensor& view);
/// A view of the storage of `x`, whose first element is `offset` bytes into it.
Tensor strided_view(const Tensor& x, IntSpan shape, IntSpan strides, int64_t offset);

/// A view of the bytes of `x` as another dtype, which changes the last size. It has no history.
Tensor reinterpreted(const Tensor& x, DType dtype);

}  // namespace proa
