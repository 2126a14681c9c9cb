// Reductions and scans.
#include "ops/reduction.h"

#include <algorithm>

#include "ops/arithmetic.h"
#include "ops/manipulation.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/unary.h"
#include "ops/views.h"

namespace proa::ops {

using prim::cast;
using prim::select;

Reduction::Reduction(const Value& x, const std::optional<Ints>& axis, bool keepdim)
    : axes(checked_axes("axis", axis.value_or(Ints()), x.rank())), keepdim(keepdim) {
  if (axes.empty() || x.rank() == 0) axes = all_axes(x.rank());
  std::ranges::sort(axes);
  for (const int64_t reduced : axes) count *= x.dim(reduced);
}

Value Reduction::result(const Value& reduced, DType dtype) const {
  return cast(keepdim ? reduced : prim::squeeze(reduced, axes), dtype);
}

void Reduction::require_elements(const Value& x) const {
  require(count != 0, "x has no elements along axes {}, given shape {}", axes, x.shape());
}

namespace {

using Axes = std::optional<Ints>;

Value sum(const Value& x, const Axes& axis, std::optional<DType> dtype, bool keepdim) {
  const bool widens = x.dtype() == DType::Bool || x.dtype() == DType::Int32;
  const Value terms = cast(x, dtype.value_or(widens ? DType::Int64 : x.dtype()));
  const Reduction reduce(x, axis, keepdim);
  return reduce.result(reduce(terms, Combine::Sum), terms.dtype());
}
PROA_OP(sum,
        "sum _C_ops.sum(x|input, axis|dim=None, dtype=None, keepdim=False, name=None, *, out=None)",
        "The sum over `axis`, or over everything. Bool and int32 give int64."
        R"(

>>> paddle.sum(paddle.to_tensor([[1, 2], [3, 4]]), axis=0).tolist()
[4, 6]
)",
        kMethod);

Value sum_keepdim_first(const Value& x, const Axes& axis, bool keepdim,
                        std::optional<DType> dtype) {
  return sum(x, axis, dtype, keepdim);
}
PROA_OP(sum_keepdim_first, "sum(x|input, axis|dim, keepdim, dtype=None, *, out=None)",
        "`sum`, with PyTorch's order of arguments.", kMethod);

Value reduce_as(const Value& x, const Value& target) {
  checked_expand("target", target, x.shape());
  const bool counts = x.dtype() == DType::Bool || x.dtype() == DType::Int32;
  return prim::sum_to(counts ? cast(x, DType::Int64) : x, target.shape());
}
PROA_OP(reduce_as, "reduce_as _C_ops.reduce_as(x, target, name=None)",
        "`sum` over the axes that broadcasting would add to the shape of `target`.", kMethod);

Value mean(const Value& x, const Axes& axis, bool keepdim, std::optional<DType> dtype) {
  const Reduction reduce(x, axis, keepdim);
  const DType kept = dtype.value_or(x.dtype());
  if (kept == DType::Bool) return sum(x, axis, kept, keepdim);
  const DType wide = is_integer(kept) ? DType::Int64 : wide_of(kept);
  const Value total = reduce(cast(cast(x, kept), wide), Combine::Sum);
  if (is_inexact(kept)) return reduce.result(total / reduce.count, kept);
  reduce.require_elements(x);
  return reduce.result(truncated_quotient(total, prim::size_value(reduce.count)), kept);
}
PROA_OP(
    mean,
    "mean _C_ops.mean(x|input, axis|dim=None, keepdim=False, name=None, *, dtype=None, out=None)",
    "The mean over `axis`, or over everything. Integers stay, and truncate."
    R"(

>>> paddle.mean(paddle.to_tensor([[1.0, 2.0], [3.0, 6.0]]), -1, keepdim=True).tolist()
[[1.5], [4.5]]
)",
    kMethod);

Value mean_all(const Value& x) { return mean(x, std::nullopt, false, std::nullopt); }
PROA_OP(mean_all, "_C_ops.mean_all(x)", "The mean of all the elements.");

Value prod(const Value& x, const Axes& axis, bool keepdim, std::optional<DType> dtype) {
  const Value factors = cast(x, dtype.value_or(x.dtype()));
  const Reduction reduce(x, axis, keepdim);
  return reduce.result(reduce(prim::widen(factors), Combine::Product), factors.dtype());
}
PROA_OP(prod, "prod(x|input, axis|dim=None, keepdim=False, dtype=None, out=None, name=None)",
        "The product over `axis`, or over everything.", kMethod);

