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

/// Makes an operand one of the sums' dtype, or of pairs, unless it is so already.
void convert(Arrays& arrays, bool is_left, const ConvShape& shape, ConvPass pass, bool pairs,
             Room& room) {
  using enum Conversion::Pairs;
  Start& start = is_left ? arrays.a : arrays.b;
  Factor& factor = is_left ? arrays.left : arrays.right;
  const bool is_filter = !is_left && pass != ConvPass::WeightGrad,
             is_x = is_left && pass != ConvPass::InputGrad;
  if (is_filter && arrays.site->weight()) return;
  int64_t rows = is_filter ? shape.channels : shape.batch;
  for (const ConvShape::Axis& axis : shape.space)
    rows *= is_filter ? axis.taps : is_x ? axis.inputs : axis.outputs;
  int64_t columns = shape.groups * (is_x ? shape.channels : shape.features);
  int64_t pitch = is_filter ? columns : is_x ? shape.x_pitch : shape.y_pitch;
  Conversion conversion(factor, shape.dtype, pairs ? OfColumns : None);
  if (pairs && (pass == ConvPass::WeightGrad || (is_filter && pass == ConvPass::Forward)))
    conversion.pairs = OfRows;
  if (pairs && pass == ConvPass::WeightGrad)
    pitch = columns *= std::exchange(rows, shape.batch) / shape.batch;
  if (conversion.changes_nothing() || (conversion.pairs == OfColumns && factor.is(DType::BFloat16)))
    return;
  start = room.copy_of(start, conversion, rows, columns, pitch, *arrays.site);
  factor = {shape.dtype};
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
  const bool pairs = !has_strips && gains_by_pairs(arrays, shape, pass);
  const bool loads_halves =
      has_strips && shape.channels * shape.features == 1 && is_half(arrays.left.stored);
  if (!loads_halves) convert(arrays, true, shape, pass, pairs, room);
  convert(arrays, false, shape, pass, pairs, room);
  if (has_strips) return bind_strip_conv(arrays, shape, pass);
  if (pairs) return bind_direct_conv(arrays, in_pairs(shape, pass), pass);
  if (auto launch = winograd::bind_conv(arrays, shape, pass)) return launch;
  return bind_direct_conv(arrays, shape, pass);
}

}  // namespace proa::cpu
