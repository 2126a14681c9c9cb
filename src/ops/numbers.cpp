// Elementwise functions of how numbers are made up: signs, exponents and factors.
#include <numbers>

#include "graph/loop.h"
#include "ops/arithmetic.h"
#include "ops/check.h"
#include "ops/promotion.h"
#include "ops/reduction.h"
#include "ops/unary.h"

namespace proa::ops {
namespace {

using prim::cast;
using prim::select;

constexpr DType kDouble = DType::Float64;

/// A float as the signed integer with the same bits.
Value bits_of(const Value& x) {
  const int64_t bytes = size_of(x.dtype());
  return prim::bitcast(x, bytes == 8 ? DType::Int64 : bytes == 4 ? DType::Int32 : DType::Int16);
}

Value positive(const Value& x) {
  if (x.dtype() == DType::Bool) fail(ErrorKind::Type, "x must have a numeric dtype, got bool");
  return x;
}
PROA_OP(positive, "positive(x|input, name=None)", "+x.", kView | kKeepsLod);

Value signbit(const Value& x) {
  check_real("x", x);
  return (is_float(x.dtype()) ? bits_of(x) : x) < 0;
}
PROA_OP(signbit, "signbit(x|input, name=None)", "Whether each element is negative, as -0.0 is.",
        kMethod | kKeepsLod);

Value copysign(const Value& x, const Operand& y) {
  check_real("x", x);
  check_real("y", y.value);
  const Value flips = signbit(x) != signbit(y.value);
  if (x.dtype() == DType::Bool) return prim::expand(x, flips.shape());
  const Value out = select(flips, -x, x);
  const bool are_floats = is_float(x.dtype()) && is_float(y.value.dtype());
  return prim::cast(select(x == 0, prim::detach(out), out),
                    are_floats ? promoted_dtype(x, y) : x.dtype());
}
PROA_OP(copysign, "copysign _C_ops.copysign(x|input, y|other, name=None)",
        "The magnitude of `x` with the sign of `y`.", kElementwise);

template <int kSign>
Value is_infinity(const Value& x) {
  check_real("x", x);
  return is_infinite(x) & (kSign > 0 ? x > 0 : x < 0);
}
PROA_OP(is_infinity<1>, "isposinf(x|input, name=None)", "Whether each element is plus infinity.",
        kMethod | kKeepsLod);
PROA_OP(is_infinity<-1>, "isneginf(x|input, name=None)", "Whether each element is minus infinity.",
        kMethod | kKeepsLod);

Value isreal(const Value& x) { return prim::imag(x) == 0; }
PROA_OP(isreal, "isreal(x|input, name=None)", "Whether each imaginary part is 0.",
        kMethod | kKeepsLod);

Value heaviside(const Operand& x, const Operand& y) {
  const auto [a, b, dtype] = promote(x, y);
  check_real("x", a);
  check_numeric("x", a);
  return select(a == 0, b, select(a > 0, prim::sign(a), 0));
}
PROA_OP(heaviside, "heaviside _C_ops.heaviside(x|input, y|values, name=None)",
        "0 where `x` is negative, 1 where it is positive, and `y` where it is 0.",
        kMethod | kKeepsLod);

Value nextafter(const Value& x, const Value& y) {
  const auto [from, to, dtype] = promote(x, y);
  check_float("x", from);
  const Value bits = bits_of(from);
  const Value stepped = select((from < to) == (from > 0), bits + 1, bits - 1);
  const Value least = (bits_of(to) & Scalar::lowest(bits.dtype())) | 1;
  const Value next = prim::bitcast(select(from == 0, least, stepped), dtype);
  return prim::detach(select(from == to, to, select((from < to) | (from > to), next, from + to)));
}
PROA_OP(nextafter, "nextafter _C_ops.nextafter(x|input, y|other, name=None)",
        "The float that follows `x` in the direction of `y`.", kMethod | kKeepsLod);

/// Float64 `x` times 2 to an int64 power, in three factors that do not overflow.
Value times_power_of_two(const Value& x, const Value& n) {
  const auto power = [](const Value& k) { return prim::bitcast((k + 1023) << 52, kDouble); };
  return x * power(n / 3) * power(n / 3) * power(n - n / 3 * 2);
}

Value ldexp(const Value& x, const Value& y) {
  check_real("x", x);
  check_real("y", y);
  const Value reach = prim::constant(2200, kDouble);
  const Value exponent = clamped(cast(y, kDouble), -reach, reach);
  const Value whole = prim::detach(prim::round(exponent));
  const Value scaled = times_power_of_two(cast(x, kDouble), cast(whole, DType::Int64));
  const bool wide = x.dtype() == kDouble || y.dtype() == kDouble;
  return cast(scaled * prim::exp((exponent - whole) * std::numbers::ln2),
              wide ? kDouble : default_dtype());
}
PROA_OP(ldexp, "ldexp(x|input, y|other, name=None)",
        "x * 2 ** y, in float64 if either is, and else in the default dtype.", kElementwise);

Results frexp(const Value& x) {
  if (!is_float(x.dtype())) fail(ErrorKind::Type, "x must have a float dtype, got {}", x.dtype());
  const Value wide = cast(x, kDouble);
  const Value tiny = prim::abs(wide) < 1;
  const Value field = (bits_of(select(tiny, wide * 0x1p64, wide)) >> 52) & 0x7ff;
  const Value exponent =
      select((wide != 0) & is_finite(wide), select(tiny, field - 64, field) - 1022, 0);
  return Results::tuple(
      {cast(times_power_of_two(wide, -exponent), x.dtype()), cast(exponent, x.dtype())});
}
PROA_OP(frexp, "frexp(x|input, name=None)",
        "The m and e for which x = m * 2 ** e and 0.5 <= abs(m) < 1, both in the dtype of `x`.",
        kMethod);

Value hypot(const Value& x, const Value& y) {
  const DType dtype = inexact_of(promoted_dtype(x, y));
  const Value a = cast(x, wide_of(dtype)), b = cast(y, wide_of(dtype));
  check_real("x", a);
  // Scaling by a power of two is exact, and keeps the squares in range.
  const auto [limit, factor] =
      dtype == kDouble ? std::pair(0x1p400, 0x1p600) : std::pair(0x1p40, 0x1p86);
  const Value larger = prim::maximum(prim::abs(a), prim::abs(b));
  const Value scale = select(larger > limit, 1 / factor,
                             select(larger < 1 / limit, factor, prim::constant(1, a.dtype())));
  return cast(root_of_sum(squared_size(a * scale) + squared_size(b * scale), 2) / scale, dtype);
}
PROA_OP(hypot, "hypot(x|input, y|other, name=None)", "sqrt(x * x + y * y), without overflow.",
        kElementwise);

/// Stein's algorithm. Each step takes a bit from one of the two, and none divides.
Value gcd(const Operand& x, const Operand& y) {
  const auto [first, second, dtype] = promote(x, y);
  check_integer("x", first);
  // The least integer has no magnitude, but its half shares the same factors with any other.
  const auto size = [](const Value& n) {
    return prim::abs(select(n == Scalar::lowest(n.dtype()), n / 2, n));
  };
  const Value m = size(first), n = size(second);
  const Value unit = (m | n) & -(m | n);
  const Values start{select((m & unit) != 0, m, n), select((m & unit) != 0, n, m)};
  // One kernel for all the steps would take seconds to compile.
  const auto turn = [&](Values pair, const Values& /*items*/) {
    for (int step = 0; step < 8; ++step) {
      const Value is_odd = (pair[1] & unit) != 0;
      const Value smaller = select(is_odd, prim::minimum(pair[0], pair[1]), pair[0]);
      pair = {smaller, select(is_odd, prim::maximum(pair[0], pair[1]) - smaller, pair[1]) >> 1};
    }
    return pair;
  };
  // Each turn takes four bits from both.
  const Value largest =
      prim::reshape(prim::reduce(m | n, Combine::Max, all_axes((m | n).rank())), {});
  const Value left = largest >> cast(prim::iota(2 * size_of(dtype)) * 4, dtype);
  const Dim turns =
      prim::read_size(prim::reshape(prim::sum(cast(left > 0, DType::Int64), {0}), {}));
  return prim::loop(start, {prim::iota(turns)}, false, turn).last[0];
}
PROA_OP(gcd, "gcd(x|input, y|other, name=None)", "The greatest common divisor.", kElementwise);

Value lcm(const Operand& x, const Operand& y) {
  const auto [a, b, dtype] = promote(x, y);
  return prim::abs(a / prim::maximum(gcd(a, b), 1) * b);
}
PROA_OP(lcm, "lcm(x|input, y|other, name=None)", "The least common multiple.", kElementwise);

}  // namespace
}  // namespace proa::ops
