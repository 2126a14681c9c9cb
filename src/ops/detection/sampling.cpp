// The ops that read an image between its pixels, at places that come from data.
#include "ops/detection/boxes.h"
#include "ops/gather.h"
#include "ops/nn/taps.h"
#include "ops/op.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

using prim::select;

Value with_tap_axes(const Value& x) { return prim::reshape(x, spliced({1, 1}, 0, 0, x.shape())); }

/// The two pixels around each coordinate, along the new axis `axis` of two last ones.
Taps linear_taps(const Value& coordinate, const Dim& size, int64_t axis) {
  const Value at = with_tap_axes(coordinate), tap = positions_along(2, axis, 2);
  const Value first = prim::detach(prim::floor(at));
  const Value position = first + prim::cast(tap, at.dtype());
  // Tested on the floats, so that NaN and huge coordinates are outside.
  const Value inside = (position >= 0) & (position < size);
  return {prim::cast(select(inside, position, 0), DType::Int64),
          select(inside, select(tap == 0, 1 - (at - first), at - first), 0), inside};
}

/// `scale` times `images` of [n, height, width, channels] at some points, as [points..., channels].
/// All around an image are zeros.
Value sampled(const Value& images, const Value& image, const Value& y, const Value& x,
              const Value& scale) {
  const Taps down = linear_taps(y, images.dim(1), 0), across = linear_taps(x, images.dim(2), 1);
  const auto for_channels = [](const Value& each) { return prim::unsqueeze(each, each.rank()); };
  const Value pixels =
      pick(prim::arrange(images, all_axes(4)), 0, {with_tap_axes(image), down.index, across.index});
  const Value terms = select(for_channels(down.inside & across.inside), pixels, 0) *
                      for_channels(down.weight * across.weight * with_tap_axes(scale));
  const Ints taps{terms.rank() - 3, terms.rank() - 2};
  return prim::squeeze(prim::sum(terms, taps), taps);
}

void check_images(const Value& x) {
  check_float("x", x);
  check_rank("x", x, 4);
  require(x.dim(2) * x.dim(3) > 0, "x must have pixels, got shape {}", x.shape());
}

Value roi_align(const Value& x, const Value& given, const std::optional<Value>& boxes_num,
                const Dim& pooled_height, const Dim& pooled_width, double spatial_scale,
                int64_t sampling_ratio, bool aligned) {
  constexpr int64_t kMostSamples = 1 << 14;
  check_images(x);
  require(guard(pooled_height > 0) && guard(pooled_width > 0),
          "the output's size must be positive, got {} by {}", pooled_height, pooled_width);
  require(spatial_scale > 0, "spatial_scale must be positive, got {}", spatial_scale);
  require(sampling_ratio <= kMostSamples, "sampling_ratio must be at most {}, got {}", kMostSamples,
          sampling_ratio);
  const DType dtype = wide_of(x.dtype());
  const Value boxes =
      prim::cast(checked_boxes("boxes", given, 2), dtype) * spatial_scale - (aligned ? 0.5 : 0);
  const Dim count = boxes.dim(0);
  const Value images = images_of(boxes_num, count, x);

  // Along x and y: where each box starts, the size of its bins, and the samples in each of those.
  const Value start = last_columns(boxes, 0, 2), size = last_columns(boxes, 2, 2) - start;
  const Value bins =
      select(prim::iota(2) == 0, prim::size_value(pooled_width, dtype), pooled_height);
  const Value bin = prim::materialize((aligned ? size : prim::maximum(size, 1)) / bins);
  Value grid = prim::full(bin.shape(), sampling_ratio, DType::Int64);
  if (sampling_ratio <= 0) {
    prim::check(~(bin > kMostSamples), bin, ErrorKind::Value,
                "a box is too large: its bins span {} pixels");
    grid = prim::materialize(prim::cast(select(bin > 0, prim::ceil(bin), 0), DType::Int64));
  }
  // Boxes differ widely in their samples, so those of all boxes make one list.
  const Value samples = ravel(prim::reduce(grid, Combine::Product, {1}));
  const Dim total = sampling_ratio > 0
                        ? count * sampling_ratio * sampling_ratio
                        : prim::read_size(prim::reshape(prim::sum(samples, {0}), {}));
  const Value box = runs_of(samples, total);
  const auto of_box = [&](const Value& values) { return pick(values, 0, {box}); };
  const Value number = prim::iota(total) - of_box(prim::scan(samples, Combine::Sum, 0) - samples);
  const auto per_sample = [&](const Value& values) { return prim::reshape(values, {total, 1, 1}); };
  const auto coordinates = [&](int64_t column, const Value& step) {
    const auto along = [&](const Value& pairs) {
      return per_sample(of_box(last_columns(pairs, column, 1)));
    };
    const Dim pixels = x.dim(3 - column);
    const Value which = positions_along(3, 2 - column, column == 0 ? pooled_width : pooled_height);
    const Value at =
        along(start) + prim::cast(which, dtype) * along(bin) +
        (prim::cast(per_sample(step), dtype) + 0.5) * along(bin) / prim::cast(along(grid), dtype);
    // The border reaches one pixel further.
    return prim::materialize(
        select((at >= -1) & (at <= pixels), prim::minimum(prim::maximum(at, 0), pixels - 1), -2));
  };
  const Value across = of_box(ravel(last_columns(grid, 0, 1)));
  const Value terms = sampled(prim::move_axis(prim::widen(x), 1, 3), per_sample(of_box(images)),
                              coordinates(1, number / across), coordinates(0, number % across),
                              per_sample(1 / prim::cast(of_box(samples), dtype)));
  const Value zeros = prim::full({count, pooled_height, pooled_width, x.dim(1)}, 0, dtype);
  return prim::cast(prim::move_axis(place(zeros, 0, {box}, terms, Combine::Sum), 3, 1), x.dtype());
}
PROA_OP(roi_align,
        "_C_ops.roi_align(x, boxes, boxes_num, pooled_height=1, pooled_width=1, spatial_scale=1.0, "
        "sampling_ratio=-1, aligned=False)",
        "Cuts each box into bins, and averages a grid of bilinear samples of `x` in each: "
        "`sampling_ratio` a side, or else one for each pixel.");

