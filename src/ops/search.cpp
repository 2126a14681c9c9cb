// The ops that rank elements: sorting, selecting by rank, finding distinct values and searching.
// All use one order, which is stable and has NaN as the largest value.
#include "ops/search.h"

#include <limits>

#include "ops/gather.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

Results topk(const Value& input, const Dim& k, std::optional<int64_t> given_axis, bool largest,
             bool /*sorted*/) {
  const auto [x, axis] = along(input, given_axis.value_or(-1));
  require(guard(k >= 1) && guard(k <= x.dim(axis)), "k must be from 1 to {}, got {}", x.dim(axis),
          k);
  const Value places = ranking(x, axis, k, largest);
  Values results{prim::gather(x, {axis}, {places}), places};
  if (input.rank() == 0) {
    for (Value& result : results) result = prim::reshape(result, {});
  }
  return Results::tuple(results);
}
PROA_OP(topk,
        "topk _C_ops.topk(x|input, k, axis|dim=None, largest=True, sorted=True, name=None, *, "
        "out=None)",
        "The `k` largest or smallest elements along `axis`, the last by default, and their places. "
        "They come in order, which `sorted=False` allows too."
        R"(

>>> values, indices = paddle.topk(paddle.to_tensor([3, 9, 1, 7]), k=2)
>>> values.tolist(), indices.tolist()
([9, 7], [1, 3])
)",
        kMethod);

Value argsort(const Value& input, int64_t given_axis, bool descending, bool /*stable*/) {
  const auto [x, axis] = along(input, given_axis);
  return prim::reshape(ranking(x, axis, x.dim(axis), descending), input.shape());
}
PROA_OP(argsort, "argsort(x|input, axis|dim=-1, descending=False, stable=False, name=None)",
        "The places along `axis` that put `x` in order. It is always stable."
        R"(

>>> paddle.argsort(paddle.to_tensor([3, 9, 1]), descending=True).tolist()
[1, 0, 2]
)",
        kMethod);

/// `input` in the order that `argsort` gave.
Value in_order(const Value& input, int64_t given_axis, const Value& places) {
  const auto [x, axis] = along(input, given_axis);
  return prim::reshape(prim::gather(x, {axis}, {with_rank(places, 1)}), input.shape());
}

Value sort(const Value& x, int64_t axis, bool descending, bool stable) {
  return in_order(x, axis, argsort(x, axis, descending, stable));
}
PROA_OP(sort, "sort(x, axis=-1, descending=False, stable=False, name=None)",
        "`x` in order along `axis`, with NaN as the largest value. It is always stable.", kMethod);

Results sort_with_places(const Value& x, int64_t axis, bool descending, bool stable) {
  const Value places = argsort(x, axis, descending, stable);
  return Results::tuple({in_order(x, axis, places), places});
}
PROA_OP(sort_with_places, "_C_ops.argsort(x, axis=-1, descending=False, stable=False)",
        "`sort` and `argsort`.");
PROA_OP(sort_with_places, "compat.sort(input, dim=-1, descending=False, stable=False, out=None)",
        "`sort` and `argsort`.");

Value msort(const Value& input) { return sort(input, 0, false, true); }
PROA_OP(msort, "msort(input, *, out=None)", "`sort` along the first axis.", kMethod);

/// The shape that is left when one element is chosen along `axis`, or from all of `x`.
Shape chosen_shape(const Value& x, std::optional<int64_t> axis, bool keepdim) {
  if (!axis || x.rank() == 0) return Shape(keepdim ? x.rank() : 0, 1);
  const int64_t at = checked_axis("axis", *axis, x.rank());
  return spliced(x.shape(), at, at + 1, Shape(keepdim ? 1 : 0, 1));
}

Results kthvalue(const Value& input, const Dim& k, std::optional<int64_t> given_axis,
                 bool keepdim) {
  const auto [x, axis] = along(input, given_axis.value_or(-1));
  require(guard(k >= 1) && guard(k <= x.dim(axis)), "k must be from 1 to {}, got {}", x.dim(axis),
          k);
  const Value at = prim::slice(ranking(x, axis, k), axis, {k - 1, 1});
  const Shape shape = chosen_shape(input, axis, keepdim);
  return Results::tuple(
      {prim::reshape(prim::gather(x, {axis}, {at}), shape), prim::reshape(at, shape)});
}
PROA_OP(kthvalue, "kthvalue _C_ops.kthvalue(x|input, k, axis|dim=None, keepdim=False, name=None)",
        "The `k`-th smallest element along `axis`, the last by default, and its place.", kMethod);

