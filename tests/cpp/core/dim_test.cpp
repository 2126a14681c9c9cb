#include "core/dim.h"

#include <gtest/gtest.h>

#include <limits>
#include <random>

#include "core/size_scope.h"

namespace proa {
namespace {

const Dim kA = Dim::symbol(0, 2);
const Dim kB = Dim::symbol(1, 2);

TEST(Dim, EqualPolynomialsAreTheSame) {
  EXPECT_TRUE(((kA + 1) * (kB - 1)).same(kA * kB - kA + kB - 1));
  EXPECT_TRUE((kA * kB * 6 / (kB * 3)).same(kA * 2));
  EXPECT_TRUE((kA / 4 * 4 + kA % 4).same(kA));
  EXPECT_TRUE(min(kA, kB).same(min(kB, kA)));
  EXPECT_TRUE(max(kA, 1).same(kA));
}

TEST(Dim, ProvesOnlyWhatAlwaysHolds) {
  EXPECT_TRUE(provable(kA * kB >= 4));
  EXPECT_TRUE(provable(kA != 1));
  EXPECT_FALSE(provable(kA >= kB));
  EXPECT_FALSE(provable(kA / 3 > 0));
}

TEST(Dim, OverflowRaises) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  EXPECT_THROW((kA * kB).evaluate(Ints{kMost, 2}), Error);
  EXPECT_TRUE((kA + kB > 0).holds(Ints{kMost, 2}));
}

/// A random expression, with the value that plain integers give it.
std::pair<Dim, int64_t> random_expression(std::mt19937& random, const Ints& symbols, int depth) {
  if (depth == 0) {
    const int pick = static_cast<int>(random() % 12);
    if (pick < 6) return {Dim::symbol(pick % 3, 2), symbols[pick % 3]};
    return {pick - 8, pick - 8};
  }
  const auto [a, x] = random_expression(random, symbols, depth - 1);
  const auto [b, y] = random_expression(random, symbols, static_cast<int>(random() % depth));
  switch (random() % 6) {
    case 0: return {a + b, x + y};
    case 1: return {a - b, x - y};
    case 2: return {a * b, x * y};
    case 3: return {min(a, b), std::min(x, y)};
    case 4: return {max(a, b), std::max(x, y)};
    default: return {a / b, y == 0 ? 0 : (x - ((x % y) + y) % y) / y};
  }
}

TEST(Dim, SimplifyingKeepsValuesAndBounds) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20000; ++trial) {
    Ints symbols(3);
    for (int64_t& symbol : symbols) symbol = 2 + static_cast<int64_t>(random() % 9);
    const auto [dim, value] = random_expression(random, symbols, 4);
    ASSERT_EQ(dim.evaluate(symbols), value) << spelling(dim);
    ASSERT_LE(dim.least().value_or(value), value) << spelling(dim);
    ASSERT_GE(dim.greatest().value_or(value), value) << spelling(dim);
  }
}

TEST(SizeScope, RecordsWhatItAssumed) {
  SizeScope scope;
  const Dim rows = scope.size(6);
  EXPECT_TRUE(scope.size(1).is(1));
  EXPECT_TRUE(guard(rows > 1));
  EXPECT_TRUE(scope.guards().empty());
  EXPECT_FALSE(guard(rows > 8));
  ASSERT_EQ(scope.guards().size(), 1);
  EXPECT_TRUE(scope.guards()[0].holds(Ints{8}));
  EXPECT_FALSE(scope.guards()[0].holds(Ints{9}));
}

TEST(SizeScope, SolvesEqualities) {
  SizeScope scope;
  const Dim a = scope.size(2);
  const Dim b = scope.size(3);
  const Dim all = scope.size(6);
  const Dim twin = scope.size(3);
  require(all == a * twin, "");
  require(twin == b, "");
  const auto forced = scope.forced_values();
  EXPECT_FALSE(forced[0] || forced[1]);
  EXPECT_TRUE(forced[2]->same(a * b));
  EXPECT_TRUE(forced[3]->same(b));
}

}  // namespace
}  // namespace proa
