// The transcendental functions against the C library's long double ones.
#include "device/cpu/math.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <random>

#include "device/cpu/target.h"
#include "kernels.h"

namespace proa::cpu {
namespace {

using enum ElementOp;

long double reference(ElementOp op, long double x, long double y) {
  switch (op) {
    case Exp: return std::exp(x);
    case Expm1: return std::expm1(x);
    case Log: return std::log(x);
    case Log1p: return std::log1p(x);
    case Sin: return std::sin(x);
    case Cos: return std::cos(x);
    case Tanh: return std::tanh(x);
    case Erf: return std::erf(x);
    case Pow: return std::pow(x, y);
    default: return std::atan2(x, y);
  }
}

/// Infinite unless NaN, infinities and the signs of zeros are as they should be.
double error_in_ulps(double got, long double exact, DType dtype) {
  const double rounded = Scalar(static_cast<double>(exact)).to(dtype).real();
  if (std::isnan(rounded) || std::isnan(got))
    return std::isnan(rounded) && std::isnan(got) ? 0 : INFINITY;
  if (std::signbit(got) != std::signbit(rounded)) return INFINITY;
  if (std::isinf(rounded) || exact == 0) return got == rounded ? 0 : INFINITY;
  const bool single = dtype == DType::Float32;
  const int exponent = std::max(std::ilogb(exact), single ? -126 : -1022);
  return static_cast<double>(std::ldexp(std::abs(got - exact), (single ? 23 : 52) - exponent));
}

/// Every pair of special values, and then random numbers of several kinds.
std::vector<Column> arguments(DType dtype) {
  Column special;
  for (const double x : {0.0, 0.5, 1.0, 2.0, 3.0, 88.72, 88.73, 103.9, 709.78, 709.79, 745.1, 1e-44,
                         1e-320, 1e10, 1e20, 3.4e38, 1.7e308, HUGE_VAL, std::nan("")}) {
    special.insert(special.end(), {x, -x});
  }
  std::vector<Column> columns(2);
  for (const Scalar& x : special) {
    columns[0].insert(columns[0].end(), special.size(), x);
    columns[1].insert(columns[1].end(), special.begin(), special.end());
  }
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> unit(-1, 1);
  for (int i = 0; i < 100000; ++i) {
    for (Column& column : columns) {
      const uint64_t bits = random();
      const double sample = unit(random);
      const double multiple = std::round(std::exp2(10 + 10 * sample)) * std::numbers::pi / 2;
      const std::array<Scalar, 8> kinds{
          Scalar::load(dtype, reinterpret_cast<const std::byte*>(&bits)),
          sample,
          2 * sample,
          8 * sample,
          110 * sample,
          750 * sample,
          1 + std::pow(sample, 9),
          multiple};
      column.push_back(kinds[random() % kinds.size()]);
    }
  }
  for (Column& column : columns) {
    for (Scalar& x : column) x = x.to(dtype);
  }
  return columns;
}

Column computed(ElementOp op, std::vector<Column> columns, DType dtype, int lanes) {
  columns.resize(arity(op));
  return map_rows(to_text(op), columns, dtype, lanes, dtype,
                  [&](const Regs& x) { return transcendental(op, x); });
}

class Math : public testing::TestWithParam<ElementOp> {};

TEST_P(Math, IsAccurateAndTheSameInEveryLane) {
  const ElementOp op = GetParam();
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const std::vector<Column> columns = arguments(dtype);
    const Column results = computed(op, columns, dtype, target().vector_bytes / 4);
    const Column singly = computed(op, columns, dtype, 1);
    for (size_t i = 0; i < results.size(); ++i) {
      const double x = columns[0][i].real(), y = columns[1][i].real(), got = results[i].real();
      const auto where = [&] { return format("{} of {} {}, {} is {}", op, dtype, x, y, got); };
      ASSERT_LE(error_in_ulps(got, reference(op, x, y), dtype), 2.5) << where();
      ASSERT_TRUE(singly[i].same(got) || (std::isnan(got) && std::isnan(singly[i].real())))
          << where();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Each, Math,
                         testing::Values(Exp, Expm1, Log, Log1p, Sin, Cos, Tanh, Erf, Pow, Atan2),
                         [](const auto& info) { return to_text(info.param); });

TEST(MathValues, AreExactWhereProgramsRelyOnIt) {
  const std::vector<std::tuple<ElementOp, double, double, double>> cases{
      {Exp, 0, 0, 1},    {Exp, -1e9, 0, 0},          {Expm1, -100, 0, -1},
      {Cos, 0, 0, 1},    {Sin, 0x1p-70, 0, 0x1p-70}, {Tanh, 0x1p-70, 0, 0x1p-70},
      {Tanh, 20, 0, 1},  {Erf, -6, 0, -1},           {Erf, 100, 0, 1},
      {Pow, 10, 7, 1e7}, {Pow, -3, 5, -243},         {Pow, 81, 0.25, 3}};
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    for (const auto& [op, x, y, expected] : cases) {
      EXPECT_EQ(computed(op, {{x}, {y}}, dtype, 1)[0].real(), expected)
          << format("{} of {}", op, x);
    }
  }
}

TEST(MathValues, NeverExceedOne) {
  for (const ElementOp op : {Sin, Cos, Tanh, Erf}) {
    int64_t exceeding = 0;
    const std::vector<int64_t> from_one_to_sixteen{0x3f800000, 0x41800000};
    run_kernel(format("range of {}", op), {&exceeding}, from_one_to_sixteen, [&] {
      loop(integer_argument(0), integer_argument(1), 16, [&](const Reg& bits) {
        const Reg x =
            bitcast(cast(bits, DType::Int32) + lane_numbers(DType::Int32, 16), DType::Float32);
        when(any(apply(Abs, {transcendental(op, {x})}) > 1),
             [&] { store(pointer_argument(0, DType::Int64), bits); });
      });
    });
    EXPECT_EQ(exceeding, 0) << to_text(op);
  }
}

}  // namespace
}  // namespace proa::cpu