Results median(const Value& input, std::optional<int64_t> given_axis, bool keepdim,
               const std::string& mode) {
  const bool average = checked_choice("mode", mode, {"avg", "min"}) == 0;
  const auto [x, axis] = along(input, given_axis);
  const Shape shape = chosen_shape(input, given_axis, keepdim);
  const DType mean_dtype = x.dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
  const Dim size = x.dim(axis);
  if (guard(size == 0)) {
    require(average, "an empty axis has no element to choose, got shape {}", input.shape());
    return prim::full(shape, std::numeric_limits<double>::quiet_NaN(), mean_dtype);
  }
  const Value order = ranking(x, axis, size);
  const Value nans = prim::sum(prim::cast(prim::is_nan(x), DType::Int64), {axis});
  // The element of that rank and its place; or the first NaN, if there is one.
  const auto ranked = [&, x = x, axis = axis](const Dim& rank) -> Values {
    const Value at = prim::gather(order, {axis}, {prim::select(nans > 0, size - nans, rank)});
    return {prim::reshape(prim::gather(x, {axis}, {at}), shape), prim::reshape(at, shape)};
  };
  const Values low = ranked((size - 1) / 2);
  if (!average) return given_axis ? Results::tuple(low) : low[0];
  return prim::cast(low[0], mean_dtype) * 0.5 + prim::cast(ranked(size / 2)[0], mean_dtype) * 0.5;
}
PROA_OP(median, "median(x|input, axis=None, keepdim=False, mode='avg', name=None, *, out=None)",
        "The middle value along `axis`, or of all of `x`; NaN if there is one. Of two in the "
        "middle, `mode` 'avg' gives the mean, and 'min' the lower, with its place if there is an "
        "`axis`. Naming the axis `dim` makes 'min' the default.",
        kMethod);
PROA_OP(median, "median(x|input, dim, keepdim=False, mode='min', name=None, *, out=None)",
        "The lower middle value, and its place.", kMethod);

Results lower_median(const Value& input, std::optional<int64_t> dim, bool keepdim) {
  return median(input, dim, keepdim, "min");
}
PROA_OP(lower_median, "compat.median(input, dim=None, keepdim=False, *, out=None)",
        "The lower middle value, with its place if there is a `dim`.");

/// The one axis in a saved op's list, if it has any.
std::optional<int64_t> lone_axis(const Ints& axis) {
  require(axis.size() <= 1, "axis must name at most one axis, got {}", axis);
  return axis.empty() ? std::nullopt : std::optional(axis[0]);
}

Results saved_median(const Value& x, const Ints& axis, bool keepdim, const std::string& mode) {
  Values results = median(x, lone_axis(axis), keepdim, mode).values;
  results.resize(2);
  return Results::tuple(results);
}
PROA_OP(saved_median, "_C_ops.median(x, axis=[], keepdim=True, mode='avg')",
        "`median`, and its place where that gives one.");

// Distinct values.

/// Numbers the runs from 0, given where they start.
Value run_numbers(const Value& starts, int64_t axis) {
  return prim::scan(prim::cast(starts, DType::Int64), Combine::Sum, axis) - 1;
}

/// Replaces each element of a matrix by the number of distinct smaller values in its row.
Value dense_ranks(const Value& rows) {
  const Value order = ranking(rows, 1, rows.dim(1));
  const Value ranks = run_numbers(starts_run(prim::gather(rows, {1}, {order}), 1), 1);
  return prim::scatter(prim::full_like(order, 0), {1}, {order}, ranks, Combine::Replace);
}

/// One number for each slice along `axis`, such that they compare as the slices do, element by
/// element. Neighbouring elements' ranks merge in pairs, so there are only log2 rounds of sorting.
Value slice_keys(const Value& x, int64_t axis) {
  const Dim count = x.dim(axis);
  const Dim width = product(spliced(x.shape(), axis, axis + 1, {}));
  if (guard(width == 0)) return prim::full({count}, 0, DType::Int64);
  Value keys = prim::reshape(prim::move_axis(x, axis, x.rank() - 1), {width, count});
  for (Dim merged = 1; guard(merged < width); merged *= 2) {
    const Dim pairs = ceil_div(width, merged * 2);
    const Value ranks = prim::pad(dense_ranks(keys), {0, 0}, {1, 0});
    keys = prim::slice(ranks, 0, {0, pairs, 2}) * count + prim::slice(ranks, 0, {1, pairs, 2});
  }
  return prim::squeeze(prim::slice(keys, 0, {0, 1}), {0});
}

