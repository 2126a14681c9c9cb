// Each function reduces its argument to a short interval, where a polynomial takes over. The same
// code serves float32 and float64: only the polynomials' lengths differ.
#include "device/cpu/math.h"

#include <cmath>
#include <numbers>

#include "core/error.h"
#include "device/cpu/approximation.h"
#include "device/cpu/instructions.h"
#include "device/cpu/target.h"

namespace proa::cpu {
namespace {

using std::numbers::pi;

/// A number below 1, in units of 2^-128.
using Fraction = __uint128_t;
constexpr Fraction kLn2 = Fraction{0xb17217f7d1cf79ab} << 64 | 0xc9e3b39803f2f6af;
constexpr Fraction kQuarterPi = Fraction{0xc90fdaa22168c234} << 64 | 0xc4c6628b80dc1cd1;

/// `count` numbers that add up to the fraction. All but the last have at most `bits` bits.
std::vector<double> split(Fraction fraction, int count, int bits) {
  std::vector<double> parts;
  for (int i = 1; i <= count; ++i) {
    const int dropped = i < count ? 128 - i * bits : 0;
    const Fraction part = fraction >> dropped << dropped;
    parts.push_back(static_cast<double>(part) * 0x1p-128);
    fraction -= part;
  }
  return parts;
}

Reg abs(const Reg& x) { return apply(ElementOp::Abs, {x}); }

/// An integer that was rounded from a float.
struct Whole {
  Reg value;
  /// Its low bits, under others that mean nothing.
  Reg bits;
};

/// A number to twice a float's digits, as a sum of two.
struct Pair {
  Reg high, low;

  Pair operator*(const Pair& other) const {
    const Reg product = high * other.high;
    return {product, fma(high, other.low, fma(low, other.high, fma(high, other.high, -product)))};
  }
};

/// Exact if `large` is zero or has the greater exponent.
Pair sum_of(const Reg& large, const Reg& small) {
  const Reg sum = large + small;
  return {sum, (large - sum) + small};
}

/// The functions on one float dtype. Note that larger(limit, x) and smaller(limit, x) keep a NaN.
class Functions {
 public:
  /// Results are good to about `digits` bits, or to all that the dtype has.
  explicit Functions(DType dtype, int digits = 64)
      : dtype_(dtype),
        integer_(dtype == DType::Float32 ? DType::Int32 : DType::Int64),
        fraction_bits_(dtype == DType::Float32 ? 23 : 52),
        bias_(dtype == DType::Float32 ? 127 : 1023),
        rounder_(std::ldexp(1.5, fraction_bits_)),
        epsilon_(std::ldexp(1, -std::min(digits, fraction_bits_ + 1))),
        // Any exponent times the first part is exact.
        ln2_(split(kLn2, 2, fraction_bits_ - 11)) {}

  Reg exp(const Reg& x) const {
    const double limit = (bias_ + fraction_bits_ + 8) * std::numbers::ln2;
    const auto [n, r] = reduced_by_ln2(smaller(limit, larger(-limit, x)));
    const Reg near_one = fma(fma(exp_curve(r, 4 * epsilon_), r, 1), r, 1);
    if (target().name == "avx512") return by_whole_vectors({near_one, n.value}, scaled_by_avx512);
    // In two steps, since 2^n may be out of range when the result is not.
    const Reg half = bitcast(bitcast(n.bits, unsigned_integer()) >> 1, integer_);
    return near_one * power_of_two(half) * power_of_two(n.bits - half);
  }

  Reg expm1(const Reg& x) const {
    const auto [n, r] = reduced_by_ln2(smaller((bias_ + 1.25) * std::numbers::ln2, larger(-40, x)));
    const Reg near_zero = fma(exp_curve(r, epsilon_ / 2), r * r, r);
    // Halved, since 2^n may be out of range when the result is not.
    const Reg scale = power_of_two(n.bits - 1);
    return select(abs(x) < epsilon_, x, fma(near_zero, scale, scale - 0.5) * 2);
  }

