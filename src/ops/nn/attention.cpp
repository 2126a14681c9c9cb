// Attention.
#include <cmath>

#include "ops/check.h"
#include "ops/nn/softmax.h"
#include "ops/op.h"
#include "ops/random.h"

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

Value turned(const Value& x) { return prim::move_axis(x, 2, 3); }

/// softmax(q @ k.T * scale + mask) @ v, for wide [batch, heads, steps, features].
///
/// Whatever is as large as the scores is built anew for each use, since a value that one band
/// (compile/bands.h) shares with another would be stored whole.
class Attention {
 public:
  struct Dropout {
    double chance;
    Seed seed;
  };

  Attention(Value q, Value k, Value v, Value scale, const std::optional<Value>& mask,
            bool is_causal, std::optional<Dropout> dropout)
      : q_(std::move(q)),
        k_(std::move(k)),
        v_(std::move(v)),
        scale_(std::move(scale)),
        shape_{q_.dim(0), q_.dim(1), q_.dim(2), k_.dim(2)},
        is_causal_(is_causal),
        dropout_(std::move(dropout)) {
    if (!mask) return;
    require(guard_same(broadcast_shapes(shape_, mask->shape()), shape_),
            "attn_mask must broadcast to {}, got shape {}", shape_, mask->shape());
    (mask->dtype() == DType::Bool ? allowed_ : bias_) = *mask;
  }

  /// As [batch, steps, heads, features].
  Value result() const {
    const Value weights = prim::keep(softmax_over(scores(), {3}));
    const Value alive = dropout_ ? prim::keep(survivors()) : Value();
    // A kept value that the rule does not read is never stored.
    const auto rule = [*this, weights, alive](const Value&, const Value& grad) {
      if (guard(k_.dim(2) <= kMostKeptKeys)) return gradients_from(weights, alive, grad);
      const bool takes_heads =
          guard(q_.dim(2) * k_.dim(2) <= kMostHeadScores) && guard(k_.dim(3) == v_.dim(3));
      return takes_heads ? gradients_by_heads(grad) : gradients_by_blocks(grad);
    };
    Values inputs{q_, k_, v_};
    if (bias_.defined()) inputs.push_back(bias_);
    const Value out = prim::matmul(thinned(weights, alive), v_);
    return prim::permute(prim::with_gradient(out, inputs, rule), {0, 2, 1, 3});
  }

 private:
  /// So few weights for each query take no more memory than its other values do.
  static constexpr int64_t kMostKeptKeys = 256;
  /// A thread can hold so many at a time.
  static constexpr int64_t kMostHeadScores = 1 << 20;

  Value where_allowed(Value x, const Scalar& otherwise) const {
    if (allowed_.defined()) x = prim::select(allowed_, x, otherwise);
    if (!is_causal_) return x;
    return prim::select(prim::positions(shape_, 3) <= prim::positions(shape_, 2), x, otherwise);
  }

  Value scores() const {
    const Value scaled = prim::matmul(q_, turned(k_)) * scale_;
    return where_allowed(bias_.defined() ? scaled + prim::cast(bias_, q_.dtype()) : scaled,
                         Scalar::lowest(q_.dtype()));
  }

  Value survivors() const {
    if (!dropout_) return {};
    // Counted axis by axis, so that a block can count its own.
    Value position = prim::positions(shape_, 0);
    for (const int64_t axis : {1, 2, 3}) {
      position = position * shape_[axis] + prim::positions(shape_, axis);
    }
    return random_uniform_at(dropout_->seed, position) >= dropout_->chance;
  }

  Value thinned(const Value& x, const Value& alive) const {
    if (!dropout_) return x;
    return prim::select(alive, x * (dropout_->chance < 1 ? 1 / (1 - dropout_->chance) : 0), 0);
  }

  Value weight_slopes(const Value& grad, const Value& alive) const {
    return thinned(prim::matmul(grad, turned(v_)), alive);
  }

  /// `mean` is that of each row's slopes, under its weights.
  Value score_slopes(const Value& weights, const Value& slopes, const Value& mean) const {
    return where_allowed(weights * (slopes - mean), 0);
  }

  Values with_bias_gradient(Values gradients, const Value& of_scores) const {
    if (!bias_.defined()) return gradients;
    gradients.push_back(prim::cast(prim::sum_to(of_scores, bias_.shape()), bias_.dtype()));
    return gradients;
  }

  Values gradients_from(const Value& weights, const Value& alive, const Value& grad) const {
    const Value slopes = weight_slopes(grad, alive);
    const Value of_scores = score_slopes(weights, slopes, prim::sum(slopes * weights, {3}));
    const Value of_products = of_scores * scale_;
    return with_bias_gradient({prim::matmul(of_products, k_), prim::matmul(turned(of_products), q_),
                               prim::matmul(turned(thinned(weights, alive)), grad)},
                              of_scores);
  }

