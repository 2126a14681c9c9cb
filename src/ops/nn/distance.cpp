// Unit vectors, and the angles between them.
#include "ops/check.h"
#include "ops/linalg.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/reduction.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

Ints vector_axes(const Value& x, int64_t axis) {
  axis = checked_axis("axis", axis, x.rank());
  return x.rank() == 0 ? Ints{} : Ints{axis};
}

Value normalize(const Value& x, double p, int64_t axis, double epsilon) {
  check_float("x", x);
  const Value z = prim::widen(x);
  return prim::cast(z / prim::maximum(p_norm(z, p, vector_axes(x, axis)), epsilon), x.dtype());
}
PROA_OP(normalize,
        "nn.functional.normalize(x|input, p=2, axis|dim=1, epsilon|eps=1e-12, out=None, name=None)",
        "x, divided by its `p`-norm along `axis`, or by `epsilon` if that is greater."
        R"(

>>> F.normalize(paddle.to_tensor([[1.0, -3.0]]), p=1).tolist()
[[0.25, -0.75]]
)");

Results unit_and_norm(const Value& x, int64_t axis, double epsilon, bool /*is_test*/) {
  check_float("x", x);
  const Value z = prim::widen(x);
  const Value norm = prim::sqrt(prim::sum(squared_size(z), vector_axes(x, axis)) + epsilon);
  return Results::tuple({prim::cast(z / norm, x.dtype()), prim::cast(norm, x.dtype())});
}
PROA_OP(unit_and_norm, "_C_ops.norm(x, axis, epsilon=1e-10, is_test=False)",
        "x / n and n, for n = sqrt(sum(x * x) + epsilon) along `axis`.");

Results spectrally_normalized(const Value& weight, Value u, Value v, int64_t dim,
                              int64_t power_iters, double eps) {
  constexpr int64_t kMostIterations = 1000;
  check_float("weight", weight);
  check_rank("weight", weight, 1, INT64_MAX);
  require(power_iters >= 0 && power_iters <= kMostIterations,
          "power_iters must be from 0 to {}, got {}", kMostIterations, power_iters);
  const Value rows = prim::move_axis(weight, checked_axis("dim", dim, weight.rank()), 0);
  const Value matrix = prim::reshape(rows, {rows.dim(0), product(spliced(rows.shape(), 0, 1, {}))});
  u = ravel(u);
  v = ravel(v);
  for (int64_t turn = 0; turn < power_iters; ++turn) {
    v = prim::detach(normalize(matmul(u, matrix), 2, 0, eps));
    u = prim::detach(normalize(matmul(matrix, v), 2, 0, eps));
  }
  return Results::tuple({weight / matmul(u, matmul(matrix, v)), u, v});
}
PROA_OP(
    spectrally_normalized, "_C_ops.spectrally_normalized(weight, u, v, dim, power_iters, eps)",
    "The weight over its largest singular value, with axis `dim` as rows, and the new estimates of "
    "its singular vectors `u` and `v`.");

Value spectral_norm(const Value& weight, const Value& u, const Value& v, int64_t dim,
                    int64_t power_iters, double eps) {
  return spectrally_normalized(weight, u, v, dim, power_iters, eps).values[0];
}
PROA_OP(spectral_norm, "_C_ops.spectral_norm(weight, u, v, dim=0, power_iters=1, eps=1e-12)",
        "The first result of `spectrally_normalized`.");

Value cosine_similarity(const Value& x1, const Value& x2, int64_t axis, double eps) {
  const auto [x, y, dtype] = promote_wide(x1, x2);
  check_float("x1", x);
  const Value products = x * y;
  const Ints axes = vector_axes(products, axis);
  const auto length = [&](const Value& v) {
    return p_norm(prim::expand(v, products.shape()), 2, axes);
  };
  const Value cosines = prim::sum(products, axes) / prim::maximum(length(x) * length(y), eps);
  return prim::cast(prim::squeeze(cosines, axes), dtype);
}
PROA_OP(cosine_similarity, "nn.functional.cosine_similarity(x1, x2, axis|dim=1, eps=1e-08)",
        "The dot product along `axis`, over the product of the two lengths, or over `eps` if that "
        "is greater.");

}  // namespace
}  // namespace proa::ops
