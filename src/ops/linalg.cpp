#include "ops/linalg.h"

#include "ops/arithmetic.h"
#include "ops/manipulation.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/reduction.h"
#include "ops/views.h"

namespace proa::ops {

Shape batch_of(const Value& x) { return {x.shape().begin(), x.shape().end() - 2}; }

Value transposed(const Value& x) { return prim::move_axis(x, x.rank() - 1, x.rank() - 2); }

namespace {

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
  if (x.dtype() != y.dtype() && (is_complex(x.dtype()) || is_complex(y.dtype()))) {
    const Promoted both = promote(x, y);
    return matmul(both.x, both.y, transpose_x, transpose_y);
  }
  check_same_dtype("x", x, "y", y);
  check_numeric("x", x);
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
        "matmul linalg.matmul _C_ops.matmul(x|input, y|other, transpose_x=False, "
        "transpose_y=False, name=None, "
        "*, out=None)",
        "The matrix product over the last two axes; the others broadcast. A vector is a row on "
        "the left and a column on the right."
        R"(

>>> paddle.matmul(paddle.ones([5, 2, 3]), paddle.ones([4, 3]), transpose_y=True).shape
paddle.Size([5, 2, 4])
)",
        kMethod | kKeepsLod);

namespace {

Value mm(const Value& input, const Value& mat2) { return matmul(input, mat2); }
PROA_OP(mm, "mm(input, mat2, name=None)", "`matmul`, with nothing transposed.", kMethod);

Value bmm(const Value& x, const Value& y) {
  check_rank("x", x, 3);
  check_rank("y", y, 3);
  require(x.dim(0) == y.dim(0), "x and y must have one batch size, got shapes {} and {}", x.shape(),
          y.shape());
  return matmul(x, y);
}
PROA_OP(bmm, "bmm _C_ops.bmm(x|input, y|mat2, name=None, *, out=None)",
        "The products of two equal batches of matrices.", kMethod);

Value mv(const Value& x, const Value& vec) {
  check_rank("x", x, 2);
  check_rank("vec", vec, 1);
  return matmul(x, vec);
}
PROA_OP(mv, "mv _C_ops.mv(x, vec, name=None)", "The product of a matrix and a vector.", kMethod);

template <int64_t kRank>
Value addmm(const Value& input, const Value& x, const Value& y, const Operand& beta,
            const Operand& alpha) {
  check_rank("x", x, kRank);
  check_rank("y", y, kRank);
  check_same_dtype("x", x, "y", y);
  check_same_dtype("input", input, "x", x);
  const Value product = matmul(prim::widen(x), prim::widen(y));
  const Value base = checked_expand("input", prim::widen(input), product.shape());
  const Value weight = as_scalar("beta", beta, product.dtype());
  const Value scaled = product * as_scalar("alpha", alpha, product.dtype());
  return prim::cast(prim::select(weight == 0, 0, base * weight) + scaled, x.dtype());
}
PROA_OP(addmm<2>, "addmm _C_ops.addmm(input, x, y, beta=1.0, alpha=1.0, name=None)",
        "beta * input + alpha * (x @ y). With a `beta` of 0, NaN in `input` does not count.",
        kMethod | kInPlace);
PROA_OP(addmm<3>,
        "baddbmm _C_ops.baddbmm(input, x|batch1, y|batch2, beta=1.0, alpha=1.0, name=None)",
        "`addmm` for batches of matrices.", kMethod | kInPlace);

Value dot(const Value& x, const Value& y) {
  check_same_dtype("x", x, "y", y);
  check_numeric("x", x);
  check_rank("x", x, 1, 2);
  require(guard_same(x.shape(), y.shape()), "x and y must have one shape, got {} and {}", x.shape(),
          y.shape());
  const Ints last{x.rank() - 1};
  const Value total = prim::sum(prim::widen(x) * prim::widen(y), last);
  return prim::cast(prim::squeeze(total, last), x.dtype());
}
PROA_OP(dot, "dot _C_ops.dot(x|input, y|other, name=None, *, out=None)",
        "The sum of x * y for two vectors, or for each row of two matrices.", kMethod);

Value inner(const Value& x, const Value& y) {
  if (x.rank() == 0 || y.rank() == 0) return multiply(x, y);
  if (x.dim(-1).is(1) != y.dim(-1).is(1) && (x.numel().is(1) || y.numel().is(1)))
    return multiply(x, y);
  require(x.dim(-1) == y.dim(-1), "x and y must have one last size, got shapes {} and {}",
          x.shape(), y.shape());
  const Shape rows(y.shape().begin(), y.shape().end() - 1);
  const Value out = matmul(x, prim::reshape(y, {product(rows), y.dim(-1)}), false, true);
  return prim::reshape(out, spliced(x.shape(), x.rank() - 1, x.rank(), rows));
}
PROA_OP(
    inner, "inner(x|input, y|other, name=None)",
    "Sums of products over the last axes, for each row of `x` with each row of `y`. A 0-d "
    "operand multiplies the other, as does a lone element that fits no row. Nothing is conjugated.",
    kMethod);

Value outer(const Value& x, const Value& y) {
  return multiply(prim::unsqueeze(ravel(x), 1), ravel(y));
}
PROA_OP(outer, "outer ger(x|input, y|vec2, name=None, *, out=None)",
        "The matrix of each element of `x` times each element of `y`.", kMethod);

Value kron(const Value& x, const Value& y) {
  check_same_dtype("x", x, "y", y);
  const int64_t rank = std::max(x.rank(), y.rank());
  const Value blocks = with_rank(x, rank);
  const Value block = with_rank(y, rank);
  Shape coarse;
  Shape fine;
  Shape shape;
  for (const int64_t axis : all_axes(rank)) {
    coarse.insert(coarse.end(), {blocks.dim(axis), 1});
    fine.insert(fine.end(), {1, block.dim(axis)});
    shape.push_back(blocks.dim(axis) * block.dim(axis));
  }
  return prim::reshape(multiply(prim::reshape(x, coarse), prim::reshape(y, fine)), shape);
}
PROA_OP(kron, "kron _C_ops.kron(x, y, name=None)",
        "The Kronecker product: one copy of `y`, scaled, for each element of `x`.", kMethod);

int64_t first_axis_of_three(const Value& x) {
  for (const int64_t axis : all_axes(x.rank())) {
    if (guard(x.dim(axis) == 3)) return axis;
  }
  fail(ErrorKind::Value, "x needs an axis of size 3, got shape {}", x.shape());
}

Value cross(const Value& x, const Value& y, std::optional<int64_t> axis) {
  constexpr int64_t kUnnamed = 9;
  check_same_dtype("x", x, "y", y);
  check_numeric("x", x);
  require(guard_same(x.shape(), y.shape()), "x and y must have one shape, got {} and {}", x.shape(),
          y.shape());
  const bool named = axis.value_or(kUnnamed) != kUnnamed && x.rank() > 0;
  const int64_t at = named ? checked_axis("axis", *axis, x.rank()) : first_axis_of_three(x);
  require(x.dim(at) == 3, "x needs size 3 along axis {}, got shape {}", at, x.shape());
  const auto part = [at](const Value& v, int64_t index) {
    return prim::widen(prim::slice(v, at, {index % 3, 1}));
  };
  Values parts;
  for (const int64_t i : {1, 2, 3}) {
    const Value area = part(x, i) * part(y, i + 1) - part(x, i + 1) * part(y, i);
    parts.push_back(prim::cast(area, x.dtype()));
  }
  return prim::concat(parts, at);
}
PROA_OP(cross, "cross linalg.cross _C_ops.cross(x|input, y|other, axis|dim=9, name=None)",
        "The cross product along `axis`; by default along the first one of size 3.", kMethod);

Value trace(const Value& x, int64_t offset, int64_t axis1, int64_t axis2) {
  check_numeric("x", x);
  const Value line = diagonal(x, offset, axis1, axis2);
  return prim::squeeze(prim::sum(line, {line.rank() - 1}), {line.rank() - 1});
}
PROA_OP(trace, "trace _C_ops.trace(x|input, offset=0, axis1=0, axis2=1, name=None)",
        "The sum of a diagonal of the matrices over two axes.", kMethod);

Value vecdot(const Value& x, const Value& y, int64_t axis) {
  const auto [a, b, dtype] = promote_wide(x, y);
  const DType total = dtype == DType::Int32 ? DType::Int64 : dtype;  // As in `sum`.
  const Value products = prim::cast(prim::conj(a) * b, wide_of(total));
  const Reduction reduce(products, Ints{axis}, false);
  return reduce.result(reduce(products, Combine::Sum), total);
}
PROA_OP(vecdot, "vecdot linalg.vecdot(x, y, axis=-1, name=None)",
        "The sum of conj(x) * y along `axis`.");

Value multi_dot(const Values& x) {
  require(x.size() >= 2, "x must hold at least 2 tensors, got {}", x.size());
  for (const Value& factor : x)
    check_rank("each of x", factor, &factor == &x.front() || &factor == &x.back() ? 1 : 2, 2);
  // The pair that costs least goes first, which is seldom far from the best order.
  const auto cost = [](const Value& a, const Value& b) {
    return a.numel() * (b.rank() == 2 ? b.dim(1) : 1);
  };
  Values left = x;
  while (left.size() > 1) {
    size_t best = 0;
    for (size_t next = 1; next + 1 < left.size(); ++next) {
      if (guard(cost(left[next], left[next + 1]) < cost(left[best], left[best + 1]))) best = next;
    }
    left[best] = matmul(left[best], left[best + 1]);
    left.erase(left.begin() + static_cast<int64_t>(best) + 1);
  }
  return left[0];
}
PROA_OP(multi_dot, "linalg.multi_dot _C_ops.multi_dot(x, name=None)",
        "The product of the matrices, in a cheap order. The first and the last may be vectors.",
        kMethod);

Value cov(const Value& x, bool rowvar, bool ddof, const std::optional<Value>& fweights,
          const std::optional<Value>& aweights) {
  check_inexact("x", x);
  check_rank("x", x, 1, 2);
  // A single row is one variable, whatever `rowvar` says.
  const bool by_columns = x.rank() == 2 && !rowvar && guard(x.dim(0) != 1);
  const Value rows = prim::widen(by_columns ? transposed(x) : with_rank(x, 2));
  const auto weights_from = [&](const char* name, const std::optional<Value>& given) {
    if (!given) return prim::full({rows.dim(1)}, 1, real_of(rows.dtype()));
    require(guard_same(given->shape(), {rows.dim(1)}), "{} must have shape [{}], got {}", name,
            rows.dim(1), given->shape());
    const Value weights = prim::cast(*given, real_of(rows.dtype()));
    prim::check(weights >= 0, weights, ErrorKind::Value,
                std::string(name) + " must not be negative, got {}");
    return weights;
  };
  const Value counts = weights_from("fweights", fweights),
              trust = weights_from("aweights", aweights);
  if (fweights)
    prim::check(counts == prim::round(counts), counts, ErrorKind::Value,
                "fweights must be whole numbers, got {}");
  const Value weights = counts * trust, total = prim::sum(weights, {0});
  const Value freedom =
      ddof ? prim::maximum(total - prim::sum(weights * trust, {0}) / total, 0) : total;
  const Value shares = prim::cast(weights, rows.dtype());
  const Value centred = rows - prim::sum(rows * shares, {1}) / prim::cast(total, rows.dtype());
  const Value out = prim::cast(
      prim::matmul(centred * shares, adjoint(centred)) / prim::cast(freedom, rows.dtype()),
      x.dtype());
  return guard(out.dim(0) == 1) ? prim::reshape(out, {}) : out;
}
PROA_OP(cov, "linalg.cov(x, rowvar=True, ddof=True, fweights=None, aweights=None, name=None)",
        "The covariances of the rows of `x`, or of its columns. An observation counts `fweights` "
        "times, and is trusted as `aweights` says.",
        kMethod);

Value corrcoef(const Value& x, bool rowvar) {
  check_inexact("x", x);
  const Value both = cov(prim::widen(x), rowvar, true, std::nullopt, std::nullopt);
  const Value matrix = with_rank(both, 2), spread = prim::sqrt(diagonal(matrix, 0, 0, 1));
  const Value ratio = prim::reshape(matrix / spread / prim::unsqueeze(spread, 1), both.shape());
  // Rounding alone can leave the range, so the gradient passes.
  const auto clipped = [](const Value& part) {
    return part + prim::detach(prim::minimum(prim::maximum(part, -1), 1) - part);
  };
  return prim::cast(is_complex(x.dtype())
                        ? prim::complex(clipped(prim::real(ratio)), clipped(prim::imag(ratio)))
                        : clipped(ratio),
                    x.dtype());
}
PROA_OP(corrcoef, "linalg.corrcoef(x, rowvar=True, name=None)",
        "Pearson's correlations of the rows of `x`, or of its columns.", kMethod);

}  // namespace
}  // namespace proa::ops
