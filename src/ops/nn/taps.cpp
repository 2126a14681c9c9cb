#include "ops/nn/taps.h"

#include <algorithm>

#include "graph/prim.h"
#include "ops/gather.h"

namespace proa::ops {
namespace {

constexpr int64_t kLeastChannelsToArrange = 8;
constexpr int64_t kMostTapsAtOnce = 4;

int64_t full_rank(const Image& image) { return 2 + 2 * image.spatial_rank(); }

Value weighted(Value terms, const Taps& taps) {
  if (taps.inside.defined()) terms = prim::select(taps.inside, terms, 0);
  return taps.weight.defined() ? terms * taps.weight : terms;
}

}  // namespace

Value place_numbers(const Image& image, int64_t axis, const Dim& count) {
  return positions_along(full_rank(image), 2 + axis, count);
}

Value tap_numbers(const Image& image, int64_t axis, const Dim& count) {
  return positions_along(full_rank(image), tap_axes(image)[axis], count);
}

Ints tap_axes(const Image& image) { return axis_range(image.value().rank(), full_rank(image)); }

Value ready_to_gather(const Image& image) {
  if (guard(image.channels() < kLeastChannelsToArrange)) return image.value();
  return prim::arrange(image.value(), channels_last(image.value().rank()));
}

Value gather_taps(const Image& image, const std::vector<Taps>& taps) {
  // Indexing the tap axes too, at their one position, makes the gradient a single scatter.
  Shape shape = image.value().shape();
  shape.resize(full_rank(image), 1);
  Values indices;
  for (const Taps& axis : taps) indices.push_back(axis.index);
  indices.resize(2 * taps.size(), prim::full(Shape(shape.size(), 1), 0, DType::Int64));
  const Value source = prim::reshape(ready_to_gather(image), shape);
  return prim::widen(prim::gather(source, axis_range(2, full_rank(image)), indices));
}

Value resampled(const Image& image, const std::vector<Taps>& taps) {
  const Ints axes = tap_axes(image);
  Value terms = gather_taps(image, taps);
  for (size_t axis = taps.size(); axis-- > 0;) {
    terms = prim::sum(weighted(terms, taps[axis]), {axes[axis]});
  }
  return prim::squeeze(terms, axes);
}

Value resampled_by_axes(const Image& image, std::vector<Taps> taps) {
  Dim all = 1;
  for (size_t i = 0; i < taps.size(); ++i) all *= taps[i].index.dim(tap_axes(image)[i]);
  if (provable(all <= kMostTapsAtOnce)) return resampled(image, taps);
  // One axis after another reads the sum of their taps for each result, and not the product.
  Value x = ready_to_gather(image);
  const int64_t rank = x.rank();
  for (int64_t axis = 2; Taps & along : taps) {
    // As [taps, places], so that vectors never run along the taps.
    const auto lay_out = [&](Value& table, int64_t more_axes) {
      if (!table.defined()) return;
      const Dim places = table.dim(axis), count = table.dim(rank + axis - 2);
      Shape shape{count, places};
      shape.resize(2 + more_axes, 1);
      table = prim::reshape(prim::permute(prim::reshape(table, {places, count}), {1, 0}), shape);
    };
    lay_out(along.index, 0);
    lay_out(along.weight, rank - 1 - axis);
    lay_out(along.inside, rank - 1 - axis);
    const Value terms = weighted(prim::widen(pick(x, axis, {along.index})), along);
    x = prim::squeeze(prim::sum(terms, {axis}), {axis});
    ++axis;
  }
  return x;
}

std::vector<Taps> adaptive_taps(const Image& image, const Shape& space) {
  std::vector<Taps> taps;
  for (int64_t axis = 0; axis < image.spatial_rank(); ++axis) {
    const Dim size = image.space()[axis];
    const Dim count = max(space[axis], 1);
    require(size > 0, "x must have pixels, got sizes {}", image.space());
    const Value place = place_numbers(image, axis, space[axis]);
    const Value start = place * size / count;
    const Value end = ((place + 1) * size + (count - 1)) / count;
    const Value index = start + tap_numbers(image, axis, ceil_div(size + count - 1, count));
    const Value share = 1 / prim::cast(end - start, wide_of(image.value().dtype()));
    taps.push_back({prim::minimum(index, size - 1), share, index < end});
  }
  return taps;
}

Value adaptive_average(const Image& image, const Shape& space) {
  const Value x = prim::widen(image.value());
  if (product(space).is(1)) return prim::sum(x, axis_range(2, x.rank())) / product(image.space());
  // Windows of one size that do not overlap need no gather.
  Shape tiled{x.dim(0), x.dim(1)};
  Ints within;
  for (const Dim& count : space) {
    const Dim size = x.dim(2 + std::ssize(within));
    if (!provable(count > 0) || !provable(size > 0) || !provable(size % count == 0))
      return resampled_by_axes(image, adaptive_taps(image, space));
    tiled.insert(tiled.end(), {count, size / count});
    within.push_back(std::ssize(tiled) - 1);
  }
  return prim::squeeze(prim::sum(prim::reshape(x, tiled), within), within) /
         (product(image.space()) / product(space));
}

}  // namespace proa::ops
