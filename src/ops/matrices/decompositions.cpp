// The ops that give a matrix's factors, or what follows from its spectrum.
#include "ops/matrices/factors.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/random.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

using prim::select;
using MaybeOperand = std::optional<Operand>;

Value cholesky_op(const Value& x, bool upper) {
  check_square("x", x);
  return upper ? adjoint(cholesky(adjoint(x))) : cholesky(x);
}
PROA_OP(cholesky_op, "linalg.cholesky cholesky _C_ops.cholesky(x, upper=False, name=None)",
        "The lower L with x = L @ L.H, or else its adjoint. Only that triangle of `x` is read.",
        kMethod);

Results lu(const Value& x, bool pivot, bool get_infos) {
  check_matrices("x", x);
  require(pivot, "pivot=False is not supported");
  const LuFactors factors(x);
  Values results{factors.both, prim::cast(factors.swaps, DType::Int32)};
  if (get_infos) results.push_back(prim::cast(factors.info, DType::Int32));
  return Results::tuple(results);
}
PROA_OP(
    lu, "linalg.lu(x, pivot=True, get_infos=False, name=None)",
    "Both triangular factors in one matrix, and the row, from 1, that each row was swapped with. "
    "`get_infos` adds the number of the first pivot that is zero, or 0.",
    kMethod);

Results saved_lu(const Value& x, bool pivot) { return lu(x, pivot, true); }
PROA_OP(saved_lu, "_C_ops.lu(x, pivot=True)", "`lu`, with its infos.");

LuFactors given_factors(const Value& both, std::string_view name, const Value& swaps) {
  const Shape shape =
      spliced(both.shape(), both.rank() - 2, both.rank(), {min(both.dim(-2), both.dim(-1))});
  check_integer(name, swaps);
  require(guard_same(swaps.shape(), shape), "{} must have shape {}, got {}", name, shape,
          swaps.shape());
  const Value rows = prim::cast(swaps, DType::Int64);
  prim::check((rows >= 1) & (rows <= both.dim(-2)), rows, ErrorKind::Value,
              std::string(name) + " holds {}, which is not a row from 1 to {}", {both.dim(-2)});
  return {both, rows};
}

Results lu_unpack(const Value& x, const Value& y, bool unpack_ludata, bool unpack_pivots) {
  check_matrices("x", x);
  const Dim k = min(x.dim(-2), x.dim(-1));
  Values results(3);
  if (unpack_pivots)
    results[0] = prim::cast(row_in(x) == as_row(given_factors(x, "y", y).rows()), x.dtype());
  if (unpack_ludata) {
    results[1] = kUnitLower.of(first_columns(x, k));
    results[2] = kUpper.of(first_rows(x, k));
  }
  return Results::tuple(results);
}
PROA_OP(
    lu_unpack,
    "linalg.lu_unpack _C_ops.lu_unpack(x, y, unpack_ludata=True, unpack_pivots=True, name=None)",
    "P, L and U, whose product is the matrix that `lu` gave `x` and `y` for. What is not unpacked "
    "is None.",
    kMethod);

Value lu_solve(const Value& b, const Value& lu, const Value& pivots, const std::string& trans) {
  check_square("lu", lu);
  check_matrices("b", b);
  check_same_dtype("b", b, "lu", lu);
  require(b.dim(-2) == lu.dim(-1), "b must have {} rows, got shape {}", lu.dim(-1), b.shape());
  const size_t how = checked_choice("trans", trans, {"N", "T", "C"});
  return given_factors(how == 2 ? prim::conj(lu) : lu, "pivots", pivots).solve(b, how > 0);
}
PROA_OP(lu_solve, "linalg.lu_solve _C_ops.lu_solve(b, lu, pivots, trans='N', name=None)",
        "Solves A @ X = b from what `lu` gave for A. 'T' solves with its transpose, and 'C' with "
        "its adjoint.");

