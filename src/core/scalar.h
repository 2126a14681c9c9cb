// One number, and the conversions between dtypes that every kernel must agree with.
#pragma once

#include <concepts>
#include <cstddef>

#include "core/dtype.h"

namespace proa {

/// A bool, an int64, a double or a complex double. An integer never passes through a float.
/// A uint64 is held as the int64 with the same bits.
class Scalar {
 public:
  constexpr Scalar() = default;
  template <std::integral T>
  constexpr Scalar(T value)
      : kind_(std::same_as<T, bool> ? NumberKind::Bool : NumberKind::Integer),
        integer_(static_cast<int64_t>(value)) {}
  template <std::floating_point T>
  constexpr Scalar(T value) : kind_(NumberKind::Float), real_(value) {}
  constexpr Scalar(double real, double imag)
      : kind_(NumberKind::Complex), real_(real), imag_(imag) {}

  NumberKind kind() const { return kind_; }
  /// The dtype that holds any scalar of this kind.
  DType dtype() const;

  bool truth() const { return integer_ != 0 || real_ != 0 || imag_ != 0; }
  /// Truncates a float. NaN, and what int64 cannot hold, give the least int64.
  int64_t integer() const;
  double real() const {
    return kind_ <= NumberKind::Integer ? static_cast<double>(integer_) : real_;
  }
  double imag() const { return imag_; }

  /// The value that an element of `dtype` holds after this is assigned to it. Floats round to
  /// nearest even, integers wrap, and only zero is false. A float becomes an integer by truncation
  /// to int32 (to int64 for int64 and the two wide unsigned types), which then wraps.
  Scalar to(DType dtype) const;

  static Scalar load(DType dtype, const std::byte* element);
  void store(DType dtype, std::byte* element) const;

  /// The least and greatest values of a real dtype: the infinities for floats.
  static Scalar lowest(DType dtype);
  static Scalar highest(DType dtype);

  /// Same kind and same bits: NaN is itself, and 0.0 is not -0.0.
  bool same(const Scalar& other) const;

 private:
  NumberKind kind_ = NumberKind::Integer;
  int64_t integer_ = 0;
  double real_ = 0;
  double imag_ = 0;
};

std::string to_text(const Scalar& scalar);

}  // namespace proa
