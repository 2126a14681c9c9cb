// The best path through a chain of tags.
#include "graph/loop.h"
#include "ops/check.h"
#include "ops/op.h"
#include "ops/promotion.h"

namespace proa::ops {
namespace {

using prim::select;

/// The largest along axis 1, and the first place that has it.
std::pair<Value, Value> best_of(const Value& scores) {
  const Value best = prim::reduce(scores, Combine::Max, {1});
  const Value places =
      select(scores == best, prim::positions(scores.shape(), 1), scores.dim(1) - 1);
  return {prim::squeeze(best, {1}), prim::squeeze(prim::reduce(places, Combine::Min, {1}), {1})};
}

Results viterbi_decode(const Value& potentials, const Value& transition_params,
                       const Value& lengths, bool include_bos_eos_tag) {
  check_float("potentials", potentials);
  check_rank("potentials", potentials, 3);
  check_same_dtype("potentials", potentials, "transition_params", transition_params);
  const Dim batch = potentials.dim(0), steps = potentials.dim(1), tags = potentials.dim(2);
  require(guard(steps > 0) && guard(tags > (include_bos_eos_tag ? 1 : 0)),
          "potentials has too few steps or tags, with shape {}", potentials.shape());
  require(guard_same(transition_params.shape(), {tags, tags}),
          "transition_params must have shape [{}, {}], got {}", tags, tags,
          transition_params.shape());
  require(guard_same(lengths.shape(), {batch}), "lengths must have shape [{}], got {}", batch,
          lengths.shape());
  const Value ends = prim::unsqueeze(
      checked_index("lengths", lengths, steps + 1, Negatives::Refused, ErrorKind::Value), 1);
  const Value moves = prim::detach(prim::widen(transition_params));
  const auto edge_scores = [&](const Dim& row) {
    return include_bos_eos_tag ? prim::slice(moves, 0, {row, 1}) : prim::constant(0, moves.dtype());
  };

  // Past its end a sequence keeps its scores, and each tag comes from itself.
  const prim::LoopResults forward = prim::loop(
      {prim::expand(edge_scores(tags - 1), {batch, tags})},
      {prim::move_axis(prim::detach(prim::widen(potentials)), 1, 0), prim::iota(steps)}, false,
      [&](const Values& carried, const Values& items) -> Values {
        const Value &so_far = carried[0], &step = items[1];
        const auto [best, from] = best_of(prim::unsqueeze(so_far, 2) + moves);
        return {select(step == 0, so_far + items[0], select(step < ends, best + items[0], so_far)),
                select(step < ends, from, prim::iota(tags))};
      });
  const auto [score, last_tag] =
      best_of(forward.last[0] + select(ends > 0, edge_scores(tags - 2), 0));
  const prim::LoopResults backward =
      prim::loop({prim::unsqueeze(last_tag, 1)}, {forward.stacked[1]}, true,
                 [](const Values& tag, const Values& from) -> Values {
                   return {prim::gather(from[0], {1}, tag), tag[0]};
                 });
  const Value path = prim::move_axis(prim::squeeze(backward.stacked[1], {2}), 0, 1);
  const Value longest = prim::maximum(prim::reduce(ends, Combine::Max, {0}), 0);
  return Results::tuple({prim::cast(score, potentials.dtype()),
                         prim::slice(select(prim::iota(steps) < ends, path, 0), 1,
                                     {0, prim::read_size(prim::reshape(longest, {}))})});
}
PROA_OP(
    viterbi_decode,
    "text.viterbi_decode _C_ops.viterbi_decode(potentials, transition_params, lengths, "
    "include_bos_eos_tag=True, name=None)",
    "The best score of each sequence in [batch, steps, tags], and its tags, with zeros past its "
    "length. With `include_bos_eos_tag`, the last row of `transition_params` scores the first "
    "tag, and the row before that the last.");

}  // namespace
}  // namespace proa::ops