Results qr_op(const Value& x, const std::string& mode) {
  check_matrices("x", x);
  const size_t which = checked_choice("mode", mode, {"reduced", "complete", "r"});
  const Values factors = qr(x, which == 1);
  return which == 2 ? factors[1] : Results::tuple(factors);
}
PROA_OP(qr_op, "linalg.qr(x, mode='reduced', name=None)",
        "Orthonormal columns Q and an upper triangular R with x = Q @ R. 'complete' makes Q "
        "square, and 'r' gives R alone.",
        kMethod);

Results saved_qr(const Value& x, const std::string& mode) {
  return qr_op(x, mode == "r" ? "reduced" : mode);
}
PROA_OP(saved_qr, "_C_ops.qr(x, mode='reduced')", "`qr`, always with Q.");

/// The product is I - V T V^H, for a triangular T.
Value householder_product(const Value& x, const Value& tau) {
  check_matrices("x", x);
  check_same_dtype("x", x, "tau", tau);
  require(tau.rank() == x.rank() - 1 && guard_same(batch_of(x), batch_of(as_row(tau))) &&
              guard(x.dim(-2) >= x.dim(-1)) && guard(x.dim(-1) >= tau.dim(-1)),
          "x and tau must have shapes [..., m, n] and [..., k] with m >= n >= k, got {} and {}",
          x.shape(), tau.shape());
  const Value v = kUnitLower.of(first_columns(x, tau.dim(-1))),
              scaled = as_column(tau) * adjoint(v);
  return identity_like(x) -
         prim::matmul(v, Triangle{true, true}.solve(prim::matmul(scaled, v),
                                                    first_columns(scaled, x.dim(-1))));
}
PROA_OP(householder_product, "linalg.householder_product(x, tau, name=None)",
        "The first columns of the product of the reflections I - tau * v @ v.H, where each v is a "
        "1 and what lies below the diagonal in a column of `x`.",
        kMethod);

Value ormqr(const Value& x, const Value& tau, const Value& y, bool left, bool transpose) {
  const Value q = transpose ? adjoint(householder_product(x, tau)) : householder_product(x, tau);
  check_matrices("y", y);
  return left ? matmul(q, y) : matmul(y, q);
}
PROA_OP(ormqr, "linalg.ormqr(x, tau, y, left=True, transpose=False, name=None)",
        "Multiplies `y` by `householder_product(x, tau)` or by its adjoint, from the left or the "
        "right.",
        kMethod);

Results svd_op(const Value& x, bool full_matrices) {
  check_matrices("x", x);
  return Results::tuple(svd(x, full_matrices));
}
PROA_OP(svd_op, "linalg.svd _C_ops.svd(x|input|A, full_matrices=False, name=None, *, out=None)",
        "U, the falling singular values S, and VH, with x = U @ diag(S) @ VH."
        R"(

>>> u, s, vh = paddle.linalg.svd(paddle.to_tensor([[0.0, 2.0], [3.0, 0.0], [0.0, 0.0]]))
>>> u.shape, s.tolist()
(paddle.Size([3, 2]), [3.0, 2.0])
)");

Value svdvals(const Value& x) {
  check_matrices("x", x);
  return singular_values(x);
}
PROA_OP(svdvals, "linalg.svdvals _C_ops.svdvals(x, name=None)",
        "The singular values, largest first.");

Results svd_lowrank(const Seed& seed, const Value& x, const std::optional<Dim>& q, int64_t niter,
                    const std::optional<Value>& mean) {
  constexpr int64_t kMostRounds = 1000;
  check_matrices("x", x);
  const Dim most = min(x.dim(-2), x.dim(-1)), count = q.value_or(min(most, 6));
  require(guard(count >= 0) && guard(count <= most), "q must be from 0 to {}, got {}", most, count);
  require(niter >= 0 && niter <= kMostRounds, "niter must be from 0 to {}, got {}", kMostRounds,
          niter);
  if (mean) check_same_dtype("x", x, "M", *mean);
  const Value a = mean ? x - *mean : x;
  const auto basis_of = [](const Value& matrix, const Value& vectors) {
    return qr(matmul(matrix, vectors))[0];
  };
  Value basis = basis_of(
      a, prim::cast(random_normal(seed, {a.dim(-1), count}, real_of(a.dtype())), a.dtype()));
  for (int64_t round = 0; round < niter; ++round) basis = basis_of(a, basis_of(adjoint(a), basis));
  const Values factors = svd(prim::matmul(adjoint(basis), a));
  return Results::tuple({prim::matmul(basis, factors[0]), factors[1], adjoint(factors[2])});
}
PROA_OP(svd_lowrank, "linalg.svd_lowrank(x, q=None, niter=2, M=None, name=None)",
        "U, S and V for about the `q` largest singular values of x - M, from a random subspace "
        "that is improved `niter` times.",
        kMethod);

