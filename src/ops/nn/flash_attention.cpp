// Attention under masks that are computed from indices, block by block.
#include <algorithm>

#include "ops/check.h"
#include "ops/nn/attention.h"
#include "ops/op.h"
#include "ops/search.h"

namespace proa::ops {
namespace {

using OptionalValue = std::optional<Value>;

Results results_with(Attention attention, const std::string& extra, double dropout_p,
                     const Seed& seed) {
  attention.may_be_blind = true;
  attention.dropout = dropout_p;
  attention.seed = seed;
  const size_t choice = checked_choice("extra", extra, {"none", "lse", "weights"});
  return Results::tuple(attention.results(static_cast<Attention::Extra>(choice)));
}

/// Raises unless `x` is [batch, heads, rows, columns], where the first two may be shared.
void check_table(std::string_view name, const Value& x, const Attention& attention, const Dim& rows,
                 const Dim& columns) {
  const Value& query = attention.query;
  check_rank(name, x, 4);
  const auto is_among = [](const Dim& size, const Dims& choices) {
    return std::ranges::any_of(choices, [&](const Dim& choice) { return guard(size == choice); });
  };
  const Dim heads = query.dim(2);
  const Dim shared =
      guard(attention.key.dim(2) == attention.value.dim(2)) ? attention.key.dim(2) : 1;
  require(is_among(x.dim(0), {1, query.dim(0)}) && is_among(x.dim(1), {1, shared, heads}) &&
              guard(x.dim(2) == rows) && guard(x.dim(3) == columns),
          "{} must be [{}, 1 or {} or {}, {}, {}], got shape {}", name, query.dim(0), shared, heads,
          rows, columns, x.shape());
}

/// Hides each key from the ranges of queries that its row of `ranges` bounds.
void hide_ranges(Attention& attention, const Value& ranges, bool causal) {
  check_integer("startend_row_indices", ranges);
  check_rank("startend_row_indices", ranges, 4);
  const int64_t count = guard_value(ranges.dim(3));
  require(count == 2 || count == (causal ? 1 : 4),
          "startend_row_indices must end in a size of {} when causal is {}, got shape {}",
          causal ? "1 or 2" : "2 or 4", causal ? "True" : "False", ranges.shape());
  check_table("startend_row_indices", ranges, attention, attention.key.dim(1), count);
  const Value by_edge = prim::move_axis(prim::cast(ranges, DType::Int32), 3, 2);
  const Value edges = prim::arrange(by_edge, all_axes(4));
  attention.masks.emplace_back([=](const Patch& patch) {
    const auto is_past = [&](int64_t edge) {
      return patch.query_steps() >= patch.of(prim::slice(edges, 2, {edge, 1}));
    };
    if (count == 1) return ~is_past(0);
    if (count == 4) return (~is_past(0) | is_past(1)) & (~is_past(2) | is_past(3));
    return causal ? ~is_past(0) | is_past(1) : ~is_past(0) & is_past(1);
  });
}

void hide_blocks(Attention& attention, const Value& blocks, int64_t size) {
  require(size > 0, "block_size must be positive, got {}", size);
  const Dim keys = attention.key.dim(1);
  check_table("block_mask", blocks, attention, ceil_div(attention.query.dim(1), size),
              ceil_div(keys, size));
  const Value seen = prim::cast(blocks, DType::Bool);
  const Value by_key = prim::materialize(
      size == 1 ? seen : prim::gather(seen, {3}, {prim::positions({1, 1, 1, keys}, 3) / size}));
  attention.masks.emplace_back([=](const Patch& patch) { return patch.of(by_key, size); });
}

Results ranged_attention(const Value& query, const Value& key, const Value& value,
                         const OptionalValue& ranges, const OptionalValue& block_mask,
                         int64_t block_size, bool causal, const Dim& left, const Dim& right,
                         bool from_end, std::optional<double> scale, double dropout_p,
                         const std::string& extra, const Seed& seed) {
  Attention attention{query, key, value, scale};
  attention.check(4);
  const Dim level = from_end ? key.dim(1) - query.dim(1) : 0;
  const bool sees_last = from_end && query.dim(1).is(1);
  if (!sees_last && (causal || guard(right >= 0))) {
    attention.lead = causal ? level : level + min(right, key.dim(1));
  }
  if (guard(left >= 0)) {
    attention.masks.emplace_back([first = level - min(left, key.dim(1))](const Patch& patch) {
      return patch.key_steps() >= patch.query_steps() + first;
    });
  }
  if (ranges) hide_ranges(attention, *ranges, causal);
  if (block_mask) hide_blocks(attention, *block_mask, block_size);
  return results_with(attention, extra, dropout_p, seed);
}
PROA_OP(ranged_attention,
        "_C_ops.ranged_attention(query, key, value, startend_row_indices=None, block_mask=None, "
        "block_size=128, causal=False, left=-1, right=-1, from_end=True, scale=None, "
        "dropout_p=0.0, extra='none')",
        "`flashmask_attention`, and None, the log-sum-exp or the weights, as `extra` says. A query "
        "sees `left` keys before its own and `right` after, or with -1 all. With `from_end` the "
        "last query and key stand level, and else the first.");

/// Sequences that lie end to end along some steps.
struct Sequences {
  /// Each one's first step, and the step after the last that is used. An empty one follows them.
  Value starts, stops;
  /// The sequence that each step is in.
  Value numbers;

