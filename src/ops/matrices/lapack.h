// LAPACK's routines as graph values.
#pragma once

#include "graph/prim.h"

namespace proa::ops {

/// For a matrix of m rows and n columns, where k is the smaller, each gives what is listed. Then
/// comes LAPACK's `info`, which is 0 unless it failed. All are in one dtype, so some only as its
/// real parts.
enum class Routine : uint8_t {
  Lu,               ///< Both factors in [m, n], and [k] swaps that count from 1.
  Cholesky,         ///< The lower factor, from the lower triangle. The rest is as it was.
  Qr,               ///< [m, k], and [m, n] whose upper triangle is R.
  FullQr,           ///< The same, but [m, m].
  Svd,              ///< [k] falling values, [m, k] and [k, n].
  FullSvd,          ///< The same, but [m, m] and [n, n].
  SingularValues,   ///< The first of those.
  Eigh,             ///< [n] rising values and [n, n] vectors, from the lower triangle.
  HermitianValues,  ///< The first of those.
  Eig,              ///< [n] values and [n, n] vectors, both complex.
  EigenValues,      ///< The first of those.
  // These take a second matrix, and give the first one's inverse times that.
  Lower,
  Upper,
  UnitLower,
  UnitUpper,
};

/// From all results and their gradients to the operands' gradients.
using FactorRule = std::function<Values(const Values& results, const Values& grads)>;

/// The operands have one batch shape, and one float or complex dtype of 32 or 64 bits.
Values lapack(Routine routine, const Values& operands, const FactorRule& rule);

/// The routine that an extern of this name runs, if any. Its result holds what is listed above end
/// to end for each item of the batch, with each matrix transposed, as its operands are.
std::optional<Routine> routine_named(std::string_view name);

/// Where the functions of LAPACK and BLAS come from, by names like "dgetrf", with 32-bit integers.
/// At first that is the system's liblapack.so.3.
void use_lapack(void* (*find)(const std::string& name));

}  // namespace proa::ops