Results pca_lowrank(const Seed& seed, const Value& x, const std::optional<Dim>& q, bool center,
                    int64_t niter) {
  check_matrices("x", x);
  return svd_lowrank(
      seed, x, q, niter,
      center ? std::optional(prim::sum(x, {x.rank() - 2}) / x.dim(-2)) : std::nullopt);
}
PROA_OP(pca_lowrank, "linalg.pca_lowrank(x, q=None, center=True, niter=2, name=None)",
        "`svd_lowrank` of `x` less the mean of its rows: the columns of V are its principal "
        "directions.",
        kMethod);

Results eig(const Value& x) {
  check_square("x", x);
  return Results::tuple(eigen(x, false));
}
PROA_OP(eig, "linalg.eig _C_ops.eig(x, name=None)",
        "The complex eigenvalues, and unit eigenvectors as columns.", kMethod);

Value eigvals(const Value& x) {
  check_square("x", x);
  return eigenvalues(x, false);
}
PROA_OP(eigvals, "linalg.eigvals _C_ops.eigvals(x, name=None)", "The complex eigenvalues.",
        kMethod);

Value in_lower_triangle(const Value& x, const std::string& uplo) {
  check_square("x", x);
  return checked_choice("UPLO", uplo, {"L", "U"}) == 0 ? x : adjoint(x);
}

Results eigh(const Value& x, const std::string& uplo) {
  return Results::tuple(eigen(in_lower_triangle(x, uplo), true));
}
PROA_OP(eigh, "linalg.eigh _C_ops.eigh(x, UPLO='L', name=None)",
        "The rising eigenvalues of a Hermitian matrix, and orthonormal eigenvectors as columns. "
        "Only the triangle `UPLO` is read.");

Value eigvalsh(const Value& x, const std::string& uplo) {
  return eigenvalues(in_lower_triangle(x, uplo), true);
}
PROA_OP(eigvalsh, "linalg.eigvalsh eigvalsh _C_ops.eigvalsh(x, UPLO|uplo='L', name=None)",
        "The eigenvalues that `eigh` gives.", kMethod);

Value largest(const Value& values) {
  return prim::reduce(values, Combine::Max, {values.rank() - 1});
}

Value count_of(const Value& flags, DType dtype) {
  return prim::squeeze(prim::sum(prim::cast(flags, dtype), {flags.rank() - 1}), {flags.rank() - 1});
}

Value matrix_rank(const Value& x, const MaybeOperand& tol, bool hermitian, const MaybeOperand& atol,
                  const MaybeOperand& rtol) {
  hermitian ? check_square("x", x) : check_matrices("x", x);
  require(!tol || (!atol && !rtol), "tol cannot be given with atol or rtol");
  const Value values =
      hermitian ? prim::abs(eigenvalues(prim::detach(x), true)) : singular_values(prim::detach(x));
  const auto bound = [&](const MaybeOperand& given) {
    return given ? as_column(as_dtype(*given, values.dtype())) : prim::constant(0, values.dtype());
  };
  const Value absolute = bound(tol ? tol : atol);
  const Value rounding =
      prim::size_value(max(x.dim(-1), x.dim(-2)), values.dtype()) * epsilon_of(x.dtype());
  const Value relative = tol || rtol ? bound(rtol) : select(absolute > 0, 0, rounding);
  return count_of(values > prim::maximum(absolute, relative * largest(values)), DType::Int64);
}
PROA_OP(matrix_rank,
        "linalg.matrix_rank(x, tol=None, hermitian=False, atol=None, rtol=None, name=None)",
        "How many singular values exceed `tol`; or else `atol`, and `rtol` times the largest. By "
        "default, what rounding cannot explain.");

