#include "ops/matrices/factors.h"

#include <algorithm>

#include "graph/extern.h"
#include "ops/check.h"
#include "ops/matrices/lapack.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

using prim::select;

Value rows_after(const Value& x, const Dim& count) {
  return prim::slice(x, x.rank() - 2, {count, x.dim(-2) - count});
}
Value columns_after(const Value& x, const Dim& count) {
  return transposed(rows_after(transposed(x), count));
}
Value on_diagonal(const Value& vector, const Value& otherwise) {
  return select(row_in(otherwise) == column_in(otherwise), as_row(vector), otherwise);
}
Value real_part(const Value& x) { return prim::cast(prim::real(x), x.dtype()); }
Value integers(const Value& x) { return prim::cast(prim::detach(prim::real(x)), DType::Int64); }
Value skew(const Value& x) { return x - adjoint(x); }
/// 1 over each value less the one of the row. A direction between equal values is taken not to
/// matter.
Value over_gaps(const Value& values) {
  return reciprocal_or_zero(as_row(values) - as_column(values));
}
/// `b` times the inverse of the adjoint of the upper triangle.
Value over_adjoint(const Value& b, const Value& upper) {
  return adjoint(kUpper.solve(upper, adjoint(b)));
}

/// The gradients of both operands of a solution, given that of the second before it is summed.
Values solution_gradients(const Value& x, const Value& b, const Value& solution,
                          const Value& for_b) {
  return {prim::sum_to(-prim::matmul(for_b, adjoint(solution)), x.shape()),
          prim::sum_to(for_b, b.shape())};
}

/// The first columns of the gradient of a basis. Any others are arbitrary, so they have none.
Value for_first_columns(const Value& grad, const Dim& count) {
  if (guard(grad.dim(-1) > count)) {
    const Value rest = prim::abs(columns_after(grad, count));
    prim::check(rest == 0, rest, ErrorKind::NotImplemented,
                "the vectors that only complete a basis have no gradient");
  }
  return first_columns(grad, count);
}

Values converged(Values results) {
  const Value info = integers(results.back());
  prim::check(info >= 0, info, ErrorKind::Value, "x holds a NaN or an infinity");
  prim::check(info == 0, info, ErrorKind::Runtime,
              "LAPACK's iteration did not converge, at value {}");
  return results;
}

/// Each row of `x` goes to, or comes from, the one that `rows` names.
Value reordered(const Value& x, const Value& rows, bool goes) {
  const Shape shape = broadcast_shapes(x.shape(), as_column(rows).shape());
  const Value all = prim::expand(x, shape), places = prim::expand(as_column(rows), shape);
  const Ints axis{all.rank() - 2};
  return goes ? prim::scatter(prim::full_like(all, 0), axis, {places}, all, Combine::Sum)
              : prim::gather(all, axis, {places});
}

Value lu_gradient(const LuFactors& lu, const Value& grad) {
  const Dim m = grad.dim(-2), n = grad.dim(-1), k = min(m, n);
  const Value square = first_rows(first_columns(lu.both, k), k);
  const auto under_lower = [&](const Value& b) {
    return kUnitLower.transposed().solve(adjoint(square), b);
  };
  Value for_lower = first_rows(first_columns(grad, k), k), for_upper = for_lower, rest;
  // What lies beyond the square is a triangular solution with one of its factors.
  if (guard(m < n)) {
    rest = under_lower(columns_after(grad, k));
    for_lower = for_lower - prim::matmul(rest, adjoint(columns_after(lu.both, k)));
  } else if (guard(m > n)) {
    rest = over_adjoint(rows_after(grad, k), square);
    for_upper = for_upper - prim::matmul(adjoint(rows_after(lu.both, k)), rest);
  }
  const Value inner = select(row_in(square) > column_in(square),
                             prim::matmul(adjoint(kUnitLower.of(square)), for_lower),
                             prim::matmul(for_upper, adjoint(kUpper.of(square))));
  Value whole = over_adjoint(under_lower(inner), square);
  if (rest.defined())
    whole = prim::reshape(prim::concat({whole, rest}, grad.rank() - (guard(m < n) ? 1 : 2)),
                          grad.shape());
  return reordered(whole, lu.rows(), true);
}

}  // namespace

void check_matrices(std::string_view name, const Value& x) {
  require(x.rank() >= 2, "{} must have at least 2 axes, got shape {}", name, x.shape());
  check_inexact(name, x);
  if (is_half(x.dtype()))
    fail(ErrorKind::Runtime, "{} must have 32 or 64 bits, got {}", name, x.dtype());
}

void check_square(std::string_view name, const Value& x) {
  check_matrices(name, x);
  require(x.dim(-1) == x.dim(-2), "{} must hold square matrices, got shape {}", name, x.shape());
}

