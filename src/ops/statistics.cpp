// Quantiles, modes, histograms and distances.
#include "ops/gather.h"
#include "ops/indexing.h"
#include "ops/linalg.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/reduction.h"
#include "ops/search.h"
#include "ops/unary.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

using prim::cast;
using prim::select;
using Axes = std::optional<Ints>;

/// A row for each result of a reduction, and each row's order.
struct RankedRows {
  RankedRows(const Value& x, const Axes& axis, bool keepdim) {
    const Reduction reduce(x, axis, keepdim);
    reduce.require_elements(x);
    Ints axes;
    for (const int64_t each : all_axes(x.rank())) {
      const bool stays = !lists(reduce.axes, each);
      if (stays) axes.push_back(each);
      if (stays || keepdim) shape.push_back(stays ? x.dim(each) : 1);
    }
    axes.insert(axes.end(), reduce.axes.begin(), reduce.axes.end());
    rows = prim::reshape(prim::permute(x, axes), {product(shape), reduce.count});
    order = ranking(rows, 1, reduce.count);
    numbers = prim::sum(cast(~prim::is_nan(rows), DType::Int64), {1});
  }

  Value place(const Value& rank) const {
    return prim::gather(order, {1}, {prim::maximum(rank, 0)});
  }
  Value element(const Value& rank) const { return prim::gather(rows, {1}, {place(rank)}); }
  Value result(const Value& column) const { return prim::reshape(column, shape); }

  Value rows, order;
  /// How many elements of each row are not NaN. Those rank first.
  Value numbers;
  Shape shape;
};

template <bool kSkipNan>
Value quantile(const Value& x, const Operand& q, const Axes& axis, bool keepdim,
               const std::string& interpolation) {
  const size_t method = checked_choice("interpolation", interpolation,
                                       {"lower", "higher", "nearest", "midpoint", "linear"});
  check_real("q", q.value);
  check_rank("q", q.value, 0, 1);
  const RankedRows ranked(prim::widen(to_inexact(x)), axis, keepdim);
  const Value shares = with_rank(as_dtype(q, ranked.rows.dtype()), 2);
  prim::check((shares >= 0) & (shares <= 1), shares, ErrorKind::Value,
              "q must be from 0 to 1, got {}");
  const Dim last = ranked.rows.dim(1) - 1;
  Value at = shares * cast(ranked.numbers - 1, shares.dtype());
  if (!kSkipNan) at = select(ranked.numbers > last, at, last);
  const auto element = [&](const Value& rank) {
    return ranked.element(prim::minimum(cast(rank, DType::Int64), last));
  };
  const Value low = element(prim::floor(at)), high = element(prim::ceil(at));
  const Value between = select(low == high, low, low + (at - prim::floor(at)) * (high - low));
  const Value out =
      Values{low, high, element(prim::round(at)), low * 0.5 + high * 0.5, between}[method];
  const Shape several = guard(shares.dim(1) == 1) ? Shape() : Shape{shares.dim(1)};
  return cast(prim::reshape(transposed(out), spliced(ranked.shape, 0, 0, several)),
              inexact_of(x.dtype()));
}

template <bool kSkipNan>
Value quantiles(const Value& x, const Attribute& q, const Axes& axis, bool keepdim,
                const std::string& interpolation) {
  Values shares;
  for (const Scalar& share : numbers_in("q", q))
    shares.push_back(prim::full({1}, share, DType::Float64));
  require(!shares.empty(), "q must hold a number, got {}", q);
  return quantile<kSkipNan>(x, prim::concat(shares, 0), axis, keepdim, interpolation);
}

constexpr std::string_view kQuantile =
    "quantile(x|input, q, axis|dim=None, keepdim=False, interpolation='linear', name=None, *, "
    "out=None)";
constexpr std::string_view kNanQuantile =
    "nanquantile(x|input, q, axis|dim=None, keepdim=False, interpolation='linear')";