Value saved_prod(const Value& x, const Axes& axis, bool keepdim, bool reduce_all) {
  return prod(x, reduce_all ? Axes() : axis, keepdim, std::nullopt);
}
PROA_OP(saved_prod, "_C_ops.prod(x, axis, keepdim=False, reduce_all=False)", "`prod`.");

template <Combine kCombine>
Value extreme(const Value& x, const Axes& axis, bool keepdim) {
  check_real("x", x);
  const Reduction reduce(x, axis, keepdim);
  reduce.require_elements(x);
  return reduce.result(prim::keep(reduce(x, kCombine)), x.dtype());
}
PROA_OP(extreme<Combine::Max>, "max _C_ops.max(x, axis=None, keepdim=False, name=None)",
        "The largest value over `axis`, or over everything. NaN wins."
        R"(

>>> paddle.max(paddle.to_tensor([[1, 5], [4, 2]]), axis=1).tolist()
[5, 4]
)",
        kMethod);
PROA_OP(extreme<Combine::Min>, "min _C_ops.min(x, axis=None, keepdim=False, name=None)",
        "The smallest value over `axis`, or over everything. NaN wins.", kMethod);
PROA_OP(extreme<Combine::Max>,
        "amax _C_ops.amax(x|input, axis|dim=None, keepdim=False, name=None, *, out=None)",
        "`max`, with PyTorch's keywords too.", kMethod);
PROA_OP(extreme<Combine::Min>,
        "amin _C_ops.amin(x|input, axis|dim=None, keepdim=False, name=None, *, out=None)",
        "`min`, with PyTorch's keywords too.", kMethod);

template <Combine kCombine>
Value quantify(const Value& x, const Axes& axis, bool keepdim) {
  const Reduction reduce(x, axis, keepdim);
  return reduce.result(reduce(cast(x, DType::Bool), kCombine), DType::Bool);
}
PROA_OP(quantify<Combine::Min>,
        "all _C_ops.all(x|input, axis|dim=None, keepdim=False, name=None, *, out=None)",
        "Whether every element is nonzero, over `axis` or over everything.", kMethod);
PROA_OP(quantify<Combine::Max>,
        "any _C_ops.any(x|input, axis|dim=None, keepdim=False, name=None, *, out=None)",
        "Whether some element is nonzero, over `axis` or over everything.", kMethod);

Value count_nonzero(const Value& x, const Axes& axis, bool keepdim) {
  return sum(cast(x, DType::Bool), axis, DType::Int64, keepdim);
}
PROA_OP(count_nonzero, "count_nonzero(x|input, axis|dim=None, keepdim=False, name=None)",
        "How many elements are nonzero, over `axis` or over everything.", kMethod);

template <Combine kCombine>
Value extreme_position(const Value& x, std::optional<int64_t> axis, bool keepdim, DType dtype) {
  check_real("x", x);
  require(dtype == DType::Int32 || dtype == DType::Int64, "dtype must be int32 or int64, got {}",
          dtype);
  const Reduction whole(x, axis ? Axes(Ints{*axis}) : std::nullopt, keepdim);
  whole.require_elements(x);
  const auto [row, at] = along(x, axis);
  const Value wins = (row == prim::reduce(row, kCombine, {at})) | prim::is_nan(row);
  const Value places = select(wins, prim::positions(row.shape(), at), row.dim(at));
  Shape shape = x.shape();
  for (const int64_t reduced : whole.axes) shape[reduced] = 1;
  return whole.result(prim::reshape(prim::reduce(places, Combine::Min, {at}), shape), dtype);
}
PROA_OP(extreme_position<Combine::Max>,
        "argmax(x|input, axis|dim=None, keepdim=False, dtype='int64', name=None)",
        "The first position of the largest value along `axis`, or in row-major order. NaN wins."
        R"(

>>> paddle.argmax(paddle.to_tensor([[1, 9, 3], [7, 2, 4]]), axis=1).tolist()
[1, 0]
)",
        kMethod);
PROA_OP(extreme_position<Combine::Min>,
        "argmin(x|input, axis|dim=None, keepdim=False, dtype='int64', name=None)",
        "The first position of the smallest value along `axis`, or in row-major order. NaN wins.",
        kMethod);

