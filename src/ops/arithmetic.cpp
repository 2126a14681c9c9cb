// Elementwise arithmetic on two or more operands.
#include "ops/arithmetic.h"

#include <cmath>

#include "ops/check.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/unary.h"

namespace proa::ops {

using prim::cast;
using prim::select;

void check_numeric(std::string_view name, const Value& x) {
  if (x.dtype() == DType::Bool) {
    fail(ErrorKind::Runtime, "{} must have a numeric dtype, got bool", name);
  }
}

Value multiply(const Operand& x, const Operand& y) {
  const auto [a, b, dtype] = promote_wide(x, y);
  return cast(dtype == DType::Bool ? a & b : a * b, dtype);
}
PROA_OP(multiply, "multiply mul _C_ops.multiply(x|input, y|other, name=None, *, out=None)",
        "x * y.", kElementwise);

Value truncated_quotient(const Value& x, const Value& y) {
  return x / y + cast((x % y != 0) & ((x < 0) != (y < 0)), x.dtype());
}

Value clamped(const Value& x, const Value& least, const Value& most) {
  const Value raised = least.defined() ? select(x < least, least, x) : x;
  return most.defined() ? select(raised > most, most, raised) : raised;
}

namespace {

Operand scaled(const Operand& y, const std::optional<Operand>& alpha) {
  return alpha ? Operand(multiply(y, *alpha), y.is_number) : y;
}

Value add(const Operand& x, const Operand& y, const std::optional<Operand>& alpha) {
  const auto [a, b, dtype] = promote_wide(x, scaled(y, alpha));
  return cast(dtype == DType::Bool ? a | b : a + b, dtype);
}
PROA_OP(add, "add _C_ops.add(x|input, y|other, name=None, *, alpha=None, out=None)",
        "x + y, or x + alpha * y.", kElementwise);

Value subtract(const Operand& x, const Operand& y, const std::optional<Operand>& alpha) {
  const auto [a, b, dtype] = promote_wide(x, scaled(y, alpha));
  check_numeric("x", a);
  return cast(a - b, dtype);
}
PROA_OP(subtract,
        "subtract sub _C_ops.subtract(x|input, y|other, name=None, *, alpha=None, out=None)",
        "x - y, or x - alpha * y.", kElementwise);

/// The operands of a division whose result keeps their dtype.
Promoted whole_division(const Operand& x, const Operand& y) {
  Promoted operands = promote_wide(x, y);
  check_numeric("x", operands.x);
  check_real("x", operands.x);
  if (is_integer(operands.dtype)) {
    prim::check(operands.y != 0, operands.y, ErrorKind::ZeroDivision,
                "integer division by zero: y holds {}");
  }
  return operands;
}

Value remainder(const Operand& x, const Operand& y) {
  const auto [a, b, dtype] = whole_division(x, y);
  return cast(a % b, dtype);
}
PROA_OP(remainder,
        "remainder mod floor_mod _C_ops.remainder(x|input, y|other, name=None, *, out=None)",
        "x % y, which has the sign of `y`, as in Python.", kElementwise);

Value floor_divide(const Operand& x, const Operand& y) {
  const auto [a, b, dtype] = whole_division(x, y);
  if (is_integer(dtype)) return prim::detach(a / b);
  // The floor of a rounded quotient can be one too high: 1 // 0.1 is 9.
  const Value rest = a % b;
  const Value whole = select(is_infinite(rest), -1, prim::round((a - rest) / b));
  return prim::detach(cast(select(b == 0, a / b, whole), dtype));
}
PROA_OP(floor_divide, "floor_divide _C_ops.floor_divide(x|input, y|other, name=None, *, out=None)",
        "x // y: the quotient rounded towards minus infinity, as in Python.", kElementwise);

Value true_divide(const Operand& x, const Operand& y) {
  const DType dtype = inexact_of(promoted_dtype(x, y));
  return cast(as_dtype(x, wide_of(dtype)) / as_dtype(y, wide_of(dtype)), dtype);
}
PROA_OP(true_divide, "true_divide(input, other, *, out=None)", "x / y. Integers give float32.",
        kMethod | kKeepsLod);

Value trunc_divide(const Operand& x, const Operand& y) {
  const auto [a, b, dtype] = whole_division(x, y);
  return prim::detach(
      cast(is_integer(dtype) ? truncated_quotient(a, b) : prim::trunc(a / b), dtype));
}
PROA_OP(trunc_divide, "_C_ops.trunc_divide(x, y)", "x / y, rounded towards zero.",
        kInPlace | kKeepsLod);

Value divide(const Operand& x, const Operand& y, const std::optional<std::string>& rounding_mode) {
  if (!rounding_mode) return true_divide(x, y);
  const bool floor = checked_choice("rounding_mode", *rounding_mode, {"floor", "trunc"}) == 0;
  return floor ? floor_divide(x, y) : trunc_divide(x, y);
}
PROA_OP(divide,
        "divide div _C_ops.divide(x|input, y|other, name=None, *, rounding_mode=None, out=None)",
        "x / y. Integers give float32, unless `rounding_mode` is 'floor' or 'trunc'.",
        kElementwise);

template <Value (*kChoose)(const Literal&, const Literal&)>
Value extreme(const Operand& x, const Operand& y) {
  const auto [a, b, dtype] = promote(x, y);
  check_real("x", a);
  return kChoose(a, b);
}
PROA_OP(extreme<prim::maximum>, "maximum _C_ops.maximum(x|input, y|other, name=None, *, out=None)",
        "The larger of each pair, or NaN if either is.", kMethod | kKeepsLod);
PROA_OP(extreme<prim::minimum>, "minimum _C_ops.minimum(x|input, y|other, name=None, *, out=None)",
        "The smaller of each pair, or NaN if either is.", kMethod | kKeepsLod);

template <bool kLarger>
Value extreme_number(const Operand& x, const Operand& y) {
  const auto [a, b, dtype] = promote(x, y);
  check_real("x", a);
  return select((kLarger ? a >= b : a <= b) | prim::is_nan(b), a, b);
}
PROA_OP(extreme_number<true>, "fmax _C_ops.fmax(x, y, name=None)",
        "The larger of each pair. A NaN loses to any number.", kMethod | kKeepsLod);
PROA_OP(extreme_number<false>, "fmin _C_ops.fmin(x, y, name=None)",
        "The smaller of each pair. A NaN loses to any number.", kMethod | kKeepsLod);

Value activated(const Value& x, const std::string& act) {
  check_float("x", x);
  switch (checked_choice("act", act, {"relu", "sigmoid", "tanh"})) {
    case 0: return select(x <= 0, 0, x);
    case 1: return sigmoid(x);
    default: return prim::tanh(x);
  }
}

Value scale(const Value& x, const Operand& scale, const Operand& bias, bool bias_after_scale,
            const std::optional<std::string>& act) {
  const DType dtype = x.dtype() == DType::Bool ? DType::Int64 : wide_of(x.dtype());
  const Value factor = prim::detach(as_scalar("scale", scale, dtype));
  const Value shift = prim::detach(as_scalar("bias", bias, dtype));
  const Value wide = cast(x, dtype);
  const Value out = bias_after_scale ? wide * factor + shift : (wide + shift) * factor;
  return cast(act ? activated(out, *act) : out, x.dtype());
}
PROA_OP(scale,
        "scale _C_ops.scale(x, scale=1.0, bias=0.0, bias_after_scale=True, act=None, name=None)",
        "x * scale + bias, or (x + bias) * scale. Both numbers first take the dtype of `x`.",
        kElementwise);

Value increment(Value& x, const Operand& value) {
  require(x.numel() == 1, "x must have one element, got shape {}", x.shape());
  return x = x + as_scalar("value", value, x.dtype());
}
PROA_OP(increment, "increment(x, value=1.0, name=None)",
        "Adds `value` to a tensor of one element, in place.", kMethod);

Value incremented(Value x, const Operand& value) { return increment(x, value); }
PROA_OP(incremented, "_C_ops.increment(x, value=1.0)", "`increment` of a copy.", kInPlace);

Value add_n(const Values& inputs) {
  require(!inputs.empty(), "inputs must hold at least one tensor");
  const Value& first = inputs.front();
  check_numeric("inputs", first);
  Value total = prim::widen(first);
  for (const Value& x : std::span(inputs).subspan(1)) {
    check_same_dtype("inputs[0]", first, "the others", x);
    require(guard_same(x.shape(), first.shape()), "inputs must have one shape, got {} and {}",
            first.shape(), x.shape());
    total = total + prim::widen(x);
  }
  return cast(total, first.dtype());
}
PROA_OP(add_n, "add_n _C_ops.add_n(inputs..., name=None)",
        "The sum of tensors that have one shape and dtype.", kMethod | kKeepsLod);

Value lerp(const Value& x, const Value& y, const Operand& weight) {
  check_inexact("x", x);
  check_same_dtype("x", x, "y", y);
  const Value from = prim::widen(x);
  return cast(from + as_dtype(weight, from.dtype()) * (prim::widen(y) - from), x.dtype());
}
PROA_OP(lerp, "lerp _C_ops.lerp(x, y, weight, name=None)", "x + weight * (y - x).", kElementwise);

/// `given` as a bound for values of `dtype`.
Value bound_for(DType dtype, std::string_view name, const std::optional<Operand>& given) {
  if (!given) return {};
  if (is_float(dtype)) return prim::detach(as_scalar(name, *given, dtype));
  // A bound beyond the dtype's range must not wrap into it.
  const Value wide =
      prim::detach(as_scalar(name, *given, common_dtype(given->value.dtype(), DType::Int64)));
  const Value most = prim::constant(Scalar::highest(dtype), dtype);
  return select(wide >= Scalar::highest(dtype), most,
                cast(prim::maximum(wide, Scalar::lowest(dtype)), dtype));
}

Value clip_in_own_dtype(const Value& x, const std::optional<Operand>& min,
                        const std::optional<Operand>& max) {
  check_real("x", x);
  check_numeric("x", x);
  const Value least = bound_for(x.dtype(), "min", min);
  const Value most = bound_for(x.dtype(), "max", max);
  if (min && max) prim::check(~(least > most), least, ErrorKind::Value, "min is {}, above max");
  return clamped(x, least, most);
}
PROA_OP(clip_in_own_dtype, "_C_ops.clip(x, min, max)", "`clip`, where integers stay integers.",
        kInPlace | kKeepsLod);

Value clip(const Value& x, const std::optional<Operand>& min, const std::optional<Operand>& max) {
  check_numeric("x", x);
  const auto fractional = [](const auto& bound) { return bound && is_float(bound->value.dtype()); };
  return clip_in_own_dtype(fractional(min) || fractional(max) ? to_inexact(x) : x, min, max);
}
PROA_OP(clip, "clip clamp(x|input, min=None, max=None, name=None, *, out=None)",
        "`x` held between `min` and `max`. A float bound makes integers float32."
        R"(

>>> paddle.clip(paddle.arange(5), min=1, max=3).tolist()
[1, 1, 2, 3, 3]
)",
        kElementwise);

/// x to the power of a count above 0, by squaring.
Value repeated_product(Value x, uint64_t count) {
  Value result;
  for (; count != 0; count >>= 1, x = x * x) {
    if (count & 1) result = result.defined() ? result * x : x;
  }
  return result;
}

Value integer_power(const Value& base, const Value& exponent) {
  Value result = prim::constant(1, base.dtype());
  Value square = base;
  for (int64_t bit = 0; bit < 8 * size_of(exponent.dtype()); ++bit, square = square * square) {
    result = select(((exponent >> bit) & 1) != 0, result * square, result);
  }
  // Under a negative exponent all but 1 and -1 give a fraction, which truncates to 0.
  return prim::detach(select((exponent < 0) & (prim::abs(base) != 1), 0, result));
}

Value elementwise_pow(const Operand& x, const Operand& y) {
  const auto [a, b, dtype] = promote_wide(x, y);
  check_numeric("x", a);
  if (!is_integer(dtype)) return cast(prim::pow(a, b), dtype);
  // The exponent keeps its own width, so that it does not wrap to another sign.
  return integer_power(a, is_integer(y.value.dtype()) ? y.value : b);
}
PROA_OP(elementwise_pow, "_C_ops.elementwise_pow(x, y)", "x ** y, for an exponent that is data.",
        kKeepsLod);

Value pow_by_tensor(const Operand& x, const Value& y) { return elementwise_pow(x, y); }
PROA_OP(pow_by_tensor, "pow(x|input, y|exponent, name=None, *, out=None)",
        "x ** y. Integers are exact, and truncate under a negative exponent.", kElementwise);

Value pow(const Value& x, Scalar y) {
  const auto [base, exponent, dtype] = promote_wide(x, Operand::number(y));
  if (is_integer(dtype) && y.integer() > 0) return repeated_product(base, y.integer());
  if (!is_inexact(dtype) || y.imag() != 0) return elementwise_pow(x, Operand::number(y));
  return cast(power(base, y.real()), dtype);
}
PROA_OP(pow, "_C_ops.pow_operator(x, y)", "The operator x ** y, for a fixed exponent.", kKeepsLod);

/// Unlike the operator, the function keeps integers under an exponent of 2.0.
Value pow_by_number(const Value& x, Scalar y) {
  const bool whole = y.imag() == 0 && y.real() >= 0 && y.real() == static_cast<double>(y.integer());
  return pow(x, is_integer(x.dtype()) && whole ? Scalar(y.integer()) : y);
}
PROA_OP(pow_by_number, "pow _C_ops.pow(x|input, y|exponent, name=None, *, out=None)",
        "x ** y, for a fixed exponent.", kElementwise);

Value plain_power(const Value& x, double exponent) {
  // Each multiplication adds half a unit in the last place to the error.
  constexpr double kMostFactors = 8;
  const double size = std::abs(exponent);
  if (size == 0) return prim::full_like(x, 1);
  if (!(size <= kMostFactors) || std::fmod(size, 0.5) != 0) return prim::pow(x, exponent);
  const auto factors = static_cast<uint64_t>(size);
  Value result = factors == 0 ? prim::sqrt(x) : repeated_product(x, factors);
  if (size > 1 && size != std::floor(size)) result = result * prim::sqrt(x);
  return exponent < 0 ? 1 / result : result;
}

}  // namespace

Value power(const Value& x, double exponent) {
  return with_slope(plain_power(x, exponent), x, [x, exponent](const Value& /*out*/) {
    return exponent == 0 ? prim::full_like(x, 0) : power(x, exponent - 1) * exponent;
  });
}

}  // namespace proa::ops
