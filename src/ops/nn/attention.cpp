// Attention.
#include <cmath>

#include "ops/check.h"
#include "ops/nn/dropout.h"
#include "ops/nn/softmax.h"
#include "ops/op.h"

namespace proa::ops {
namespace {

/// [batch, steps, heads, features], or the same with no batch, as wide [batch, heads, steps,
/// features]. Each head repeats until there are `heads`.
Value by_head(const Value& x, const Dim& heads) {
  const Value z = prim::permute(x.rank() == 3 ? prim::unsqueeze(x, 0) : x, {0, 2, 1, 3});
  if (guard(z.dim(1) == heads)) return prim::widen(z);
  const Shape repeats{z.dim(0), z.dim(1), heads / z.dim(1), z.dim(2), z.dim(3)};
  return prim::reshape(prim::expand(prim::unsqueeze(prim::widen(z), 2), repeats),
                       {z.dim(0), heads, z.dim(2), z.dim(3)});
}

void check_operands(const Value& query, const Value& key, const Value& value, bool enable_gqa) {
  check_float("query", query);
  check_rank("query", query, 3, 4);
  for (const auto& [name, x] : {std::pair{"key", key}, std::pair{"value", value}}) {
    check_rank(name, x, query.rank());
    check_same_dtype("query", query, name, x);
    require(x.rank() == 3 || guard(x.dim(0) == query.dim(0)),
            "{} must have the batch size of query {}, got shape {}", name, query.shape(),
            x.shape());
    const Dim heads = query.dim(-2);
    require(guard(heads == x.dim(-2)) || (enable_gqa && guard(heads % x.dim(-2) == 0)),
            "{} must have the {} heads of query, or with enable_gqa a divisor of that, got {}",
            name, heads, x.dim(-2));
  }
  require(guard(query.dim(-1) == key.dim(-1)) && guard(key.dim(-3) == value.dim(-3)),
          "key must have the features of query and the steps of value, got shapes {}, {} and {}",
          query.shape(), key.shape(), value.shape());
}

Value masked(const Value& scores, const Value& mask) {
  require(guard_same(broadcast_shapes(scores.shape(), mask.shape()), scores.shape()),
          "attn_mask must broadcast to {}, got shape {}", scores.shape(), mask.shape());
  if (mask.dtype() != DType::Bool) return scores + prim::cast(mask, scores.dtype());
  return prim::select(mask, scores, Scalar::lowest(scores.dtype()));
}

Value scaled_dot_product_attention(const Value& query, const Value& key, const Value& value,
                                   const std::optional<Value>& attn_mask, double dropout_p,
                                   bool is_causal, bool training, const Attribute& /*backend*/,
                                   std::optional<double> scale, bool enable_gqa, const Seed& seed) {
  check_operands(query, key, value, enable_gqa);
  const Dim heads = query.dim(-2);
  Value scores = prim::matmul(by_head(query, heads), prim::move_axis(by_head(key, heads), 2, 3));
  const DType dtype = scores.dtype();
  scores = scores * (scale ? prim::constant(*scale, dtype)
                           : 1 / prim::sqrt(prim::size_value(query.dim(-1), dtype)));
  if (attn_mask) scores = masked(scores, *attn_mask);
  const Shape shape = scores.shape();
  if (is_causal) scores = masked(scores, prim::positions(shape, 3) <= prim::positions(shape, 2));
  Value weights = prim::keep(softmax_over(scores, {3}));
  if (training && dropout_p != 0)
    weights = dropped(weights, Operand::number(dropout_p), shape, seed);
  const Value out = prim::permute(prim::matmul(weights, by_head(value, heads)), {0, 2, 1, 3});
  return prim::cast(query.rank() == 3 ? prim::squeeze(out, {0}) : out, query.dtype());
}
PROA_OP(
    scaled_dot_product_attention,
    "nn.functional.scaled_dot_product_attention(query, key, value, attn_mask=None, "
    "dropout_p=0.0, is_causal=False, training=True, backend=None, scale=None, enable_gqa=True, "
    "name=None)",
    "softmax(query @ key.T * scale + attn_mask) @ value for each head of [batch, steps, heads, "
    "features]. `scale` is 1 / sqrt(features) by default. A bool mask is True where a query may "
    "look. With `enable_gqa`, runs of heads share a key and a value. `backend` is only a hint.");

Value multi_head_attention(const Value& query, const Value& key, const Value& value,
                           const std::optional<Value>& mask, int64_t heads, int64_t features) {
  require(heads > 0 && features > 0, "heads and features must be positive, got {} and {}", heads,
          features);
  check_float("query", query);
  Shape batch{1};
  for (const auto& [name, x] : {std::pair{"query", query}, {"key", key}, {"value", value}}) {
    check_rank(name, x, 3);
    check_same_dtype("query", query, name, x);
    require(guard(x.dim(2) == Dim(heads) * features), "{} must have {} heads of {}, got shape {}",
            name, heads, features, x.shape());
    batch = broadcast_shapes(batch, {x.dim(0)});
  }
  require(guard(key.dim(1) == value.dim(1)), "key must have the steps of value, got {} and {}",
          key.shape(), value.shape());
  const auto split = [&](const Value& x) {
    const Value apart = prim::reshape(x, {x.dim(0), x.dim(1), heads, features});
    return by_head(prim::expand(apart, {batch[0], x.dim(1), heads, features}), heads);
  };
  const auto turned = [](const Value& x) { return prim::move_axis(x, 2, 3); };
  const Value q = split(query), k = split(key);
  // Each gradient comes out with its features last, as its operand has them.
  const auto rule = [=](const Value&, const Value& grad) -> Values {
    return {prim::matmul(grad, k), prim::matmul(turned(grad), q)};
  };
  Value scores = prim::with_gradient(prim::matmul(q, turned(k)), {q, k}, rule) *
                 (1 / std::sqrt(static_cast<double>(features)));
  if (mask) scores = masked(scores, *mask);
  const Value out = prim::matmul(prim::keep(softmax_over(scores, {3})), split(value));
  const Shape shape{batch[0], query.dim(1), query.dim(2)};
  return prim::cast(prim::reshape(prim::permute(out, {0, 2, 1, 3}), shape), query.dtype());
}
PROA_OP(multi_head_attention,
        "_C_ops.multi_head_attention(query, key, value, mask, heads, features)",
        "Scaled dot-product attention over [batch, steps, heads * features].");

}  // namespace
}  // namespace proa::ops
