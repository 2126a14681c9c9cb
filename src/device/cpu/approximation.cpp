#include "device/cpu/approximation.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/error.h"
#include "device/cpu/instructions.h"
#include "device/cpu/target.h"

namespace proa::cpu {
namespace {

constexpr int kNodes = 32;
using Series = std::array<long double, kNodes>;

Series chebyshev_series(const RealFunction& function, long double middle, long double radius) {
  Series series{};
  for (int i = 0; i < kNodes; ++i) {
    const long double node = std::cos(std::numbers::pi_v<long double> * (i + 0.5L) / kNodes);
    const long double weight = function(middle + radius * node) * 2 / kNodes;
    long double basis = 1, previous = node;
    for (long double& coefficient : series) {
      coefficient += weight * basis;
      previous = std::exchange(basis, 2 * node * basis - previous);
    }
  }
  series[0] /= 2;
  return series;
}

/// The coefficients, lowest power first. A Chebyshev series that is cut short is within a few per
/// cent of the best polynomial of its degree.
std::vector<long double> fit(const RealFunction& function, double low, double high,
                             double tolerance) {
  const long double middle = (low + high) / 2;
  const long double radius = high - middle;
  const Series series = chebyshev_series(function, middle, radius);
  int terms = 1;
  for (; std::abs(series[terms]) + std::abs(series[terms + 1]) > tolerance; ++terms) {
    PROA_INVARIANT(terms + 2 < kNodes, "no polynomial is within {} of a function", tolerance);
  }
  std::vector<long double> powers(terms);
  Series basis{1}, previous{-middle / radius, 1 / radius};
  for (int k = 0; k < terms; ++k) {
    Series next{};
    for (int i = 0; i < terms; ++i) {
      powers[i] += series[k] * basis[i];
      next[i] = 2 * ((i > 0 ? basis[i - 1] : 0) - middle * basis[i]) / radius - previous[i];
    }
    previous = std::exchange(basis, next);
  }
  return powers;
}

/// table[index], where only the low bits of the index count.
Reg look_up(const std::vector<Scalar>& table, const Reg& index) {
  const Reg entries = constants(table, DType::Float32);
  const char* name = table.size() == 16 ? "llvm.x86.avx512.permvar.sf.512" : "llvm.x86.avx2.permps";
  return by_whole_vectors({index}, [&](const Regs& x) { return intrinsic(name, {entries, x[0]}); });
}

}  // namespace

Reg polynomial(const Reg& x, const RealFunction& function, double low, double high,
               double tolerance) {
  const std::vector<long double> powers = fit(function, low, high, tolerance);
  Reg sum = static_cast<double>(powers.back());
  for (auto i = std::ssize(powers) - 2; i >= 0; --i) {
    sum = fma(sum, x, static_cast<double>(powers[i]));
  }
  return sum;
}

bool has_tables(const Reg& x) { return x.dtype() == DType::Float32 && target().vector_bytes >= 32; }

Reg odd_by_tables(const Reg& x, const RealFunction& function, double flat, int octaves) {
  // The leading bits of |x| * scale + offset, which starts just above 1, number the intervals. The
  // first is half as wide as the next, since it is the only one whose errors must vanish with x.
  const auto count = static_cast<uint32_t>(target().vector_bytes / 4);
  const int shift = 23 - std::countr_zero(count / octaves);
  const uint32_t first = std::bit_cast<uint32_t>(1.0F) >> shift;
  const double offset = 1 + std::ldexp(1, shift - 24);
  const double scale = (std::ldexp(0.9999, octaves) - offset) / flat;
  const auto start_of = [&](uint32_t i) {
    return std::clamp((std::bit_cast<float>((first + i) << shift) - offset) / scale, 0.0, flat);
  };

  std::vector<Scalar> origins(count);
  std::vector<std::vector<Scalar>> powers;
  for (uint32_t i = 0; i < count; ++i) {
    const double low = start_of(i);
    const double high = start_of(i + 1);
    // At its origin a polynomial is one rounded number, so the function's limits are exact.
    const double origin = static_cast<float>(i == 0 ? 0 : i + 1 == count ? flat : (low + high) / 2);
    // The last polynomial is held closer, so that it never overshoots the limit.
    const double tolerance =
        (i + 1 == count ? 0x1p-27 : 0x1p-25) * static_cast<double>(i == 0 ? 1 : function(low));
    const auto curve = [&](long double r) { return function(origin + r) / (i == 0 ? r : 1); };
    std::vector<long double> terms = fit(curve, low - origin, high - origin, tolerance);
    if (i == 0) terms.insert(terms.begin(), 0);
    if (i + 1 == count) terms[0] = function(origin);
    powers.resize(std::max(powers.size(), terms.size()), std::vector<Scalar>(count));
    const uint32_t entry = (first + i) % count;
    origins[entry] = origin;
    for (size_t k = 0; k < terms.size(); ++k) powers[k][entry] = static_cast<double>(terms[k]);
  }

  const Reg magnitude = smaller(flat, apply(ElementOp::Abs, {x}));
  const Reg interval = bitcast(fma(magnitude, scale, offset), DType::Int32) >> shift;
  const Reg r = magnitude - look_up(origins, interval);
  Reg sum = look_up(powers.back(), interval);
  for (auto k = std::ssize(powers) - 2; k >= 0; --k)
    sum = fma(sum, r, look_up(powers[k], interval));
  return with_sign_of(x, sum);
}

}  // namespace proa::cpu
