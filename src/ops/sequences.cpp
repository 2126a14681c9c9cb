// Running extremes, differences and integrals along an axis.
#include <limits>

#include "ops/manipulation.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/special.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

using prim::cast;

/// `x` moved `steps` places along `axis`, with `fill` in the places that it leaves.
Value delayed(const Value& x, int64_t axis, const Dim& steps, Scalar fill) {
  const Dims none(x.rank(), 0);
  return prim::pad(x, spliced(none, axis, axis + 1, {steps}),
                   spliced(none, axis, axis + 1, {-steps}), fill);
}

/// The elements that have a next one along `axis`, and those next ones.
std::pair<Value, Value> neighbours(const Value& x, int64_t axis) {
  const Dim pairs = max(x.dim(axis) - 1, 0);
  return {prim::slice(x, axis, {0, pairs}), prim::slice(x, axis, {x.dim(axis) - pairs, pairs})};
}

/// `x` in memory, and its gradient too: each round reads both at two places, which would double
/// the size of one kernel for all rounds.
Value held_for_shifts(const Value& x) {
  return prim::with_gradient(prim::materialize(x), {x}, [](const Value&, const Value& grad) {
    return Values{held_for_shifts(grad)};
  });
}

template <Combine kCombine>
Results running_extreme(const Value& input, std::optional<int64_t> given_axis, DType dtype) {
  check_real("x", input);
  require(is_integer(dtype), "dtype must be an integer dtype, got {}", dtype);
  const auto [x, axis] = along(input, given_axis);
  const Value best = prim::scan(x, kCombine, axis);
  const Value wins =
      prim::select((x == best) | prim::is_nan(x), prim::positions(x.shape(), axis), 0);
  const Shape shape = (given_axis ? input : x).shape();
  return Results::tuple({prim::reshape(best, shape),
                         prim::reshape(cast(prim::scan(wins, Combine::Max, axis), dtype), shape)});
}
PROA_OP(running_extreme<Combine::Max>,
        "cummax _C_ops.cummax(x|input, axis|dim=None, dtype='int64', name=None)",
        "The largest value so far along `axis`, or in row-major order, and its latest place.",
        kMethod);
PROA_OP(running_extreme<Combine::Min>,
        "cummin _C_ops.cummin(x|input, axis|dim=None, dtype='int64', name=None)",
        "The smallest value so far along `axis`, or in row-major order, and its latest place.",
        kMethod);

Value saved_logcumsumexp(const Value& x, int64_t given_axis, bool flatten, bool exclusive,
                         bool reverse) {
  constexpr double kNothing = -std::numeric_limits<double>::infinity();
  check_real("x", x);
  auto [total, axis] =
      along(prim::widen(to_inexact(x)), flatten ? std::nullopt : std::optional(given_axis));
  if (reverse) total = prim::flip(total, {axis});
  if (exclusive) total = delayed(total, axis, min(total.dim(axis), 1), kNothing);
  // No one shift suits every prefix, so sums of logarithms are joined, doubling in length.
  for (int64_t length = 1; guard(length < total.dim(axis)); length *= 2) {
    total = held_for_shifts(total);
    total = log_add_exp(total, delayed(total, axis, length, kNothing));
  }
  if (reverse) total = prim::flip(total, {axis});
  return cast(flatten ? total : prim::reshape(total, x.shape()), inexact_of(x.dtype()));
}
PROA_OP(saved_logcumsumexp,
        "_C_ops.logcumsumexp(x, axis=-1, flatten=False, exclusive=False, reverse=False)",
        "`logcumsumexp`, perhaps without each element itself, or from the end.");

Value logcumsumexp(const Value& x, std::optional<int64_t> axis, std::optional<DType> dtype) {
  return saved_logcumsumexp(cast(x, dtype.value_or(x.dtype())), axis.value_or(0), !axis, false,
                            false);
}
PROA_OP(logcumsumexp, "logcumsumexp(x|input, axis|dim=None, dtype=None, name=None)",
        "log(cumsum(exp(x))), without overflow or underflow.", kMethod);

Value diff(const Value& x, int64_t n, int64_t axis, const std::optional<Value>& prepend,
           const std::optional<Value>& append) {
  check_rank("x", x, 1, INT64_MAX);
  require(n >= 1, "n must be positive, got {}", n);
  axis = checked_axis("axis", axis, x.rank());
  Values parts{x};
  if (prepend) parts.insert(parts.begin(), *prepend);
  if (append) parts.push_back(*append);
  Value out = concat(parts, axis);
  for (int64_t order = 0; order < n && guard(out.dim(axis) > 0); ++order) {
    const auto [before, after] = neighbours(order == 0 ? out : held_for_shifts(out), axis);
    out = x.dtype() == DType::Bool ? after != before : after - before;
  }
  return out;
}
PROA_OP(diff, "diff(x|input, n=1, axis|dim=-1, prepend=None, append=None, name=None, *, out=None)",
        "Each element less the one before it along `axis`, `n` times over. `prepend` and `append` "
        "are joined on first.",
        kMethod);

template <bool kRunning>
Value trapezoid(const Value& y, const std::optional<Value>& x, const std::optional<Operand>& dx,
                int64_t axis) {
  check_rank("y", y, 1, INT64_MAX);
  require(!x || !dx, "give x or dx, not both");
  axis = checked_axis("axis", axis, y.rank());
  const DType dtype = inexact_of(x ? common_dtype(x->dtype(), y.dtype()) : y.dtype());
  Value widths = as_scalar("dx", dx.value_or(Operand::number(1)), wide_of(dtype));
  if (x) {
    Value points = cast(*x, wide_of(dtype));
    if (x->rank() == 1) points = prim::move_axis(with_rank(points, y.rank()), y.rank() - 1, axis);
    const auto [left, right] = neighbours(checked_expand("x", points, y.shape()), axis);
    widths = right - left;
  }
  const auto [left, right] = neighbours(cast(y, wide_of(dtype)), axis);
  const Value areas = (left + right) * widths * 0.5;
  return cast(kRunning ? prim::scan(areas, Combine::Sum, axis)
                       : prim::squeeze(prim::sum(areas, {axis}), {axis}),
              dtype);
}
PROA_OP(trapezoid<false>, "trapezoid(y, x=None, dx=None, axis|dim=-1, name=None)",
        "The area under straight lines through `y`, at the points `x`, or `dx` (or 1) apart.",
        kMethod);
PROA_OP(trapezoid<true>, "cumulative_trapezoid(y, x=None, dx=None, axis|dim=-1, name=None)",
        "`trapezoid` up to each point but the first.", kMethod);

}  // namespace
}  // namespace proa::ops
