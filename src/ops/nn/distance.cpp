// Unit vectors, and the angles between them.
#include "ops/check.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/reduction.h"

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
        "x, divided by its `p`-norm along `axis`, or by `epsilon` if that is greater.");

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