PROA_OP(quantile<false>, kQuantile,
        "The value that a share `q` of the elements lies below, over `axis` or over everything. "
        "Several shares give a new first axis. Between two elements, `interpolation` is 'linear', "
        "'lower', 'higher', 'nearest' or 'midpoint'.",
        kMethod);
PROA_OP(quantiles<false>, kQuantile, "The same for a list.", kMethod);
PROA_OP(quantile<true>, kNanQuantile, "`quantile` of the elements that are not NaN.", kMethod);
PROA_OP(quantiles<true>, kNanQuantile, "The same for a list.", kMethod);

Results saved_nanmedian(const Value& x, const Axes& axis, bool keepdim, const std::string& mode) {
  const bool average = checked_choice("mode", mode, {"avg", "min"}) == 0;
  const RankedRows ranked(average ? to_inexact(x) : x, axis, keepdim);
  const auto place = [&](const Value& rank) {
    return select(ranked.numbers > 0, ranked.place(rank), -1);
  };
  const Value low = (ranked.numbers - 1) / 2, high = ranked.numbers / 2;
  if (!average)
    return Results::tuple({ranked.result(ranked.element(low)), ranked.result(place(low))});
  const Value mean =
      prim::widen(ranked.element(low)) * 0.5 + prim::widen(ranked.element(high)) * 0.5;
  const Value places = prim::concat({place(low), place(high)}, 1);
  return Results::tuple({ranked.result(cast(mean, ranked.rows.dtype())),
                         prim::reshape(places, spliced({2}, 0, 0, ranked.shape))});
}
PROA_OP(saved_nanmedian, "_C_ops.nanmedian(x, axis=[], keepdim=True, mode='avg')",
        "`nanmedian`, and the place of the lower middle value or of both.");

Results nanmedian_along(const Value& x, int64_t axis, bool keepdim, const std::string& mode) {
  const Results both = saved_nanmedian(x, Ints{axis}, keepdim, mode);
  return mode == "min" ? both : both.values[0];
}
Value nanmedian(const Value& x, const Axes& axis, bool keepdim, const std::string& mode) {
  require(!axis || !axis->empty(), "axis must not be an empty list");
  return saved_nanmedian(x, axis, keepdim, mode).values[0];
}
PROA_OP(nanmedian, "nanmedian(x|input, axis[]=None, keepdim=False, mode='avg', name=None)",
        "`median` of the elements that are not NaN, over any axes. With one integer `axis`, mode "
        "'min' also gives the place, or -1 if all are NaN.",
        kMethod);
PROA_OP(nanmedian_along, "nanmedian(x|input, axis, keepdim=False, mode='avg', name=None)",
        "The same along one axis.", kMethod);

Results lower_nanmedian(const Value& input, std::optional<int64_t> dim, bool keepdim) {
  if (!dim) return nanmedian(input, std::nullopt, keepdim, "min");
  const Values both = nanmedian_along(input, *dim, keepdim, "min").values;
  return Results::tuple({both[0], prim::maximum(both[1], 0)});
}
PROA_OP(lower_nanmedian, "compat.nanmedian(input, dim=None, keepdim=False, *, out=None)",
        "The lower middle value of those that are not NaN, with its place if there is a `dim`.");

Results mode(const Value& x, int64_t axis, bool keepdim) {
  const RankedRows ranked(x, Ints{axis}, keepdim);
  const Value ranks = prim::positions(ranked.rows.shape(), 1);
  const Value starts = starts_run(prim::gather(ranked.rows, {1}, {ranked.order}), 1);
  const Value repeats = ranks - prim::scan(select(starts, ranks, 0), Combine::Max, 1);
  const Value longest = repeats == prim::reduce(repeats, Combine::Max, {1});
  const Value rank = prim::reduce(select(longest, ranks, ranked.rows.dim(1)), Combine::Min, {1});
  return Results::tuple({ranked.result(ranked.element(rank)), ranked.result(ranked.place(rank))});
}
PROA_OP(mode, "mode _C_ops.mode(x|input, axis|dim=-1, keepdim=False, name=None)",
        "The commonest value along `axis`, the least of any that tie, and its last place.",
        kMethod);

