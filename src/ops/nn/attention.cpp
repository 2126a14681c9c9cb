#include "ops/nn/attention.h"

#include <cmath>

#include "ops/check.h"
#include "ops/nn/softmax.h"
#include "ops/op.h"
#include "ops/random.h"

namespace proa::ops {

Value Patch::query_steps() const {
  const Value rows = prim::positions(shape, 2);
  const Value steps = (group.is(1) ? rows : rows % queries.count) + queries.start;
  return prim::materialize(prim::cast(steps, DType::Int32));
}

Value Patch::key_steps() const { return prim::cast(prim::positions(shape, 3), DType::Int32); }

Value Patch::of(const Value& x, int64_t span) const {
  const Dim steps = x.dim(2);
  const Dim own = x.dim(1).is(1) || guard(x.dim(1) == shape[1]) ? 1 : group;
  Value part = x.dim(3).is(1) ? x : prim::slice(x, 3, {0, shape[3]});
  if (!own.is(1)) part = prim::reshape(part, {x.dim(0), shape[1], own * steps, part.dim(3)});
  if (part.dim(2).is(1) || (span == 1 && own.same(group) && steps.same(queries.count))) return part;
  if (span == 1 && group.is(1)) return prim::slice(part, 2, queries);
  const Value rows = prim::positions(shape, 2);
  const Value step = steps.is(1) ? rows * 0 : (rows % queries.count + queries.start) / span;
  // A band stores whatever its heads share, so what is as large as the scores is not shared.
  if (!part.dim(3).is(1)) part = prim::expand(part, {shape[0], shape[1], part.dim(2), shape[3]});
  const Value index = own.is(1) ? step : rows / queries.count * steps + step;
  return prim::gather(part, {2}, {prim::materialize(index)});
}

namespace {

using Extra = Attention::Extra;

/// From so many queries on, causal attention takes them in parts, each with the keys that it sees.
constexpr int64_t kLeastQueriesInParts = 256, kCausalParts = 4;

/// [batch, steps, heads, features] as [batch, heads, steps, features], with each head repeated
/// until there are `heads`.
Value by_head(const Value& x, const Dim& heads) {
  const Value z = prim::permute(x, {0, 2, 1, 3});
  if (guard(z.dim(1) == heads)) return z;
  const Shape repeats{z.dim(0), z.dim(1), heads / z.dim(1), z.dim(2), z.dim(3)};
  return prim::reshape(prim::expand(prim::unsqueeze(z, 2), repeats),
                       {z.dim(0), heads, z.dim(2), z.dim(3)});
}

Value turned(const Value& x) { return prim::move_axis(x, 2, 3); }

/// The attention of one patch.
///
/// Whatever is as large as the scores is built anew for each use, since a value that one band
/// (compile/bands.h) shares with another would be stored whole.
class Part {
 public:
  Part(const Attention& whole, const Range& queries, const Dim& keys) : whole_(whole) {
    const Dim batch = whole.query.dim(0), heads = whole.query.dim(2), width = whole.query.dim(3);
    const bool is_grouped =
        guard(whole.key.dim(2) != heads) && guard(whole.key.dim(2) == whole.value.dim(2));
    const Dim shared = is_grouped ? whole.key.dim(2) : heads;
    const Dim group = is_grouped ? heads / shared : 1;
    patch_ = {queries, group, {batch, shared, group * queries.count, keys}};
    const Value q = by_head(prim::slice(whole.query, 1, queries), heads);
    q_ = prim::widen(is_grouped ? prim::reshape(q, {batch, shared, patch_.shape[2], width}) : q);
    k_ = prim::widen(by_head(prim::slice(whole.key, 1, {0, keys}), shared));
    v_ = prim::widen(by_head(prim::slice(whole.value, 1, {0, keys}), shared));
    scale_ = whole.scale ? prim::constant(*whole.scale, q_.dtype())
                         : 1 / prim::sqrt(prim::size_value(width, q_.dtype()));
    if (whole.bias.defined()) bias_ = patch_.of(whole.bias);
  }

