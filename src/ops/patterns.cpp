// Matrices with a structure, and lists of pairs and tuples.
#include "ops/gather.h"
#include "ops/indexing.h"
#include "ops/manipulation.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

using prim::positions;
using prim::select;

Value with_diagonal(const Value& x, const Value& y, const Dim& offset, int64_t axis1,
                    int64_t axis2) {
  check_same_dtype("x", x, "y", y);
  const Shape shape = diagonal(x, offset, axis1, axis2).shape();
  // Paddle saves a vector as a matrix of one row.
  const Value line =
      prim::reshape(checked_expand("y", y, x.rank() == 2 ? Shape{1, shape[0]} : shape), shape);
  const Ints axes = checked_axes("the axes", {axis1, axis2}, x.rank());
  // Each element of the line stands in the row that it is to be in.
  const Dim rows = x.dim(axes[0]), first = min(max(-offset, 0), rows);
  const Dims none(x.rank() - 2, 0);
  const Value by_row = prim::pad(line, spliced({first}, 0, 0, none),
                                 spliced({rows - first - line.dim(-1)}, 0, 0, none));
  const Value moved =
      prim::move_axis(by_row, line.rank() - 1, axes[0] - (axes[1] < axes[0] ? 1 : 0));
  return select(positions(x.shape(), axes[1]) - positions(x.shape(), axes[0]) == offset,
                prim::unsqueeze(moved, axes[1]), x);
}
PROA_OP(with_diagonal,
        "diagonal_scatter(x|input, y|src, offset=0, axis1|dim1=0, axis2|dim2=1, name=None)",
        "`x` with `y` in the places that `diagonal` reads.", kMethod);
PROA_OP(with_diagonal,
        "Tensor.fill_diagonal_tensor _C_ops.fill_diagonal_tensor(x, y, offset=0, dim1=0, dim2=1, "
        "name=None)",
        "`diagonal_scatter`.", kInPlace);

Value diag_embed(const Value& input, int64_t offset, int64_t dim1, int64_t dim2) {
  check_rank("input", input, 1, INT64_MAX);
  const Ints axes = checked_axes("[dim1, dim2]", {dim1, dim2}, input.rank() + 1);
  Shape shape = spliced(input.shape(), input.rank() - 1, input.rank(), {});
  for (const int64_t axis : {std::min(axes[0], axes[1]), std::max(axes[0], axes[1])}) {
    shape = spliced(shape, axis, axis, {input.dim(-1) + max(offset, -Dim(offset))});
  }
  return with_diagonal(prim::full(shape, 0, input.dtype()), input, offset, dim1, dim2);
}
PROA_OP(diag_embed, "diag_embed _C_ops.diag_embed(input, offset=0, dim1=-2, dim2=-1)",
        "Square matrices along `dim1` and `dim2`, with the last axis of `input` on a diagonal.",
        kMethod);

Value diagflat(const Value& x, int64_t offset) { return diag_embed(ravel(x), offset, 0, 1); }
PROA_OP(diagflat, "diagflat(x|input, offset=0, name=None)",
        "The square matrix with all the elements of `x` on a diagonal.", kMethod);

Value fill_diagonal(const Value& x, const Operand& value, const Dim& offset, bool wrap) {
  check_rank("x", x, 2, INT64_MAX);
  const Shape& shape = x.shape();
  require(x.rank() == 2 || guard_same(shape, Shape(x.rank(), x.dim(0))),
          "x of over two axes must have equal sizes, got shape {}", shape);
  const Value row = wrap ? positions(shape, 0) % (x.dim(-1) + 1) : positions(shape, 0);
  Value chosen = (row < x.dim(-1)) & (positions(shape, x.rank() - 1) - row == offset);
  for (int64_t axis = 1; axis < x.rank() - 1; ++axis)
    chosen = chosen & (positions(shape, axis) == row);
  return select(chosen, as_scalar("value", value, x.dtype()), x);
}
PROA_OP(fill_diagonal,
        "Tensor.fill_diagonal _C_ops.fill_diagonal(x, value|fill_value, offset=0, wrap=False, "
        "name=None)",
        "`x` with `value` on a diagonal of its first square of rows. With `wrap`, a tall matrix "
        "skips a row after each square and starts again.",
        kInPlace);