/// The first of `results`, with those of the others that are wanted as `dtype`.
Results chosen_results(const Values& results, std::initializer_list<bool> wanted, DType dtype) {
  if (dtype != DType::Int32 && dtype != DType::Int64) {
    fail(ErrorKind::Type, "dtype must be int32 or int64, got {}", dtype);
  }
  Values chosen{results[0]};
  for (size_t i = 1; i < results.size(); ++i) {
    if (wanted.begin()[i - 1]) chosen.push_back(prim::cast(results[i], dtype));
  }
  return chosen.size() == 1 ? chosen[0] : Results::tuple(chosen);
}

Results unique(const Value& input, bool return_index, bool return_inverse, bool return_counts,
               std::optional<int64_t> given_axis, DType dtype, bool /*sorted*/) {
  const auto [x, axis] = along(prim::detach(input), given_axis);
  const Value keys = slice_keys(x, axis);
  const Value order = ranking(keys, 0, keys.dim(0));
  const Value starts = starts_run(pick(keys, 0, {order}), 0);
  const Value runs = run_numbers(starts, 0);
  const Value firsts = pick(order, 0, {prim::true_positions(starts)});
  const Value inverse = place(prim::full_like(order, 0), 0, {order}, runs, Combine::Replace);
  return chosen_results({pick(x, axis, {firsts}), firsts, inverse, tally(runs, firsts.dim(0))},
                        {return_index, return_inverse, return_counts}, dtype);
}
PROA_OP(
    unique,
    "unique(x, return_index=False, return_inverse=False, return_counts=False, axis=None, "
    "dtype='int64', sorted=True, name=None)",
    "The distinct elements, or slices along `axis`, in order (which `sorted=False` allows too). "
    "On request also where each first appears, which one each of `x` is, and their counts."
    R"(

>>> values, counts = paddle.unique(paddle.to_tensor([3, 1, 3, 2]), return_counts=True)
>>> values.tolist(), counts.tolist()
([1, 2, 3], [1, 1, 2])
)",
    kMethod);

Results saved_unique(const Value& x, bool /*return_index*/, bool /*return_inverse*/,
                     bool /*return_counts*/, const Ints& axis, DType dtype, bool sorted) {
  return unique(x, true, true, true, lone_axis(axis), dtype, sorted);
}
PROA_OP(saved_unique,
        "_C_ops.unique(x, return_index, return_inverse, return_counts, axis=[], dtype='int64', "
        "is_sorted=True)",
        "`unique`, with all four results: the flags say only which ones the caller reads.");

Results unique_sorted_first(const Value& input, bool sorted, bool return_inverse,
                            bool return_counts, std::optional<int64_t> dim) {
  return unique(input, false, return_inverse, return_counts, dim, DType::Int64, sorted);
}
PROA_OP(unique_sorted_first,
        "compat.unique(input, sorted=True, return_inverse=False, return_counts=False, dim=None)",
        "`unique`, with PyTorch's arguments.");

Results unique_consecutive(const Value& input, bool return_inverse, bool return_counts,
                           std::optional<int64_t> given_axis, DType dtype) {
  const auto [x, axis] = along(prim::detach(input), given_axis);
  Ints others = all_axes(x.rank());
  others.erase(others.begin() + axis);
  const Value starts = ravel(prim::reduce(starts_run(x, axis), Combine::Max, others)) |
                       (prim::iota(x.dim(axis)) == 0);
  const Value runs = run_numbers(starts, 0);
  const Value firsts = prim::true_positions(starts);
  return chosen_results({pick(x, axis, {firsts}), runs, tally(runs, firsts.dim(0))},
                        {return_inverse, return_counts}, dtype);
}
PROA_OP(unique_consecutive,
        "unique_consecutive(x|input, return_inverse=False, return_counts=False, axis|dim=None, "
        "dtype='int64', name=None)",
        "One of each run of equal elements, or of equal slices along `axis`. On request also which "
        "run each of `x` is in, and the runs' lengths.",
        kMethod);

Results saved_unique_consecutive(const Value& x, bool /*return_inverse*/, bool /*return_counts*/,
                                 const Ints& axis, DType dtype) {
  return unique_consecutive(x, true, true, lone_axis(axis), dtype);
}
PROA_OP(saved_unique_consecutive,
        "_C_ops.unique_consecutive(x, return_inverse=False, return_counts=False, axis=[], "
        "dtype='int64')",
        "`unique_consecutive`, with all three results.");

// Searching.

Value sorts_before(const Value& a, const Value& b) {
  return (a < b) | (prim::is_nan(b) & ~prim::is_nan(a));
}

