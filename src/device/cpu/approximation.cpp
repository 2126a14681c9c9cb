#include "device/cpu/approximation.h"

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

Reg odd_by_tables(const Reg& x, const RealFunction& function) {
  // The leading bits of |x| + 1 name an interval, so the intervals widen as the function flattens.
  const int count = target().vector_bytes / 4;
  const int shift = 23 - std::countr_zero(static_cast<unsigned>(count / 4));
  const uint32_t first = std::bit_cast<uint32_t>(1.0F) >> shift;
  const auto start_of = [&](uint32_t interval) {
    return std::bit_cast<float>(interval << shift) - 1;
  };

  // On each, function(start + r) = function(start) + r * slope(r).
  std::vector<Scalar> starts(count);
  std::vector<std::vector<Scalar>> powers(1, starts);
  for (uint32_t interval = first; interval < first + count; ++interval) {
    const long double start = start_of(interval);
    const double end = start_of(interval + 1);
    const long double value = function(start);
    const auto width = static_cast<double>(end - start);
    const std::vector<long double> slope =
        fit([&](long double r) { return (function(start + r) - value) / r; }, 0, width,
            0x1p-25 * static_cast<double>(function(end)) / width);
    powers.resize(std::max(powers.size(), slope.size() + 1), std::vector<Scalar>(count));
    starts[interval % count] = static_cast<double>(start);
    powers[0][interval % count] = static_cast<double>(value);
    for (size_t k = 0; k < slope.size(); ++k) {
      powers[k + 1][interval % count] = static_cast<double>(slope[k]);
    }
  }

  const Reg magnitude = smaller(12, apply(ElementOp::Abs, {x}));
  const Reg interval = bitcast(magnitude + 1, DType::Int32) >> shift;
  const Reg r = magnitude - look_up(starts, interval);
  Reg sum = look_up(powers.back(), interval);
  for (auto k = std::ssize(powers) - 2; k >= 0; --k)
    sum = fma(sum, r, look_up(powers[k], interval));
  return with_sign_of(x, sum);
}

}  // namespace proa::cpu
