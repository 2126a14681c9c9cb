// Binds the three passes of a convolution, each to the skeleton that suits its sizes.
#include "device/cpu/contraction/conv.h"

#include "device/cpu/contraction/direct_conv.h"
#include "device/cpu/contraction/matmul.h"
#include "device/cpu/contraction/strip_conv.h"
#include "device/cpu/contraction/weights.h"
#include "device/cpu/contraction/winograd/winograd.h"

namespace proa::cpu {
namespace {

int64_t pitch_of(const BoundView& image) {
  for (size_t axis = image.shape.size(); axis-- > 0;) {
    if (axis != 1 && image.shape[axis] > 1) return std::max(image.strides[axis], image.shape[1]);
  }
  return image.shape[1];
}

/// The convolution as a plain matrix product, if each output reads just the input in its place.
std::optional<Product> pointwise_product(const ConvShape& shape, ConvPass pass) {
  if (shape.groups != 1) return std::nullopt;
  int64_t positions = shape.batch;
  for (const ConvShape::Axis& axis : shape.space) {
    if (axis.taps != 1 || axis.stride != 1 || axis.padding != 0 || axis.inputs != axis.outputs) {
      return std::nullopt;
    }
    positions *= axis.inputs;
  }
  const int64_t in = shape.channels, out = shape.features;
  const int64_t x = shape.x_pitch, y = shape.y_pitch;
  const int64_t channel = shape.w.channel, feature = shape.w.feature;
  switch (pass) {
    case ConvPass::Forward:
      return Product{shape.dtype, positions, out, in, {x, 1}, {channel, feature}, y};
    case ConvPass::InputGrad:
      return Product{shape.dtype, positions, in, out, {y, 1}, {feature, channel}, x};
    default: return Product{shape.dtype, in, out, positions, {1, x}, {y, 1}};
  }
}

/// Whether the pass sums over enough neighbours to multiply them in pairs, and gains by that.
bool gains_by_pairs(const Arrays& arrays, const ConvShape& shape, ConvPass pass) {
  constexpr int64_t kLeastRun = 4;
  const bool is_forward = pass == ConvPass::Forward;
  const int64_t run = is_forward ? shape.channels : shape.features;
  const int64_t pitch = is_forward ? shape.x_pitch : shape.y_pitch;
  const bool has_pairs = pass == ConvPass::WeightGrad
                             ? shape.batch > 1
                             : run >= kLeastRun && run % 2 == 0 && pitch % 2 == 0;
  return can_pair(arrays.left, arrays.right) && has_pairs &&
         winograd::best_method(*arrays.site, shape, pass, /*direct_speed=*/2) ==
             winograd::Method::Direct;
}

ConvShape in_pairs(ConvShape shape, ConvPass pass) {
  shape.has_pairs = true;
  if (pass == ConvPass::Forward) shape.channels /= 2, shape.x_pitch /= 2;
  if (pass == ConvPass::InputGrad) shape.features /= 2, shape.y_pitch /= 2;
  if (pass == ConvPass::WeightGrad) shape.batch = divide_up(shape.batch, 2);
  return shape;
}

/// An array as rows of contiguous elements.
struct Rows {
  int64_t count, columns, pitch = columns;
};

/// x, w and y, with a row for each pixel, or for each channel of each tap.
std::array<Rows, 3> rows_of(const ConvShape& shape) {
  Rows x{shape.batch, shape.groups * shape.channels, shape.x_pitch};
  Rows w{shape.channels, shape.groups * shape.features}, y{shape.batch, w.columns, shape.y_pitch};
  for (const ConvShape::Axis& axis : shape.space)
    x.count *= axis.inputs, w.count *= axis.taps, y.count *= axis.outputs;
  return {x, w, y};
}

/// Gives each operand the sums' dtype, or pairs its terms, if the kernel cannot read it as it is.
void convert(Arrays& arrays, const ConvShape& shape, ConvPass pass, bool has_strips, bool has_pairs,
             Room& room) {
  using enum Conversion::Pairs;
  const auto copy = [&](Start& start, Factor& factor, const Rows& rows, Conversion::Pairs pairs) {
    const Conversion conversion(factor, shape.dtype, has_pairs ? pairs : None);
    if (conversion.changes_nothing() ||
        (conversion.pairs == OfColumns && factor.is(DType::BFloat16)))
      return;
    start = room.copy_of(start, conversion, rows.count, rows.columns, rows.pitch, *arrays.site);
    factor = {shape.dtype};
  };
  const auto [x, w, y] = rows_of(shape);
  if (pass == ConvPass::WeightGrad) {
    const auto by_image = [&](const Rows& rows) {
      return Rows{shape.batch, rows.count / std::max<int64_t>(shape.batch, 1) * rows.columns};
    };
    copy(arrays.a, arrays.left, by_image(x), OfRows);
    return copy(arrays.b, arrays.right, by_image(y), OfRows);
  }
  const bool is_forward = pass == ConvPass::Forward;
  const bool loads_halves =
      has_strips && shape.channels * shape.features == 1 && is_half(arrays.left.stored);
  if (!loads_halves) copy(arrays.a, arrays.left, is_forward ? x : y, OfColumns);
  if (!arrays.site->weight()) copy(arrays.b, arrays.right, w, is_forward ? OfRows : OfColumns);
}

}  // namespace

ConvShape shape_of(const ConvGeometry& geometry, std::span<const int64_t> symbols,
                   const BoundView& x, const BoundView& w, const BoundView& y) {
  const int64_t channels = w.shape[1], groups = channels == 0 ? 1 : x.shape[1] / channels;
  ConvShape shape{wide_of(x.dtype), x.shape[0], groups, channels, w.shape[0] / groups};
  const size_t rank = geometry.strides.size();
  for (size_t i = 0; i < rank; ++i) {
    const int64_t outputs = y.shape[2 + i], taps = w.shape[2 + i];
    // A step that is never taken may as well be 1. A short one stays, so that the least image needs
    // no other code and no other form of the weight.
    const int64_t stride = outputs > 1 || geometry.strides[i] <= taps ? geometry.strides[i] : 1;
    shape.space[shape.space.size() - rank + i] = {.inputs = x.shape[2 + i],
                                                  .outputs = outputs,
                                                  .taps = taps,
                                                  .stride = stride,
                                                  .dilation = taps > 1 ? geometry.dilations[i] : 1,
                                                  .padding = geometry.padding[i].evaluate(symbols)};
    shape.w.taps[shape.space.size() - rank + i] = w.strides[2 + i];
    shape.x.space[shape.space.size() - rank + i] = x.strides[2 + i];
  }
  shape.w.channel = w.strides[1], shape.w.feature = w.strides[0];
  shape.x.channel = x.strides[1], shape.x.outer = x.strides[0];
  shape.x_pitch = pitch_of(x), shape.y_pitch = pitch_of(y);
  return shape;
}

std::unique_ptr<Launch> bind_conv(Arrays arrays, const ConvShape& shape, ConvPass pass,
                                  Room& room) {
  const bool has_strips = suits_strips(shape, pass);
  if (const auto product = pointwise_product(shape, pass); product && !has_strips)
    return bind_products(arrays, *product);
  const bool has_pairs = !has_strips && gains_by_pairs(arrays, shape, pass);
  convert(arrays, shape, pass, has_strips, has_pairs, room);
  if (has_strips) return bind_strip_conv(arrays, shape, pass);
  if (has_pairs) return bind_direct_conv(arrays, in_pairs(shape, pass), pass);
  if (auto launch = winograd::bind_conv(arrays, shape, pass)) return launch;
  return bind_direct_conv(arrays, shape, pass);
}

}  // namespace proa::cpu