Value searchsorted(Value sequence, Value values, bool out_int32, bool right,
                   const std::optional<std::string>& side, const std::optional<Value>& sorter) {
  check_rank("sorted_sequence", sequence, 1, INT64_MAX);
  check_real("sorted_sequence", sequence);
  check_real("values", values);
  if (side && checked_choice("side", *side, {"left", "right"}) == 1) right = true;
  const int64_t last = sequence.rank() - 1;
  const Dim size = sequence.dim(last);
  if (last > 0 && (values.rank() != sequence.rank() ||
                   !guard_same(spliced(values.shape(), last, last + 1, {}),
                               spliced(sequence.shape(), last, last + 1, {})))) {
    fail(ErrorKind::Runtime,
         "sorted_sequence and values may differ only along the last axis, got shapes {} and {}",
         sequence.shape(), values.shape());
  }
  if (sorter) {
    require(sorter->rank() == sequence.rank() && guard_same(sorter->shape(), sequence.shape()),
            "sorter must have shape {}, got {}", sequence.shape(), sorter->shape());
    sequence = prim::gather(sequence, {last},
                            {checked_index("sorter", *sorter, size, Negatives::Refused)});
  }
  if (sequence.dtype() != values.dtype()) {
    const DType common =
        is_float(sequence.dtype()) || is_float(values.dtype()) ? DType::Float64 : DType::Int64;
    sequence = prim::cast(sequence, common);
    values = prim::cast(values, common);
  }

  return prim::cast(sorted_places(sequence, values, right),
                    out_int32 ? DType::Int32 : DType::Int64);
}
PROA_OP(
    searchsorted,
    "searchsorted _C_ops.searchsorted(sorted_sequence, values|input, out_int32=False, right=False, "
    "name=None, *, "
    "side=None, out=None, sorter=None)",
    "Where each of `values` belongs along the last axis of `sorted_sequence`: before its equals, "
    "or with `right` after them. `sorter` gives the order of a sequence that is not sorted."
    R"(

>>> edges = paddle.to_tensor([1, 3, 5])
>>> paddle.searchsorted(edges, paddle.to_tensor([3, 6]), right=True).tolist()
[2, 3]
)");

Value bucketize(const Value& x, const Value& sequence, bool out_int32, bool right) {
  check_rank("sorted_sequence", sequence, 1);
  return searchsorted(sequence, x, out_int32, right, std::nullopt, std::nullopt);
}
PROA_OP(bucketize,
        "bucketize(x|input, sorted_sequence|boundaries, out_int32=False, right=False, name=None, "
        "*, out=None)",
        "`searchsorted` in a vector.", kMethod);

Value isin(const Value& x, const Value& test_x, bool /*assume_unique*/, bool invert) {
  if (guard(test_x.numel() == 0)) return prim::full(x.shape(), invert, DType::Bool);
  const DType dtype = common_dtype(x.dtype(), test_x.dtype());
  const Value sorted = sort(prim::cast(ravel(test_x), dtype), 0, false, true);
  const Value wanted = prim::cast(x, dtype);
  const Value at = prim::minimum(sorted_places(sorted, wanted, false), test_x.numel() - 1);
  return (pick(sorted, 0, {at}) == wanted) != invert;
}
PROA_OP(isin,
        "isin(x|elements, test_x|test_elements, assume_unique=False, invert=False, name=None)",
        "Whether each element of `x` is in `test_x`, or with `invert` is not.", kMethod);

}  // namespace

Value ranking(const Value& x, int64_t axis, const Dim& count, bool descending) {
  check_real("x", x);
  const int64_t last = x.rank() - 1;
  return prim::move_axis(prim::arg_sort(prim::move_axis(x, axis, last), count, descending), last,
                         axis);
}

Value starts_run(const Value& x, int64_t axis) {
  const Value places = prim::positions(x.shape(), axis);
  Dims before(x.rank()), after(x.rank());
  before[axis] = 1;
  after[axis] = -1;
  const Value held = prim::materialize(x);
  return (places == 0) | (held != prim::pad(held, before, after));
}

Value sorted_places(const Value& sequence, const Value& values, bool right) {
  const int64_t last = sequence.rank() - 1;
  const Dim size = sequence.dim(last);
  // A binary search that settles one bit of the answer at each step, from the highest.
  int64_t step = 1;
  while (guard(step <= size)) step *= 2;
  Value found = prim::full(values.shape(), 0, DType::Int64);
  while ((step /= 2) > 0) {
    const Value probe = prim::minimum(found + step, size);
    const Value element =
        last == 0 ? pick(sequence, 0, {probe - 1}) : prim::gather(sequence, {last}, {probe - 1});
    const Value passed = right ? ~sorts_before(values, element) : sorts_before(element, values);
    found = prim::select(passed, probe, found);
  }
  return found;
}

}  // namespace proa::ops