template <Combine kCombine>
Value saved_position(const Value& x, int64_t axis, bool keepdims, bool flatten,
                     std::optional<DType> dtype) {
  return extreme_position<kCombine>(x, flatten ? std::nullopt : std::optional(axis), keepdims,
                                    dtype.value_or(DType::Int64));
}
PROA_OP(saved_position<Combine::Max>,
        "_C_ops.argmax(x, axis, keepdims=False, flatten=False, dtype='int64')", "`argmax`.");
PROA_OP(saved_position<Combine::Min>,
        "_C_ops.argmin(x, axis, keepdims=False, flatten=False, dtype='int64')", "`argmin`.");
// From Python, Paddle's two take the arguments of the functions instead.
PROA_OP(extreme_position<Combine::Max>,
        "_C_ops.argmax(x, axis=None, keepdims=False, dtype='int64')", "`argmax`.");
PROA_OP(extreme_position<Combine::Min>,
        "_C_ops.argmin(x, axis=None, keepdims=False, dtype='int64')", "`argmin`.");

template <Combine kCombine>
Value extreme_of_two(const Value& input, const Value& other) {
  const auto [a, b, dtype] = promote(input, other);
  check_real("input", a);
  return kCombine == Combine::Max ? prim::maximum(a, b) : prim::minimum(a, b);
}
template <Combine kCombine>
Results extreme_and_place(const Value& input, std::optional<int64_t> dim, bool keepdim) {
  if (!dim) return extreme<kCombine>(input, std::nullopt, keepdim);
  const auto [x, axis] = along(input, dim);
  const Value place = extreme_position<kCombine>(input, dim, keepdim, DType::Int64);
  const Value kept = prim::reshape(place, spliced(x.shape(), axis, axis + 1, {1}));
  return Results::tuple({prim::reshape(prim::gather(x, {axis}, {kept}), place.shape()), place});
}
PROA_OP(extreme_of_two<Combine::Max>, "compat.max(input, other, *, out=None)",
        "The larger of each pair; or the largest value along `dim` and its place; or that of all.");
PROA_OP(extreme_and_place<Combine::Max>, "compat.max(input, dim=None, keepdim=False, *, out=None)",
        "The largest value, with its place if there is a `dim`.");
PROA_OP(
    extreme_of_two<Combine::Min>, "compat.min(input, other, *, out=None)",
    "The smaller of each pair; or the smallest value along `dim` and its place; or that of all.");
PROA_OP(extreme_and_place<Combine::Min>, "compat.min(input, dim=None, keepdim=False, *, out=None)",
        "The smallest value, with its place if there is a `dim`.");

Value logsumexp(const Value& x, const Axes& axis, bool keepdim) {
  check_real("x", x);
  const Reduction reduce(x, axis, keepdim);
  const Value wide = prim::widen(to_inexact(x));
  const Value largest = prim::detach(reduce(wide, Combine::Max));
  const Value shift = select(is_finite(largest), largest, 0);
  return reduce.result(prim::log(reduce(prim::exp(wide - shift), Combine::Sum)) + shift,
                       inexact_of(x.dtype()));
}
PROA_OP(logsumexp, "logsumexp(x|input, axis|dim=None, keepdim=False, name=None, *, out=None)",
        "log(sum(exp(x))) over `axis`, or over everything, without overflow.", kMethod);

Value saved_logsumexp(const Value& x, const Axes& axis, bool keepdim, bool reduce_all) {
  return logsumexp(x, reduce_all ? Axes() : axis, keepdim);
}
PROA_OP(saved_logsumexp, "_C_ops.logsumexp(x, axis=[], keepdim=False, reduce_all=False)",
        "`logsumexp`.");

/// The variance, or its root. Paddle passes `unbiased` on, but has put it into `correction`.
template <bool kRoot>
Value spread(const Value& x, const Axes& axis, bool keepdim, bool /*unbiased*/, double correction) {
  const Reduction reduce(x, axis, keepdim);
  const Value wide = prim::widen(to_inexact(x));
  const Value centred = wide - reduce(wide, Combine::Sum) / reduce.count;
  const Value squares = reduce(squared_size(centred), Combine::Sum);
  const Value count = prim::size_value(reduce.count, squares.dtype());
  const Value variance = squares / prim::maximum(count - correction, 0);
  return reduce.result(kRoot ? root_of_sum(variance, 2) : variance, real_of(inexact_of(x.dtype())));
}
PROA_OP(spread<false>, "_C_ops.var(x, axis=[], keepdim=False, unbiased=True, correction=1)",
        "`var`.");
PROA_OP(spread<true>, "_C_ops.std(x, axis=[], keepdim=False, unbiased=True, correction=1)",
        "`std`.");

