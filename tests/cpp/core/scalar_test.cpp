#include "core/scalar.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>

namespace proa {
namespace {

TEST(Scalar, EveryHalfSurvivesARoundTrip) {
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    for (int bits = 0; bits <= 0xffff; ++bits) {
      auto element = std::bit_cast<std::array<std::byte, 2>>(static_cast<uint16_t>(bits));
      const Scalar value = Scalar::load(dtype, element.data());
      if (std::isnan(value.real())) continue;
      value.store(dtype, element.data());
      ASSERT_EQ(std::bit_cast<uint16_t>(element), bits);
    }
  }
}

TEST(Scalar, HalvesRoundToNearestEven) {
  EXPECT_EQ(Scalar(257.0).to(DType::BFloat16).real(), 256);
  EXPECT_EQ(Scalar(259.0).to(DType::BFloat16).real(), 260);
  EXPECT_EQ(Scalar(65519.0).to(DType::Float16).real(), 65504);
  EXPECT_TRUE(std::isinf(Scalar(65520.0).to(DType::Float16).real()));
  EXPECT_EQ(Scalar(4e-8).to(DType::Float16).real(), std::ldexp(1.0, -24));
}

TEST(Scalar, IntegersStayExactAndWrap) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  EXPECT_EQ(Scalar(kMost).to(DType::Int64).integer(), kMost);
  EXPECT_EQ(Scalar(300).to(DType::UInt8).integer(), 44);
  EXPECT_EQ(Scalar(-2.75).to(DType::Int8).integer(), -2);
  EXPECT_EQ(Scalar::highest(DType::Int16).integer(), 32767);
  EXPECT_TRUE(Scalar(0.0, 0.5).to(DType::Bool).truth());
}

}  // namespace
}  // namespace proa
