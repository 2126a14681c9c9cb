// Every exact element operation and every cast, against its plain evaluation.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "device/cpu/target.h"
#include "kernels.h"

namespace proa::cpu {
namespace {

using enum DType;
using enum ElementOp;

constexpr std::array kRealDTypes{Bool,  UInt8, UInt16,  UInt32,   UInt64,  Int8,   Int16,
                                 Int32, Int64, Float16, BFloat16, Float32, Float64};

Column edge_values(DType dtype) {
  Column values{Scalar::lowest(dtype), Scalar::highest(dtype)};
  for (const int64_t whole : {0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 100, 65537, 1 << 30}) {
    values.insert(values.end(), {whole, -whole});
  }
  if (is_float(dtype)) {
    for (const double real : {0.0, 0.3, 0.5, 1.5, 2.5, 0x1p23 - 0.5, 0x1p23 + 1, 0x1p52 - 0.5,
                              0x1p52 + 1, 0x1p31, 0x1p63, 1e30, 1e-40, 1e-310, std::nan("")}) {
      values.insert(values.end(), {real, -real});
    }
  }
  for (Scalar& value : values) value = value.to(dtype);
  return values;
}

/// Numbers at and beside the ties of every narrower float.
Column near_ties(DType dtype) {
  Column values = edge_values(dtype);
  std::mt19937_64 random(1);
  for (int i = 0; i < 4000; ++i) {
    const int digits = std::array{8, 11, 24}[i % 3];
    const auto odd = static_cast<int64_t>(random() >> (63 - digits) | 1) * (i % 2 == 0 ? 1 : -1);
    const int nudge = static_cast<int>(random() % 3) - 1;
    const int exponent = static_cast<int>(i % 5 == 0 ? random() % 300 - 170 : random() % 70 - 50);
    const Scalar real =
        std::ldexp(odd * (1 + nudge * (dtype == Float64 ? 0x1p-50 : 0x1p-23)), exponent);
    const Scalar whole = (odd << random() % (63 - digits)) + nudge;
    values.push_back((is_float(dtype) ? real : whole).to(dtype));
  }
  return values;
}

std::vector<Column> combinations(const Column& values, int count) {
  std::vector<Column> columns(count);
  for (size_t row = 0; row < static_cast<size_t>(std::pow(values.size(), count)); ++row) {
    for (size_t k = 0, rest = row; k < columns.size(); ++k, rest /= values.size()) {
      columns[k].push_back(values[rest % values.size()]);
    }
  }
  return columns;
}

void expect_plain(ElementOp op, DType from, DType to, const std::vector<Column>& columns,
                  const Column& results) {
  for (size_t row = 0; row < results.size(); ++row) {
    Column operands;
    for (const Column& column : columns) operands.push_back(column[row]);
    Scalar expected = evaluate(op, from, to, operands);
    if (op == Fma && is_float(to) && !target().has_fma) {
      const Scalar product = evaluate(Mul, from, to, std::span(operands).first(2));
      expected = evaluate(Add, from, to, Column{product, operands[2]});
    }
    ASSERT_TRUE(results[row].same(expected) ||
                (std::isnan(results[row].real()) && std::isnan(expected.real())))
        << format("{} of {} {} is {} {}, not {}", op, from, operands, to, results[row], expected);
  }
}

std::vector<ElementOp> exact_ops(DType dtype) {
  if (is_half(dtype)) return {};
  std::vector ops{Add, Mul, Max, Min, Equal, Less, LessEqual};
  if (dtype != Bool) ops.insert(ops.end(), {Neg, Abs, Sub, Div, Mod, Fma});
  if (is_float(dtype)) ops.insert(ops.end(), {Floor, Ceil, Round, Trunc, Sqrt});
  if (!is_float(dtype)) ops.insert(ops.end(), {Not, And, Or, Xor});
  if (is_integer(dtype)) ops.insert(ops.end(), {ShiftLeft, ShiftRight});
  return ops;
}

std::vector<int> widths() { return {1, target().vector_bytes / 4}; }

TEST(Arithmetic, MatchesPlainEvaluation) {
  for (const DType dtype : kRealDTypes) {
    for (const ElementOp op : exact_ops(dtype)) {
      const auto columns = combinations(edge_values(dtype), arity(op));
      const DType to = is_comparison(op) ? Bool : dtype;
      for (const int lanes : widths()) {
        expect_plain(op, dtype, to, columns,
                     map_rows(to_text(op), columns, dtype, lanes, to,
                              [&](const Regs& x) { return apply(op, x); }));
      }
    }
  }
}

TEST(Arithmetic, ConstantOperandsChangeNothing) {
  for (const DType dtype : {UInt8, Int32, UInt64, Int64, Float32}) {
    const Column values = edge_values(dtype);
    const Column numbers = is_float(dtype) ? Column{0.0, -0.0, 6, std::nan("")}
                                           : Column{0, 1, -1, 7, 64, Scalar::lowest(dtype)};
    for (const ElementOp op : is_float(dtype) ? std::vector{Max, Min, Add, Div}
                                              : std::vector{Div, Mod, ShiftLeft, ShiftRight, And}) {
      for (const Scalar& number : numbers) {
        for (const int side : {0, 1}) {
          std::vector<Column> columns(2, values);
          columns[side] = Column(values.size(), number.to(dtype));
          const std::string key = format("{} {} {}", op, number, side);
          expect_plain(op, dtype, dtype, columns,
                       map_rows(key, columns, dtype, widths().back(), dtype, [&](Regs x) {
                         x[side] = constant(number, dtype);
                         return apply(op, x);
                       }));
        }
      }
    }
  }
}

TEST(Arithmetic, CastsMatchPlainEvaluation) {
  for (const DType from : kRealDTypes) {
    const std::vector<Column> columns{near_ties(from)};
    for (const DType to : kRealDTypes) {
      for (const int lanes : widths()) {
        expect_plain(Cast, from, to, columns,
                     map_rows("cast", columns, from, lanes, to,
                              [&](const Regs& x) { return cast(x[0], to); }));
      }
    }
  }
}

TEST(Arithmetic, EveryHalfFloatWidens) {
  Column patterns;
  for (int bits = 0; bits < 1 << 16; ++bits) patterns.emplace_back(bits);
  for (const DType half : {Float16, BFloat16}) {
    Column values;
    for (const Scalar& bits : patterns)
      values.push_back(evaluate(Bitcast, UInt16, half, {&bits, 1}));
    expect_plain(Cast, half, Float32, {values},
                 map_rows(to_text(half), {patterns}, UInt16, widths().back(), Float32,
                          [&](const Regs& x) { return cast(bitcast(x[0], half), Float32); }));
  }
}

}  // namespace
}  // namespace proa::cpu
