// Matmul, convolution and the Fourier transform: their rules and their builders.
#include "graph/complex.h"
#include "graph/primitives.h"

namespace proa {
namespace {

Value transposed(const Value& x) { return prim::move_axis(x, x.rank() - 1, x.rank() - 2); }

/// The contraction P for any dtype, from the one for wide real dtypes.
template <class P, class... Attributes>
Value contract(const Value& a, const Value& b, const Attributes&... attributes) {
  const DType dtype = a.dtype();
  PROA_INVARIANT(b.dtype() == dtype, "{} meets {}", dtype, b.dtype());
  if (is_complex(dtype)) {
    return prim::on_parts(
        a, b, [&](const Value& x, const Value& y) { return contract<P>(x, y, attributes...); });
  }
  const DType wide = dtype == DType::Bool ? DType::Int64 : wide_of(dtype);
  return prim::cast(make<P>({prim::cast(a, wide), prim::cast(b, wide)}, attributes...), dtype);
}

std::string describe_conv(std::string_view name, const ConvGeometry& geometry) {
  return format("{} strides {} dilations {} padding {} groups {}", name, geometry.strides,
                geometry.dilations, spelling(geometry.padding), spelling(geometry.groups));
}

Type conv_type(const attributes::Convolving& conv, const Values& inputs) {
  const size_t rank = conv.shape.size();
  PROA_INVARIANT(
      inputs[0].shape().size() == rank && inputs[1].shape().size() == rank &&
          conv.geometry.strides.size() + 2 == rank && conv.geometry.dilations.size() + 2 == rank &&
          conv.geometry.padding.size() + 2 == rank,
      "a convolution of {} and {} to {}", inputs[0].shape(), inputs[1].shape(), conv.shape);
  if (!is_float(inputs[0].dtype())) {
    fail(ErrorKind::Runtime, "a convolution needs a float dtype, got {}", inputs[0].dtype());
  }
  return {wide_of(inputs[0].dtype()), conv.shape};
}

Shape image_shape(const Dim& count, const Dim& channels, const Shape& space) {
  Shape shape{count, channels};
  shape.insert(shape.end(), space.begin(), space.end());
  return shape;
}

}  // namespace

std::string Matmul::describe() const { return "matmul"; }
Type Matmul::infer(const Values& inputs) const {
  PROA_INVARIANT(
      inputs[0].rank() == inputs[1].rank() && holds_today(inputs[0].dim(-1) == inputs[1].dim(-2)),
      "{} times {}", inputs[0].shape(), inputs[1].shape());
  Type type{wide_of(inputs[0].dtype()), inputs[0].shape()};
  type.shape.back() = inputs[1].dim(-1);
  return type;
}
Values Matmul::gradient(const Value& out, const Value& grad) const {
  return {make<Matmul>({grad, transposed(out.input(1))}),
          make<Matmul>({transposed(out.input(0)), grad})};
}

std::string Conv::describe() const { return describe_conv("conv", geometry); }
Type Conv::infer(const Values& inputs) const { return conv_type(*this, inputs); }
Values Conv::gradient(const Value& out, const Value& grad) const {
  const Value& x = out.input(0);
  const Value& w = out.input(1);
  return {make<ConvInputGrad>({grad, w}, geometry, x.shape()),
          make<ConvWeightGrad>({x, grad}, geometry, w.shape())};
}

std::string ConvInputGrad::describe() const { return describe_conv("conv_input_grad", geometry); }
Type ConvInputGrad::infer(const Values& inputs) const { return conv_type(*this, inputs); }
Values ConvInputGrad::gradient(const Value& out, const Value& grad) const {
  const Value& y = out.input(0);
  const Value& w = out.input(1);
  return {make<Conv>({grad, w}, geometry, y.shape()),
          make<ConvWeightGrad>({grad, y}, geometry, w.shape())};
}

std::string ConvWeightGrad::describe() const { return describe_conv("conv_weight_grad", geometry); }
Type ConvWeightGrad::infer(const Values& inputs) const { return conv_type(*this, inputs); }
Values ConvWeightGrad::gradient(const Value& out, const Value& grad) const {
  const Value& x = out.input(0);
  const Value& y = out.input(1);
  return {make<ConvInputGrad>({y, grad}, geometry, x.shape()),
          make<Conv>({x, grad}, geometry, y.shape())};
}

std::string Fft::describe() const { return inverse ? "fft inverse" : "fft"; }
Type Fft::infer(const Values& inputs) const {
  PROA_INVARIANT(inputs[0].rank() >= 2, "a transform of parts {}", inputs[0].shape());
  return inputs[0].type();
}
Values Fft::gradient(const Value& /*out*/, const Value& grad) const {
  return {make<Fft>({grad}, !inverse)};
}

namespace prim {

Value matmul(const Value& a, const Value& b) {
  PROA_INVARIANT(a.rank() >= 2 && b.rank() >= 2, "{} times {}", a.shape(), b.shape());
  const Shape batch = broadcast_shapes({a.shape().begin(), a.shape().end() - 2},
                                       {b.shape().begin(), b.shape().end() - 2});
  const auto batched = [&](const Value& x) {
    Shape shape = batch;
    shape.insert(shape.end(), x.shape().end() - 2, x.shape().end());
    return expand(x, shape);
  };
  return contract<Matmul>(batched(a), batched(b));
}

Value conv(const Value& x, const Value& w, const ConvGeometry& geometry, const Shape& space) {
  PROA_INVARIANT(holds_today(x.dim(1) == w.dim(1) * geometry.groups), "{} by {}", x.shape(),
                 w.shape());
  return contract<Conv>(x, w, geometry, image_shape(x.dim(0), w.dim(0), space));
}

Value conv_transpose(const Value& x, const Value& w, const ConvGeometry& geometry,
                     const Shape& space) {
  PROA_INVARIANT(holds_today(x.dim(1) == w.dim(0)), "{} by {}", x.shape(), w.shape());
  return contract<ConvInputGrad>(x, w, geometry,
                                 image_shape(x.dim(0), w.dim(1) * geometry.groups, space));
}

Value fft(const Value& x, bool inverse) { return as_complex(make<Fft>({as_real(x)}, inverse)); }

}  // namespace prim
}  // namespace proa