Value identity_like(const Value& x) {
  return prim::expand(prim::cast(row_in(x) == column_in(x), x.dtype()), x.shape());
}
Value main_diagonal(const Value& x) { return diagonal(x, 0, x.rank() - 2, x.rank() - 1); }
Value first_rows(const Value& x, const Dim& count) {
  return prim::slice(x, x.rank() - 2, {0, count});
}
Value first_columns(const Value& x, const Dim& count) {
  return prim::slice(x, x.rank() - 1, {0, count});
}
Value reciprocal_or_zero(const Value& x) { return select(x == 0, 0, 1 / select(x == 0, 1, x)); }

Value Triangle::of(const Value& x) const {
  const Value below = row_in(x) - column_in(x),
              part = select(is_upper ? below <= 0 : below >= 0, x, 0);
  return is_unit ? select(below == 0, 1, part) : part;
}

Value Triangle::solve(const Value& x, const Value& b) const {
  const Shape batch = broadcast_shapes(batch_of(x), batch_of(b));
  const auto batched = [&](const Value& y) {
    return prim::expand(y, spliced(y.shape(), 0, y.rank() - 2, batch));
  };
  const Value matrix = batched(x), right = batched(b);
  const Routine routine = is_unit ? (is_upper ? Routine::UnitUpper : Routine::UnitLower)
                                  : (is_upper ? Routine::Upper : Routine::Lower);
  return lapack(routine, {matrix, right},
                [*this, matrix, right](const Values& out, const Values& grads) {
                  const Values both = solution_gradients(
                      matrix, right, out[0], transposed().solve(adjoint(matrix), grads[0]));
                  return Values{of(both[0]) - of(prim::full_like(matrix, 0)), both[1]};
                })[0];
}

LuFactors::LuFactors(const Value& x) {
  const Values results = lapack(Routine::Lu, {x}, [](const Values& out, const Values& grads) {
    return Values{lu_gradient({out[0], integers(out[1])}, grads[0])};
  });
  both = results[0];
  swaps = integers(results[1]);
  info = integers(results[2]);
}

Value LuFactors::rows() const {
  const auto swap_in_turn = [](std::span<const Item> items) {
    const auto* targets = reinterpret_cast<const int64_t*>(items[1].data);
    auto* order = reinterpret_cast<int64_t*>(items[2].data);
    const int64_t count = items[0].shape[0];
    std::copy_n(reinterpret_cast<const int64_t*>(items[0].data), count, order);
    for (int64_t row = 0; row < std::min(items[1].shape[0], count); ++row) {
      std::swap(order[row], order[std::clamp<int64_t>(targets[row], 1, count) - 1]);
    }
  };
  const Dim count = product(batch_of(both));
  const Value in_order = prim::expand(prim::iota(both.dim(-2)), {count, both.dim(-2)});
  const Value swapped = make<Extern>(
      {in_order, prim::reshape(swaps, {count, swaps.dim(-1)})}, std::string(kSwapRows),
      [](const Values& inputs) { return inputs[0].type(); }, swap_in_turn);
  return prim::reshape(swapped, spliced(both.shape(), both.rank() - 1, both.rank(), {}));
}

Value LuFactors::solve(const Value& b, bool is_transposed) const {
  if (!is_transposed)
    return kUpper.solve(both, kUnitLower.solve(both, reordered(b, rows(), false)));
  return reordered(
      kUnitLower.transposed().solve(transposed(both), kLower.solve(transposed(both), b)), rows(),
      true);
}

Value solve(const Value& x, const Value& b) {
  const LuFactors lu(prim::detach(x));
  prim::check(lu.info == 0, lu.info, ErrorKind::Value, "x is singular: pivot number {} is 0");
  return prim::with_gradient(lu.solve(prim::detach(b)), {x, b},
                             [x, b](const Value& out, const Value& grad) {
                               return solution_gradients(x, b, out, solve(adjoint(x), grad));
                             });
}

Value inverse(const Value& x) {
  check_square("x", x);
  return prim::with_gradient(
      solve(prim::detach(x), identity_like(x)), {x}, [](const Value& out, const Value& grad) {
        return Values{-prim::matmul(adjoint(out), prim::matmul(grad, adjoint(out)))};
      });
}

Value cholesky(const Value& x) {
  const Values results = lapack(Routine::Cholesky, {x}, [](const Values& out, const Values& grads) {
    const Value upper = adjoint(kLower.of(out[0])),
                lower = kLower.of(prim::matmul(upper, grads[0]));
    const Value hermitian =
        on_diagonal(real_part(main_diagonal(lower)), lower + adjoint(lower)) * 0.5;
    return Values{over_adjoint(kUpper.solve(upper, hermitian), upper)};
  });
  const Value info = integers(results[1]);
  prim::check(info == 0, info, ErrorKind::Value,
              "x is not positive definite, from its row number {} on");
  return kLower.of(results[0]);
}