  /// log(x) + nudge, for a nudge near the last place of x.
  Reg log(const Reg& x, const Reg& nudge = {}) const {
    const Reg subnormal = x < std::ldexp(1, 1 - bias_);
    const Reg bits = bitcast(select(subnormal, x * 0x1p54, x), integer_);
    // x = 2^exponent * (1 + f), where 1 + f is from sqrt(1/2) to sqrt(2).
    const Reg exponent = (bits - bits_of(std::numbers::sqrt2 / 2)) >> fraction_bits_;
    const Reg f = bitcast(bits - (exponent << fraction_bits_), dtype_) - 1;
    const Reg n = bitcast(exponent + bits_of(rounder_), dtype_) -
                  select(subnormal, constant(rounder_ + 54, dtype_), rounder_);
    // log(1 + f) = 2 atanh(s) = 2 s + s * rest, and 2 s = f - s * f = f - f^2 / 2 + s * f^2 / 2.
    const Reg s = f / (f + 2);
    const Reg z = s * s;
    const auto curve = [](long double z) {
      return 2 * (std::atanh(std::sqrt(z)) / std::sqrt(z) - 1) / z;
    };
    const Reg half_square = 0.5 * f * f;
    const Reg small = nudge.defined() ? fma(n, ln2_[1], nudge) : n * ln2_[1];
    const Reg tail =
        fma(s, fma(polynomial(z, curve, 0, 0.0295, 16 * epsilon_), z, half_square), small);
    const Reg result = fma(n, ln2_[0], f - (half_square - tail));
    const Reg not_positive = select(x == 0, constant(-INFINITY, dtype_), NAN);
    return select(x > 0, select(x < INFINITY, result, x), not_positive);
  }

  Reg log1p(const Reg& x) const {
    const Reg sum = x + 1;
    return select(abs(x) < epsilon_, x, log(sum, (x - (sum - 1)) / sum));
  }

  Reg sin_or_cos(const Reg& x, bool cosine) const {
    const Whole n = nearest(x, 2 / pi);
    // Without a fused multiply-add the products must be exact, which takes short parts.
    const DType wide = target().has_fma ? dtype_ : DType::Float64;
    Reg r = cast(x, wide);
    for (const double part : split(kQuarterPi, 3, target().has_fma ? fraction_bits_ + 1 : 33)) {
      r = fma(cast(n.value, wide), -2 * part, r);
    }
    r = cast(r, dtype_);
    const Reg z = r * r;
    const auto sine_curve = [](long double z) {
      return (std::sin(std::sqrt(z)) / std::sqrt(z) - 1) / z;
    };
    const auto cosine_curve = [](long double z) {
      return -2 * std::pow(std::sin(std::sqrt(z) / 2), 2) / z;
    };
    const Reg of_sine = fma(polynomial(z, sine_curve, 0, 0.63, epsilon_ / 2), z * r, r);
    const Reg of_cosine = fma(polynomial(z, cosine_curve, 0, 0.63, epsilon_ / 2), z, 1);
    const Reg quadrant = n.bits + (cosine ? 1 : 0);
    const Reg value = bitcast(select((quadrant & 1) == 0, of_sine, of_cosine), integer_);
    Reg result = bitcast(value ^ ((quadrant & 2) << (8 * size_of(dtype_) - 2)), dtype_);
    if (!cosine) result = select(x == 0, x, result);

    // These need more digits of pi.
    const Reg huge = abs(x) > (dtype_ == DType::Float32 ? 0x1p17 : 0x1p20);
    const auto slowly = [&] {
      return Regs{select(huge, libm(cosine ? "cos" : "sin", {x}), result)};
    };
    return rarely(any(huge), slowly, {result})[0];
  }

  Reg tanh(const Reg& x) const {
    if (has_tables(x)) return odd_by_tables(x, [](long double x) { return std::tanh(x); }, 9.1, 4);
    const Reg a = abs(x);
    const Reg z = x * x;
    const auto curve = [](long double z) {
      return (std::tanh(std::sqrt(z)) / std::sqrt(z) - 1) / z;
    };
    const Reg near = fma(polynomial(z, curve, 0, 0.625 * 0.625, epsilon_), z * a, a);
    return with_sign_of(x, select(a < 0.625, near, 1 - 2 / (exp(a + a) + 1)));
  }

