#include "graph/rewrite.h"

#include <algorithm>

#include "graph/primitives.h"
#include "graph/queries.h"

namespace proa {

Graph rewrite(const Graph& graph, const std::function<Value(const Value&, Values)>& rule) {
  GraphScope scope;
  std::unordered_map<const Node*, Value> replacements;
  for (const Value& input : graph.inputs) replacements.emplace(input.node(), input);
  const auto replaced = [&](Values values) {
    for (Value& value : values) value = replacements.at(value.node());
    return values;
  };
  for (const Value& value : graph.sorted()) {
    if (replacements.contains(value.node())) continue;
    scope.origin = value.origin();
    replacements.emplace(value.node(), rule(value, replaced(value.inputs())));
  }
  return {graph.inputs, replaced(graph.outputs), replaced(graph.effects)};
}

Value with_inputs(const Value& value, Values inputs) {
  const bool is_same = std::ranges::equal(inputs, value.inputs(), &Value::is);
  return is_same ? value : Value(value.shared_primitive(), std::move(inputs));
}

Value reshaped_back(const Value& x, const Value& reshape) {
  auto groups = reshape.as<Reshape>()->groups;
  for (auto& group : groups) std::swap(group.from, group.to);
  return make<Reshape>({x}, reshape.input(0).shape(), std::move(groups));
}

std::unordered_map<const Node*, int> count_uses(const Graph& graph) {
  std::unordered_map<const Node*, int> uses;
  for (const Value& input : graph.inputs) uses.emplace(input.node(), 0);
  for (const Value& value : graph.sorted()) {
    // An input may have operands, which are no part of the graph.
    if (!uses.emplace(value.node(), 0).second) continue;
    for (const Value& operand : operands_of(value)) ++uses[operand.node()];
  }
  for (const Value& output : graph.outputs) ++uses[output.node()];
  return uses;
}

}  // namespace proa
