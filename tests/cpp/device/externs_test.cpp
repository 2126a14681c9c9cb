// ArgSort and TruePositions against the standard library.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "core/text.h"
#include "one_operand.h"

namespace proa::cpu {
namespace {

using enum DType;

bool goes_before(const Scalar& a, const Scalar& b, DType dtype) {
  if (is_float(dtype))
    return a.real() < b.real() || (!std::isnan(a.real()) && std::isnan(b.real()));
  if (dtype == UInt64)
    return static_cast<uint64_t>(a.integer()) < static_cast<uint64_t>(b.integer());
  return a.integer() < b.integer();
}

/// The rows are random bits, a few special values, rising, and so on in turn.
void expect_stable_order(DType dtype, int64_t rows, int64_t length, int64_t count,
                         bool descending) {
  std::mt19937_64 random(length + count);
  const std::array<Scalar, 7> special{Scalar::lowest(dtype), Scalar::highest(dtype), 0.0, -0.0, 1,
                                      std::nan(""),          -std::nan("")};
  std::vector<std::byte> input(rows * length * size_of(dtype));
  const auto at = [&](int64_t i) { return &input[i * size_of(dtype)]; };
  for (int64_t i = 0; i < rows * length; ++i) {
    const uint64_t bits = random();
    const Scalar any = Scalar::load(dtype, reinterpret_cast<const std::byte*>(&bits));
    std::array{any, special[bits % special.size()], Scalar(i % length / 3),
               Scalar(5)}[i / length % 4]
        .store(dtype, at(i));
  }
  Ints positions(rows * count);
  run_call(ArgSort({count, descending}), {input.data(), dtype, {rows, length}},
           {positions.data(), Int64, {rows, count}});
  for (int64_t row = 0; row < rows; ++row) {
    std::vector<Scalar> values;
    for (int64_t i = 0; i < length; ++i)
      values.push_back(Scalar::load(dtype, at(row * length + i)));
    Ints expected(length);
    std::iota(expected.begin(), expected.end(), 0);
    const auto before = [&](int64_t a, int64_t b) {
      return goes_before(values[descending ? b : a], values[descending ? a : b], dtype);
    };
    std::ranges::sort(expected,
                      [&](int64_t a, int64_t b) { return a < b ? !before(b, a) : before(a, b); });
    ASSERT_TRUE(std::ranges::equal(std::span(expected).first(count),
                                   std::span(positions).subspan(row * count, count)))
        << format("{} of {} {}, row {}", count, length, dtype, row);
  }
}

TEST(ArgSort, IsStableForEveryDtypeAndCount) {
  for (const DType dtype : {Bool, UInt8, Int16, UInt32, Int32, UInt64, Int64, Float32, Float64}) {
    for (const int64_t length : {1, 5, 17, 48, 100, 1000, 3001}) {
      for (const int64_t count : {int64_t{1}, length / 50 + 1, length / 17 + 1, length}) {
        for (const bool descending : {false, true}) {
          expect_stable_order(dtype, 4, length, count, descending);
        }
      }
    }
  }
}

TEST(ArgSort, ThreadsShareRowsOrALongRow) {
  expect_stable_order(Float32, 1001, 100, 100, false);
  for (const int64_t count : {10, 5000, 140001}) {
    expect_stable_order(Float32, 2, 140001, count, true);
    expect_stable_order(Int64, 1, 140001, count, false);
  }
}

TEST(TruePositions, ListsEveryTrueElement) {
  std::mt19937_64 random(1);
  for (const int64_t length : {1, 7, 8, 9, 100, 300007}) {
    for (const uint64_t rarity : {1, 2, 50, 200000}) {
      std::vector<uint8_t> mask(length);
      Ints expected;
      for (int64_t i = 0; i < length; ++i) {
        if (random() % rarity != 0 && i != length / 2) continue;
        mask[i] = 1 + random() % 255;
        expected.push_back(i);
      }
      const int64_t size = std::ssize(expected);
      Ints positions(size + 1, -1);
      run_call(TruePositions({size}), {mask.data(), Bool, {length}},
               {positions.data(), Int64, {size}});
      expected.push_back(-1);
      EXPECT_EQ(positions, expected);
    }
  }
}

}  // namespace
}  // namespace proa::cpu