  Reg erf(const Reg& x) const {
    if (has_tables(x)) return odd_by_tables(x, [](long double x) { return std::erf(x); }, 3.93, 1);
    const Reg a = smaller(6, abs(x));
    const Reg z = a * a;
    const auto near_curve = [](long double z) { return std::erf(std::sqrt(z)) / std::sqrt(z) - 1; };
    const Reg near = fma(polynomial(z, near_curve, 0, 1, epsilon_ / 2), a, a);
    // erfc(a) * exp(a^2) falls like 1 / a, so it is much smoother as a function of u.
    const auto u_of = [](auto a) { return (a - 2.5) / (a + 2.5); };
    const auto far_curve = [](long double u) {
      const long double a = 2.5 * (1 + u) / (1 - u);
      return -std::erfc(a) * std::exp(a * a);
    };
    const Reg far = fma(polynomial(u_of(a), far_curve, u_of(1), u_of(6), epsilon_), exp(-z), 1);
    return with_sign_of(x, select(a < 1, near, far));
  }

  Reg pow(const Reg& x, const Reg& y) const {
    if (dtype_ == DType::Float64) return target().has_fma ? long_pow(x, y) : libm("pow", {x, y});
    // The exponential magnifies the logarithm's error by up to 2^7.
    const Functions wide(DType::Float64, 36);
    const Reg base = abs(x);
    const Reg power = cast(y, DType::Float64) * wide.log(cast(base, DType::Float64));
    const Reg magnitude = cast(wide.exp(power), dtype_);
    const auto is_whole = [](const Reg& number) {
      return apply(ElementOp::Trunc, {number}) == number;
    };
    const Reg result =
        select(is_whole(y), select(is_whole(y * 0.5), magnitude, with_sign_of(x, magnitude)),
               select((x < 0) & (base < INFINITY), NAN, magnitude));
    return select((y == 0) | (x == 1) | ((base == 1) & (abs(y) == INFINITY)), 1, result);
  }

  Reg atan2(const Reg& y, const Reg& x) const {
    const Reg rise = abs(y);
    const Reg run = abs(x);
    const Reg steep = rise > run;
    const Reg ratio = select(steep, run, rise) / select(steep, rise, run);
    // Two zeros or two infinities have no ratio.
    const Reg t = select(rise == run, cast(rise > 0, dtype_), ratio);
    const Reg z = t * t;
    const auto curve = [](long double z) {
      return (std::atan(std::sqrt(z)) / std::sqrt(z) - 1) / z;
    };
    Reg angle = fma(polynomial(z, curve, 0, 1, epsilon_ / 2), z * t, t);
    angle = select(steep, pi / 2 - angle, angle);
    return with_sign_of(y, select(bitcast(x, integer_) < 0, pi - angle, angle));
  }

 private:
  /// In pairs of floats, so that a power that a float64 can hold comes out exactly. The C library
  /// takes the bases that are not positive, and the ends of the range.
  Reg long_pow(const Reg& x, const Reg& y) const {
    const Reg bits = bitcast(x, integer_);
    const Reg exponent = (bits - bits_of(std::numbers::sqrt2 / 2)) >> fraction_bits_;
    const Reg f = bitcast(bits - (exponent << fraction_bits_), dtype_) - 1;
    const Reg n = bitcast(exponent + bits_of(rounder_), dtype_) - rounder_;
    // log(1 + f) = 2 s + 2 s^3 / 3 + s^5 * curve(s^2), for s = f / (f + 2).
    const Pair below = sum_of(constant(2, dtype_), f);
    const Reg inverse = 1 / below.high, near = f * inverse;
    const Pair s{near, (fma(-near, below.high, f) - near * below.low) * inverse};
    const Pair z = s * s, cube = z * s;
    const auto curve = [](long double z) {
      long double total = 0;
      for (int k = 41; k >= 5; k -= 2) total = total * z + 2.0L / k;
      return total;
    };
    const Pair two_thirds{constant(2.0 / 3, dtype_), constant(0x1p-53 / 3, dtype_)};
    const Pair third_term = cube * two_thirds;
    const Pair series = sum_of(s.high * 2, third_term.high);
    const Pair rough = sum_of(n * ln2_[0], series.high);
    const Reg small = fma(n, ln2_[1], s.low * 2 + third_term.low) + (series.low + rough.low);
    const Reg rest = polynomial(z.high, curve, 0, 0.0295, epsilon_) * z.high;
    const Pair power =
        sum_of(rough.high, fma(rest, cube.high, small)) * Pair{y, constant(0, dtype_)};

    const Whole k = nearest(power.high, std::numbers::log2e);
    const Reg r = fma(k.value, -ln2_[0], power.high), nudge = fma(k.value, -ln2_[1], power.low);
    const Pair linear = sum_of(constant(1, dtype_), r);
    const Reg whole = r + nudge;
    const Reg curved = fma(exp_curve(whole, epsilon_), whole * whole, linear.low + nudge);
    const Reg result = (linear.high + curved) * power_of_two(k.bits);
    const Reg is_hard = ~((x >= 0x1p-1022) & (x < INFINITY) & (abs(power.high) < 700));
    const auto slowly = [&] { return Regs{select(is_hard, libm("pow", {x, y}), result)}; };
    return rarely(any(is_hard), slowly, {result})[0];
  }

