#include "core/scalar.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/text.h"

namespace proa {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A 16-bit binary float with `fraction` stored bits of significand.
struct HalfFormat {
  int fraction;

  int bias() const { return (1 << (14 - fraction)) - 1; }
  int infinity() const { return (2 * bias() + 1) << fraction; }

  uint16_t encode(double value) const {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isnan(value)) return sign | infinity() | 1 << (fraction - 1);
    if (std::isinf(value)) return sign | infinity();
    const int exponent = std::max(value == 0 ? 0 - bias() : std::ilogb(value), 1 - bias());
    const auto steps =
        static_cast<int>(std::rint(std::ldexp(std::abs(value), fraction - exponent)));
    // A significand that rounds up to 2 carries into the exponent, as it should.
    return sign | std::min(((exponent + bias() - 1) << fraction) + steps, infinity());
  }

  double decode(uint16_t bits) const {
    const int magnitude = bits & 0x7fff;
    const int exponent = std::max(magnitude >> fraction, 1);
    double value =
        std::ldexp(magnitude - ((exponent - 1) << fraction), exponent - bias() - fraction);
    if (magnitude >= infinity()) value = magnitude == infinity() ? kInfinity : std::nan("");
    return (bits & 0x8000) != 0 ? -value : value;
  }
};

HalfFormat half_format(DType dtype) { return {dtype == DType::Float16 ? 10 : 7}; }

template <class T>
T read(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

template <class T>
void write(std::byte* element, T value) {
  std::memcpy(element, &value, sizeof value);
}

template <class T>
T truncated(double value) {
  constexpr auto least = static_cast<double>(std::numeric_limits<T>::min());
  return value >= least && value < -least ? static_cast<T>(value) : std::numeric_limits<T>::min();
}

/// A double that narrower floats round just as they would the integer.
double rounded_to_odd(int64_t value) {
  constexpr int64_t kExact = int64_t{1} << std::numeric_limits<double>::digits;
  constexpr int64_t kLost = 0x7ff;
  const bool fits = value > -kExact && value < kExact;
  return static_cast<double>(fits ? value : (value | ((value & kLost) + kLost)) & ~kLost);
}

}  // namespace

DType Scalar::dtype() const {
  constexpr std::array widest{DType::Bool, DType::Int64, DType::Float64, DType::Complex128};
  return widest[static_cast<size_t>(kind_)];
}

int64_t Scalar::integer() const {
  return kind_ <= NumberKind::Integer ? integer_ : truncated<int64_t>(real_);
}

Scalar Scalar::to(DType dtype) const {
  std::array<std::byte, 16> element{};
  store(dtype, element.data());
  return load(dtype, element.data());
}

Scalar Scalar::load(DType dtype, const std::byte* element) {
  switch (dtype) {
    case DType::Bool: return read<uint8_t>(element) != 0;
    case DType::UInt8: return read<uint8_t>(element);
    case DType::UInt16: return read<uint16_t>(element);
    case DType::UInt32: return read<uint32_t>(element);
    case DType::Int8: return read<int8_t>(element);
    case DType::Int16: return read<int16_t>(element);
    case DType::Int32: return read<int32_t>(element);
    case DType::UInt64:
    case DType::Int64: return read<int64_t>(element);
    case DType::Float16:
    case DType::BFloat16: return half_format(dtype).decode(read<uint16_t>(element));
    case DType::Float32: return read<float>(element);
    case DType::Float64: return read<double>(element);
    case DType::Complex64: return {read<float>(element), read<float>(element + 4)};
    case DType::Complex128: return {read<double>(element), read<double>(element + 8)};
  }
  return {};
}

void Scalar::store(DType dtype, std::byte* element) const {
  const bool exact = kind_ <= NumberKind::Integer;
  // Straight from the integer: a detour through double would round twice.
  const float single = exact ? static_cast<float>(integer_) : static_cast<float>(real_);
  if (dtype == DType::Bool) {
    write<uint8_t>(element, truth() ? 1 : 0);
  } else if (is_integer(dtype)) {
    const bool wide = size_of(dtype) == 8 || dtype == DType::UInt32;
    const int64_t value = exact || wide ? integer() : truncated<int32_t>(real_);
    static_assert(std::endian::native == std::endian::little);
    std::memcpy(element, &value, size_of(dtype));
  } else if (is_half(dtype)) {
    write(element, half_format(dtype).encode(exact ? rounded_to_odd(integer_) : real_));
  } else if (real_of(dtype) == DType::Float32) {
    write(element, single);
  } else {
    write(element, real());
  }
  if (is_complex(dtype)) Scalar(imag_).store(real_of(dtype), element + size_of(dtype) / 2);
}

Scalar Scalar::lowest(DType dtype) {
  if (is_inexact(dtype)) return -kInfinity;
  return Scalar(is_unsigned(dtype) ? 0 : uint64_t{1} << (8 * size_of(dtype) - 1)).to(dtype);
}

Scalar Scalar::highest(DType dtype) {
  if (is_inexact(dtype)) return kInfinity;
  return Scalar(~lowest(dtype).integer()).to(dtype);
}

bool Scalar::same(const Scalar& other) const {
  const auto bits = [](double value) { return std::bit_cast<uint64_t>(value); };
  return kind_ == other.kind_ && integer_ == other.integer_ && bits(real_) == bits(other.real_) &&
         bits(imag_) == bits(other.imag_);
}

std::string to_text(const Scalar& scalar) {
  switch (scalar.kind()) {
    case NumberKind::Bool: return to_text(scalar.truth());
    case NumberKind::Integer: return to_text(scalar.integer());
    case NumberKind::Float: return to_text(scalar.real());
    case NumberKind::Complex: break;
  }
  return format("({}{}{}j)", scalar.real(), std::signbit(scalar.imag()) ? "" : "+", scalar.imag());
}

}  // namespace proa
