// Sources and elementwise primitives: their rules and their builders.
#include <algorithm>
#include <numbers>

#include "graph/complex.h"
#include "graph/primitives.h"

namespace proa {
namespace {

using prim::select;

DType dtype_among(std::initializer_list<const Literal*> operands) {
  for (const Literal* operand : operands) {
    if (const auto* value = std::get_if<Value>(&operand->content)) return value->dtype();
  }
  PROA_UNREACHABLE("no operand has a dtype");
}

bool rounds(ElementOp op) { return op >= ElementOp::Floor && op <= ElementOp::Trunc; }

bool takes(ElementOp op, DType dtype) {
  if (op == ElementOp::Not || (op >= ElementOp::And && op <= ElementOp::ShiftRight)) {
    return !is_float(dtype);
  }
  return is_float(dtype) || !(is_transcendental(op) || rounds(op) || op == ElementOp::Sqrt);
}

Value apply(ElementOp op, Values operands) {
  Shape shape = operands[0].shape();
  for (const Value& operand : operands) shape = broadcast_shapes(shape, operand.shape());
  for (Value& operand : operands) operand = prim::expand(operand, shape);
  const DType dtype = operands.back().dtype();
  if (is_complex(dtype)) return prim::complex_elementwise(op, operands);
  if (rounds(op) && !is_float(dtype)) return operands[0];
  if (!takes(op, dtype)) fail(ErrorKind::Runtime, "{} has no meaning for {}", op, dtype);
  return make<Elementwise>(std::move(operands), op, is_comparison(op) ? DType::Bool : dtype);
}

Value apply(ElementOp op, const Literal& a, const Literal& b) {
  const DType dtype = dtype_among({&a, &b});
  return apply(op, {a.with_dtype(dtype), b.with_dtype(dtype)});
}

}  // namespace

std::string Input::describe() const { return "input"; }
Type Input::infer(const Values& /*inputs*/) const { return type; }

std::string Constant::describe() const { return format("constant {}", number); }
Type Constant::infer(const Values& /*inputs*/) const { return {dtype, {}}; }

std::string GenerateShape::describe() const { return "generate_shape " + spelling(sizes); }
Type GenerateShape::infer(const Values& /*inputs*/) const { return {DType::Int64, shape}; }

std::string Iota::describe() const { return "iota"; }
Type Iota::infer(const Values& /*inputs*/) const { return {DType::Int64, {size}}; }

std::string Elementwise::describe() const { return to_text(op); }

Type Elementwise::infer(const Values& inputs) const {
  PROA_INVARIANT(std::ssize(inputs) == arity(op), "{} of {} operands", op, inputs.size());
  return {dtype, inputs[0].shape()};
}

bool Elementwise::passes_gradient(size_t input) const {
  const bool on_bits = op == ElementOp::Bitcast || !takes(op, DType::Float32);
  return dtype != DType::Bool && !on_bits && (op != ElementOp::Select || input > 0);
}

Values Elementwise::gradient(const Value& out, const Value& grad) const {
  const Value& a = out.inputs().front();
  const Value& b = out.input(std::min<size_t>(1, out.inputs().size() - 1));
  const auto shared = [&](const Value& loses) {
    return select(a == b, grad / 2, select(loses, 0, grad));
  };
  switch (op) {
    case ElementOp::Cast: return {prim::cast(grad, a.dtype())};
    case ElementOp::Neg: return {-grad};
    case ElementOp::Abs: return {grad * prim::sign(a)};
    case ElementOp::Sqrt: return {grad / (out + out)};
    case ElementOp::Exp: return {grad * out};
    case ElementOp::Expm1: return {grad * prim::exp(a)};
    case ElementOp::Log: return {grad / a};
    case ElementOp::Log1p: return {grad / (a + 1)};
    case ElementOp::Sin: return {grad * prim::cos(a)};
    case ElementOp::Cos: return {-grad * prim::sin(a)};
    case ElementOp::Tanh: return {grad * (1 - out * out)};
    case ElementOp::Erf: return {grad * (2 * std::numbers::inv_sqrtpi) * prim::exp(-a * a)};
    case ElementOp::Add: return {grad, grad};
    case ElementOp::Sub: return {grad, -grad};
    case ElementOp::Mul: return {grad * b, grad * a};
    case ElementOp::Div: {
      const Value share = is_float(dtype) ? grad / b : prim::full_like(grad, 0);
      return {share, -share * out};
    }
    case ElementOp::Mod: return {grad, -grad * prim::round((a - out) / b)};
    case ElementOp::Max: return {shared(a < b), shared(b < a)};
    case ElementOp::Min: return {shared(a > b), shared(b > a)};
    case ElementOp::Pow:
      // At a zero exponent or base the formulas give 0 * infinity, where the slope is 0.
      return {grad * b * prim::pow(select((b == 0) & (a == 0), 1, a), b - 1),
              grad * out * prim::log(select((a == 0) & (b >= 0), 1, a))};
    case ElementOp::Atan2: {
      const Value norm = a * a + b * b;
      const Value share = grad / select(norm == 0, 1, norm);
      return {share * b, -share * a};
    }
    case ElementOp::Fma: return {grad * b, grad * a, grad};
    case ElementOp::Select: return {Value(), select(a, grad, 0), select(a, 0, grad)};
    default: PROA_INVARIANT(rounds(op), "{} has no gradient", op);
  }
  return {prim::full_like(grad, 0)};
}

Value operator-(const Value& x) { return apply(ElementOp::Neg, {x}); }
Value operator~(const Value& x) { return apply(ElementOp::Not, {x}); }
Value operator+(const Literal& a, const Literal& b) { return apply(ElementOp::Add, a, b); }
Value operator-(const Literal& a, const Literal& b) { return apply(ElementOp::Sub, a, b); }
Value operator*(const Literal& a, const Literal& b) { return apply(ElementOp::Mul, a, b); }
Value operator/(const Literal& a, const Literal& b) { return apply(ElementOp::Div, a, b); }
Value operator%(const Literal& a, const Literal& b) { return apply(ElementOp::Mod, a, b); }
Value operator&(const Literal& a, const Literal& b) { return apply(ElementOp::And, a, b); }
Value operator|(const Literal& a, const Literal& b) { return apply(ElementOp::Or, a, b); }
Value operator^(const Literal& a, const Literal& b) { return apply(ElementOp::Xor, a, b); }
Value operator<<(const Literal& a, const Literal& b) { return apply(ElementOp::ShiftLeft, a, b); }
Value operator>>(const Literal& a, const Literal& b) { return apply(ElementOp::ShiftRight, a, b); }
Value operator==(const Literal& a, const Literal& b) { return apply(ElementOp::Equal, a, b); }
Value operator!=(const Literal& a, const Literal& b) { return ~apply(ElementOp::Equal, a, b); }
Value operator<(const Literal& a, const Literal& b) { return apply(ElementOp::Less, a, b); }
Value operator<=(const Literal& a, const Literal& b) { return apply(ElementOp::LessEqual, a, b); }
Value operator>(const Literal& a, const Literal& b) { return apply(ElementOp::Less, b, a); }
Value operator>=(const Literal& a, const Literal& b) { return apply(ElementOp::LessEqual, b, a); }

namespace prim {

Value input(Type type) { return make<Input>({}, std::move(type)); }

Value constant(Scalar number, DType dtype) {
  if (!is_complex(dtype)) return make<Constant>({}, number.to(dtype), dtype);
  return complex(constant(number, real_of(dtype)), constant(number.imag(), real_of(dtype)));
}

Value full(const Shape& shape, Scalar number, DType dtype) {
  return expand(constant(number, dtype), shape);
}

Value full_like(const Value& x, Scalar number) { return full(x.shape(), number, x.dtype()); }

Value size_value(const Dim& size, DType dtype) {
  return cast(make<GenerateShape>({}, Dims{size}, Shape{}), dtype);
}

Value size_values(const Dims& sizes, DType dtype) {
  return cast(make<GenerateShape>({}, sizes, Shape{sizes.size()}), dtype);
}

Value iota(const Dim& count) { return make<Iota>({}, count); }

Value positions(const Shape& shape, int64_t axis) {
  Shape along(shape.size(), 1);
  along.at(axis) = shape.at(axis);
  return reshape(iota(shape[axis]), along);
}

Value cast(const Value& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (is_complex(dtype))
    return complex(cast(real(x), real_of(dtype)), cast(imag(x), real_of(dtype)));
  if (is_complex(x.dtype())) return dtype == DType::Bool ? x != 0 : cast(real(x), dtype);
  return make<Elementwise>({x}, ElementOp::Cast, dtype);
}

Value bitcast(const Value& x, DType dtype) {
  PROA_INVARIANT(size_of(dtype) == size_of(x.dtype()), "bits of {} as {}", x.dtype(), dtype);
  return x.dtype() == dtype ? x : make<Elementwise>({x}, ElementOp::Bitcast, dtype);
}

Value widen(const Value& x) { return cast(x, wide_of(x.dtype())); }
Value abs(const Value& x) { return apply(ElementOp::Abs, {x}); }
Value floor(const Value& x) { return apply(ElementOp::Floor, {x}); }
Value ceil(const Value& x) { return apply(ElementOp::Ceil, {x}); }
Value round(const Value& x) { return apply(ElementOp::Round, {x}); }
Value trunc(const Value& x) { return apply(ElementOp::Trunc, {x}); }
Value sqrt(const Value& x) { return apply(ElementOp::Sqrt, {x}); }
Value exp(const Value& x) { return apply(ElementOp::Exp, {x}); }
Value expm1(const Value& x) { return apply(ElementOp::Expm1, {x}); }
Value log(const Value& x) { return apply(ElementOp::Log, {x}); }
Value log1p(const Value& x) { return apply(ElementOp::Log1p, {x}); }
Value sin(const Value& x) { return apply(ElementOp::Sin, {x}); }
Value cos(const Value& x) { return apply(ElementOp::Cos, {x}); }
Value tanh(const Value& x) { return apply(ElementOp::Tanh, {x}); }
Value erf(const Value& x) { return apply(ElementOp::Erf, {x}); }
Value is_nan(const Value& x) { return ~apply(ElementOp::Equal, {x, x}); }

Value sign(const Value& x) {
  const Value rest = is_float(x.dtype()) ? select(is_nan(x), x, 0) : full_like(x, 0);
  return select(x > 0, 1, select(x < 0, -1, rest));
}

Value maximum(const Literal& a, const Literal& b) { return apply(ElementOp::Max, a, b); }
Value minimum(const Literal& a, const Literal& b) { return apply(ElementOp::Min, a, b); }
Value pow(const Literal& base, const Literal& exponent) {
  return apply(ElementOp::Pow, base, exponent);
}
Value atan2(const Literal& y, const Literal& x) { return apply(ElementOp::Atan2, y, x); }

Value fma(const Literal& a, const Literal& b, const Literal& c) {
  const DType dtype = dtype_among({&a, &b, &c});
  return apply(ElementOp::Fma, {a.with_dtype(dtype), b.with_dtype(dtype), c.with_dtype(dtype)});
}

Value select(const Value& condition, const Literal& if_true, const Literal& if_false) {
  PROA_INVARIANT(condition.dtype() == DType::Bool, "a condition of {}", condition.dtype());
  const DType dtype = dtype_among({&if_true, &if_false});
  return apply(ElementOp::Select,
               {condition, if_true.with_dtype(dtype), if_false.with_dtype(dtype)});
}

}  // namespace prim
}  // namespace proa
