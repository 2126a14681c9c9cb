// Norms of vectors and of matrices.
#include <cmath>

#include "ops/arithmetic.h"
#include "ops/matrices/factors.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/reduction.h"
#include "ops/unary.h"

namespace proa::ops {

using prim::select;

Value squared_size(const Value& x) {
  if (!is_complex(x.dtype())) return power(x, 2);
  return squared_size(prim::real(x)) + squared_size(prim::imag(x));
}

Value root_of_sum(const Value& total, double p) {
  return with_slope(power(total, 1 / p), total, [p](const Value& out) {
    return select(out == 0, 0, power(select(out == 0, 1, out), 1 - p) / p);
  });
}

Value p_norm(const Value& x, double p, const Ints& axes) {
  if (p == 2) return root_of_sum(prim::sum(squared_size(x), axes), 2);
  const Value size = prim::abs(x);
  if (p == 1) return prim::sum(size, axes);
  if (p == 0) return prim::sum(select(size == 0, 0, power(size, 0)), axes);
  if (std::isinf(p)) {
    const Value extreme = prim::reduce(size, p > 0 ? Combine::Max : Combine::Min, axes);
    return select(extreme < 0, 0, extreme);  // The largest of no sizes.
  }
  // Below a power of 1 the slope at 0 is infinite.
  const Value powers = select(size == 0, std::pow(0.0, p), power(select(size == 0, 1, size), p));
  return root_of_sum(prim::sum(powers, axes), p);
}

namespace {

using Axes = std::optional<Ints>;

/// A real `dtype` sets the precision of complex `x`, and drops no part of it.
Value converted(const Value& x, std::optional<DType> dtype) {
  if (!dtype) return x;
  return prim::cast(x, is_complex(x.dtype()) ? complex_of(*dtype) : *dtype);
}

Value vector_norm(const Value& x, double p, const Axes& axis, bool keepdim,
                  std::optional<DType> dtype) {
  const Value given = converted(x, dtype);
  check_inexact("x", given);
  const Reduction reduce(x, axis, keepdim);
  return reduce.result(p_norm(prim::widen(given), p, reduce.axes), real_of(given.dtype()));
}
PROA_OP(vector_norm,
        "linalg.vector_norm(x|input, p|ord=2.0, axis|dim=None, keepdim=False, name=None, *, "
        "dtype=None, out=None)",
        "sum(abs(x) ** p) ** (1 / p) over `axis`, or over everything. 0 counts what is nonzero, "
        "and the infinities give the largest and the smallest size.");

Value saved_p_norm(const Value& x, double p, int64_t axis, double /*epsilon*/, bool keepdim,
                   bool asvector) {
  return vector_norm(x, p, asvector ? Axes() : Ints{axis}, keepdim, std::nullopt);
}
PROA_OP(saved_p_norm,
        "_C_ops.p_norm(x, porder=2.0, axis=-1, epsilon=1e-12, keepdim=False, asvector=False)",
        "`vector_norm`. The gradient at 0 is 0 whatever `epsilon` is.");

Value renorm(const Value& x, double p, int64_t axis, const Operand& max_norm) {
  check_float("x", x);
  check_rank("x", x, 1, INT64_MAX);
  Ints others = all_axes(x.rank());
  std::erase(others, checked_axis("axis", axis, x.rank()));
  const Value wide = prim::widen(x);
  const Value norm = p_norm(wide, p, others);
  const Value limit = as_scalar("max_norm", max_norm, wide.dtype());
  return prim::cast(wide * select(norm > limit, limit / select(norm > limit, norm, 1), 1),
                    x.dtype());
}
PROA_OP(renorm, "renorm _C_ops.renorm(x|input, p, axis|dim, max_norm|maxnorm)",
        "`x` with each slice along `axis` scaled down until its `p`-norm is at most `max_norm`.",
        kMethod | kInPlace);

Value frobenius_norm(const Value& x, const Axes& axis, bool keepdim, bool reduce_all) {
  return vector_norm(x, 2, reduce_all ? Axes() : axis, keepdim, std::nullopt);
}
PROA_OP(frobenius_norm, "_C_ops.frobenius_norm(x, axis, keep_dim=False, reduce_all=False)",
        "The 2-norm.");

Value squared_l2_norm(const Value& x) {
  check_float("x", x);
  return prim::cast(prim::reshape(prim::sum_to(squared_size(prim::widen(x)), {}), {1}), x.dtype());
}
PROA_OP(squared_l2_norm, "_C_ops.squared_l2_norm(x)", "The sum of the squares, with shape [1].");

bool is_nuclear(const Attribute& p) {
  const auto* word = std::get_if<std::string>(&p.content);
  return word && *word == "nuc";
}

/// The number that `p` holds; none for 'fro' or None.
std::optional<double> order_of(const Attribute& p) {
  if (const auto* number = std::get_if<Scalar>(&p.content)) return number->real();
  const auto* word = std::get_if<std::string>(&p.content);
  require(word ? *word == "fro" : std::holds_alternative<std::monostate>(p.content),
          "p must be a number or 'fro', or for matrices 'nuc', got {}", p);
  return std::nullopt;
}

Value matrix_norm(const Value& x, const Attribute& p, const Ints& axis, bool keepdim) {
  require(x.rank() >= 2, "x must have at least 2 axes, got shape {}", x.shape());
  require(axis.size() == 2, "axis must name 2 axes, got {}", axis);
  check_inexact("x", x);
  const Ints axes = checked_axes("axis", axis, x.rank());
  const std::optional<double> order = is_nuclear(p) ? 2 : order_of(p);
  if (!order) return vector_norm(x, 2, axis, keepdim, std::nullopt);
  if (std::abs(*order) == 2) {
    Ints last = all_axes(x.rank());
    std::erase_if(last, [&](int64_t other) { return lists(axes, other); });
    last.insert(last.end(), axes.begin(), axes.end());
    const Value values =
        prim::unsqueeze(singular_values(prim::permute(prim::widen(x), last)), x.rank() - 1);
    const Value size = p_norm(values, is_nuclear(p) ? 1 : *order * INFINITY, {x.rank() - 2});
    return Reduction(x, axis, keepdim)
        .result(prim::permute(size, inverse_order(last)), real_of(x.dtype()));
  }
  const bool by_column = std::abs(*order) == 1;
  require(by_column || std::isinf(*order),
          "p must be 1, -1, 2, -2, inf, -inf, 'fro' or 'nuc' on matrices, got {}", p);
  const Value sums = p_norm(prim::widen(x), 1, {axes[by_column ? 0 : 1]});
  const Value extreme = p_norm(sums, *order * INFINITY, {axes[by_column ? 1 : 0]});
  return Reduction(x, axis, keepdim).result(extreme, real_of(x.dtype()));
}
PROA_OP(matrix_norm, "linalg.matrix_norm(x, p='fro', axis=[-2, -1], keepdim=False, name=None)",
        "A norm of the matrices over `axis`: Frobenius, or the largest sum of sizes in a column "
        "(1) or in a row (inf), or the largest singular value (2), or the smallest of those (-1, "
        "-inf, -2), or the sum of the singular values ('nuc').");

Value cond(const Value& x, const Attribute& p) {
  check_matrices("x", x);
  const auto size = [](const Value& matrix, const Attribute& order) {
    return matrix_norm(matrix, order, {-2, -1}, false);
  };
  const std::optional<double> order = std::holds_alternative<std::monostate>(p.content) ? 2
                                      : is_nuclear(p)                                   ? 1
                                                      : order_of(p);
  if (order && std::abs(*order) == 2) return size(x, {Scalar(*order)}) / size(x, {Scalar(-*order)});
  return size(x, p) * size(inverse(x), p);
}
PROA_OP(
    cond, "linalg.cond(x, p=None, name=None)",
    "The condition number of each matrix: its `matrix_norm` times that of its inverse. By default, "
    "its largest singular value over its smallest.",
    kMethod);

Value norm(const Value& x, const Attribute& p, const Axes& axis, bool keepdim,
           std::optional<DType> dtype) {
  if (!axis || axis->size() != 2)
    return vector_norm(x, order_of(p).value_or(2), axis, keepdim, dtype);
  return matrix_norm(converted(x, dtype), p, *axis, keepdim);
}
PROA_OP(
    norm,
    "norm linalg.norm(x|input|A, p|ord=None, axis|dim=None, keepdim=False, out=None, dtype=None, "
    "name=None)",
    "`matrix_norm` if `axis` names two axes, and otherwise `vector_norm`.", kMethod);

Value dist(const Value& x, const Value& y, double p) {
  check_inexact("x", x);
  const auto [a, b, dtype] = promote_wide(x, y);
  return prim::cast(vector_norm(a - b, p, std::nullopt, false, std::nullopt), real_of(dtype));
}
PROA_OP(dist, "dist _C_ops.dist(x, y, p=2, name=None)",
        "The p-norm of x - y, over all its elements.", kMethod);

}  // namespace
}  // namespace proa::ops