/// The rows of a lower triangle are empty, then grow by one each, and then are whole. An upper
/// triangle is a lower one, read from its end.
template <bool kUpper>
Value triangle_indices(const Dim& rows, const std::optional<Dim>& col, const Dim& offset,
                       DType dtype) {
  require(is_integer(dtype), "dtype must be an integer dtype, got {}", dtype);
  const Dim columns = col.value_or(rows);
  check_sizes("the matrix", {rows, columns});
  const Dim near = min(max(offset, -rows), columns), edge = kUpper ? columns - rows - near : near;
  const Dim empty = max(-edge, 0), shortest = min(max(edge, 0) + 1, columns);
  const Dim growing = min(columns - shortest, rows - empty);
  const Dim within = growing * (2 * shortest + growing - 1) / 2;
  const Dim count = within + (rows - empty - growing) * columns;

  const Value at = kUpper ? (count - 1) - prim::iota(count) : prim::iota(count);
  const auto start_of = [&](const Value& n) { return n * (n + (2 * shortest - 1)) / 2; };
  const Value slope = prim::size_value(2 * shortest - 1, DType::Float64);
  const Value root = prim::sqrt(slope * slope + prim::cast(at, DType::Float64) * 8);
  // Rounding moves the root by far less than the quarter of a row that is added.
  const Value guess = prim::cast((root - slope) * 0.5 + 0.25, DType::Int64);
  const Value line = select(start_of(guess) > at, guess - 1, guess);
  const Value whole = (at - within) / max(columns, 1);
  Values both{select(at < within, line, whole + growing) + empty,
              at - select(at < within, start_of(line), whole * columns + within)};
  if (kUpper) both = {(rows - 1) - both[0], (columns - 1) - both[1]};
  for (Value& each : both) each = prim::unsqueeze(prim::cast(each, dtype), 0);
  return prim::concat(both, 0);
}
PROA_OP(triangle_indices<false>,
        "tril_indices _C_ops.tril_indices(row|rows, col|cols, offset=0, dtype='int64', "
        "device|place=None)",
        "The rows and the columns of the elements that `tril` keeps.");
PROA_OP(
    triangle_indices<true>,
    "triu_indices _C_ops.triu_indices(row, col=None, offset=0, dtype='int64', device|place=None)",
    "The rows and the columns of the elements that `triu` keeps.");

Value block_diag(Values inputs) {
  Dim before = 0, after = 0;
  for (Value& block : inputs) {
    check_rank("each of inputs", block, 0, 2);
    block = with_rank(block, 2);
    after += block.dim(1);
  }
  for (Value& block : inputs) {
    const Dim width = block.dim(1);
    after = after - width;
    block = prim::pad(block, {0, before}, {0, after});
    before += width;
  }
  return concat(inputs, 0);
}
PROA_OP(block_diag, "block_diag(inputs, name=None)",
        "The matrix with `inputs` along its diagonal, and zeros elsewhere. A vector is a row.");

Value vander(const Value& x, const std::optional<Dim>& n, bool increasing) {
  check_rank("x", x, 1);
  const Shape shape{x.dim(0), n.value_or(x.dim(0))};
  require(shape[1] >= 0, "n must not be negative, got {}", shape[1]);
  const Value factors = select(positions(shape, 1) == 0, 1, prim::unsqueeze(x, 1));
  const Value powers = prim::scan(factors, Combine::Product, 1);
  return increasing ? powers : prim::flip(powers, {1});
}
PROA_OP(vander, "vander(x, n|N=None, increasing=False, name=None)",
        "The first `n` powers of each element of `x`, as a row.", kMethod);

Value cartesian_prod(Values x) {
  Shape grid;
  for (const Value& vector : x) {
    check_rank("each of x", vector, 1);
    grid.push_back(vector.dim(0));
  }
  const int64_t rank = std::ssize(x);
  if (rank == 1) return x[0];
  for (const int64_t axis : all_axes(rank)) {
    x[axis] = prim::expand(prim::move_axis(with_rank(x[axis], rank), rank - 1, axis), grid);
  }
  return prim::reshape(stack(x, rank), {product(grid), rank});
}
PROA_OP(cartesian_prod, "cartesian_prod(x, name=None)",
        "Each way to take one element from each vector, as a row. A lone vector stays one.");

Value combinations(const Value& x, int64_t r, bool with_replacement) {
  if (x.rank() != 1) fail(ErrorKind::Type, "x must be a vector, got shape {}", x.shape());
  require(r >= 0 && r <= 64, "r must be from 0 to 64, got {}", r);
  if (r == 0) return prim::full({0}, 0, x.dtype());
  const Value places = prim::iota(x.dim(0));
  Values columns{places};
  while (std::ssize(columns) < r) {
    const Value last = prim::unsqueeze(columns.back(), 1);
    const Values longer = nonzero(with_replacement ? last <= places : last < places, true).values;
    for (Value& column : columns) column = pick(column, 0, {longer[0]});
    columns.push_back(longer[1]);
  }
  return pick(x, 0, {stack(columns, 1)});
}
PROA_OP(combinations, "combinations(x|input, r=2, with_replacement=False, name=None)",
        "Each way to choose `r` elements of a vector, as a row.", kMethod);

}  // namespace
}  // namespace proa::ops