  /// Each is [batch, heads, queries, some].
  Values results(Extra extra) const {
    Value weights, out, other;
    const Value alive = whole_.dropout > 0 ? prim::keep(survivors()) : Value();
    if (extra == Extra::LogSumExp) {
      const auto [top, powers, total] = exponentials();
      weights = prim::keep(powers * share_of(total));
      const Value both = prim::concat(
          {prim::matmul(rounded(thinned(weights, alive)), v_), top + prim::log(total)}, 3);
      out = prim::slice(both, 3, {0, v_.dim(3)});
      other = unfolded(prim::detach(prim::slice(both, 3, {v_.dim(3), 1})));
    } else {
      weights = prim::keep(softmax());
      out = prim::matmul(rounded(thinned(weights, alive)), v_);
      if (extra == Extra::Weights) other = unfolded(thinned(weights, alive));
    }
    // A kept value that the rule does not read is never stored.
    const auto rule = [*this, weights, alive](const Value&, const Value& grad) {
      if (guard(whole_.key.dim(1) <= kMostKeptKeys)) return gradients_from(weights, alive, grad);
      const bool takes_heads =
          guard(q_.dim(2) * k_.dim(2) <= kMostHeadScores) && guard(k_.dim(3) == v_.dim(3));
      return takes_heads ? gradients_by_heads(grad) : gradients_by_blocks(grad);
    };
    Values inputs{q_, k_, v_};
    if (bias_.defined()) inputs.push_back(bias_);
    return {unfolded(prim::with_gradient(out, inputs, rule)), other};
  }

 private:
  /// So few weights for each query take no more memory than its other values do.
  static constexpr int64_t kMostKeptKeys = 256;
  /// A thread can hold so many at a time.
  static constexpr int64_t kMostHeadScores = 1 << 20;

  Value unfolded(const Value& x) const {
    if (patch_.group.is(1)) return x;
    return prim::reshape(x, {x.dim(0), whole_.query.dim(2), patch_.queries.count, x.dim(3)});
  }

  Value where_allowed(Value x, const Scalar& otherwise) const {
    for (const auto& mask : whole_.masks) x = prim::select(mask(patch_), x, otherwise);
    if (!whole_.lead) return x;
    return prim::select(patch_.key_steps() <= patch_.query_steps() + *whole_.lead, x, otherwise);
  }

  Value products() const { return prim::matmul(q_, turned(k_)) * scale_; }
  Value squashed() const { return prim::tanh(products() / whole_.softcap); }

  Value scores() const {
    Value x = whole_.softcap == 0 ? products() : squashed() * whole_.softcap;
    if (bias_.defined()) x = x + prim::cast(patch_.of(whole_.bias), x.dtype());
    return where_allowed(x, Scalar::lowest(x.dtype()));
  }

  /// Each row's greatest score, exp(scores - that), and their sum.
  std::array<Value, 3> exponentials() const {
    const Value rows = scores();
    Value top = prim::detach(prim::reduce(rows, Combine::Max, {3}));
    if (whole_.may_be_blind) top = prim::select(top == Scalar::lowest(top.dtype()), 0, top);
    top = prim::materialize(top);
    const Value powers = prim::materialize(prim::exp(rows - top));
    return {top, powers, prim::materialize(prim::sum(powers, {3}))};
  }

  static Value share_of(const Value& total) { return 1 / prim::select(total == 0, 1, total); }

  Value softmax() const {
    if (!whole_.may_be_blind) return softmax_over(scores(), {3});
    const auto [top, powers, total] = exponentials();
    return powers * share_of(total);
  }

  Value survivors() const {
    if (whole_.dropout == 0) return {};
    // Counted axis by axis, so that a block can count its own, and on from the parts before.
    const Shape& shape = patch_.shape;
    Value position = prim::positions(shape, 0);
    for (const int64_t axis : {1, 2, 3}) {
      position = position * shape[axis] + prim::positions(shape, axis);
    }
    const Dim before = patch_.queries.start * shape[0] * whole_.query.dim(2) * whole_.key.dim(1);
    return random_uniform_at(whole_.seed, position + before) >= whole_.dropout;
  }

  Value thinned(const Value& x, const Value& alive) const {
    if (whole_.dropout == 0) return x;
    return prim::select(alive, x * (whole_.dropout < 1 ? 1 / (1 - whole_.dropout) : 0), 0);
  }

  /// Products are twice as fast if both operands are bfloat16's numbers.
  Value rounded(const Value& x) const {
    const bool is_narrow = whole_.query.dtype() == DType::BFloat16;
    return is_narrow ? prim::widen(prim::cast(x, DType::BFloat16)) : x;
  }

  Value product_slopes(const Value& of_scores) const {
    if (whole_.softcap == 0) return rounded(of_scores * scale_);
    const Value bounded = squashed();
    return rounded(of_scores * (1 - bounded * bounded) * scale_);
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
    const Value of_products = product_slopes(of_scores);
    return with_bias_gradient({prim::matmul(of_products, k_), prim::matmul(turned(of_products), q_),
                               prim::matmul(turned(rounded(thinned(weights, alive))), grad)},
                              of_scores);
  }