  /// One band, with its results end to end.
  Values gradients_by_heads(const Value& grad) const {
    const Value alive = dropout_ ? prim::materialize(survivors()) : Value();
    Values gradients = gradients_from(prim::materialize(softmax_over(scores(), {3})), alive, grad);
    const Value all = prim::concat({gradients[0], gradients[1], gradients[2]}, 2);
    Dim start = 0;
    for (Value& part : std::span(gradients).first(3)) {
      part = prim::slice(all, 2, {start, part.dim(2)});
      start += part.dim(2);
    }
    return gradients;
  }

  /// Two bands, each with its results side by side. The first takes blocks of queries, and leaves
  /// three numbers for each. With those, the second takes blocks of keys.
  Values gradients_by_blocks(const Value& grad) const {
    using prim::materialize;
    const Dim& width = q_.dim(3);
    const Value rows = scores();
    const Value top = materialize(prim::detach(prim::reduce(rows, Combine::Max, {3})));
    const Value powers = materialize(prim::exp(rows - top));
    const Value share = materialize(1 / prim::sum(powers, {3}));
    const Value slopes = materialize(weight_slopes(grad, survivors()));
    const Value mean = materialize(prim::sum(slopes * powers, {3}) * share);
    const Value of_rows = score_slopes(powers * share, slopes, mean);
    const Value by_query = prim::concat({prim::matmul(of_rows * scale_, k_), top, share, mean}, 3);

    const auto number = [&](int64_t which) { return prim::slice(by_query, 3, {width + which, 1}); };
    const Value weights = materialize(prim::exp(scores() - number(0)) * number(1));
    const Value alive = dropout_ ? materialize(survivors()) : Value();
    const Value of_columns = score_slopes(weights, weight_slopes(grad, alive), number(2));
    const Value by_key = prim::concat({prim::matmul(turned(of_columns * scale_), q_),
                                       prim::matmul(turned(thinned(weights, alive)), grad)},
                                      3);
    return with_bias_gradient(
        {prim::slice(by_query, 3, {0, width}), prim::slice(by_key, 3, {0, width}),
         prim::slice(by_key, 3, {width, v_.dim(3)})},
        of_rows);
  }

  Value q_, k_, v_, scale_;
  /// The mask is one or the other.
  Value allowed_, bias_;
  Shape shape_;
  bool is_causal_;
  std::optional<Dropout> dropout_;
};

std::optional<Attention::Dropout> dropout_of(double chance, bool training, const Seed& seed) {
  if (!training || chance == 0) return std::nullopt;
  require(chance > 0 && chance <= 1, "dropout_p must be from 0 to 1, got {}", chance);
  return {{chance, seed}};
}

Value scaled_dot_product_attention(const Value& query, const Value& key, const Value& value,
                                   const std::optional<Value>& attn_mask, double dropout_p,
                                   bool is_causal, bool training, const Attribute& /*backend*/,
                                   std::optional<double> scale, bool enable_gqa, const Seed& seed) {
  check_operands(query, key, value, enable_gqa);
  const Dim heads = query.dim(-2);
  const DType dtype = wide_of(query.dtype());
  const Value factor = scale ? prim::constant(*scale, dtype)
                             : 1 / prim::sqrt(prim::size_value(query.dim(-1), dtype));
  const Value out = Attention(by_head(query, heads), by_head(key, heads), by_head(value, heads),
                              factor, attn_mask, is_causal, dropout_of(dropout_p, training, seed))
                        .result();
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

Value thinned_attention(const Value& query, const Value& key, const Value& value,
                        const std::optional<Value>& mask, int64_t heads, int64_t features,
                        double dropout_p, bool training, const Seed& seed) {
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
  const Value scale =
      prim::constant(1 / std::sqrt(static_cast<double>(features)), wide_of(query.dtype()));
  const Value out = Attention(split(query), split(key), split(value), scale, mask, false,
                              dropout_of(dropout_p, training, seed))
                        .result();
  return prim::cast(prim::reshape(out, {batch[0], query.dim(1), query.dim(2)}), query.dtype());
}

Value multi_head_attention(const Value& query, const Value& key, const Value& value,
                           const std::optional<Value>& mask, int64_t heads, int64_t features) {
  return thinned_attention(query, key, value, mask, heads, features, 0, false, {});
}
PROA_OP(multi_head_attention,
        "_C_ops.multi_head_attention(query, key, value, mask, heads, features)",
        "Scaled dot-product attention over [batch, steps, heads * features].");
PROA_OP(
    thinned_attention,
    "_C_ops.multi_head_attention(query, key, value, mask, heads, features, dropout_p, training)",
    "The same, with dropout of the weights.");

}  // namespace
}  // namespace proa::ops