Value var(const Value& x, const Axes& axis, std::optional<bool> unbiased, bool keepdim,
          double correction) {
  require(!unbiased || correction == 1, "give unbiased or correction, not both");
  return spread<false>(x, axis, keepdim, true, unbiased.value_or(true) ? correction : 0);
}
PROA_OP(var,
        "var(x|input, axis|dim=None, unbiased=None, keepdim=False, name=None, *, correction=1, "
        "out=None)",
        "The variance: the sum of squared deviations over the count less `correction`.", kMethod);

Value deviation(const Value& x, const Axes& axis, bool unbiased, bool keepdim) {
  return spread<true>(x, axis, keepdim, unbiased, unbiased ? 1 : 0);
}
PROA_OP(deviation, "std(x|input, axis|dim=None, unbiased=True, keepdim=False, name=None)",
        "The standard deviation: the square root of `var`.", kMethod);

Value nansum(const Value& x, const Axes& axis, std::optional<DType> dtype, bool keepdim) {
  return sum(select(prim::is_nan(x), 0, x), axis, dtype, keepdim);
}
PROA_OP(nansum,
        "nansum _C_ops.nansum(x|input, axis|dim=None, dtype=None, keepdim=False, name=None)",
        "`sum`, with NaN counted as 0.", kMethod);

Value nanmean(const Value& x, const Axes& axis, bool keepdim) {
  const DType dtype = inexact_of(x.dtype());
  const Value count = count_nonzero(~prim::is_nan(x), axis, keepdim);
  return cast(nansum(x, axis, wide_of(dtype), keepdim) / cast(count, wide_of(dtype)), dtype);
}
PROA_OP(nanmean, "nanmean(x|input, axis|dim=None, keepdim=False, name=None)",
        "The mean of the elements that are not NaN.", kMethod);

/// An `exclusive` scan leaves out each element itself, and a `reverse` one starts at the end.
Value running(const Value& x, Combine combine, std::optional<int64_t> axis, bool exclusive = false,
              bool reverse = false) {
  auto [row, at] = along(prim::widen(x), axis);
  if (reverse) row = prim::flip(row, {at});
  if (exclusive) {
    Dims before(row.rank(), 0), after = before;
    before[at] = min(row.dim(at), 1);
    after[at] = -before[at];
    row = prim::pad(row, before, after, identity(combine, row.dtype()));
  }
  Value out = cast(prim::scan(row, combine, at), x.dtype());
  if (reverse) out = prim::flip(out, {at});
  return axis ? prim::reshape(out, x.shape()) : out;
}

Value cumsum(const Value& x, std::optional<int64_t> axis, std::optional<DType> dtype) {
  const DType own = is_inexact(x.dtype()) ? x.dtype() : DType::Int64;
  return running(cast(x, dtype.value_or(own)), Combine::Sum, axis);
}
PROA_OP(cumsum, "cumsum(x|input, axis|dim=None, dtype=None, name=None, *, out=None)",
        "Running sums along `axis`, or of all the elements in a row. Integers give int64."
        R"(

>>> paddle.cumsum(paddle.to_tensor([[1, 2], [3, 4]])).tolist()
[1, 3, 6, 10]
)",
        kMethod | kInPlace);

Value saved_cumsum(const Value& x, int64_t axis, bool flatten, bool exclusive, bool reverse) {
  return running(x, Combine::Sum, flatten ? std::nullopt : std::optional(axis), exclusive, reverse);
}
PROA_OP(saved_cumsum, "_C_ops.cumsum(x, axis=-1, flatten=False, exclusive=False, reverse=False)",
        "`cumsum` in the dtype of `x`, perhaps without each element itself, or from the end.",
        kInPlace);

Value cumprod(const Value& x, std::optional<int64_t> dim, std::optional<DType> dtype) {
  return running(cast(x, dtype.value_or(x.dtype())), Combine::Product, dim);
}
PROA_OP(cumprod, "cumprod(x|input, dim=None, dtype=None, name=None, *, out=None)",
        "Running products along `dim`, or of all the elements in a row.", kMethod | kInPlace);

Value saved_cumprod(const Value& x, int64_t dim, bool exclusive, bool reverse) {
  return running(x, Combine::Product, dim, exclusive, reverse);
}
PROA_OP(saved_cumprod, "_C_ops.cumprod(x, dim, exclusive=False, reverse=False)",
        "`cumprod`, perhaps without each element itself, or from the end.", kInPlace);

}  // namespace
}  // namespace proa::ops
