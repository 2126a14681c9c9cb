// The ops that cut boxes into bins of whole pixels.
#include "ops/detection/boxes.h"
#include "ops/gather.h"
#include "ops/nn/image.h"
#include "ops/op.h"

namespace proa::ops {
namespace {

using prim::cast;
using prim::select;

/// Halves go away from zero.
Value rounded(const Value& x) { return prim::trunc(x + prim::sign(x) * 0.5); }

/// The pixels of each bin along one axis. Every bin gets as many taps as the largest needs.
struct Bins {
  /// Bin i reaches from shift + floor(start + i * step) to shift + ceil(start + (i + 1) * step).
  Bins(int64_t axis, const Dim& count, const Dim& pixels, const Value& shift, const Value& start,
       const Value& span) {
    const Value which = cast(positions_along(6, 1 + axis, count), span.dtype()),
                step = span / count;
    const auto clipped = [&](const Value& edge) {
      return cast(select(edge > 0, prim::minimum(edge, pixels), 0), DType::Int64);
    };
    const Value first = prim::materialize(clipped(shift + prim::floor(which * step + start)));
    size = prim::materialize(
        prim::maximum(clipped(shift + prim::ceil((which + 1) * step + start)) - first, 0));
    const Value most = prim::maximum(prim::reduce(size, Combine::Max, all_axes(6)), 1);
    const Value tap = positions_along(6, 3 + axis, prim::read_size(prim::reshape(most, {})));
    inside = tap < size;
    pixel = prim::minimum(first + tap, pixels - 1);
  }

  Value size, inside, pixel;
};

/// Values here are [boxes, bins down, bins across, taps down, taps across, channels].
struct Regions {
  Regions(const Value& x, const Value& boxes, const std::optional<Value>& boxes_num,
          const Dim& height, const Dim& width) {
    check_float("x", x);
    check_rank("x", x, 4);
    require(x.dim(2) * x.dim(3) > 0, "x must have pixels, got shape {}", x.shape());
    require(guard(height > 0) && guard(width > 0),
            "the output's size must be positive, got {} by {}", height, width);
    const auto corners = sides_of(cast(checked_boxes("boxes", boxes, 2), wide_of(x.dtype())));
    const Shape by_box{boxes.dim(0), 1, 1, 1, 1, 1};
    for (size_t i = 0; i < sides.size(); ++i) sides[i] = prim::reshape(corners[i], by_box);
    image = prim::reshape(images_of(boxes_num, boxes.dim(0), x), by_box);
  }

  std::array<Value, 4> sides;
  Value image;
};

/// The element of `x` at each image, channel and pixel. The pixels count row by row.
Value elements(const Value& x, const Value& image, const Value& channel, const Value& pixel) {
  const Shape planes{x.dim(0), x.dim(1), x.dim(2) * x.dim(3)};
  return pick(prim::reshape(prim::widen(x), planes), 0, {image, channel, pixel});
}

Value as_images(const Value& bins, DType dtype) {
  return cast(prim::move_axis(prim::squeeze(bins, {3, 4}), 3, 1), dtype);
}

Value roi_pool(const Value& x, const Value& boxes, const std::optional<Value>& boxes_num,
               const Dim& height, const Dim& width, double spatial_scale) {
  const Regions regions(x, boxes, boxes_num, height, width);
  const auto bins = [&](int64_t axis, const Dim& count) {
    const Value from = rounded(regions.sides[1 - axis] * spatial_scale);
    const Value to = rounded(regions.sides[3 - axis] * spatial_scale);
    return Bins(axis, count, x.dim(2 + axis), from, prim::full_like(from, 0),
                prim::maximum(to - from + 1, 1));
  };
  const Bins down = bins(0, height), across = bins(1, width);
  const Value channel = positions_along(6, 5, x.dim(1)), inside = down.inside & across.inside;
  const Value pixel = down.pixel * x.dim(3) + across.pixel;
  // With the channels last, each tap reads a row.
  const Value image = prim::arrange(prim::move_axis(prim::detach(x), 1, 3), all_axes(4));
  const auto of_taps = [](const Value& index) { return prim::squeeze(index, {5}); };
  const Value taps = prim::widen(
      pick(image, 0, {of_taps(regions.image), of_taps(down.pixel), of_taps(across.pixel)}));
  const Value best = prim::reduce(select(inside, taps, identity(Combine::Max, taps.dtype())),
                                  Combine::Max, {3, 4});
  // The result is read again at its first place, so that its gradient goes to one pixel.
  const Value chosen = prim::reduce(
      select(inside & ((taps == best) | prim::is_nan(taps)), pixel, x.dim(2) * x.dim(3) - 1),
      Combine::Min, {3, 4});
  return as_images(
      select(down.size * across.size > 0, elements(x, regions.image, channel, chosen), 0),
      x.dtype());
}
PROA_OP(roi_pool,
        "_C_ops.roi_pool(x, boxes, boxes_num, pooled_height=1, pooled_width=1, spatial_scale=1.0)",
        "Cuts each box into bins of whole pixels, and takes the maximum of `x` in each.");

Value psroi_pool(const Value& x, const Value& boxes, const std::optional<Value>& boxes_num,
                 const Dim& height, const Dim& width, const Dim& channels, double spatial_scale) {
  const Regions regions(x, boxes, boxes_num, height, width);
  require(x.dim(1) == channels * height * width,
          "x must have {} channels for each of {} by {} bins, got shape {}", channels, height,
          width, x.shape());
  const auto bins = [&](int64_t axis, const Dim& count) {
    const Value from = rounded(regions.sides[1 - axis]) * spatial_scale;
    const Value to = (rounded(regions.sides[3 - axis]) + 1) * spatial_scale;
    return Bins(axis, count, x.dim(2 + axis), prim::full_like(from, 0), from,
                prim::maximum(to - from, 0.1));
  };
  const Bins down = bins(0, height), across = bins(1, width);
  const Value channel =
      (positions_along(6, 5, channels) * height + positions_along(6, 1, height)) * width +
      positions_along(6, 2, width);
  const Value taps = elements(x, regions.image, channel, down.pixel * x.dim(3) + across.pixel);
  const Value total = prim::sum(select(down.inside & across.inside, taps, 0), {3, 4});
  return as_images(total / cast(prim::maximum(down.size * across.size, 1), total.dtype()),
                   x.dtype());
}
PROA_OP(
    psroi_pool,
    "_C_ops.psroi_pool(x, boxes, boxes_num, pooled_height=1, pooled_width=1, output_channels=1, "
    "spatial_scale=1.0)",
    "Cuts each box into bins of whole pixels, and averages each over channels of its own.");

}  // namespace
}  // namespace proa::ops
