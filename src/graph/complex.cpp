#include "graph/complex.h"

#include "graph/primitives.h"

namespace proa::prim {
namespace {

Value part(const Value& x, int64_t which) {
  const Value parts = as_real(x);
  if (parts.as<Interleave>()) return parts.input(which);
  return squeeze(slice(parts, x.rank(), {which, 1}), {x.rank()});
}

/// The larger part's size, which keeps squares from overflowing. It cancels out of each formula
/// that uses it, so it needs no gradient.
Value scale_of(const Value& z) {
  const Value larger = detach(maximum(abs(real(z)), abs(imag(z))));
  return select((larger == 0) | (larger == Scalar::highest(larger.dtype())), 1, larger);
}

Value length(const Value& z) {
  const Value scale = scale_of(z);
  const Value a = real(z) / scale;
  const Value b = imag(z) / scale;
  return with_gradient(scale * sqrt(a * a + b * b), {z}, [z](const Value& out, const Value& grad) {
    const Value factor = grad / select(out == 0, 1, out);
    return Values{complex(real(z) * factor, imag(z) * factor)};
  });
}

Value angle(const Value& z) { return atan2(imag(z), real(z)); }

Value from_polar(const Value& length, const Value& angle) {
  return complex(length * cos(angle), length * sin(angle));
}

Value quotient(const Value& top, const Value& bottom) {
  const Value scale = scale_of(bottom);
  const Value c = real(bottom) / scale;
  const Value d = imag(bottom) / scale;
  const Value norm = (c * c + d * d) * scale;
  return complex((real(top) * c + imag(top) * d) / norm, (imag(top) * c - real(top) * d) / norm);
}

Value square_root(const Value& z) {
  const Value larger = sqrt((abs(z) + abs(real(z))) * 0.5);
  const Value smaller = abs(imag(z)) * 0.5 / select(larger == 0, 1, larger);
  const Value left = real(z) < 0;
  const Value rise = select(left, larger, smaller);
  // The angle has the sign of the imaginary part, even when that is a zero.
  const Value root = complex(select(left, smaller, larger), select(angle(z) < 0, -rise, rise));
  return with_gradient(root, {z}, [](const Value& out, const Value& grad) {
    return Values{grad / conj(out + out)};
  });
}

Value cosh(const Value& x) { return (exp(x) + exp(-x)) * 0.5; }
Value sinh(const Value& x) { return (expm1(x) - expm1(-x)) * 0.5; }

Value power(const Value& base, const Value& exponent) {
  const Value at_zero = base == 0;
  return select(at_zero, cast(exponent == 0, base.dtype()),
                exp(exponent * log(select(at_zero, 1, base))));
}

}  // namespace

Value as_real(const Value& x) { return x.as<AsComplex>() ? x.input(0) : make<AsReal>({x}); }
Value as_complex(const Value& x) { return x.as<AsReal>() ? x.input(0) : make<AsComplex>({x}); }

Value complex(const Value& real, const Value& imag) {
  const Shape shape = broadcast_shapes(real.shape(), imag.shape());
  return as_complex(make<Interleave>({expand(widen(real), shape), expand(widen(imag), shape)}));
}

Value real(const Value& x) { return is_complex(x.dtype()) ? part(x, 0) : x; }
Value imag(const Value& x) { return is_complex(x.dtype()) ? part(x, 1) : full_like(x, 0); }
Value conj(const Value& x) { return is_complex(x.dtype()) ? complex(real(x), -imag(x)) : x; }

Value complex_elementwise(ElementOp op, const Values& operands) {
  const Value& z = operands.front();
  const Value& w = operands.back();
  const Value a = real(z);
  const Value b = imag(z);
  switch (op) {
    case ElementOp::Neg: return complex(-a, -b);
    case ElementOp::Abs: return length(z);
    case ElementOp::Floor: return on_parts(z, floor);
    case ElementOp::Ceil: return on_parts(z, ceil);
    case ElementOp::Round: return on_parts(z, round);
    case ElementOp::Trunc: return on_parts(z, trunc);
    case ElementOp::Sqrt: return square_root(z);
    case ElementOp::Exp: return from_polar(exp(a), b);
    case ElementOp::Expm1: {
      const Value half_sine = sin(b * 0.5);
      return complex(expm1(a) * cos(b) - half_sine * half_sine * 2, exp(a) * sin(b));
    }
    case ElementOp::Log: return complex(log(abs(z)), angle(z));
    case ElementOp::Log1p: {
      const Value near = abs(z) < 0.5;
      const Value excess = select(near, a * (a + 2) + b * b, 0);
      return complex(select(near, log1p(excess) * 0.5, log(abs(z + 1))), angle(z + 1));
    }
    case ElementOp::Sin: return complex(sin(a) * cosh(b), cos(a) * sinh(b));
    case ElementOp::Cos: return complex(cos(a) * cosh(b), -sin(a) * sinh(b));
    case ElementOp::Tanh: {
      // From the side on which the exponential cannot overflow.
      const Value decay = expm1(select(a < 0, z, -z) * 2);
      return select(a < 0, decay, -decay) / (decay + 2);
    }
    case ElementOp::Add: return complex(a + real(w), b + imag(w));
    case ElementOp::Sub: return complex(a - real(w), b - imag(w));
    case ElementOp::Mul:
      return on_parts(z, w, [](const Value& x, const Value& y) { return x * y; });
    case ElementOp::Div: return quotient(z, w);
    case ElementOp::Pow: return power(z, w);
    case ElementOp::Equal: return (a == real(w)) & (b == imag(w));
    case ElementOp::Fma: return z * operands[1] + w;
    case ElementOp::Select:
      return complex(select(z, real(operands[1]), real(w)), select(z, imag(operands[1]), imag(w)));
    default: fail(ErrorKind::Runtime, "{} has no meaning for {}", op, w.dtype());
  }
}

Value on_parts(const Value& x, const std::function<Value(const Value&)>& linear) {
  return complex(linear(real(x)), linear(imag(x)));
}

Value on_parts(const Value& a, const Value& b,
               const std::function<Value(const Value&, const Value&)>& bilinear) {
  const Value a_real = real(a);
  const Value a_imag = imag(a);
  const Value b_real = real(b);
  const Value b_imag = imag(b);
  return complex(bilinear(a_real, b_real) - bilinear(a_imag, b_imag),
                 bilinear(a_real, b_imag) + bilinear(a_imag, b_real));
}

Value polar_product(const Value& x, const std::function<Value(const Value&, Combine)>& combine) {
  const Value wide = cast(x, DType::Complex128);
  return cast(from_polar(combine(abs(wide), Combine::Product), combine(angle(wide), Combine::Sum)),
              x.dtype());
}

}  // namespace proa::prim
