// Special functions. Their polynomials are fitted as an op is traced, so there are no tables.
#include "ops/special.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <ranges>

#include "ops/arithmetic.h"
#include "ops/check.h"
#include "ops/promotion.h"
#include "ops/unary.h"

namespace proa::ops {
namespace {

using prim::cast;
using prim::select;
using std::numbers::pi;
using Exact = long double;

constexpr DType kDouble = DType::Float64;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
/// The Bernoulli numbers B(2), B(4) and so on.
constexpr std::array kBernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
/// From here on, series in those give every digit. A recurrence takes smaller numbers there.
constexpr int kFar = 8;

/// The coefficients start with the constant.
Value polynomial(const Value& x, const std::vector<double>& coefficients) {
  Value total = prim::constant(coefficients.back(), x.dtype());
  for (const double next : coefficients | std::views::reverse | std::views::drop(1)) {
    total = prim::fma(total, x, next);
  }
  return total;
}

/// `function` between `low` and `high`, as a Chebyshev series with the terms that the dtype needs.
Value fitted(const Value& x, double low, double high, const std::function<Exact(Exact)>& function) {
  constexpr int kNodes = 48;
  std::vector<Exact> series(kNodes);
  for (int node = 0; node < kNodes; ++node) {
    const Exact angle = std::numbers::pi_v<Exact> * (node + 0.5L) / kNodes;
    const Exact height = function(low + (high - low) * (1 + std::cos(angle)) / 2);
    for (int k = 0; k < kNodes; ++k) series[k] += height * std::cos(k * angle) * 2 / kNodes;
  }
  const Exact negligible = std::abs(series[0]) * (x.dtype() == kDouble ? 0x1p-57 : 0x1p-29);
  while (std::abs(series.back()) < negligible) series.pop_back();
  const Value twice = prim::fma(x, 4 / (high - low), -2 * (high + low) / (high - low));
  Value last = prim::constant(0, x.dtype()), before = last;
  for (const Exact next : series | std::views::drop(1) | std::views::reverse) {
    before = std::exchange(last, prim::fma(twice, last, static_cast<double>(next) - before));
  }
  return prim::fma(twice * 0.5, last, static_cast<double>(series[0] / 2) - before);
}

/// Applies a function of real numbers, in float32 at least. Integers give float32.
template <Value (*kFunction)(const Value&), DType kLeast = DType::Float32>
Value of_reals(const Value& x) {
  check_real("x", x);
  const DType dtype = inexact_of(x.dtype());
  return cast(kFunction(cast(x, dtype == kDouble ? kDouble : kLeast)), dtype);
}

// The gamma function and its kin. They subtract large terms, so they work in float64.

/// The sum of (x + k)^-s over k from 0 on, for x > 0; for s = 1 its finite part, -digamma(x).
Value hurwitz_zeta(const Value& x, int64_t s) {
  constexpr int kDirect = 10;
  const auto order = static_cast<double>(s);
  std::vector<double> corrections;
  double factor = order / 2;
  for (double k = 2; const double bernoulli : kBernoulli) {
    corrections.push_back(bernoulli * factor);
    factor *= (order + k - 1) * (order + k) / ((k + 1) * (k + 2));
    k += 2;
  }
  const Value far = x + kDirect;
  const Value small = 1 / far;
  Value total = power(far, -order) * (0.5 + small * polynomial(small * small, corrections)) +
                (s == 1 ? -prim::log(far) : power(far, 1 - order) / (order - 1));
  for (int k = kDirect - 1; k >= 0; --k) total = total + power(x + k, -order);
  return total;
}

/// The same sum over every integer k. For s = 1 that is pi cot(pi x), and the others are its
/// derivatives: polynomials in the cotangent.
Value periodic_zeta(const Value& x, int64_t s) {
  std::vector<double> coefficients{0, pi};
  for (int64_t order = 1; order < s; ++order) {
    std::vector<double> next(order + 2);
    for (int64_t k = 1; k <= order; ++k) {
      const double slope =
          coefficients[k] * pi * static_cast<double>(k) / static_cast<double>(order);
      next[k - 1] += slope;
      next[k + 1] += slope;
    }
    coefficients = next;
  }
  const Value turn = x - prim::round(x);
  return polynomial(prim::sin((0.5 - prim::abs(turn)) * pi) / prim::sin(turn * pi), coefficients);
}

Value gamma_derivative(const Value& x, int64_t n) {
  const double sign = n % 2 == 0 ? 1 : -1;
  const Value right = hurwitz_zeta(select(x < 0, 1 - x, x), n + 1);
  const Value zeta = select(x < 0, periodic_zeta(x, n + 1) + right * sign, right);
  Value result = zeta * (-sign * std::tgamma(n + 1));
  // The two sides of these poles have opposite signs.
  if (n == 0) result = select((x < 0) & (x == prim::floor(x)), kNaN, result);
  return with_slope(result, x, [x, n](const Value& /*out*/) { return gamma_derivative(x, n + 1); });
}

Value polygamma(const Value& x, int64_t n) {
  check_real("x", x);
  require(n >= 0 && n <= 170, "n must be from 0 to 170, got {}", n);
  return cast(gamma_derivative(cast(x, kDouble), n), inexact_of(x.dtype()));
}
PROA_OP(polygamma, "polygamma _C_ops.polygamma(x, n, name=None)",
        "The `n`-th derivative of `digamma`.", kElementwise);

Value digamma(const Value& x) { return polygamma(x, 0); }
PROA_OP(digamma, "digamma _C_ops.digamma(x|input, name=None)", "The derivative of `lgamma`.",
        kElementwise);

Value lgamma(const Value& x) { return of_reals<log_gamma, kDouble>(x); }
PROA_OP(lgamma, "lgamma gammaln _C_ops.lgamma _C_ops.gammaln(x|input, name=None)",
        "The logarithm of the gamma function's magnitude.", kElementwise);

Value multigammaln(const Value& x, int64_t p) {
  check_real("x", x);
  require(p >= 1, "p must be positive, got {}", p);
  const Value points =
      prim::unsqueeze(cast(x, kDouble), x.rank()) - cast(prim::iota(p), kDouble) / 2;
  const Value terms = log_gamma(points) + static_cast<double>(p - 1) * std::log(pi) / 4;
  return cast(prim::squeeze(prim::sum(terms, {x.rank()}), {x.rank()}), inexact_of(x.dtype()));
}
PROA_OP(multigammaln, "multigammaln(x, p, name=None)",
        "The logarithm of the gamma function in `p` dimensions.", kElementwise);

/// log(x^a exp(-x) / gamma(a)), for an `x` that is not near 0.
Value log_gamma_density(const Value& a, const Value& x) {
  // For a large `a` the three terms nearly cancel, so there they are joined first.
  const Value large = prim::maximum(a, kFar);
  const Value log_ratio = select(x * 2 < large, prim::log(x / large),
                                 prim::log1p(prim::maximum((x - large) / large, -0.75)));
  const Value joined =
      large * log_ratio + (large - x) + prim::log(large / (2 * pi)) / 2 - stirling_rest(large);
  return select(a <= kFar, a * prim::log(x) - x - log_gamma(a), joined);
}

/// log(gammainc(a, x)) for x up to 2, by its power series.
Value log_lower_gamma(const Value& a, const Value& x, int terms) {
  Value sum = prim::constant(0, kDouble);
  for (int k = terms; k > 0; --k) sum = (sum + 1 / (a + k)) * x * (-1.0 / k);
  return a * prim::log(x) - log_gamma(a + 1) + prim::log1p(a * sum);
}

/// The mass of the gamma distribution beyond x >= 2, on the `side` (1 or -1) away from its mean.
/// With t = x exp(side u), the integrand falls from 1 as u grows, and the trapezoid rule on doubly
/// exponential nodes converges equally fast for every `a`.
Value gamma_tail(const Value& a, const Value& x, const Value& side, int nodes) {
  const double step = 7.5 / nodes;
  // The nodes come first, so that vectors run along the elements.
  const Value t = cast(prim::positions(Shape(a.rank() + 1, nodes), 0), kDouble) * step - 3.6;
  const Value node = prim::exp(t - prim::exp(-t));
  const Value width = prim::detach(1 / (prim::abs(x - a) + prim::sqrt(x)));
  const Value u = width * side * node;
  const Value heights = prim::exp((a - x) * u - x * (prim::expm1(u) - u));
  const Value sum = prim::sum(heights * (node * (1 + prim::exp(-t)) * step), {0});
  return prim::exp(log_gamma_density(a, x)) * width * prim::squeeze(sum, {0});
}

template <bool kUpper>
Value incomplete_gamma(const Value& x, const Value& y) {
  const DType dtype = inexact_of(promoted_dtype(x, y));
  check_real("x", x);
  check_real("y", y);
  prim::check(~(x < 0), x, ErrorKind::Value, "x must not be negative, got {}");
  prim::check(~(y < 0), y, ErrorKind::Value, "y must not be negative, got {}");
  const Shape shape = broadcast_shapes(x.shape(), y.shape());
  const Value order = prim::expand(cast(x, kDouble), shape);
  const Value point = prim::expand(cast(y, kDouble), shape);
  // Each method sees only numbers that suit it, so that no gradient is 0 times infinity.
  const Value none = (point == 0) | (order == kInfinity);
  const Value all = (order == 0) | (point == kInfinity);
  const Value a = select(none | all, 1, order);
  const Value at = select(none | all, 1, point);
  const Value near = at < 2;
  const Value log_lower = log_lower_gamma(a, select(near, at, 1), dtype == kDouble ? 24 : 16);
  const Value far = select(near, 2, at);
  const Value side = cast(far >= a, kDouble) * 2 - 1;
  const Value tail = gamma_tail(a, far, side, dtype == kDouble ? 96 : 48);
  const Value inside = select(near, kUpper ? -prim::expm1(log_lower) : prim::exp(log_lower),
                              select(side == (kUpper ? 1 : -1), tail, 1 - tail));
  const Value result = select(none | all, cast(kUpper ? none : all, kDouble), inside);
  return cast(select((none & all) | prim::is_nan(order + point), kNaN, result), dtype);
}
PROA_OP(incomplete_gamma<false>, "gammainc(x, y, name=None)",
        "The mass below `y` of the gamma distribution of shape `x`.", kElementwise);
PROA_OP(incomplete_gamma<true>, "gammaincc _C_ops.gammaincc(x, y, name=None)",
        "1 - gammainc(x, y), accurate where that is small.", kElementwise);

// Modified Bessel functions of the first kind.

/// I(order, x) exp(-x) / x^order for x > 0, by the power series, or far out the asymptotic one.
Exact bessel_series(int order, Exact x) {
  const bool far = x > 30;
  Exact term = far ? std::pow(x, -order) / std::sqrt(2 * std::numbers::pi_v<Exact> * x)
                   : std::exp(-x) / std::pow(2, order) / std::tgamma(order + 1);
  Exact total = 0;
  for (int k = 1; k < 60; ++k) {
    total += term;
    term *= far ? ((2 * k - 1) * (2 * k - 1) - 4 * order * order) / (8 * k * x)
                : x * x / (4 * k * (k + order));
  }
  return total;
}

/// I(order, x), times exp(-abs(x)) if `scaled`. Each derivative is the mean of the neighbouring
/// orders, which has no pole at 0.
Value bessel(const Value& x, int order, bool scaled) {
  const Value size = prim::abs(x);
  // What is fitted is nearly level, so that the error is small beside every value.
  const auto level = [order](Exact at) {
    return bessel_series(order, at) * std::pow(at + 2, order + 0.5L);
  };
  const Value fit = select(size < 8, fitted(size, 0, 8, level),
                           fitted(1 / size, 0, 0.125, [&](Exact at) { return level(1 / at); }));
  const Value ratio = select(is_infinite(x), 1, x / (size + 2));
  Value result = fit * power(ratio, order) / prim::sqrt(size + 2);
  if (!scaled) {
    // exp(x) would overflow before the result does.
    const Value root = prim::exp(prim::abs(x) * 0.5);
    result = select(is_infinite(x), power(x, order) * root, result * root * root);
  }
  return with_slope(result, x, [=](const Value& out) {
    const Value above = bessel(x, order + 1, scaled);
    const Value slope = order == 0 ? above : (bessel(x, order - 1, scaled) + above) * 0.5;
    return scaled ? slope - prim::sign(x) * out : slope;
  });
}

template <int kOrder, bool kScaled>
Value modified_bessel(const Value& x) {
  check_real("x", x);
  return cast(bessel(prim::widen(to_inexact(x)), kOrder, kScaled), inexact_of(x.dtype()));
}
constexpr auto kI0 = modified_bessel<0, false>, kI0e = modified_bessel<0, true>;
constexpr auto kI1 = modified_bessel<1, false>, kI1e = modified_bessel<1, true>;
PROA_OP(kI0, "i0 _C_ops.i0(x, name=None)",
        "The modified Bessel function of the first kind and order 0.", kElementwise);
PROA_OP(kI1, "i1 _C_ops.i1(x, name=None)",
        "The modified Bessel function of the first kind and order 1.", kMethod | kKeepsLod);
PROA_OP(kI0e, "i0e _C_ops.i0e(x, name=None)", "i0(x) * exp(-abs(x)).", kMethod | kKeepsLod);
PROA_OP(kI1e, "i1e _C_ops.i1e(x, name=None)", "i1(x) * exp(-abs(x)).", kMethod | kKeepsLod);

// Others.

/// erfinv(x) / x, where w = -log(1 - x * x), by bisection.
Exact inverse_erf_ratio(Exact w) {
  const Exact x = std::sqrt(-std::expm1(-w));
  const Exact rest = std::exp(-w) / (1 + x);
  Exact ratio = 0;
  for (int bit = 2; bit > -64; --bit) {
    const Exact next = ratio + std::ldexp(1.0L, bit);
    if (x < 0.5 ? std::erf(next * x) < x : std::erfc(next * x) > rest) ratio = next;
  }
  return ratio;
}
PROA_OP(of_reals<inverse_erf>, "erfinv _C_ops.erfinv(x|input, name=None)", "The inverse of `erf`.",
        kElementwise);

Value logaddexp(const Operand& x, const Operand& y) {
  const DType dtype = inexact_of(promoted_dtype(x, y));
  const Value a = as_dtype(x, wide_of(dtype));
  check_real("x", a);
  return cast(log_add_exp(a, as_dtype(y, a.dtype())), dtype);
}
PROA_OP(logaddexp, "logaddexp(x|input, y|other, name=None)",
        "log(exp(x) + exp(y)), without overflow.", kMethod | kKeepsLod);

Value normalized_sinc(const Value& x) {
  // Near 0 the quotient's derivatives cancel, and the series' do not.
  const Value near = prim::abs(x) < 0.03;
  const Value angle = select(near, x, 0) * pi;
  const Value series =
      polynomial(angle * angle, {1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880});
  const Value whole = prim::round(x);
  const Value sine = prim::sin((x - whole) * pi) * (1 - whole % 2 * 2);
  return select(near, series, select(is_infinite(x), 0, sine / (select(near, 1, x) * pi)));
}
PROA_OP(of_reals<normalized_sinc>, "sinc(x|input, name=None)", "sin(pi x) / (pi x), and 1 at 0.",
        kElementwise);

}  // namespace

Value inverse_erf(const Value& x) {
  const Value w = -prim::log((1 - x) * (1 + x));
  const Value tail = fitted(prim::sqrt(w), 2.5, x.dtype() == kDouble ? 6.125 : 4.125,
                            [](Exact root) { return inverse_erf_ratio(root * root); });
  const Value ratio = select(w < 6.25, fitted(w, 0, 6.25, inverse_erf_ratio), tail);
  return with_slope(x * select(w == kInfinity, w, ratio), x, [](const Value& out) {
    return prim::exp(out * out) * (0.5 / std::numbers::inv_sqrtpi);
  });
}

Value stirling_rest(const Value& x, int terms) {
  std::vector<double> coefficients(terms);
  for (int k = 0; k < terms; ++k) coefficients[k] = kBernoulli.at(k) / ((2 * k + 1) * (2 * k + 2));
  const Value small = 1 / x;
  return small * polynomial(small * small, coefficients);
}

Value log_gamma(const Value& x) {
  const Value right = select(x < 0, 1 - x, x);
  Value factors = right;
  for (int k = 1; k < kFar; ++k) factors = factors * (right + k);
  const Value far = select(right < kFar, right + kFar, right);
  const Value stirling =
      (far - 0.5) * (prim::log(far) - 1) + (std::log(2 * pi) - 1) / 2 + stirling_rest(far);
  const Value reflection = select(x < 0, prim::sin(prim::abs(x - prim::round(x)) * pi) / pi, 1);
  const Value rest = stirling - prim::log(select(right < kFar, factors, 1) / reflection);
  // Around the two roots that difference has no digits left.
  const Value between = fitted(
      x, 0.5, 2.5, [](Exact at) { return std::log(std::tgamma(at)) / ((at - 1) * (at - 2)); });
  const Value result =
      select(prim::abs(x - 1.5) < 1, between * (x - 1) * (x - 2) + 0.0, select(x < 0, -rest, rest));
  return with_slope(select(is_infinite(x), kInfinity, result), x,
                    [x](const Value& /*out*/) { return gamma_derivative(x, 0); });
}

Value log_add_exp(const Value& a, const Value& b) {
  const Value gap = select((a == b) & is_infinite(a), 0, a - b);
  const Value result = prim::maximum(a, b) + prim::log1p(prim::exp(-prim::abs(gap)));
  return prim::with_gradient(result, {a, b}, [=](const Value& /*out*/, const Value& grad) {
    return Values{prim::sum_to(grad * sigmoid(gap), a.shape()),
                  prim::sum_to(grad * sigmoid(-gap), b.shape())};
  });
}

}  // namespace proa::ops