  /// One band, with its results end to end.
  Values gradients_by_heads(const Value& grad) const {
    const Value alive = whole_.dropout > 0 ? prim::materialize(survivors()) : Value();
    Values gradients = gradients_from(prim::materialize(softmax()), alive, grad);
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
    const auto [top, powers, total] = exponentials();
    const Value share = materialize(share_of(total));
    const Value slopes = materialize(weight_slopes(grad, survivors()));
    const Value mean = materialize(prim::sum(slopes * powers, {3}) * share);
    const Value of_rows = score_slopes(powers * share, slopes, mean);
    const Value by_query =
        prim::concat({prim::matmul(product_slopes(of_rows), k_), top, share, mean}, 3);

    const auto number = [&](int64_t which) { return prim::slice(by_query, 3, {width + which, 1}); };
    const Value weights = materialize(prim::exp(scores() - number(0)) * number(1));
    const Value alive = whole_.dropout > 0 ? materialize(survivors()) : Value();
    const Value of_columns = score_slopes(weights, weight_slopes(grad, alive), number(2));
    const Value by_key =
        prim::concat({prim::matmul(turned(product_slopes(of_columns)), q_),
                      prim::matmul(turned(rounded(thinned(weights, alive))), grad)},
                     3);
    return with_bias_gradient(
        {prim::slice(by_query, 3, {0, width}), prim::slice(by_key, 3, {0, width}),
         prim::slice(by_key, 3, {width, v_.dim(3)})},
        of_rows);
  }

  Attention whole_;
  Patch patch_;
  /// Wide, and with the patch's batch and heads.
  Value q_, k_, v_;
  /// Nothing reads `bias_`, which is only where the gradient goes.
  Value scale_, bias_;
};

}  // namespace

void Attention::check(int64_t rank, bool enable_gqa) const {
  check_float("query", query);
  check_rank("query", query, rank);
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

Values Attention::results(Extra extra) const {
  require(dropout >= 0 && dropout <= 1, "dropout_p must be from 0 to 1, got {}", dropout);
  const Dim queries = query.dim(1), keys = key.dim(1);
  const bool skips = lead && extra != Extra::Weights && guard(queries >= kLeastQueriesInParts);
  const int64_t count = skips ? kCausalParts : 1;
  Values outs, others;
  for (int64_t part = 0; part < count; ++part) {
    const Dim start = queries / count * part;
    const bool is_last = part + 1 == count;
    const Dim size = is_last ? queries - start : queries / count;
    const Dim seen = is_last ? keys : min(max(start + size + *lead, 1), keys);
    const Values made = Part(*this, {start, size}, seen).results(extra);
    outs.push_back(prim::cast(prim::permute(made[0], {0, 2, 1, 3}), query.dtype()));
    others.push_back(made[1]);
  }
  const Value out = skips ? prim::concat(outs, 1) : outs[0];
  if (extra == Extra::LogSumExp) return {out, prim::squeeze(prim::concat(others, 2), {3})};
  return {out, extra == Extra::Weights ? prim::cast(others[0], query.dtype()) : Value()};
}

namespace {

/// The result under a mask that is either added, or True where a query may look.
Value under_mask(Attention attention, const std::optional<Value>& given) {
  if (!given) return attention.results()[0];
  const Value& query = attention.query;
  const Shape shape{query.dim(0), query.dim(2), query.dim(1), attention.key.dim(1)};
  require(guard_same(broadcast_shapes(shape, given->shape()), shape),
          "attn_mask must broadcast to {}, got shape {}", shape, given->shape());
  Value mask = *given;
  while (mask.rank() < 4) mask = prim::unsqueeze(mask, 0);
  if (mask.dtype() == DType::Bool) {
    attention.masks.emplace_back([mask](const Patch& patch) { return patch.of(mask); });
  } else {
    attention.bias = mask;
  }
  return attention.results()[0];
}

Value scaled_dot_product_attention(const Value& query, const Value& key, const Value& value,
                                   const std::optional<Value>& attn_mask, double dropout_p,
                                   bool is_causal, bool training, const Attribute& /*backend*/,
                                   std::optional<double> scale, bool enable_gqa, const Seed& seed) {
  check_rank("query", query, 3, 4);
  Attention attention{query, key, value, scale};
  attention.check(query.rank(), enable_gqa);
  for (Value* x : {&attention.query, &attention.key, &attention.value}) {
    if (x->rank() == 3) *x = prim::unsqueeze(*x, 0);
  }
  if (is_causal) attention.lead = 0;
  attention.dropout = training ? dropout_p : 0;
  attention.seed = seed;
  const Value out = under_mask(attention, attn_mask);
  return query.rank() == 3 ? prim::squeeze(out, {0}) : out;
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
    return prim::expand(apart, {batch[0], x.dim(1), heads, features});
  };
  const Attention attention{.query = split(query),
                            .key = split(key),
                            .value = split(value),
                            .scale = 1 / std::sqrt(static_cast<double>(features)),
                            .dropout = training ? dropout_p : 0,
                            .seed = seed};
  return prim::reshape(under_mask(attention, mask), {batch[0], query.dim(1), query.dim(2)});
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
