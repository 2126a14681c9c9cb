#include "ops/linalg.h"

#include "ops/check.h"
#include "ops/op.h"

namespace proa::ops {
namespace {

Value transposed(const Value& x) { return prim::move_axis(x, x.rank() - 1, x.rank() - 2); }

/// `x` by a matrix `y`. Folding the other axes of `x` into its rows makes it one large product, and
/// spares the gradient of `y` a sum over the batch.
Value rows_by_matrix(const Value& x, const Value& y) {
  Shape shape(x.shape().begin(), x.shape().end() - 1);
  const Value rows = prim::reshape(x, {product(shape), x.dim(-1)});
  shape.push_back(y.dim(1));
  return prim::reshape(prim::matmul(rows, y), shape);
}

}  // namespace

Value matmul(const Value& x, const Value& y, bool transpose_x, bool transpose_y) {
  require(x.rank() > 0 && y.rank() > 0, "x and y must have at least 1 axis, got shapes {} and {}",
          x.shape(), y.shape());
  check_same_dtype("x", x, "y", y);
  if (x.dtype() == DType::Bool) fail(ErrorKind::Runtime, "x must have a numeric dtype, got bool");
  const Value a = transpose_x && x.rank() > 1 ? transposed(x) : x;
  const Value b = y.rank() == 1 ? prim::unsqueeze(y, 1) : transpose_y ? transposed(y) : y;
  require(a.dim(-1) == b.dim(-2), "x has {} columns but y has {} rows, given shapes {} and {}",
          a.dim(-1), b.dim(-2), x.shape(), y.shape());
  if (b.rank() == 2) {
    const Value out = rows_by_matrix(a, b);
    return y.rank() == 1 ? prim::squeeze(out, {out.rank() - 1}) : out;
  }
  if (x.rank() > 1) return prim::matmul(a, b);
  return prim::squeeze(prim::matmul(prim::unsqueeze(a, 0), b), {b.rank() - 2});
}
PROA_OP(matmul,
        "matmul linalg.matmul(x|input, y|other, transpose_x=False, transpose_y=False, name=None, "
        "*, out=None)",
        "The matrix product over the last two axes; the others broadcast. A vector is a row on "
        "the left and a column on the right.",
        kMethod);

}  // namespace proa::ops