// Histograms.

/// From `min` to `max`, or if they are equal over all of `x`; and at least `margin` to each side.
std::pair<Value, Value> bin_range(const Value& x, const Dim& bins, const Operand& min,
                                  const Operand& max, double margin) {
  require(bins > 0, "bins must be positive, got {}", bins);
  Value low = as_scalar("min", min, x.dtype()), high = as_scalar("max", max, x.dtype());
  prim::check(low <= high, high, ErrorKind::Value, "max is {}, below min");
  const Value given = (low != high) | (prim::size_value(x.numel()) == 0);
  low = select(given, low, prim::reduce(x, Combine::Min, {0}));
  high = select(given, high, prim::reduce(x, Combine::Max, {0}));
  prim::check(is_finite(high - low), high - low, ErrorKind::Value, "the range has a width of {}");
  return {select(low == high, low - margin, low), select(low == high, high + margin, high)};
}

Value samples_of(const Value& input) {
  check_real("input", input);
  return prim::detach(
      cast(ravel(input), is_float(input.dtype()) ? wide_of(input.dtype()) : DType::Float64));
}

/// The float64 weight in each of `count` bins. Samples that are not `inside` count nowhere.
Value bin_totals(const Value& bins, const Value& inside, const Dim& count,
                 const std::optional<Value>& weights) {
  if (weights) {
    check_real("the weights", *weights);
    require(weights->numel() == bins.dim(0), "{} samples need as many weights, got shape {}",
            bins.dim(0), weights->shape());
  }
  const Value each =
      weights ? cast(ravel(*weights), DType::Float64) : prim::constant(1, DType::Float64);
  return place(prim::full({count}, 0, DType::Float64), 0, {select(inside, bins, 0)},
               select(inside, each, 0), Combine::Sum);
}

Value histogram(const Value& input, const Dim& bins, const Operand& min, const Operand& max,
                const std::optional<Value>& weight, bool density) {
  const Value x = samples_of(input);
  const auto [low, high] = bin_range(x, bins, min, max, 1);
  const Value bin = prim::minimum(cast((x - low) * bins / (high - low), DType::Int64), bins - 1);
  Value totals = bin_totals(bin, (x >= low) & (x <= high), bins, weight);
  if (density) totals = totals / (prim::sum(totals, {0}) * cast(high - low, DType::Float64) / bins);
  return cast(totals, weight || density ? DType::Float32 : DType::Int64);
}
PROA_OP(histogram,
        "histogram(input, bins=100, min=0.0, max=0.0, weight=None, density=False, name=None)",
        "How many elements lie in each of `bins` equal parts from `min` to `max`, or if those are "
        "equal, of the data's range. With `weight` or `density` it is float32.",
        kMethod);

Value saved_histogram(const Value& input, const std::optional<Value>& weight, const Dim& bins,
                      const Operand& min, const Operand& max, bool density) {
  return histogram(input, bins, min, max, weight, density);
}
PROA_OP(saved_histogram,
        "_C_ops.histogram(input, weight=None, bins=100, min=0.0, max=0.0, density=False)",
        "`histogram`.");

Value histogram_bin_edges(const Value& input, const Dim& bins, const Operand& min,
                          const Operand& max) {
  const auto [low, high] = bin_range(samples_of(input), bins, min, max, 0.5);
  const Value share = cast(prim::iota(bins + 1), DType::Float64) / bins;
  return cast(cast(low, DType::Float64) * (1 - share) + cast(high, DType::Float64) * share,
              default_dtype());
}
PROA_OP(histogram_bin_edges, "histogram_bin_edges(input, bins=100, min=0.0, max=0.0, name=None)",
        "The edges of the bins of `histogram`.", kMethod);

