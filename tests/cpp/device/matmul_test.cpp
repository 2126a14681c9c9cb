// Matmul against plain loops.
#include <cmath>

#include "device/cpu/jit.h"
#include "guarded_array.h"

namespace proa::cpu {
namespace {

using enum DType;

enum class Order { Rows, Columns, Any };

/// Any order may also have gaps, and axes that repeat or run backwards.
Ints strides_of(const Ints& shape, Order order, Dice& dice) {
  const int64_t rank = std::ssize(shape);
  Ints axes, strides(rank);
  for (int64_t axis = rank; axis-- > 0;) axes.push_back(axis);
  if (order == Order::Columns) std::swap(axes[0], axes[1]);
  if (order == Order::Any) std::swap(axes[dice.between(0, 1)], axes[dice.between(0, rank - 1)]);
  int64_t stride = 1;
  for (int64_t axis : axes) {
    const int64_t step = order == Order::Any ? dice.pick({1, 1, 1, 1, 1, 2, 0, -1}) : 1;
    strides[axis] = stride * step;
    if (step != 0) stride *= std::abs(step) * std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

struct Case {
  DType dtype;
  int64_t m, n, k;
  Order a = Order::Rows, b = Order::Rows;
  Ints batch;
  bool has_bias = true;
};

std::vector<GuardedArray> arrays_of(const Case& test, Dice& dice) {
  std::vector<GuardedArray> arrays;
  const auto add = [&](Ints shape, const Ints& matrix, Order order) {
    shape.insert(shape.end(), matrix.begin(), matrix.end());
    arrays.emplace_back(arrays.size(), test.dtype, shape, strides_of(shape, order, dice), dice);
  };
  add(test.batch, {test.m, test.k}, test.a);
  add(test.batch, {test.k, test.n}, test.b);
  add(test.batch, {test.m, test.n}, Order::Rows);
  if (test.has_bias) add({}, {test.n}, Order::Rows);
  for (const GuardedArray& array : arrays) array.randomize(dice);
  return arrays;
}

std::vector<Scalar> elements_of(const GuardedArray& array) {
  std::vector<Scalar> elements;
  array.each_offset([&](int64_t at) { elements.push_back(array.get(at)); });
  return elements;
}

void check(const Case& test, Dice& dice) {
  const auto arrays = arrays_of(test, dice);
  SCOPED_TRACE(format("{} {} with strides {}, by {} with strides {}", test.dtype,
                      arrays[0].view().shape, arrays[0].view().strides, arrays[1].view().shape,
                      arrays[1].view().strides));
  contract_reproducibly(Matmul(), arrays);
  const auto a = elements_of(arrays[0]), b = elements_of(arrays[1]), c = elements_of(arrays[2]);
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

void check_random_cases(std::initializer_list<DType> dtypes, int count) {
  Dice dice(count);
  const auto size = [&] { return dice.between(1, dice.pick({1, 4, 20, 150})); };
  const auto order = [&] { return dice.pick({Order::Rows, Order::Columns, Order::Any}); };
  for (int i = 0; i < count && !testing::Test::HasFailure(); ++i) {
    Case test{dice.pick(dtypes), size(), size(), dice.one_in(20) ? 0 : size(), order(), order()};
    while (dice.one_in(3)) test.batch.push_back(dice.between(1, 3));
    test.has_bias = dice.one_in(2);
    check(test, dice);
  }
}

TEST(Matmul, RandomFloats) { check_random_cases({Float32, Float32, Float64}, 600); }

TEST(Matmul, RandomIntegersWrap) { check_random_cases({UInt8, Int16, Int32, Int64}, 100); }

TEST(Matmul, SizesThatAreBlocked) {
  Dice dice(1);
  const int64_t sizes[][3] = {{1100, 70, 20}, {300, 130, 600}, {1, 700, 1100}, {3, 300, 70},
                              {700, 1, 1100}, {20, 10, 9000},  {1, 1, 70000},  {900, 3, 40}};
  for (const auto& [m, n, k] : sizes) {
    for (Order a : {Order::Rows, Order::Columns}) {
      for (Order b : {Order::Rows, Order::Columns}) check({Float32, m, n, k, a, b}, dice);
    }
  }
  check({Float64, 9, 17, 1300, Order::Columns, Order::Rows, {3}}, dice);
  check({Float32, 5, 6, 7, Order::Any, Order::Any, {70, 11}}, dice);
}

TEST(Matmul, LongSumsDoNotDrift) {
  constexpr int64_t k = 1'000'000;
  Dice dice(2);
  for (Order order : {Order::Rows, Order::Columns}) {
    const auto arrays = arrays_of({Float32, 2, 2, k, Order::Rows, order, {}, false}, dice);
    arrays[0].each_offset([&](int64_t at) { arrays[0].set(at, 0.1), arrays[1].set(at, 1); });
    contract(Matmul(), arrays);
    EXPECT_NEAR(arrays[2].get(3).real(), k * 0.1, k * 0.1 * 1e-5);
  }
}

TEST(Matmul, AnotherBatchSizeCompilesNothing) {
  Dice dice(3);
  const auto run_layer = [&](int64_t batch) {
    contract(Matmul(), arrays_of({Float32, batch, 200, 100}, dice));
    contract(Matmul(), arrays_of({Float32, batch, 100, 200, Order::Rows, Order::Columns}, dice));
    contract(Matmul(), arrays_of({Float32, 100, 200, batch, Order::Columns}, dice));
  };
  run_layer(2);
  const JitCounts before = jit_counts();
  for (int64_t batch : {3, 17, 64, 1500}) run_layer(batch);
  EXPECT_EQ(jit_counts().compiled, before.compiled);
  EXPECT_EQ(jit_counts().read_from_disk, before.read_from_disk);
}

}  // namespace
}  // namespace proa::cpu
