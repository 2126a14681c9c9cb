// Sampling images at given coordinates.
#include "ops/check.h"
#include "ops/nn/taps.h"
#include "ops/op.h"

namespace proa::ops {
namespace {

using prim::select;

enum class Outside : uint8_t { Zeros, Border, Reflection };

/// A coordinate that runs from -1 to 1 across the image, in pixels of an axis of `size`.
Value pixel_coordinate(const Value& unit, const Dim& size, Outside outside, bool align_corners) {
  const double edge = align_corners ? 0 : -0.5;
  const Value span = prim::size_value(align_corners ? size - 1 : size, unit.dtype());
  Value along = (unit + 1) * 0.5;
  if (outside == Outside::Reflection) along = prim::abs(along - prim::round(along * 0.5) * 2);
  const Value pixel = along * span + edge;
  if (outside == Outside::Zeros) return pixel;
  return select(pixel <= 0, 0, select(pixel >= size - 1, size - 1, pixel));
}

Value grid_sample(const Value& x, const Value& grid, const std::string& mode,
                  const std::string& padding_mode, bool align_corners) {
  const bool linear = checked_choice("mode", mode, {"bilinear", "nearest"}) == 0;
  const auto outside = static_cast<Outside>(
      checked_choice("padding_mode", padding_mode, {"zeros", "border", "reflection"}));
  check_float("x", x);
  check_float("grid", grid);
  check_rank("x", x, 4, 5);
  const Image image(x, "NC");
  const int64_t rank = image.spatial_rank();
  require(grid.rank() == x.rank() && guard(grid.dim(0) == x.dim(0)) && guard(grid.dim(-1) == rank),
          "grid must be [n, places..., {}] for x of shape {}, got shape {}", rank, x.shape(),
          grid.shape());
  require(product(image.space()) > 0, "x must have pixels, got shape {}", x.shape());
  Shape places(grid.shape().begin(), grid.shape().end() - 1);
  places.insert(places.begin() + 1, 1);
  places.resize(x.rank() + rank, 1);

  const DType dtype = wide_of(x.dtype());
  std::vector<Taps> taps;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Dim size = x.dim(2 + axis);
    const Value unit = prim::reshape(prim::slice(grid, rank + 1, {rank - 1 - axis, 1}), places);
    const Value pixel = pixel_coordinate(prim::cast(unit, dtype), size, outside, align_corners);
    const Value tap = tap_numbers(image, axis, linear ? 2 : 1);
    const Value first = prim::detach(linear ? prim::floor(pixel) : prim::round(pixel));
    const Value position = first + prim::cast(tap, dtype);
    // Tested on the floats, so that NaN and huge coordinates are outside.
    const Value inside = (position >= 0) & (position < size);
    const Value weight = select(tap == 0, 1 - (pixel - first), pixel - first);
    taps.push_back({prim::cast(select(inside, position, 0), DType::Int64),
                    linear ? select(inside, weight, 0) : Value(), inside});
  }
  return image.restored(resampled(image, taps));
}
PROA_OP(
    grid_sample,
    "nn.functional.grid_sample _C_ops.grid_sample(x, grid, mode='bilinear', padding_mode='zeros', "
    "align_corners=True, name=None)",
    "Samples an image or a volume at the coordinates in the last axis of `grid`: width first, "
    "from -1 to 1. `mode` is 'bilinear' or 'nearest'; `padding_mode` is 'zeros', 'border' or "
    "'reflection'.");

Value affine_grid(const Value& theta, const Dims& out_shape, bool align_corners) {
  check_float("theta", theta);
  const int64_t rank = std::ssize(out_shape) - 2;
  require(rank == 2 || rank == 3, "out_shape must hold 4 or 5 sizes, got {}", out_shape);
  check_sizes("out_shape", {out_shape.begin() + 2, out_shape.end()});
  // A program's shapes say -1 for a batch that is free.
  const Dim batch = theta.rank() == 3 && guard(out_shape[0] == -1) ? theta.dim(0) : out_shape[0];
  require(theta.rank() == 3 && guard_same(theta.shape(), {batch, rank, rank + 1}),
          "theta must have shape [{}, {}, {}], got {}", batch, rank, rank + 1, theta.shape());
  const Value wide = prim::widen(theta);
  Shape shape(rank + 2, 1);
  shape.front() = theta.dim(0);
  shape.back() = rank;
  const auto column = [&](int64_t at) {
    return prim::reshape(prim::slice(wide, 2, {at, 1}), shape);
  };
  Value grid = column(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Dim& size = out_shape[2 + axis];
    const Value doubled = positions_along(rank + 2, 1 + axis, size) * 2 + (align_corners ? 0 : 1);
    const Value span = prim::size_value(align_corners ? max(size - 1, 1) : size, wide.dtype());
    grid = prim::fma(prim::cast(doubled, wide.dtype()) / span - 1, column(rank - 1 - axis), grid);
  }
  return prim::cast(grid, theta.dtype());
}
PROA_OP(affine_grid,
        "nn.functional.affine_grid _C_ops.affine_grid(theta, out_shape, align_corners=True, "
        "name=None)",
        "The grid with which `grid_sample` applies the affine maps `theta`, to give `out_shape`.");

}  // namespace
}  // namespace proa::ops