Value histogram_on_grid(const Value& x, const Values& edges, bool density,
                        const std::optional<Value>& weights) {
  check_float("x", x);
  check_rank("x", x, 2);
  require(x.dim(1) == std::ssize(edges), "x of shape {} needs bins for each column, got {}",
          x.shape(), edges.size());
  require(std::ssize(edges) <= kMaxRank, "x may have at most {} columns, got shape {}", kMaxRank,
          x.shape());
  Value cells = prim::full({x.dim(0)}, 0, DType::Int64);
  Value inside = cells == 0;
  Value volumes = prim::constant(1, DType::Float64);
  for (const Value& line : edges) {
    check_same_dtype("x", x, "bins", line);
    check_rank("each of bins", line, 1);
    const Dim count = line.dim(0) - 1;
    require(count > 0, "each of bins needs two edges, got {}", line.dim(0));
    const Value column = ravel(prim::slice(x, 1, {volumes.rank(), 1}));
    inside = inside & (column >= prim::slice(line, 0, {0, 1})) &
             (column <= prim::slice(line, 0, {count, 1}));
    cells = cells * count + prim::minimum(sorted_places(line, column, true), count) - 1;
    const Value widths = prim::slice(line, 0, {1, count}) - prim::slice(line, 0, {0, count});
    volumes = prim::unsqueeze(volumes, volumes.rank()) * cast(widths, DType::Float64);
  }
  const Value totals =
      prim::reshape(bin_totals(cells, inside, volumes.numel(), weights), volumes.shape());
  return cast(density ? totals / (volumes * prim::sum_to(totals, {})) : totals, x.dtype());
}
PROA_OP(histogram_on_grid, "_C_ops.histogram_on_grid(x, edges, density=False, weights=None)",
        "`histogramdd` of the rows of `x`, given the edges.");

// Distances.

Value lengths(const Value& vectors, double p) {
  require(p >= 0, "p must not be negative, got {}", p);
  return prim::squeeze(p_norm(vectors, p, {vectors.rank() - 1}), {vectors.rank() - 1});
}

Value cdist(const Value& x, const Value& y, double p, const std::string& compute_mode) {
  const size_t by_product =
      checked_choice("compute_mode", compute_mode,
                     {"donot_use_mm_for_euclid_dist", "use_mm_for_euclid_dist_if_necessary",
                      "use_mm_for_euclid_dist"});
  check_float("x", x);
  check_float("y", y);
  check_rank("x", x, 2, INT64_MAX);
  check_rank("y", y, 2, INT64_MAX);
  require(x.dim(-1) == y.dim(-1), "x and y must have rows of one size, got shapes {} and {}",
          x.shape(), y.shape());
  const auto [a, b, dtype] = promote_wide(x, y);
  if (p != 2 || by_product == 0 || (by_product == 1 && guard(max(x.dim(-2), y.dim(-2)) <= 25))) {
    return cast(lengths(prim::unsqueeze(a, a.rank() - 1) - prim::unsqueeze(b, b.rank() - 2), p),
                dtype);
  }
  const auto squares = [](const Value& v) { return prim::sum(v * v, {v.rank() - 1}); };
  const Value total = matmul(a, b, false, true) * -2 + transposed(squares(b)) + squares(a);
  return cast(root_of_sum(prim::maximum(total, 0), 2), dtype);
}
PROA_OP(cdist,
        "cdist(x|x1, y|x2, p=2.0, compute_mode='use_mm_for_euclid_dist_if_necessary', name=None)",
        "The `p`-norm distance from each row of `x` to each row of `y`. By default, a `p` of 2 and "
        "over 25 rows use a matrix product, which is faster but loses small distances.",
        kMethod);

Value pdist(const Value& x, double p) {
  check_float("x", x);
  check_rank("x", x, 2);
  const Value places = prim::iota(x.dim(0));
  const Values pairs = nonzero(prim::unsqueeze(places, 1) < places, true).values;
  const Value wide = prim::widen(x);
  return cast(lengths(pick(wide, 0, {pairs[0]}) - pick(wide, 0, {pairs[1]}), p), x.dtype());
}
PROA_OP(pdist, "pdist(x|input, p=2.0, name=None)",
        "The `p`-norm distance from each row of `x` to each later one.");

}  // namespace
}  // namespace proa::ops