  /// With `room`, each has that many steps.
  Sequences(std::string_view name, const Value& given, const OptionalValue& used, const Dim& room,
            const Dim& steps) {
    check_integer(name, given);
    check_rank(name, given, 1);
    require(given.dim(0) > 1, "{} must hold 0 and each sequence's end, got shape {}", name,
            given.shape());
    const Dim count = given.dim(0) - 1;
    const Value edges = prim::cast(given, DType::Int64);
    const Value begins = prim::slice(edges, 0, {0, count}),
                ends = prim::slice(edges, 0, {1, count});
    Value lengths = ends - begins;
    const bool is_padded = guard(room > 0);
    starts = is_padded ? prim::iota(count) * room : begins;
    const Value limits = is_padded ? starts + room : ends;
    prim::check((begins >= 0) & (lengths >= 0) & (starts + lengths <= prim::minimum(limits, steps)),
                ends, ErrorKind::Value,
                std::string(name) + " holds {}, but must rise within the {} steps", {steps});
    if (used) {
      check_integer("seqused", *used);
      require(guard_same(used->shape(), {count}), "seqused must hold {} lengths, got shape {}",
              count, used->shape());
      lengths = prim::minimum(prim::cast(*used, DType::Int64), lengths);
    }
    numbers = prim::materialize(sorted_places(limits, prim::iota(steps), true));
    stops = prim::pad(starts + lengths, {0}, {1});
    starts = prim::pad(starts, {0}, {1});
  }
};

Results varlen_attention(const Value& query, const Value& key, const Value& value,
                         const Value& cu_seqlens_q, const Value& cu_seqlens_k,
                         const OptionalValue& seqused_q, const OptionalValue& seqused_k,
                         const Dim& room_q, const Dim& room_k, const Dim& left, const Dim& right,
                         std::optional<double> scale, double softcap, double dropout_p,
                         const std::string& extra, const Seed& seed) {
  Attention{query, key, value}.check(3);
  require(guard_same(cu_seqlens_q.shape(), cu_seqlens_k.shape()),
          "cu_seqlens_q and cu_seqlens_k must have one shape, got {} and {}", cu_seqlens_q.shape(),
          cu_seqlens_k.shape());
  const Sequences queries("cu_seqlens_q", cu_seqlens_q, seqused_q, room_q, query.dim(0));
  const Sequences keys("cu_seqlens_k", cu_seqlens_k, seqused_k, room_k, key.dim(0));
  const auto own = [&](const Value& table) { return prim::gather(table, {0}, {queries.numbers}); };

  // Each query sees one run of keys. The last query of a sequence stands level with its last key.
  const Value step = prim::iota(query.dim(0));
  const Value level = step + own(keys.stops) - own(queries.stops);
  Value first = own(keys.starts), stop = own(keys.stops);
  if (guard(left >= 0)) first = prim::maximum(first, level - left);
  if (guard(right >= 0)) stop = prim::minimum(stop, level + min(right, key.dim(0)) + 1);
  stop = prim::select((step >= own(queries.starts)) & (step < own(queries.stops)), stop, 0);
  for (Value* bound : {&first, &stop}) {
    *bound =
        prim::materialize(prim::reshape(prim::cast(*bound, DType::Int32), {1, 1, query.dim(0), 1}));
  }

  Attention attention{prim::unsqueeze(query, 0), prim::unsqueeze(key, 0), prim::unsqueeze(value, 0),
                      scale};
  attention.softcap = softcap;
  attention.masks.emplace_back([=](const Patch& patch) {
    return (patch.key_steps() >= patch.of(first)) & (patch.key_steps() < patch.of(stop));
  });
  Results results = results_with(attention, extra, dropout_p, seed);
  for (Value& result : results.values) {
    if (result.defined()) result = prim::squeeze(result, {0});
  }
  return results;
}
PROA_OP(varlen_attention,
        "_C_ops.varlen_attention(query, key, value, cu_seqlens_q, cu_seqlens_k, seqused_q=None, "
        "seqused_k=None, room_q=0, room_k=0, left=-1, right=-1, scale=None, softcap=0.0, "
        "dropout_p=0.0, extra='none')",
        "`ranged_attention` within each of some sequences that lie end to end in [steps, heads, "
        "features], or else in rooms of so many steps. Only the first `seqused` of each count.");

}  // namespace
}  // namespace proa::ops