Values qr(const Value& x, bool is_full) {
  const Dim k = min(x.dim(-2), x.dim(-1));
  const Values results = lapack(
      is_full ? Routine::FullQr : Routine::Qr, {x}, [x, k](const Values& out, const Values& grads) {
        const Value q = first_columns(out[0], k),
                    r = kUpper.of(first_rows(first_columns(out[1], k), k));
        const Value for_r = first_rows(grads[1], k);
        const bool is_wide = guard(x.dim(-1) > k);
        Value for_q = for_first_columns(grads[0], k);
        if (is_wide)
          for_q = for_q + prim::matmul(columns_after(x, k), adjoint(columns_after(for_r, k)));
        const Value upper = kUpper.of(prim::matmul(first_columns(for_r, k), adjoint(r)) -
                                      prim::matmul(adjoint(q), for_q));
        const Value hermitian =
            on_diagonal(real_part(main_diagonal(upper)), upper + adjoint(upper));
        const Value front = over_adjoint(for_q + prim::matmul(q, hermitian), r);
        return Values{prim::reshape(
            is_wide ? prim::concat({front, prim::matmul(q, columns_after(for_r, k))}, x.rank() - 1)
                    : front,
            x.shape())};
      });
  return {results[0], kUpper.of(first_rows(results[1], results[0].dim(-1)))};
}

Values svd(const Value& x, bool is_full) {
  const Values results = converged(lapack(
      is_full ? Routine::FullSvd : Routine::Svd, {x}, [](const Values& out, const Values& grads) {
        const Value s = real_part(out[0]), over_s = reciprocal_or_zero(s);
        const Value u = first_columns(out[1], s.dim(-1)),
                    v = first_columns(adjoint(out[2]), s.dim(-1));
        const Value for_u = for_first_columns(grads[1], s.dim(-1)),
                    for_v = for_first_columns(adjoint(grads[2]), s.dim(-1));
        const Value within_u = prim::matmul(adjoint(u), for_u),
                    within_v = prim::matmul(adjoint(v), for_v);
        const Value inner = on_diagonal(
            real_part(grads[0]) + main_diagonal(skew(within_u)) * over_s * 0.5,
            (skew(within_u) * as_row(s) + as_column(s) * skew(within_v)) * over_gaps(s * s));
        const auto beyond = [&](const Value& basis, const Value& grad, const Value& within) {
          return guard(basis.dim(-2) > s.dim(-1))
                     ? (grad - prim::matmul(basis, within)) * as_row(over_s)
                     : prim::full_like(basis, 0);
        };
        return Values{
            prim::matmul(prim::matmul(u, inner) + beyond(u, for_u, within_u), adjoint(v)) +
            prim::matmul(u, adjoint(beyond(v, for_v, within_v)))};
      }));
  return {results[1], prim::real(results[0]), results[2]};
}

Value singular_values(const Value& x) {
  return prim::real(converged(
      lapack(Routine::SingularValues, {x}, [x](const Values& /*out*/, const Values& grads) {
        const Values factors = svd(x);
        return Values{prim::matmul(factors[0] * as_row(real_part(grads[0])), factors[2])};
      }))[0]);
}

namespace {

/// The gradient of `x`, from that of its form in the basis of its eigenvectors.
Value from_eigenbasis(const Value& x, const Value& vectors, const Value& inner, bool is_hermitian) {
  const Value right = prim::matmul(inner, adjoint(vectors));
  return prim::cast(is_hermitian ? prim::matmul(vectors, right) : solve(adjoint(vectors), right),
                    x.dtype());
}

}  // namespace

Values eigen(const Value& x, bool is_hermitian) {
  const Values results = converged(lapack(
      is_hermitian ? Routine::Eigh : Routine::Eig, {x},
      [=](const Values& out, const Values& grads) {
        const Value &vectors = out[1], within = prim::matmul(adjoint(vectors), grads[1]);
        // A vector keeps its length.
        const Value turning = is_hermitian ? skew(within) * 0.5
                                           : within - prim::matmul(adjoint(vectors), vectors) *
                                                          as_row(real_part(main_diagonal(within)));
        return Values{from_eigenbasis(
            x, vectors, on_diagonal(grads[0], turning * prim::conj(over_gaps(out[0]))),
            is_hermitian)};
      }));
  return {is_hermitian ? prim::real(results[0]) : results[0], results[1]};
}

Value eigenvalues(const Value& x, bool is_hermitian) {
  const Value values = converged(
      lapack(is_hermitian ? Routine::HermitianValues : Routine::EigenValues, {x},
             [=](const Values& /*out*/, const Values& grads) {
               const Value vectors = eigen(x, is_hermitian)[1];
               return Values{from_eigenbasis(
                   x, vectors, on_diagonal(grads[0], prim::full_like(vectors, 0)), is_hermitian)};
             }))[0];
  return is_hermitian ? prim::real(values) : values;
}

}  // namespace proa::ops
