// Element types.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace proa {

enum class DType : uint8_t {
  Bool,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
};
inline constexpr int kDTypeCount = 15;

/// Families of dtypes, in the order in which they win a promotion.
enum class NumberKind : uint8_t { Bool, Integer, Float, Complex };

constexpr NumberKind kind_of(DType dtype) {
  if (dtype == DType::Bool) return NumberKind::Bool;
  if (dtype <= DType::Int64) return NumberKind::Integer;
  return dtype <= DType::Float64 ? NumberKind::Float : NumberKind::Complex;
}
constexpr bool is_integer(DType dtype) { return kind_of(dtype) == NumberKind::Integer; }
constexpr bool is_unsigned(DType dtype) { return dtype <= DType::UInt64; }
constexpr bool is_float(DType dtype) { return kind_of(dtype) == NumberKind::Float; }
constexpr bool is_complex(DType dtype) { return kind_of(dtype) == NumberKind::Complex; }
constexpr bool is_inexact(DType dtype) { return kind_of(dtype) >= NumberKind::Float; }
constexpr bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }

/// Bytes per element.
constexpr int64_t size_of(DType dtype) {
  constexpr std::array<int8_t, kDTypeCount> sizes{1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
  return sizes[static_cast<size_t>(dtype)];
}

/// The dtype of a complex dtype's parts; any other dtype is its own.
constexpr DType real_of(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
}
/// The narrowest complex dtype that holds a float dtype.
constexpr DType complex_of(DType dtype) {
  return real_of(dtype) == DType::Float64 ? DType::Complex128 : DType::Complex64;
}
/// The dtype that arithmetic is done in: float32 for the half types.
constexpr DType wide_of(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

/// NumPy's name for the dtype: "float32".
std::string to_text(DType dtype);
std::optional<DType> dtype_named(std::string_view name);

}  // namespace proa
