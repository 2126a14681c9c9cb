// Fourier transforms against the sum that defines them.
#include <gtest/gtest.h>

#include <malloc.h>

#include <complex>
#include <limits>
#include <numbers>
#include <random>

#include "device/cpu/target.h"
#include "device/kernel_cache.h"
#include "one_operand.h"

namespace proa::cpu {
namespace {

template <class T>
void expect_plain_transform(int64_t rows, int64_t length, bool inverse) {
  std::mt19937_64 random(length);
  std::normal_distribution<T> normal;
  std::vector<std::complex<T>> input(rows * length), output(rows * length + 1, 7);
  for (auto& number : input) number = {normal(random), normal(random)};
  const DType dtype = sizeof(T) == 4 ? DType::Float32 : DType::Float64;
  run_call(Fft({inverse}), {input.data(), dtype, {rows, length, 2}},
           {output.data(), dtype, {rows, length, 2}});
  EXPECT_EQ(output.back(), std::complex<T>(7));

  std::vector<std::complex<long double>> roots(length);
  for (int64_t i = 0; i < length; ++i) {
    roots[i] = std::polar(1.0L, (inverse ? 2 : -2) * std::numbers::pi_v<long double> * i / length);
  }
  const int64_t total = rows * length;
  const int64_t samples = std::min(std::max<int64_t>(500000 / length, 8), total);
  for (int64_t sample = 1; sample <= samples; ++sample) {
    const int64_t at = samples == total || sample < 3 ? total - sample : random() % total;
    std::complex<long double> sum;
    for (int64_t i = 0; i < length; ++i) {
      sum += std::complex<long double>(input[at - at % length + i]) * roots[i * at % length];
    }
    ASSERT_LT(std::abs(sum - std::complex<long double>(output[at])),
              12 * std::numeric_limits<T>::epsilon() * std::sqrt(length))
        << rows << " rows of " << length << ", at " << at;
  }
}

TEST(Fft, EveryShortLength) {
  for (int64_t length = 1; length <= 130; ++length) {
    expect_plain_transform<float>(1 + length % 19, length, false);
  }
}

TEST(Fft, BothPrecisionsAndDirections) {
  for (const int64_t length : {1, 2, 3, 12, 37, 64, 343, 1000, 1009, 1024, 2 * 31 * 31, 6561}) {
    expect_plain_transform<float>(3, length, true);
    expect_plain_transform<double>(3, length, length % 2 == 0);
  }
}

TEST(Fft, ThreadsShareRows) {
  expect_plain_transform<float>(10001, 6, false);
  expect_plain_transform<float>(101, 512, false);
  expect_plain_transform<double>(77, 401, true);
}

TEST(Fft, ThreadsShareALongRow) {
  expect_plain_transform<float>(1, 1 << 18, false);
  expect_plain_transform<float>(2, 3 * 3 * 3 * 5 * 5 * 5 * 7 * 7, true);
  expect_plain_transform<double>(1, 100003, false);
}

TEST(Fft, KeptLaunchesHoldNoTables) {
  const auto heap_bytes = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  const size_t before = heap_bytes();
  std::vector<std::complex<float>> input(120000), output(input.size());
  const std::array buffers{reinterpret_cast<std::byte*>(input.data()),
                           reinterpret_cast<std::byte*>(output.data())};
  std::vector<std::unique_ptr<Launch>> launches;
  for (int64_t length = 119940; length < 120000; ++length) {
    const BoundView view = Array{nullptr, DType::Float32, {length, 2}}.view(0);
    launches.push_back(cpu::bind(Fft({false}), {&view, 1}, {1, view.dtype, view.shape}));
    launches.back()->run(buffers.data());
  }
  EXPECT_LT(heap_bytes(), before + (160 << 20));
}

TEST(Fft, LengthsShareKernels) {
  expect_plain_transform<float>(4, 1 << 12, false);
  const int64_t before = kernel_counts().compiled;
  expect_plain_transform<float>(9, 1 << 12, false);
  expect_plain_transform<float>(1, int64_t{1} << (12 + (target().vector_registers == 32 ? 4 : 3)),
                                false);
  EXPECT_EQ(kernel_counts().compiled, before);
}

}  // namespace
}  // namespace proa::cpu
