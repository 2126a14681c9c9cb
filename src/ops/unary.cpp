// Functions of one element.
#include "ops/unary.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "ops/arithmetic.h"
#include "ops/check.h"
#include "ops/op.h"
#include "ops/promotion.h"

namespace proa::ops {

using prim::cast;
using prim::select;

Value with_slope(const Value& result, const Value& x, std::function<Value(const Value&)> slope) {
  return prim::with_gradient(result, {x},
                             [slope = std::move(slope)](const Value& out, const Value& grad) {
                               return Values{grad * prim::conj(slope(out))};
                             });
}

Value sigmoid(const Value& x) {
  return with_slope(1 / (1 + prim::exp(-x)), x, [](const Value& out) { return out * (1 - out); });
}

Value is_infinite(const Value& x) {
  if (is_complex(x.dtype())) return is_infinite(prim::real(x)) | is_infinite(prim::imag(x));
  if (!is_float(x.dtype())) return prim::full(x.shape(), false, DType::Bool);
  return prim::abs(x) == Scalar::highest(x.dtype());
}

Value is_finite(const Value& x) { return ~(is_infinite(x) | prim::is_nan(x)); }

namespace {

using Function = Value (*)(const Value&);

/// Applies a function of floats and complex numbers. Integers become float32.
template <Function kFunction>
Value inexact(const Value& x) {
  return cast(kFunction(prim::widen(to_inexact(x))), inexact_of(x.dtype()));
}

/// Applies a function that keeps integers as they are.
template <Function kFunction>
Value numeric(const Value& x) {
  check_numeric("x", x);
  return kFunction(x);
}

template <Function kFunction>
Value real_only(const Value& x) {
  check_real("x", x);
  return kFunction(x);
}

// Signs and rounding.

Value negative(const Value& x) { return -x; }
Value square(const Value& x) { return is_inexact(x.dtype()) ? power(x, 2) : x * x; }
Value fraction(const Value& x) { return x - prim::detach(prim::trunc(x)); }

Value sign(const Value& x) {
  if (!is_complex(x.dtype())) {
    return prim::with_gradient(prim::sign(x), {x}, [](const Value& /*out*/, const Value& grad) {
      return Values{prim::full_like(grad, 0)};
    });
  }
  const Value length = prim::abs(x);
  return x / cast(select(length == 0, 1, length), x.dtype());
}

PROA_OP(numeric<negative>, "neg negative(x|input, name=None)", "-x.", kElementwise);
PROA_OP(numeric<prim::abs>, "abs _C_ops.abs(x|input, name=None, *, out=None)",
        "The magnitude, which is real for complex `x`.", kElementwise);
PROA_OP(numeric<sign>, "sign sgn _C_ops.sign(x|input, name=None, *, out=None)",
        "x / abs(x), and 0 at 0.", kMethod | kKeepsLod);
PROA_OP(numeric<square>, "square _C_ops.square(x|input, name=None)", "x * x.", kElementwise);
PROA_OP(real_only<prim::floor>, "floor _C_ops.floor(x|input, name=None, *, out=None)",
        "Rounds towards minus infinity.", kElementwise);
PROA_OP(real_only<prim::ceil>, "ceil _C_ops.ceil(x|input, name=None, *, out=None)",
        "Rounds towards infinity.", kElementwise);
PROA_OP(real_only<prim::trunc>, "trunc _C_ops.trunc(input, name=None)", "Rounds towards zero.",
        kElementwise);
PROA_OP(real_only<numeric<fraction>>, "frac(x|input, name=None, *, out=None)", "x - trunc(x).",
        kElementwise);

Value nearest_multiple(const Value& x, int64_t unit) {
  const Value below = x / unit;
  const Value rest = x % unit;
  return (below + cast(rest + (below & 1) > unit - rest, x.dtype())) * unit;
}

Value round(const Value& x, int64_t decimals) {
  check_numeric("x", x);
  if (decimals == 0 || (decimals > 0 && is_integer(x.dtype()))) return prim::round(x);
  if (is_complex(x.dtype())) {
    return prim::complex(round(prim::real(x), decimals), round(prim::imag(x), decimals));
  }
  const int64_t most = is_integer(x.dtype()) ? 18 : x.dtype() == DType::Float64 ? 308 : 38;
  require(decimals >= -most, "decimals must be at least {} for {}, got {}", -most, x.dtype(),
          decimals);
  const double unit = std::pow(10.0, std::abs(decimals));
  if (is_integer(x.dtype())) {
    return cast(nearest_multiple(cast(x, DType::Int64), std::llround(unit)), x.dtype());
  }
  const Value wide = prim::widen(x);
  if (decimals < 0) return cast(prim::round(wide / unit) * unit, x.dtype());
  // What overflows has no digits that far to the right.
  const Value shifted = prim::round(wide * unit);
  return select(is_finite(shifted), cast(shifted / unit, x.dtype()), prim::detach(x));
}
PROA_OP(round, "round _C_ops.round(x|input, decimals=0, name=None, *, out=None)",
        "Rounds to `decimals` places. A tie goes to the even neighbour.", kElementwise);

// Powers and logarithms.

Value reciprocal(const Value& x) {
  return with_slope(1 / x, x, [](const Value& out) { return -out * out; });
}

Value rsqrt(const Value& x) {
  return with_slope(1 / prim::sqrt(x), x, [](const Value& out) { return out * out * out * -0.5; });
}

/// Exact at the powers of the base, since callers take the floor of it.
template <int kBase>
Value logarithm(const Value& x) {
  const double factor = 1 / std::log(kBase);
  if (is_complex(x.dtype())) {
    // A complex product would turn the -inf of log(0) into a NaN.
    const Value natural = prim::log(x);
    return prim::complex(prim::real(natural) * factor, prim::imag(natural) * factor);
  }
  const Value rough = prim::log(cast(x, DType::Float64)) * factor;
  const Value whole = prim::round(rough);
  const Value noise = prim::abs(whole) * (2 * std::numeric_limits<double>::epsilon());
  const Value result = cast(select(prim::abs(rough - whole) <= noise, whole, rough), x.dtype());
  return with_slope(result, x, [x, factor](const Value& /*out*/) { return factor / x; });
}

PROA_OP(inexact<reciprocal>, "reciprocal _C_ops.reciprocal(x|input, name=None)", "1 / x.",
        kElementwise);
PROA_OP(inexact<prim::sqrt>, "sqrt _C_ops.sqrt(x|input, name=None, *, out=None)",
        "The square root.", kElementwise);
PROA_OP(inexact<rsqrt>, "rsqrt _C_ops.rsqrt(x|input, name=None, *, out=None)", "1 / sqrt(x).",
        kElementwise);
PROA_OP(inexact<prim::exp>, "exp _C_ops.exp(x|input, name=None, *, out=None)",
        "e to the power of `x`.", kElementwise);
PROA_OP(inexact<prim::expm1>, "expm1 _C_ops.expm1(x|input, name=None, *, out=None)",
        "exp(x) - 1, accurate near 0.", kElementwise);
PROA_OP(inexact<prim::log>, "log _C_ops.log(x|input, name=None, *, out=None)",
        "The natural logarithm.", kElementwise);
PROA_OP(inexact<prim::log1p>, "log1p _C_ops.log1p(x|input, name=None, *, out=None)",
        "log(1 + x), accurate near 0.", kElementwise);
PROA_OP(inexact<logarithm<2>>, "log2 _C_ops.log2(x|input, name=None, *, out=None)",
        "The logarithm to base 2.", kElementwise);
PROA_OP(inexact<logarithm<10>>, "log10 _C_ops.log10(x|input, name=None, *, out=None)",
        "The logarithm to base 10.", kElementwise);

// Circular and hyperbolic functions. On complex values each is the other, turned by a right angle.

Value times_i(const Value& z) { return prim::complex(-prim::imag(z), prim::real(z)); }
Value turned(Function function, const Value& z) { return -times_i(function(times_i(z))); }

/// Where adding 1 to a square changes nothing, and the square may overflow.
Value is_huge(const Value& x) { return prim::abs(x) > 1e9; }

/// For a function that keeps each quadrant. On a branch cut, the sign of a zero says which side.
Value in_quadrant_of(const Value& z, const Value& out) {
  if (!is_complex(z.dtype())) return out;
  const auto signed_as = [](const Value& part, const Value& model) {
    return select(select(model == 0, 1 / model, model) < 0, -prim::abs(part), prim::abs(part));
  };
  return prim::complex(signed_as(prim::real(out), prim::real(z)),
                       signed_as(prim::imag(out), prim::imag(z)));
}

Value sinh(const Value& x);

Value cosh(const Value& x) {
  if (is_complex(x.dtype())) return prim::cos(times_i(x));
  // exp(x) would overflow before its half does.
  const Value root = prim::exp(prim::abs(x) * 0.5);
  return with_slope(root * 0.5 * root + 0.5 / (root * root), x,
                    [x](const Value& /*out*/) { return sinh(x); });
}

Value sinh(const Value& x) {
  if (is_complex(x.dtype())) return turned(prim::sin, x);
  return with_slope(prim::tanh(x) * cosh(x), x, [x](const Value& /*out*/) { return cosh(x); });
}

Value asinh(const Value& x) {
  const Value left = prim::real(x) < 0;
  const Value a = select(left, -x, x);
  const Value modest = prim::log1p(a + a * a / (1 + prim::sqrt(1 + a * a)));
  const Value right = select(is_huge(a), prim::log(a) + std::numbers::ln2, modest);
  return with_slope(in_quadrant_of(x, select(left, -right, right)), x,
                    [](const Value& out) { return 1 / cosh(out); });
}

Value acosh(const Value& x) {
  const Value root = prim::sqrt(x - 1) * prim::sqrt(x + 1);
  const Value result =
      select(is_huge(x), prim::log(x) + std::numbers::ln2, prim::log1p(x - 1 + root));
  return with_slope(result, x, [root](const Value& /*out*/) { return 1 / root; });
}

Value atanh(const Value& x) {
  return with_slope(in_quadrant_of(x, (prim::log1p(x) - prim::log1p(-x)) * 0.5), x,
                    [x](const Value& /*out*/) { return 1 / ((1 - x) * (1 + x)); });
}

Value tan(const Value& x) {
  if (is_complex(x.dtype())) return turned(prim::tanh, x);
  return with_slope(prim::sin(x) / prim::cos(x), x, [](const Value& out) { return 1 + out * out; });
}

/// The cosine of the angle whose sine is `x`, and the reverse.
Value other_side(const Value& x) { return prim::sqrt((1 - x) * (1 + x)); }

Value asin(const Value& x) {
  if (is_complex(x.dtype())) return turned(asinh, x);
  return with_slope(prim::atan2(x, other_side(x)), x,
                    [x](const Value& /*out*/) { return 1 / other_side(x); });
}

Value acos(const Value& x) {
  if (is_complex(x.dtype())) return std::numbers::pi / 2 - asin(x);
  return with_slope(prim::atan2(other_side(x), x), x,
                    [x](const Value& /*out*/) { return -1 / other_side(x); });
}

Value atan(const Value& x) { return is_complex(x.dtype()) ? turned(atanh, x) : prim::atan2(x, 1); }

PROA_OP(inexact<prim::sin>, "sin _C_ops.sin(x|input, name=None, *, out=None)", "The sine.",
        kElementwise);
PROA_OP(inexact<prim::cos>, "cos _C_ops.cos(x|input, name=None, *, out=None)", "The cosine.",
        kElementwise);
PROA_OP(inexact<tan>, "tan _C_ops.tan(x|input, name=None)", "The tangent.", kElementwise);
PROA_OP(inexact<asin>, "asin _C_ops.asin(x|input, name=None)", "The inverse sine.", kElementwise);
PROA_OP(inexact<acos>, "acos _C_ops.acos(x|input, name=None, *, out=None)", "The inverse cosine.",
        kElementwise);
PROA_OP(inexact<atan>, "atan _C_ops.atan(x|input, name=None)", "The inverse tangent.",
        kElementwise);
PROA_OP(inexact<sinh>, "sinh _C_ops.sinh(x|input, name=None, *, out=None)", "The hyperbolic sine.",
        kElementwise);
PROA_OP(inexact<cosh>, "cosh _C_ops.cosh(x|input, name=None, *, out=None)",
        "The hyperbolic cosine.", kElementwise);
PROA_OP(inexact<prim::tanh>, "tanh nn.functional.tanh _C_ops.tanh(x|input, name=None, *, out=None)",
        "The hyperbolic tangent.", kElementwise);
PROA_OP(inexact<asinh>, "asinh _C_ops.asinh(x|input, name=None)", "The inverse hyperbolic sine.",
        kElementwise);
PROA_OP(inexact<acosh>, "acosh _C_ops.acosh(x|input, name=None, *, out=None)",
        "The inverse hyperbolic cosine.", kElementwise);
PROA_OP(inexact<atanh>, "atanh _C_ops.atanh(x|input, name=None, *, out=None)",
        "The inverse hyperbolic tangent.", kElementwise);

Value stanh(const Value& x, const Operand& scale_a, const Operand& scale_b) {
  const Value wide = prim::widen(to_inexact(x));
  const Value curve = prim::tanh(wide * as_scalar("scale_a", scale_a, wide.dtype()));
  return cast(curve * as_scalar("scale_b", scale_b, wide.dtype()), inexact_of(x.dtype()));
}
PROA_OP(stanh, "stanh _C_ops.stanh(x, scale_a=0.67, scale_b=1.7159, name=None)",
        "scale_b * tanh(scale_a * x).", kMethod | kKeepsLod);

Value atan2(const Operand& x, const Operand& y) {
  const auto [rise, run, promoted] = promote_wide(x, y);
  check_real("x", rise);
  const DType dtype = is_float(promoted) ? promoted : DType::Float64;
  return cast(prim::atan2(cast(rise, wide_of(dtype)), cast(run, wide_of(dtype))), dtype);
}
PROA_OP(atan2, "atan2 _C_ops.atan2(x|input, y|other, name=None)",
        "The angle of the point whose height is `x`, from -pi to pi. Integers give float64.",
        kMethod | kKeepsLod);

Value to_radians(const Value& x) { return x * (std::numbers::pi / 180); }
Value to_degrees(const Value& x) { return x * (180 / std::numbers::pi); }
PROA_OP(inexact<to_radians>, "deg2rad(x, name=None)", "Degrees as radians.", kMethod | kKeepsLod);
PROA_OP(inexact<to_degrees>, "rad2deg(x, name=None)", "Radians as degrees.", kMethod | kKeepsLod);

// Functions of probability.

PROA_OP(real_only<inexact<prim::erf>>, "erf _C_ops.erf(x|input, name=None)", "The error function.",
        kElementwise);
PROA_OP(inexact<sigmoid>,
        "sigmoid nn.functional.sigmoid _C_ops.sigmoid(x|input, name=None, *, out=None)",
        "1 / (1 + exp(-x)).", kElementwise);

Value logit(const Value& x, std::optional<double> eps) {
  check_float("x", x);
  Value p = prim::widen(x);
  if (eps.value_or(0) != 0) {
    p = clamped(p, prim::constant(*eps, p.dtype()), prim::constant(1 - *eps, p.dtype()));
  }
  const auto slope = [p](const Value& /*out*/) { return 1 / (p * (1 - p)); };
  return cast(with_slope(prim::log(p / (1 - p)), p, slope), x.dtype());
}
PROA_OP(logit, "logit _C_ops.logit(x|input, eps=None, name=None)",
        "log(x / (1 - x)), with `x` first held between `eps` and 1 - eps if that is given.",
        kElementwise);

// Values that are not numbers.

PROA_OP(prim::is_nan, "isnan _C_ops.isnan(x|input, name=None)", "Whether each element is NaN.",
        kMethod | kKeepsLod);
PROA_OP(is_infinite, "isinf _C_ops.isinf(x|input, name=None)", "Whether each element is infinite.",
        kMethod | kKeepsLod);
PROA_OP(is_finite, "isfinite _C_ops.isfinite(x|input, name=None)",
        "Whether each element is neither infinite nor NaN.", kMethod | kKeepsLod);

double largest_finite(DType dtype) {
  switch (dtype) {
    case DType::Float16: return 65504;
    case DType::BFloat16: return 0x1.fep127;
    case DType::Float32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

Value nan_to_num(const Value& x, const Operand& nan, const std::optional<Operand>& posinf,
                 const std::optional<Operand>& neginf) {
  check_real("x", x);
  const DType dtype = x.dtype();
  if (!is_float(dtype)) return x;
  const double largest = largest_finite(dtype);
  const Value high = as_scalar("posinf", posinf.value_or(Operand::number(largest)), dtype);
  const Value low = as_scalar("neginf", neginf.value_or(Operand::number(-largest)), dtype);
  const Value bounded = select(is_infinite(x), select(x > 0, high, low), x);
  return select(prim::is_nan(x), as_scalar("nan", nan, dtype), bounded);
}
PROA_OP(nan_to_num, "nan_to_num(x|input, nan=0.0, posinf=None, neginf=None, name=None)",
        "Replaces NaN and the infinities; by default those with the dtype's extreme numbers.",
        kElementwise);

}  // namespace
}  // namespace proa::ops
