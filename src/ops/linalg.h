// Products of vectors and matrices.
#pragma once

#include "graph/value.h"

namespace proa::ops {

/// NumPy's matmul, with its checks: a vector is a row on the left and a column on the right.
Value matmul(const Value& x, const Value& y, bool transpose_x = false, bool transpose_y = false);

}  // namespace proa::ops
