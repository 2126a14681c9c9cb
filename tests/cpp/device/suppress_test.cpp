// Suppress against its plain evaluation.
#include "device/cpu/suppress.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "device/cpu/threads.h"

namespace proa::cpu {
namespace {

/// Some boxes are inside out, have no area, or are not numbers.
void expect_plain_result(const Suppress& suppress, DType dtype, int64_t count, int64_t group_size) {
  std::mt19937 random(count);
  proa::Array boxes{dtype, {count, 4}}, groups{DType::Int64, {count}};
  std::vector<std::byte> elements(count * 4 * size_of(dtype));
  Ints numbers;
  for (int64_t i = 0; i < count; ++i) {
    const double x = random() % 400 / 10.0, y = random() % 400 / 10.0;
    const double right = random() % 300 == 0 ? std::nan("") : x + random() % 16 - 1;
    for (const double side : {x, y, right, y + random() % 16 - 1}) {
      Scalar(side).store(dtype, &elements[boxes.elements.size() * size_of(dtype)]);
      boxes.elements.push_back(Scalar(side).to(dtype));
    }
    numbers.push_back(i == 0 ? 0 : numbers.back() + (random() % group_size == 0));
    groups.elements.emplace_back(numbers.back());
  }
  std::vector<std::byte> kept(count);
  const std::array<BoundView, 2> operands{{{0, dtype, {count, 4}}, {1, DType::Int64, {count}}}};
  const std::array buffers{elements.data(), reinterpret_cast<std::byte*>(numbers.data()),
                           kept.data()};
  cpu::bind(suppress, operands, {2, DType::Bool, {count}})->run(buffers.data());
  const proa::Array expected = evaluate(suppress, boxes, groups);
  for (int64_t i = 0; i < count; ++i) {
    ASSERT_EQ(kept[i] != std::byte{0}, expected.elements[i].truth())
        << format("{}: box {} of {} {}", suppress.describe(), i, count, dtype);
  }
}

TEST(Suppress, KeepsWhatThePlainEvaluationKeeps) {
  set_thread_count(3);
  for (const auto& how :
       std::vector<attributes::Suppressing>{{0.3}, {0.8, 0.95, 1}, {0.5, 1, 0, 7}}) {
    for (const DType dtype : {DType::Float32, DType::Float64}) {
      for (const int64_t count : {1, 17, 2100}) {
        for (const int64_t group_size : {1, 40, 900}) {
          expect_plain_result(Suppress(how), dtype, count, group_size);
        }
      }
    }
  }
}

}  // namespace
}  // namespace proa::cpu
