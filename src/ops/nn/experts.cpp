// Mixtures of experts: sorting tokens by expert, and back.
#include "ops/check.h"
#include "ops/gather.h"
#include "ops/op.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

using prim::cast;
using prim::select;

/// A matrix of places below `size`, where -1 stands for none.
Value checked_places(std::string_view name, const Value& x, const Dim& size) {
  check_rank(name, x, 2);
  check_integer(name, x);
  checked_index(name, select(x == -1, 0, x), max(size, 1), Negatives::Refused, ErrorKind::Value);
  return cast(x, DType::Int64);
}

/// The rows of `x` at `places`, and zeros at -1.
Value rows_or_zeros(const Value& x, const Value& places) {
  const Dims none(x.rank(), 0);
  return pick(prim::pad(x, spliced(none, 0, 1, {1}), none), 0, {places + 1});
}

Results moe_permute(const Value& tokens, const std::optional<Value>& scale, const Value& routes,
                    const Value& chances, int64_t experts, const Dims& tokens_per_expert,
                    int64_t alignment, bool do_gather, bool /*using_ue8m0_scale*/,
                    bool return_expert_indices, const Dim& buffer_size) {
  check_rank("hidden_states", tokens, 2);
  require(experts > 0 && alignment > 0,
          "num_experts and padding_alignment must be positive, got {} and {}", experts, alignment);
  const Value chosen = checked_places("expert_routemap_topk", routes, experts);
  require(guard(chosen.dim(0) == tokens.dim(0)) && guard_same(chances.shape(), chosen.shape()) &&
              (!scale || (scale->rank() == 2 && guard(scale->dim(0) == tokens.dim(0)))),
          "the routes {}, their probabilities {} and any scale need a row for each of {} tokens",
          chosen.shape(), chances.shape(), tokens.dim(0));
  const Value hits = prim::unsqueeze(chosen, 2) == prim::iota(experts);
  const Value sent = cast(prim::squeeze(prim::reduce(hits, Combine::Max, {1}), {1}), DType::Int64);
  Value room = (prim::sum(sent, {0}) + (alignment - 1)) / alignment * alignment;
  Dim total = buffer_size;
  if (guard(buffer_size < 0)) {
    require(std::ssize(tokens_per_expert) == experts,
            "tokens_per_expert must hold {} counts, got {}", experts, tokens_per_expert);
    check_sizes("tokens_per_expert", tokens_per_expert);
    Dims padded;
    total = 0;
    for (const Dim& count : tokens_per_expert) {
      total += padded.emplace_back(ceil_div(count, alignment) * alignment);
    }
    const Value given = with_rank(prim::size_values(padded), 2);
    prim::check(room <= given, room, ErrorKind::Value,
                "an expert needs {} rows, more than tokens_per_expert gives it");
    room = given;
  }
  const Value ends = prim::scan(room, Combine::Sum, 1);
  prim::check(ends <= total, ends, ErrorKind::Value,
              "the experts need {} rows or more, but override_buffer_size is {}", {total});
  const Value rows = select(sent == 1, ends - room + prim::scan(sent, Combine::Sum, 0) - 1, -1);
  const auto by_row = [&](const Value& values, Scalar padding) {
    const Value blank = prim::full({total + 1}, padding, values.dtype());
    return prim::slice(place(blank, 0, {rows + 1}, values, Combine::Replace), 0, {1, total});
  };
  const Value sources = by_row(prim::positions(rows.shape(), 0), -1);
  const Value moved = do_gather ? sources : prim::iota(0);
  const Value shares = prim::sum(select(hits, prim::unsqueeze(chances, 2), 0), {1});
  Values results{rows_or_zeros(tokens, moved), cast(rows, DType::Int32),
                 by_row(prim::squeeze(shares, {1}), 0),
                 scale ? rows_or_zeros(*scale, moved) : Value()};
  if (return_expert_indices) results.push_back(by_row(cast(prim::iota(experts), DType::Int32), -1));
  return Results::tuple(results);
}
PROA_OP(moe_permute,
        "nn.functional.moe_permute(hidden_states, scale, expert_routemap_topk, expert_prob_topk, "
        "num_experts, tokens_per_expert, padding_alignment, do_gather=True, "
        "using_ue8m0_scale=False, return_expert_indices=False, override_buffer_size=-1, name=None)",
        "Copies each token to the rows of its experts, which are padded with zeros to a multiple "
        "of `padding_alignment`. Returns those rows; the row of each token and expert, or -1; each "
        "row's probability; and its row of `scale`, whatever that encodes.");

Results moe_unpermute(const Value& unzipped, const Value& rowmap, const Value& routes,
                      const Value& chances, const Dim& tokens, int64_t experts,
                      bool /*using_mix_precision*/, bool using_weighted_combine) {
  check_float("hidden_states_unzipped", unzipped);
  check_rank("hidden_states_unzipped", unzipped, 2);
  const Value rows = checked_places("zipped_expertwise_rowmap", rowmap, unzipped.dim(0));
  const Value chosen = checked_places("expert_routemap_topk", routes, experts);
  require(experts > 0 && guard_same(rows.shape(), {tokens, experts}) &&
              guard(chosen.dim(0) == tokens) && guard(chances.numel() == unzipped.dim(0)),
          "the row map {}, routes {} and probabilities {} do not fit {} tokens and {} experts",
          rows.shape(), chosen.shape(), chances.shape(), tokens, experts);
  const Value own = select(chosen < 0, -1, prim::gather(rows, {1}, {prim::maximum(chosen, 0)}));
  const Value shares = rows_or_zeros(ravel(chances), own);
  Value parts = prim::widen(rows_or_zeros(unzipped, own));
  if (using_weighted_combine) parts = parts * prim::unsqueeze(cast(shares, parts.dtype()), 2);
  return Results::tuple(
      {cast(prim::squeeze(prim::sum(parts, {1}), {1}), unzipped.dtype()), shares});
}
PROA_OP(moe_unpermute,
        "nn.functional.moe_unpermute(hidden_states_unzipped, zipped_expertwise_rowmap, "
        "expert_routemap_topk, token_prob_unzipped, total_zipped_tokens, num_experts, "
        "using_mix_precision=True, using_weighted_combine=False, name=None)",
        "The sum of each token's rows from `moe_permute`, and their probabilities, which with "
        "`using_weighted_combine` weigh them. The sum is always made in float32 or wider.");

}  // namespace
}  // namespace proa::ops
