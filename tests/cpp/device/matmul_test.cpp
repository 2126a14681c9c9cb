// Matmul against plain loops.
#include <cmath>

#include "contract.h"
#include "device/kernel_cache.h"

namespace proa::cpu {
namespace {

using enum DType;

enum class Order { Rows, Columns, Any, Spread };

/// Any order may also have gaps, and axes that repeat or run backwards. A spread one has
/// contiguous rows in any order, with gaps.
Ints strides_of(const Ints& shape, Order order, Dice& dice) {
  const int64_t rank = std::ssize(shape);
  Ints axes, strides(rank);
  for (int64_t axis = rank; axis-- > 0;) axes.push_back(axis);
  if (order == Order::Columns) std::swap(axes[0], axes[1]);
  if (order == Order::Any) std::swap(axes[dice.between(0, 1)], axes[dice.between(0, rank - 1)]);
  if (order == Order::Spread) std::swap(axes[1], axes[dice.between(1, rank - 1)]);
  int64_t stride = 1;
  for (int64_t axis : axes) {
    const int64_t step = order == Order::Any ? dice.pick({1, 1, 1, 1, 1, 2, 0, -1}) : 1;
    strides[axis] = stride * step;
    if (step != 0) stride *= std::abs(step) * std::max<int64_t>(shape[axis], 1);
    if (order == Order::Spread) stride += dice.pick({0, 0, 3});
  }
  return strides;
}

struct Case {
  DType dtype;
  int64_t m, n, k;
  Order a = Order::Rows, b = Order::Rows;
  Ints batch;
  Order c = Order::Rows;
  bool has_weight = false;
  /// If so, the operands are drawn from the narrow dtypes, and an epilogue gives one too.
  bool is_narrow = false;
};

std::vector<GuardedArray> arrays_of(const Case& test, Dice& dice,
                                    const std::vector<DType>& operands = {}) {
  std::vector<GuardedArray> arrays;
  const auto dtype = [&] {
    return arrays.size() < operands.size() ? operands[arrays.size()] : test.dtype;
  };
  const auto add = [&](Ints shape, const Ints& matrix, Order order) {
    shape.insert(shape.end(), matrix.begin(), matrix.end());
    arrays.emplace_back(arrays.size(), dtype(), shape, strides_of(shape, order, dice), dice);
  };
  add(test.batch, {test.m, test.k}, test.a);
  if (dice.one_in(2)) {
    add(test.batch, {test.k, test.n}, test.b);
  } else {
    Ints shape = test.batch, strides(shape.size());
    shape.insert(shape.end(), {test.k, test.n});
    for (int64_t stride : strides_of({test.k, test.n}, test.b, dice)) strides.push_back(stride);
    arrays.emplace_back(1, dtype(), shape, strides, dice);
  }
  add(test.batch, {test.m, test.n}, test.c);
  for (const GuardedArray& array : arrays) array.randomize(dice);
  return arrays;
}

void check(const Case& test, Dice& dice) {
  Narrowing narrowing;
  std::vector<DType> operands;
  if (test.is_narrow)
    operands = {narrowing.draw(0, dice), dice.one_in(8) ? Int8 : narrowing.draw(1, dice)};
  const auto arrays = arrays_of(test, dice, operands);
  if (test.has_weight) narrowing.round(1, arrays[1]);
  SCOPED_TRACE(format("{} {} with strides {}, by {} {} with strides {}", arrays[0].view().dtype,
                      arrays[0].view().shape, arrays[0].view().strides, arrays[1].view().dtype,
                      arrays[1].view().shape, arrays[1].view().strides));
  CheckedWeight weight(arrays[1]);
  Weight* const its_weight = test.has_weight ? &weight : nullptr;
  const size_t columns = test.batch.size() + 1;
  if (test.is_narrow) contract_to_half(Matmul(), arrays, columns, its_weight, narrowing, dice);
  contract_reproducibly(Matmul(), arrays, columns, random_epilogue(test.dtype, dice), its_weight,
                        dice, narrowing);
  for (const int operand : {0, 1}) narrowing.round(operand, arrays[operand]);
  if (test.b != Order::Any) {
    EXPECT_LE(weight.copies(), 1);
  }
  const auto a = arrays[0].elements(), b = arrays[1].elements(), c = arrays[2].elements();
  const int64_t m = test.m, n = test.n, k = test.k;
  for (int64_t at = 0; at < std::ssize(c); ++at) {
    const Scalar *left = a.data() + at / n * k, *right = b.data() + at / (m * n) * k * n + at % n;
    if (is_float(test.dtype)) {
      double sum = 0, magnitude = 0;
      for (int64_t i = 0; i < k; ++i) {
        const double term = left[i].real() * right[i * n].real();
        sum += term, magnitude += std::abs(term);
      }
      ASSERT_NEAR(c[at].real(), sum, magnitude * (test.dtype == Float32 ? 2e-5 : 1e-13)) << at;
    } else {
      uint64_t sum = 0;
      for (int64_t i = 0; i < k; ++i) sum += uint64_t(left[i].integer()) * right[i * n].integer();
      ASSERT_EQ(c[at].integer(), Scalar(sum).to(test.dtype).integer()) << at;
    }
  }
}

void check_random_cases(std::initializer_list<DType> dtypes, int count, bool is_narrow = false) {
  Dice dice(count);
  const auto size = [&] { return dice.between(1, dice.pick({1, 4, 20, 150})); };
  const auto order = [&] { return dice.pick({Order::Rows, Order::Columns, Order::Any}); };
  for (int i = 0; i < count && !testing::Test::HasFailure(); ++i) {
    Case test{dice.pick(dtypes), size(), size(), dice.one_in(20) ? 0 : size(), order(), order()};
    while (dice.one_in(3)) test.batch.push_back(dice.between(1, 3));
    test.c = dice.pick({Order::Rows, Order::Spread});
    test.has_weight = dice.one_in(2), test.is_narrow = is_narrow;
    check(test, dice);
  }
}

TEST(Matmul, RandomFloats) { check_random_cases({Float32, Float32, Float64}, 600); }

TEST(Matmul, RandomNarrowOperands) { check_random_cases({Float32}, 200, true); }

TEST(Matmul, NarrowSizesThatAreBlocked) {
  Dice dice(7);
  const int64_t sizes[][3] = {{250, 70, 21},  {130, 260, 1201}, {1, 300, 1200},
                              {30, 70, 1200}, {20, 10, 9001},   {2, 20, 17000}};
  for (const auto& [m, n, k] : sizes) {
    for (const bool has_weight : {false, false, true}) {
      const auto order = [&] { return dice.pick({Order::Rows, Order::Columns}); };
      check({Float32,
             m,
             n,
             k,
             has_weight ? Order::Rows : order(),
             order(),
             {},
             Order::Rows,
             has_weight,
             true},
            dice);
    }
  }
}

TEST(Matmul, AWeightThatFitsFewerBitsIsPackedInThemAndChangesNoBit) {
  Dice dice(8);
  for (int i = 0; i < 30 && !HasFailure(); ++i) {
    const int64_t n = dice.pick({24, 64, 100, 200}), k = dice.pick({176, 203, 700});
    const auto arrays = arrays_of({Float32, dice.pick({1, 2, 7, 40, 130}), n, k, Order::Rows,
                                   dice.pick({Order::Rows, Order::Columns})},
                                  dice);
    const Narrowing narrowing{{std::nullopt, dice.pick({BFloat16, Float16})}};
    arrays[1].set(0, 0x1p-24), arrays[1].set(1, -0.0);
    narrowing.round(1, arrays[1]);
    const bool fits = !dice.one_in(4);
    if (!fits) arrays[1].set(n * k - 1, dice.pick({0x1.0002p0, 0x1.01p16, 0x1.01p-24}));
    CheckedWeight narrow(arrays[1]), wide(arrays[1]);
    wide.tries_fewer_bits = false;
    contract(Matmul(), arrays, {}, &wide);
    const std::vector<std::byte> expected = arrays[2].bytes();
    contract(Matmul(), arrays, {}, &narrow);
    EXPECT_TRUE(arrays[2].bytes() == expected) << i;
    EXPECT_NEAR(narrow.packed_bytes(), wide.packed_bytes() * (fits ? 0.5 : 1), 64) << i;
    EXPECT_EQ(narrow.copies(), 1);
  }
}

TEST(Matmul, LevelsAreScaledGroupByGroup) {
  Dice dice(9);
  for (int i = 0; i < 40 && !HasFailure(); ++i) {
    const int64_t group = dice.pick({16, 64, 128, 512}),
                  groups = dice.between(1, (i == 0 ? 20000 : 1400) / group);
    const int64_t m = dice.pick({1, 2, 7, 40, 130}), n = dice.between(1, i == 0 ? 10 : 150),
                  k = group * groups;
    const auto arrays = arrays_of({Float32, m, n, k}, dice, {dice.pick({Float32, BFloat16}), Int8});
    const bool has_four_bits = dice.one_in(2);
    if (has_four_bits)
      arrays[1].each_offset([&](int64_t at) { arrays[1].set(at, dice.between(-8, 7)); });
    const GuardedArray scales(0, dice.pick({Float32, Float16}), {groups, n}, {n, 1}, dice);
    scales.randomize(dice);
    CheckedWeight weight(arrays[1]);
    contract_reproducibly(Matmul(), arrays, 1, random_epilogue(Float32, dice), &weight, dice,
                          {{}, scales});
    EXPECT_LT(weight.packed_bytes(), k * (n + 16) / (has_four_bits ? 2 : 1) + 64);
    const auto a = arrays[0].elements(), b = arrays[1].elements(), c = arrays[2].elements(),
               s = scales.elements();
    for (int64_t at = 0; at < m * n; ++at) {
      double sum = 0, magnitude = 0;
      for (int64_t j = 0; j < k; ++j) {
        const double term =
            a[at / n * k + j].real() * b[j * n + at % n].real() * s[j / group * n + at % n].real();
        sum += term, magnitude += std::abs(term);
      }
      ASSERT_NEAR(c[at].real(), sum, magnitude * 2e-5) << i << " at " << at;
    }
  }
}

TEST(Matmul, RandomIntegersWrap) { check_random_cases({UInt8, Int16, Int32, Int64}, 100); }

TEST(Matmul, SizesThatAreBlocked) {
  Dice dice(1);
  const int64_t sizes[][3] = {{1100, 70, 20}, {300, 130, 600}, {1, 700, 1100}, {3, 300, 70},
                              {700, 1, 1100}, {20, 10, 9000},  {1, 1, 70000},  {900, 3, 40}};
  for (const auto& [m, n, k] : sizes) {
    for (Order a : {Order::Rows, Order::Columns}) {
      for (Order b : {Order::Rows, Order::Columns}) check({Float32, m, n, k, a, b}, dice);
    }
    check({Float32,
           m,
           n,
           k,
           Order::Rows,
           dice.pick({Order::Rows, Order::Columns}),
           {},
           Order::Spread,
           true},
          dice);
  }
  check({Float64, 9, 17, 1300, Order::Columns, Order::Rows, {3}}, dice);
  check({Float32, 5, 6, 7, Order::Any, Order::Any, {70, 11}}, dice);
}

TEST(Matmul, WeightsOfEveryWidth) {
  Dice dice(4);
  for (int64_t n = 1; n < 330 && !HasFailure(); n += 1 + n / 24) {
    const int64_t m = dice.between(1, dice.pick({20, 140})),
                  k = dice.between(1, 6) * dice.pick({1, 2, 8, 16});
    check({Float32,
           m,
           n,
           k,
           Order::Rows,
           dice.pick({Order::Rows, Order::Columns}),
           {},
           Order::Rows,
           true},
          dice);
  }
  check({Float32, 130, 700, 600, Order::Rows, Order::Rows, {}, Order::Rows, true}, dice);
}

TEST(Matmul, NarrowWeightsBundleTheirTerms) {
  Dice dice(6);
  for (int i = 0; i < 120 && !HasFailure(); ++i) {
    const int64_t n = dice.pick({1, 2, 3, 4, 6, 8, 12, 20, 24, 40}), k = 8 * dice.between(1, 12);
    check({dice.pick({Float32, Float32, Float64}),
           dice.between(1, 140),
           n,
           k,
           Order::Rows,
           Order::Rows,
           {},
           dice.pick({Order::Rows, Order::Spread}),
           true},
          dice);
  }
}

TEST(Matmul, TheResultsStridesChangeNoBit) {
  Dice dice(5);
  for (int i = 0; i < 100 && !HasFailure(); ++i) {
    const auto order = [&] { return dice.pick({Order::Rows, Order::Columns}); };
    Case test{Float32,
              dice.pick({1, 2, 9}),
              dice.pick({1, 3, 200}),
              dice.pick({20, 1100}),
              order(),
              order(),
              {3}};
    auto arrays = arrays_of(test, dice);
    contract(Matmul(), arrays);
    const std::vector<Scalar> packed = arrays[2].elements();
    const Ints shape = arrays[2].view().shape;
    arrays[2] = {2, Float32, shape, strides_of(shape, Order::Spread, dice), dice};
    contract(Matmul(), arrays);
    EXPECT_TRUE(std::ranges::equal(arrays[2].elements(), packed, {}, &Scalar::real, &Scalar::real))
        << i;
  }
}

TEST(Matmul, LongSumsDoNotDrift) {
  constexpr int64_t k = 1'000'000;
  Dice dice(2);
  for (Order order : {Order::Rows, Order::Columns}) {
    const auto arrays = arrays_of({Float32, 2, 2, k, Order::Rows, order}, dice);
    arrays[0].each_offset([&](int64_t at) { arrays[0].set(at, 0.1), arrays[1].set(at, 1); });
    contract(Matmul(), arrays);
    EXPECT_NEAR(arrays[2].get(3).real(), k * 0.1, k * 0.1 * 1e-5);
  }
}

TEST(Matmul, AnotherSizeCompilesNothing) {
  const Dim size = Dim::symbol(0, 1);
  const auto matrix = [](int buffer, Dim rows, Dim columns, Order order = Order::Rows) {
    return View{
        buffer, Float32, {rows, columns}, order == Order::Rows ? Dims{columns, 1} : Dims{1, rows}};
  };
  const auto product = [&](const View& a, const View& b, int rounds) {
    return Call{std::make_shared<Matmul>(),
                {a, b},
                matrix(2, a.shape[0], b.shape[1]),
                chain(Float32, {Epilogue::Access::Scalar}, rounds),
                {matrix(3, 1, 1)}};
  };
  Dice dice(3);
  CheckedWeight weight({1, Float32, {100, 200}, {200, 1}, dice});
  for (const auto& [call, its_weight] : std::initializer_list<std::pair<Call, Weight*>>{
           {product(matrix(0, size, 100), matrix(1, 100, 200), 2), nullptr},
           {product(matrix(0, size, 100), matrix(1, 100, 200), 3), &weight},
           {product(matrix(0, 100, size, Order::Columns), matrix(1, size, 200), 4), nullptr},
           {product(matrix(0, size, 32), matrix(1, 32, size, Order::Columns), 5), nullptr}}) {
    const std::unique_ptr<Kernel> kernel = cpu_device().compile(call, its_weight);
    kernel->bind(Ints{2});
    const KernelCounts before = kernel_counts();
    for (int64_t other : {3, 17, 40, 64, 1500}) kernel->bind(Ints{other});
    EXPECT_EQ(kernel_counts().compiled, before.compiled);
    EXPECT_EQ(kernel_counts().read_from_disk, before.read_from_disk);
  }
  EXPECT_EQ(weight.copies(), 1);
}

}  // namespace
}  // namespace proa::cpu
