// The ops that solve with a square matrix, or are functions of one.
#include <bit>
#include <numbers>

#include "graph/loop.h"
#include "ops/matrices/factors.h"
#include "ops/op.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

using prim::select;

void check_system(std::string_view matrix_name, const Value& matrix, std::string_view name,
                  const Value& right) {
  check_square(matrix_name, matrix);
  check_same_dtype(matrix_name, matrix, name, right);
  require(right.rank() >= 2 && guard(right.dim(-2) == matrix.dim(-1)),
          "{} of shape {} does not fit {} of shape {}", name, right.shape(), matrix_name,
          matrix.shape());
}

Value solve_op(const Value& x, const Value& y, bool left) {
  check_square("x", x);
  const bool are_vectors =
      y.rank() == 1 || (left && y.rank() == x.rank() - 1 &&
                        guard_same(y.shape(), spliced(x.shape(), y.rank(), x.rank(), {})));
  const Value right = are_vectors ? as_column(y) : left || y.rank() == 0 ? y : transposed(y);
  check_system("x", x, "y", right);
  const Value solution = solve(left ? x : transposed(x), right);
  return are_vectors ? prim::squeeze(solution, {solution.rank() - 1})
         : left      ? solution
                     : transposed(solution);
}
PROA_OP(solve_op, "linalg.solve _C_ops.solve(x|A, y|B, left=True, name=None, *, out=None)",
        "The X with x @ X = y, or else with X @ x = y. `y` may be a vector, or with `left` one for "
        "each matrix."
        R"(

>>> a = paddle.to_tensor([[2.0, 0.0], [1.0, 4.0]])
>>> paddle.linalg.solve(a, paddle.to_tensor([2.0, 9.0])).tolist()
[1.0, 2.0]
)",
        kMethod);

PROA_OP(inverse, "inverse linalg.inv _C_ops.inverse(x, name=None)", "The inverse of each matrix.",
        kMethod);

Value triangular_solve(const Value& x, const Value& y, bool upper, bool transpose,
                       bool unitriangular) {
  check_system("x", x, "y", y);
  return Triangle{upper != transpose, unitriangular}.solve(transpose ? transposed(x) : x, y);
}
PROA_OP(triangular_solve,
        "linalg.triangular_solve _C_ops.triangular_solve(x, y, upper=True, transpose=False, "
        "unitriangular=False, name=None)",
        "The X with T @ X = y, for a triangle T of `x` or its transpose. `unitriangular` takes the "
        "diagonal to be ones.");

Value cholesky_solve(const Value& x, const Value& y, bool upper) {
  check_system("y", y, "x", x);
  const Value lower = upper ? adjoint(y) : y;
  return kUpper.solve(adjoint(lower), kLower.solve(lower, x));
}
PROA_OP(cholesky_solve, "linalg.cholesky_solve _C_ops.cholesky_solve(x, y, upper=False, name=None)",
        "The X with A @ X = x, where `y` is what `cholesky` gave for A.", kMethod);

Value cholesky_inverse(const Value& x, bool upper) {
  check_square("x", x);
  return inverse(upper ? prim::matmul(adjoint(x), x) : prim::matmul(x, adjoint(x)));
}
PROA_OP(cholesky_inverse, "linalg.cholesky_inverse(x, upper=False, name=None)",
        "The inverse of the matrix that `cholesky` gave `x` for.", kMethod);

Value over_last(const Value& x, Combine combine) {
  return prim::squeeze(prim::reduce(x, combine, {x.rank() - 1}), {x.rank() - 1});
}

/// Their product is the determinant.
Value signed_pivots(const LuFactors& lu) {
  const Value pivots = main_diagonal(lu.both);
  return select(lu.swaps == prim::positions(pivots.shape(), pivots.rank() - 1) + 1, pivots,
                -pivots);
}

Value det(const Value& x) {
  check_square("x", x);
  const LuFactors factors(x);
  return prim::with_gradient(
      over_last(signed_pivots(factors), Combine::Product), {x},
      [x, factors](const Value& /*out*/, const Value& grad) {
        // The cofactors of a singular matrix are, to rounding, those of one with a tiny pivot.
        LuFactors lu = factors;
        const Value largest =
            prim::reduce(prim::abs(prim::detach(x)), Combine::Max, {x.rank() - 2, x.rank() - 1});
        const Value tiny =
            prim::cast(select(largest == 0, 1, largest) * epsilon_of(x.dtype()), x.dtype());
        lu.both = lu.both + select((lu.both == 0) & (row_in(x) == column_in(x)), tiny, 0);
        const Value whole = over_last(signed_pivots(lu), Combine::Product);
        return Values{as_column(as_column(grad * prim::conj(whole))) *
                      adjoint(lu.solve(identity_like(x)))};
      });
}
PROA_OP(det, "linalg.det _C_ops.det(x, name=None)", "The determinant of each matrix.");