Value deformable_conv(const Value& x, const Value& offset, const Value& filter,
                      const std::optional<Value>& mask, const Ints& given_strides,
                      const Dims& given_paddings, const Ints& given_dilations,
                      const Dim& deformable_groups, const Dim& groups, int64_t /*im2col_step*/) {
  check_images(x);
  check_rank("filter", filter, 4);
  check_same_dtype("x", x, "filter", filter);
  const Ints strides = per_axis("strides", given_strides, 2, 1),
             dilations = per_axis("dilations", given_dilations, 2, 1);
  const Dims paddings = per_axis("paddings", given_paddings, 2);
  const Dim batch = x.dim(0), channels = x.dim(1), taps = filter.dim(2) * filter.dim(3);
  require(guard(groups > 0) && guard(filter.dim(0) % groups == 0) &&
              guard(channels == filter.dim(1) * groups),
          "x has {} channels, which do not suit filter {} with {} groups", channels, filter.shape(),
          groups);
  require(guard(deformable_groups > 0) && guard(channels % deformable_groups == 0),
          "deformable_groups must divide the {} channels, got {}", channels, deformable_groups);
  Shape space;
  for (const int64_t axis : {0, 1}) {
    const Dim reach = (filter.dim(2 + axis) - 1) * dilations[axis] + 1;
    space.push_back(window_count(x.dim(2 + axis) + 2 * paddings[axis] - reach, strides[axis]));
    require(guard(space.back() > 0) && guard(taps > 0), "filter {} does not fit x of shape {}",
            filter.shape(), x.shape());
  }

  // Points are [batch, space..., filter's rows, filter's columns, deformable groups].
  const auto by_point = [&](std::string_view name, const Value& values, int64_t each,
                            int64_t which) {
    const Shape shape{batch, deformable_groups * taps * each, space[0], space[1]};
    check_same_dtype("x", x, name, values);
    require(values.rank() == 4 && guard_same(values.shape(), shape),
            "{} must have shape {}, got {}", name, shape, values.shape());
    const Value part = prim::slice(prim::widen(values), 1, {which, deformable_groups * taps, each});
    const Shape split = spliced(shape, 1, 2, {deformable_groups, filter.dim(2), filter.dim(3)});
    return prim::permute(prim::reshape(part, split), {0, 4, 5, 2, 3, 1});
  };
  const auto coordinates = [&](int64_t axis) {
    const Value plain = positions_along(6, 1 + axis, space[axis]) * strides[axis] +
                        positions_along(6, 3 + axis, filter.dim(2 + axis)) * dilations[axis] -
                        paddings[axis];
    return prim::cast(plain, wide_of(x.dtype())) + by_point("offset", offset, 2, axis);
  };
  const Shape planes{batch * deformable_groups, channels / deformable_groups, x.dim(2), x.dim(3)};
  const Value plane =
      positions_along(6, 0, batch) * deformable_groups + prim::iota(deformable_groups);
  const Value patches = sampled(
      prim::move_axis(prim::reshape(prim::widen(x), planes), 1, 3), plane, coordinates(0),
      coordinates(1), mask ? by_point("mask", *mask, 1, 0) : prim::constant(1, wide_of(x.dtype())));
  // Each patch is a row of an image, which a filter of one row then covers.
  const Value rows =
      prim::reshape(prim::arrange(patches, all_axes(7)), {batch, product(space), taps, channels});
  const Value flat_filter =
      prim::reshape(prim::widen(filter), spliced(filter.shape(), 2, 4, {1, taps}));
  const Value out = prim::conv(prim::move_axis(rows, 3, 1), flat_filter,
                               {{1, 1}, {1, 1}, {0, 0}, groups}, {product(space), 1});
  return prim::cast(prim::reshape(out, spliced(out.shape(), 2, 4, space)), x.dtype());
}
PROA_OP(deformable_conv,
        "_C_ops.deformable_conv(x, offset, filter, mask, strides, paddings, dilations, "
        "deformable_groups, groups, im2col_step)",
        "A convolution whose taps are each moved by `offset`, as (y, x), and scaled by `mask`.");

}  // namespace
}  // namespace proa::ops