struct PseudoInverse {
  PseudoInverse(const Value& x, const Value& cutoff) {
    const Values factors = svd(prim::detach(x));
    values = factors[1];
    counted = values > cutoff * largest(values);
    const Value scales = prim::cast(reciprocal_or_zero(select(counted, values, 0)), x.dtype());
    // The factors have no gradient where two values are equal, and this has.
    matrix = prim::with_gradient(
        adjoint(prim::matmul(factors[0] * as_row(scales), factors[2])), {x},
        [x](const Value& out, const Value& grad) {
          const Value back = adjoint(out);
          const Value left = prim::matmul(adjoint(grad), prim::matmul(out, back)),
                      right = prim::matmul(prim::matmul(back, out), adjoint(grad));
          const Value for_each_cutoff = left - prim::matmul(x, prim::matmul(out, left)) + right -
                                        prim::matmul(prim::matmul(right, out), x) -
                                        prim::matmul(prim::matmul(back, grad), back);
          return Values{prim::sum_to(for_each_cutoff, x.shape())};
        });
  }

  Value matrix, values, counted;
};

Value pinv(const Value& x, const Operand& rcond, bool hermitian) {
  hermitian ? check_square("x", x) : check_matrices("x", x);
  const Value whole = hermitian ? select(row_in(x) >= column_in(x), x, adjoint(x)) : x;
  return PseudoInverse(whole, as_column(as_dtype(rcond, real_of(x.dtype())))).matrix;
}
PROA_OP(pinv, "linalg.pinv(x, rcond=1e-15, hermitian=False, name=None)",
        "The pseudo-inverse. Singular values up to `rcond` times the largest count as 0. If "
        "`hermitian`, only the lower triangle is read.",
        kMethod);

Results lstsq(const Value& x, const Value& y, const MaybeOperand& rcond,
              const std::optional<std::string>& driver) {
  enum Driver : uint8_t { Plain, Pivoted };
  check_matrices("x", x);
  check_matrices("y", y);
  check_same_dtype("x", x, "y", y);
  require(x.dim(-2) == y.dim(-2), "x and y must have equally many rows, got shapes {} and {}",
          x.shape(), y.shape());
  const size_t way =
      checked_choice("driver", driver.value_or("gelsy"), {"gels", "gelsy", "gelsd", "gelss"});
  const DType real = real_of(x.dtype());
  const Value rounding = prim::size_value(max(x.dim(-1), x.dim(-2)), real) * epsilon_of(real);
  const PseudoInverse inverse(x, rcond ? as_scalar("rcond", *rcond, real) : rounding);
  const Value solution = prim::matmul(inverse.matrix, y), misses = prim::matmul(x, solution) - y;
  const Value residuals = prim::squeeze(
      prim::sum(prim::real(misses * prim::conj(misses)), {misses.rank() - 2}), {misses.rank() - 2});
  const auto unless = [](bool lacks, const Value& value) {
    return lacks ? prim::full({0}, 0, value.dtype()) : value;
  };
  return Results::tuple({solution,
                         unless(way == Pivoted || guard(x.dim(-2) <= x.dim(-1)), residuals),
                         unless(way == Plain, count_of(inverse.counted, DType::Int32)),
                         unless(way <= Pivoted, inverse.values)});
}
PROA_OP(lstsq, "linalg.lstsq _C_ops.lstsq(x, y, rcond=None, driver=None, name=None)",
        "The shortest X that brings x @ X nearest to `y`, the squared residuals, the rank and the "
        "singular values. "
        "`driver` says which of the last three are empty, as in LAPACK.",
        kMethod);

}  // namespace
}  // namespace proa::ops
