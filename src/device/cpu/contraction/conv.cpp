// Binds the three passes of a convolution, each to the skeleton that suits its sizes.
#include "core/error.h"
#include "device/cpu/calls.h"
#include "device/cpu/contraction/direct_conv.h"
#include "device/cpu/contraction/matmul.h"
#include "device/cpu/contraction/winograd/winograd.h"

namespace proa::cpu {
namespace {

ConvShape shape_of(const ConvGeometry& geometry, const BoundView& x, const BoundView& w,
                   const BoundView& y) {
  const int64_t channels = w.shape[1], groups = channels == 0 ? 1 : x.shape[1] / channels;
  ConvShape shape{x.dtype, x.shape[0], groups, channels, w.shape[0] / groups};
  const size_t rank = geometry.strides.size();
  for (size_t i = 0; i < rank; ++i) {
    const std::optional<int64_t> padding = geometry.padding[i].constant();
    PROA_INVARIANT(padding, "the padding {} is not bound", spelling(geometry.padding[i]));
    const int64_t outputs = y.shape[2 + i], taps = w.shape[2 + i];
    // A step that is never taken may as well be 1.
    shape.space[shape.space.size() - rank + i] = {.inputs = x.shape[2 + i],
                                                  .outputs = outputs,
                                                  .taps = taps,
                                                  .stride = outputs > 1 ? geometry.strides[i] : 1,
                                                  .dilation = taps > 1 ? geometry.dilations[i] : 1,
                                                  .padding = *padding};
  }
  return shape;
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
  if (pass == ConvPass::Forward) return Product{shape.dtype, positions, out, in, {in, 1}, {out, 1}};
  if (pass == ConvPass::InputGrad) {
    return Product{shape.dtype, positions, in, out, {out, 1}, {1, out}};
  }
  return Product{shape.dtype, in, out, positions, {1, in}, {out, 1}};
}

std::unique_ptr<Launch> bind_conv(const Arrays& arrays, const ConvShape& shape, ConvPass pass) {
  if (const auto product = pointwise_product(shape, pass)) return bind_products(arrays, *product);
  std::unique_ptr<Launch> direct = bind_direct_conv(arrays, shape, pass);
  const int tile = winograd::best_tile(shape, pass);
  if (tile == 0) return direct;
  return winograd::bind_conv(arrays, shape, pass, tile, std::move(direct));
}

}  // namespace

std::unique_ptr<Launch> bind(const Conv& conv, Operands operands, const BoundView& result) {
  return bind_conv({operands, result}, shape_of(conv.geometry, operands[0], operands[1], result),
                   ConvPass::Forward);
}

std::unique_ptr<Launch> bind(const ConvInputGrad& conv, Operands operands,
                             const BoundView& result) {
  return bind_conv({operands, result}, shape_of(conv.geometry, result, operands[1], operands[0]),
                   ConvPass::InputGrad);
}

std::unique_ptr<Launch> bind(const ConvWeightGrad& conv, Operands operands,
                             const BoundView& result) {
  return bind_conv({operands, result}, shape_of(conv.geometry, operands[0], result, operands[1]),
                   ConvPass::WeightGrad);
}

}  // namespace proa::cpu