Results sign_and_logarithm(const Value& x) {
  check_square("x", x);
  const LuFactors lu(x);
  const Value pivots = signed_pivots(lu), sizes = prim::abs(pivots);
  const Value signs = is_complex(x.dtype())
                          ? pivots * prim::cast(reciprocal_or_zero(sizes), x.dtype())
                          : prim::sign(prim::detach(pivots));
  const Value logarithm = prim::with_gradient(
      over_last(prim::log(sizes), Combine::Sum), {x}, [=](const Value& /*out*/, const Value& grad) {
        return Values{as_column(as_column(prim::cast(grad, x.dtype()))) *
                      adjoint(lu.solve(identity_like(x)))};
      });
  return Results::tuple({over_last(signs, Combine::Product), logarithm});
}
PROA_OP(sign_and_logarithm, "compat.slogdet _C_ops.slogdet_v2(x|input, out=None)",
        "The sign of each determinant, and the logarithm of its size.");

Value slogdet(const Value& x) {
  Values both = sign_and_logarithm(x).values;
  for (Value& part : both) part = prim::unsqueeze(prim::cast(part, x.dtype()), 0);
  return prim::concat(both, 0);
}
PROA_OP(slogdet, "linalg.slogdet _C_ops.slogdet(x, name=None)",
        "The sign of each determinant and the logarithm of its size, stacked on a new first axis.",
        kMethod);

Value matrix_power(const Value& x, int64_t n) {
  check_square("x", x);
  if (n == 0) return identity_like(x);
  const Value base = n < 0 ? inverse(x) : x;
  const uint64_t count = n < 0 ? -static_cast<uint64_t>(n) : n;
  Value power = base;
  for (uint64_t bit = std::bit_floor(count) / 2; bit > 0; bit /= 2) {
    power = prim::matmul(power, power);
    if ((count & bit) != 0) power = prim::matmul(power, base);
  }
  return power;
}
PROA_OP(matrix_power, "linalg.matrix_power _C_ops.matrix_power(x, n, name=None)",
        "The product of `n` copies of each matrix, or of its inverse.", kMethod);

/// Pade's approximant of degree 13 for a matrix that was halved until it is small, squared as
/// often.
Value matrix_exp(const Value& x) {
  constexpr int kDegree = 13;
  constexpr double kLargestNorm = 4;
  check_float("x", x);
  if (x.rank() == 0) return prim::cast(prim::exp(prim::widen(x)), x.dtype());
  const Value given = prim::widen(x);
  check_square("x", given);
  if (guard(x.numel() == 0)) return x;
  const Value norm = prim::reduce(prim::sum(prim::abs(prim::detach(given)), {x.rank() - 2}),
                                  Combine::Max, {x.rank() - 1});
  const Value is_large = (norm > kLargestNorm) & (norm < Scalar::highest(norm.dtype()));
  const Value halvings =
      prim::ceil(prim::log(select(is_large, norm / kLargestNorm, 1)) * std::numbers::log2e);
  const Value a = given * prim::pow(0.5, halvings), square = prim::matmul(a, a);
  Value power = identity_like(a);
  Values halves(2, prim::full_like(a, 0));
  double coefficient = 1;
  for (int order = 0; order <= kDegree; ++order) {
    if (order > 0 && order % 2 == 0) power = order == 2 ? square : prim::matmul(power, square);
    halves[order % 2] = halves[order % 2] + power * coefficient;
    coefficient *= static_cast<double>(kDegree - order) / ((2 * kDegree - order) * (order + 1));
  }
  const Value odd = prim::matmul(a, halves[1]);
  const Value most = prim::reshape(prim::reduce(halvings, Combine::Max, all_axes(x.rank())), {});
  const auto turn = [&](const Values& carried, const Values& items) {
    return Values{select(prim::cast(items[0], halvings.dtype()) < halvings,
                         prim::matmul(carried[0], carried[0]), carried[0])};
  };
  const Value turns = prim::iota(prim::read_size(prim::cast(most, DType::Int64)));
  return prim::cast(
      prim::loop({LuFactors(halves[0] - odd).solve(halves[0] + odd)}, {turns}, false, turn).last[0],
      x.dtype());
}
PROA_OP(matrix_exp, "linalg.matrix_exp(x, name=None)",
        "The exponential of each matrix: I + x + x @ x / 2 and so on.");

}  // namespace
}  // namespace proa::ops
