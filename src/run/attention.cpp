#include "run/attention.h"

#include <algorithm>

#include "compile/bands.h"
#include "compile/narrow.h"
#include "compile/pieces.h"
#include "graph/primitives.h"
#include "graph/rewrite.h"
#include "run/window.h"

namespace proa {
namespace {

/// Fewer stay in the caches.
constexpr int64_t kLeastScoreBytes = 4 << 20;
constexpr int64_t kQueriesPerBlock = 64;
static_assert(kQueriesPerBlock / 4 >= kLeastBandRows, "a short block has a quarter of them");

/// The values that are more than elementwise, of a call that has one row-major result and no
/// history.
Values sums_of(const Binding& call) {
  if (!call.planned || !call.device->is_cpu() || call.outputs.size() != 1 ||
      call.outputs[0].permutation || call.instance->trace->any_differentiable ||
      std::ranges::any_of(call.planned->weights, [](const auto& weight) { return !!weight; })) {
    return {};
  }
  Values sums = call.planned->graph.sorted();
  std::erase_if(sums, can_inline);
  return sums;
}

}  // namespace

bool mixes_rows(const Binding& call) {
  const Values sums = sums_of(call);
  if (sums.size() != 1 || !sums[0].as<Matmul>() || sums[0].rank() < 3) return false;
  const Ints left = evaluate(sums[0].input(0).shape(), call.instance->symbols);
  return left.end()[-2] >= kQueriesPerBlock && left.back() <= kMostBandTerms;
}

bool gives_large_scores(const Binding& call) {
  return !call.outputs.empty() &&
         (call.outputs[0].bytes >= kLeastScoreBytes || fusion() == Fusion::Always) &&
         mixes_rows(call);
}

bool works_on_rows(const Binding& call) {
  const Values sums = sums_of(call);
  const auto is_along_rows = [&](const Value& sum) {
    return sum.as<Reduce>() && sum.as<Reduce>()->axes == Ints{sum.rank() - 1} &&
           same(sum.input(0).shape(), call.planned->graph.outputs[0].shape());
  };
  return call.inputs.size() == 1 && !sums.empty() && std::ranges::all_of(sums, is_along_rows);
}

std::optional<Graph> as_attention_band(const Graph& chain, int symbol_count) {
  // The planner does not look into a band for these.
  const Graph graph = with_narrow_operands(chain, std::vector<bool>(chain.inputs.size()));
  const Values sorted = graph.sorted();
  const Value& last = *std::find_if(sorted.rbegin(), sorted.rend(),
                                    [](const Value& value) { return value.as<Matmul>(); });
  const auto band = std::make_shared<Band>();
  band->body = {graph.inputs, {last}};
  band->block = kQueriesPerBlock;
  const Dim some = Dim::symbol(symbol_count, 1);
  // Heads that share their keys cannot be cut apart, and so share a block.
  for (const int64_t axis : all_axes(last.rank() - 1)) {
    const auto is_cut_alike = [&](const Value& value) {
      const auto is_cut = [&](const Dim& size) { return size.mentions(symbol_count); };
      return !value.as<Matmul>() || (is_cut(value.numel()) && !is_cut(value.dim(-1)) &&
                                     is_cut(value.dim(-2)) == (axis == last.rank() - 2));
    };
    const std::optional<Piece> piece =
        last.dim(axis).is(1) ? std::nullopt : piece_of(band->body, {axis}, {some});
    if (piece && std::ranges::all_of(piece->graph.sorted(), is_cut_alike))
      band->axes.push_back(axis);
  }
  if (!lists(band->axes, last.rank() - 2)) return std::nullopt;
  return rewrite(graph, [&](const Value& value, Values operands) {
    return value.is(last) ? Value(band, graph.inputs) : with_inputs(value, std::move(operands));
  });
}

}  // namespace proa
