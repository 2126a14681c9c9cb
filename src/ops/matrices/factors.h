// Factors of matrices, with their gradients. The last two axes hold the matrices.
#pragma once

#include "ops/linalg.h"

namespace proa::ops {

/// At least two axes, of a dtype that LAPACK has.
void check_matrices(std::string_view name, const Value& x);
void check_square(std::string_view name, const Value& x);

/// A column and a row that compare as the places in `x` do.
inline Value row_in(const Value& x) { return prim::positions(x.shape(), x.rank() - 2); }
inline Value column_in(const Value& x) { return prim::positions(x.shape(), x.rank() - 1); }
Value identity_like(const Value& x);
Value main_diagonal(const Value& x);
inline Value as_row(const Value& vector) { return prim::unsqueeze(vector, vector.rank() - 1); }
inline Value as_column(const Value& vector) { return prim::unsqueeze(vector, vector.rank()); }
Value first_rows(const Value& x, const Dim& count);
Value first_columns(const Value& x, const Dim& count);
/// The gap between 1 and the next number.
inline double epsilon_of(DType dtype) {
  return real_of(dtype) == DType::Float32 ? 0x1p-23 : 0x1p-52;
}
/// 1 / x, and 0 for 0.
Value reciprocal_or_zero(const Value& x);

struct Triangle {
  bool is_upper;
  /// Its diagonal is taken to be ones.
  bool is_unit = false;

  Triangle transposed() const { return {!is_upper, is_unit}; }
  /// `x`, with what is taken for granted written out.
  Value of(const Value& x) const;
  /// The inverse of that, times `b`. Their batches broadcast.
  Value solve(const Value& x, const Value& b) const;
};
inline constexpr Triangle kLower{false}, kUpper{true}, kUnitLower{false, true};

/// The extern that takes [batch, rows] numbers and [batch, k] swaps, and makes those in turn.
inline constexpr std::string_view kSwapRows = "swap rows";

struct LuFactors {
  explicit LuFactors(const Value& x);
  LuFactors(Value both, Value swaps) : both(std::move(both)), swaps(std::move(swaps)) {}

  /// The row of x that each row of the factors' product is.
  Value rows() const;
  /// The inverse of x, or of its transpose, times `b`.
  Value solve(const Value& b, bool is_transposed = false) const;

  /// As LAPACK gives them; the last two are int64.
  Value both, swaps, info;
};

/// The inverse of `x` times `b`. It raises if `x` is singular.
Value solve(const Value& x, const Value& b);
Value inverse(const Value& x);
/// The lower factor, from the lower triangle.
Value cholesky(const Value& x);
/// Q and R.
Values qr(const Value& x, bool is_full = false);
/// U, S and the adjoint of V.
Values svd(const Value& x, bool is_full = false);
Value singular_values(const Value& x);
/// The values and the vectors; of a Hermitian matrix, from its lower triangle.
Values eigen(const Value& x, bool is_hermitian);
Value eigenvalues(const Value& x, bool is_hermitian);

}  // namespace proa::ops
