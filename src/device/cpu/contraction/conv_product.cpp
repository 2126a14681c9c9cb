// Restates a pass of a convolution as a product.
#include "device/cpu/contraction/conv_product.h"

#include <utility>

#include "device/cpu/contraction/vectors.h"

namespace proa::cpu {
namespace {

/// With fewer channels than this, one tap has too few rows of weights to fill the tiles.
constexpr int64_t kLeastRowsPerTap = 12;

/// An axis that only the rows move along.
Span row_span(int64_t count) { return {.rows = {0, count, 1, 1}}; }

Interval depth_hull(const std::vector<Span>& spans) {
  Interval all;
  for (const Span& span : spans) {
    const Progression& indices = span.depth;
    if (indices.count == 0) continue;
    const Interval own{indices.first, indices.first + (indices.count - 1) * indices.step + 1};
    all = all.size() == 0 ? own
                          : Interval{std::min(all.begin, own.begin), std::max(all.end, own.end)};
  }
  return all;
}

}  // namespace

ConvProduct::ConvProduct(const ConvShape& shape, ConvPass pass, const Panels* packed)
    : dtype(shape.dtype), result_is_image(pass != ConvPass::WeightGrad), groups(shape.groups) {
  const bool for_input = pass == ConvPass::InputGrad, for_weights = pass == ConvPass::WeightGrad;
  const auto by_role = [&](int64_t x, int64_t w, int64_t y) {
    return for_input ? Strides{y, w, x} : for_weights ? Strides{x, y, w} : Strides{x, w, y};
  };
  const int64_t all_features = groups * shape.features;
  const Strides per_channel = by_role(1, all_features, 0), per_feature = by_role(0, 1, 1);
  group_strides = by_role(shape.channels, shape.features, shape.features);
  column_strides = for_input ? per_channel : per_feature;
  columns = for_input ? shape.channels : shape.features;
  if (shape.channels == 1 && shape.features == 1) {
    along = Lanes::Channels;
    column_strides = group_strides;
    columns = std::exchange(groups, 1);
  }
  // The weight gradient of few channels takes its rows from all the taps that a position has.
  regions_overlap = for_weights && shape.channels < kLeastRowsPerTap;

  int64_t inner_count = for_input ? shape.features : shape.channels;
  Strides inner_strides = for_input ? per_feature : per_channel;
  const int lanes = contraction_lanes(dtype);
  const bool idles_lanes = columns <= 4 && 2 * columns < lanes && along == Lanes::Columns;
  if (packed) {
    along = Lanes::Packed;
    inner_count /= packed->bundle(), inner_strides = {packed->bundle(), 1, 0};
  } else if (idles_lanes && inner_count % lanes == 0 && !for_weights &&
             (for_input || groups == 1)) {
    along = for_input ? Lanes::Terms : Lanes::InterleavedTerms;
    inner_count /= lanes, inner_strides.a *= lanes, inner_strides.b *= lanes;
  }
  const Span inner = row_span(inner_count);
  axes.back() = {{for_weights ? inner : inner.transposed()}, inner_strides};
  rows.back() = {0, for_weights ? shape.channels : 1};
  int64_t x = shape.x_pitch, w = packed ? inner_count : shape.channels * all_features,
          y = shape.y_pitch;
  for (int index = 3; index >= 1; --index) {
    const ConvShape::Axis& axis = shape.space[index - 1];
    axes[index] = {spans_of(axis, regions_overlap ? ConvPass::Forward : pass), by_role(x, w, y)};
    if (regions_overlap) {
      for (Span& span : axes[index].spans) span = span.transposed();
    }
    rows[index] = {0, for_input ? axis.inputs : for_weights ? axis.taps : axis.outputs};
    x *= axis.inputs, w *= axis.taps, y *= axis.outputs;
  }
  if (packed) weight_steps = w;
  const Span batch = row_span(shape.batch);
  axes.front() = {{for_weights ? batch.transposed() : batch}, by_role(x, 0, y)};
  rows.front() = {0, for_weights ? 1 : shape.batch};

  for (int index = 0; index < kBoxRank; ++index) {
    depth[index] = depth_hull(axes[index].spans);
    int64_t count = 0;
    for (const Span& span : axes[index].spans) count += span.rows.count * span.depth.count;
    terms *= count;
  }
}

}  // namespace proa::cpu
