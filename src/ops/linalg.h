// Products of vectors and matrices.
#pragma once

#include "graph/prim.h"

namespace proa::ops {

/// These three take the last two axes as matrices.
Shape batch_of(const Value& x);
Value transposed(const Value& x);
inline Value adjoint(const Value& x) { return prim::conj(transposed(x)); }

/// NumPy's matmul, with its checks: a vector is a row on the left and a column on the right.
Value matmul(const Value& x, const Value& y, bool transpose_x = false, bool transpose_y = false);

}  // namespace proa::ops
