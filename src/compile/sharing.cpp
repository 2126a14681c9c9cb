// Finds the values that more than one kernel would compute.
#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "compile/passes.h"
#include "compile/view.h"
#include "graph/primitives.h"
#include "graph/queries.h"
#include "graph/rewrite.h"

namespace proa {
namespace {

/// Whether a kernel that wants the value does nothing for it but index.
bool is_free(const Value& value) {
  return is_move(value) || value.as<Pad>() || value.inputs().empty() ||
         (value.as<Elementwise>() && value.inputs().size() == 1 &&
          value.input(0).as<GenerateShape>());
}

/// Whether it is computed in the kernel that wants it, with its operands.
bool is_computed_in_passing(const Value& value) {
  if (const auto* reduce = value.as<Reduce>()) return reduce->axes.back() == value.rank() - 1;
  return is_free(value) || value.as<Elementwise>() || value.as<Interleave>() ||
         value.as<Gather>() || value.as<Fold>();
}

/// Those that combine only what is repeated, as a table of the distances between all pairs does.
/// They are larger than all that they are made from, and no slower to compute than to load.
std::unordered_set<const Node*> tables_among(const Values& sorted) {
  std::unordered_set<const Node*> tables;
  const auto is_table = [&](const Value& x) { return x.as<Expand>() || tables.contains(x.node()); };
  for (const Value& value : sorted) {
    const auto* elementwise = value.as<Elementwise>();
    if (elementwise && !is_transcendental(elementwise->op) &&
        std::ranges::all_of(value.inputs(), is_table)) {
      tables.insert(value.node());
    }
  }
  return tables;
}

}  // namespace

Graph hold_shared_values(const Graph& graph) {
  // The kernel that computes a value is named by the value that it stores. Null stands for several.
  std::unordered_map<const Node*, const void*> kernels;
  const auto want = [&](const Value& value, const void* kernel) {
    const auto [place, is_new] = kernels.try_emplace(value.node(), kernel);
    if (place->second != kernel) place->second = nullptr;
  };
  for (const Value& output : graph.outputs) want(output, &output);
  std::unordered_set<const Node*> inputs;
  for (const Value& input : graph.inputs) inputs.insert(input.node());

  std::unordered_set<const Node*> shared;
  const Values sorted = graph.sorted();
  const std::unordered_set<const Node*> tables = tables_among(sorted);
  for (const Value& value : std::views::reverse(sorted)) {
    if (inputs.contains(value.node())) continue;
    const void* kernel = kernels[value.node()];
    if (!kernel && !is_free(value) && !tables.contains(value.node()) &&
        (is_computed_in_passing(value) || value.as<Reduce>())) {
      shared.insert(value.node());
      kernel = value.node();
    }
    // Sibling reductions share a pass, as do the operands of a check.
    const bool has_one_pass = value.as<Reduce>() || value.as<Check>();
    for (const Value& operand : value.inputs()) {
      const void* own = has_one_pass ? static_cast<const void*>(value.node()) : &operand;
      want(operand, is_computed_in_passing(value) ? kernel : own);
    }
  }
  return rewrite(graph, [&](const Value& value, Values operands) {
    const Value same_value = with_inputs(value, std::move(operands));
    return shared.contains(value.node()) ? prim::materialize(same_value) : same_value;
  });
}

}  // namespace proa