  DType unsigned_integer() const {
    return dtype_ == DType::Float32 ? DType::UInt32 : DType::UInt64;
  }
  Reg bits_of(double number) const { return bitcast(constant(number, dtype_), integer_); }
  Reg power_of_two(const Reg& n) const { return bitcast((n + bias_) << fraction_bits_, dtype_); }

  Reg libm(const std::string& name, const Regs& operands) const {
    return call_libm(dtype_ == DType::Float32 ? name + "f" : name, operands);
  }

  /// The integer nearest to x * factor.
  Whole nearest(const Reg& x, double factor) const {
    const Reg sum = fma(x, factor, rounder_);
    return {sum - rounder_, bitcast(sum, integer_)};
  }

  /// The n and the r for which x = n ln 2 + r, and |r| is at most (ln 2) / 2.
  std::pair<Whole, Reg> reduced_by_ln2(const Reg& x) const {
    const Whole n = nearest(x, std::numbers::log2e);
    return {n, fma(n.value, -ln2_[1], fma(n.value, -ln2_[0], x))};
  }

  /// (exp(r) - 1 - r) / r^2.
  static Reg exp_curve(const Reg& r, double tolerance) {
    const auto curve = [](long double r) { return (std::expm1(r) - r) / (r * r); };
    return polynomial(r, curve, -0.347, 0.347, tolerance);
  }

  /// x[0] * 2^x[1].
  static Reg scaled_by_avx512(const Regs& x) {
    const bool single = x[0].dtype() == DType::Float32;
    const Reg all_lanes = constant(-1, single ? DType::Int16 : DType::Int8);
    const Reg current_rounding = constant(4, DType::Int32);
    return intrinsic(format("llvm.x86.avx512.mask.scalef.{}.512", single ? "ps" : "pd"),
                     {x[0], x[1], x[0], all_lanes, current_rounding});
  }

  DType dtype_;
  DType integer_;
  int fraction_bits_;
  int bias_;
  /// Adding this leaves a number's nearest integer in the last bits of the sum.
  double rounder_;
  double epsilon_;
  std::vector<double> ln2_;
};

}  // namespace

Reg transcendental(ElementOp op, const Regs& operands) {
  const Reg& x = operands[0];
  PROA_INVARIANT(is_float(x.dtype()) && !is_half(x.dtype()), "{} of {}", op, x.dtype());
  const Functions functions(x.dtype());
  switch (op) {
    case ElementOp::Exp: return functions.exp(x);
    case ElementOp::Expm1: return functions.expm1(x);
    case ElementOp::Log: return functions.log(x);
    case ElementOp::Log1p: return functions.log1p(x);
    case ElementOp::Sin: return functions.sin_or_cos(x, false);
    case ElementOp::Cos: return functions.sin_or_cos(x, true);
    case ElementOp::Tanh: return functions.tanh(x);
    case ElementOp::Erf: return functions.erf(x);
    case ElementOp::Pow: return functions.pow(x, operands[1]);
    case ElementOp::Atan2: return functions.atan2(x, operands[1]);
    default: PROA_UNREACHABLE("{} is not transcendental", op);
  }
}

}  // namespace proa::cpu
