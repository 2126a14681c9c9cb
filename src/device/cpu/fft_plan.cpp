#include "device/cpu/fft_plan.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <numbers>

#include "device/cpu/pages.h"
#include "device/cpu/target.h"

namespace proa::cpu {
namespace {

/// A radix p costs p operations for each number. Beyond these, Bluestein's algorithm is cheaper.
constexpr std::array kPrimeRadices{2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31};

/// Finds the passes that touch the fewest vectors.
class PassSearch {
 public:
  PassSearch(int64_t length, DType dtype, bool in_columns)
      : length_(length), full_lanes_(complex_lanes(dtype)), in_columns_(in_columns) {}

  struct Choice {
    FftPass pass{};
    double cost = 0;  ///< Of this pass and all that follow.
  };

  /// The best next pass, once the radices so far multiply to `run`.
  Choice best(int64_t run) {
    if (run == length_) return {};
    if (const auto known = best_.find(run); known != best_.end()) return known->second;
    Choice choice{.cost = INFINITY};
    for (int radix = 2; radix <= kPrimeRadices.back(); ++radix) {
      const bool fits = radix <= target().vector_registers / 2;
      if (length_ / run % radix != 0 || !(fits || std::ranges::count(kPrimeRadices, radix) > 0)) {
        continue;
      }
      Choice candidate = pass_of(radix, run);
      candidate.cost += best(run * radix).cost;
      if (candidate.cost < choice.cost) choice = candidate;
    }
    return best_[run] = choice;
  }

 private:
  Choice pass_of(int radix, int64_t run) const {
    const int64_t groups = length_ / run / radix;
    FftPass pass{groups == 1 ? FftPass::Kind::Last : FftPass::Kind::Middle, radix, full_lanes_};
    // Of two plans with as many passes, the one with even radices has more registers to spare.
    double cost = 1 + radix / 256.0;
    if (in_columns_) return {pass, cost};
    if (run == 1) pass.kind = FftPass::Kind::First;
    const auto range = static_cast<uint64_t>(run == 1 ? groups : run);
    const uint64_t room = run == 1 ? std::min<uint64_t>(range, radix) : range;
    pass.lanes = static_cast<int>(std::bit_floor(std::min<uint64_t>(room, full_lanes_)));
    const uint64_t vectors = (range + pass.lanes - 1) / pass.lanes;
    return {pass, cost * static_cast<double>(vectors * full_lanes_) / static_cast<double>(range)};
  }

  int64_t length_;
  int full_lanes_;
  bool in_columns_;
  std::map<int64_t, Choice> best_;
};

}  // namespace

// A power is the product of a coarse and a fine one, so only about 2 sqrt(order) need a sine.
RootsOfUnity::RootsOfUnity(int64_t order, bool inverse)
    : fine_bits_(static_cast<int>(std::bit_width(static_cast<uint64_t>(order)) / 2)) {
  const long double step = (inverse ? 2 : -2) * std::numbers::pi_v<long double> / order;
  for (int64_t i = 0; i < order; i += int64_t{1} << fine_bits_) {
    coarse_.emplace_back(std::polar(1.0L, step * i));
  }
  for (int64_t i = 0; i < int64_t{1} << fine_bits_; ++i) {
    fine_less_one_.emplace_back(std::polar(1.0L, step * i) - 1.0L);
  }
}

std::complex<double> RootsOfUnity::operator[](int64_t exponent) const {
  const std::complex<double> coarse = coarse_[exponent >> fine_bits_];
  return coarse + coarse * fine_less_one_[exponent & (std::ssize(fine_less_one_) - 1)];
}

ComplexTable::ComplexTable(int64_t count, DType dtype)
    : dtype_(dtype),
      bytes_((2 * count * size_of(dtype) / 64 + 1) * 64),
      data_(static_cast<std::byte*>(std::aligned_alloc(64, bytes_))) {
  if (!data_) fail_to_allocate(bytes_);
}

void ComplexTable::set(int64_t index, std::complex<double> number) {
  if (dtype_ == DType::Float64) {
    reinterpret_cast<std::complex<double>*>(data())[index] = number;
  } else {
    reinterpret_cast<std::complex<float>*>(data())[index] = std::complex<float>(number);
  }
}

int complex_lanes(DType dtype) {
  return static_cast<int>(target().vector_bytes / size_of(complex_of(dtype)));
}

bool has_stages(int64_t length) {
  for (const int prime : kPrimeRadices) {
    while (length % prime == 0) length /= prime;
  }
  return length == 1;
}

std::vector<FftStage> plan_stages(int64_t length, DType dtype, bool inverse, bool in_columns) {
  PassSearch search(length, dtype, in_columns);
  const RootsOfUnity roots(length, inverse);
  std::vector<FftStage> stages;
  for (int64_t run = 1; run < length; run *= stages.back().pass.radix) {
    const FftPass pass = search.best(run).pass;
    const int64_t groups = length / run / pass.radix;
    ComplexTable twiddles(groups * (pass.radix - 1), dtype);
    for (int64_t p = 1; p < pass.radix; ++p) {
      for (int64_t j = 0; j < groups; ++j) {
        const bool first = pass.kind == FftPass::Kind::First;
        twiddles.set(first ? (p - 1) * groups + j : j * (pass.radix - 1) + p - 1,
                     roots[j * p * run]);
      }
    }
    stages.push_back({pass, groups, run, pass_kernel(pass, dtype, inverse), std::move(twiddles)});
  }
  return stages;
}

}  // namespace proa::cpu
