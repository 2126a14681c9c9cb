#include "graph/rewrite.h"

#include <algorithm>

#include "graph/primitives.h"
#include "graph/queries.h"

namespace proa {

namespace {

Graph rewrite_onto(const Graph& graph, const Values& inputs,
                   const std::function<Value(const Value&, Values)>& rule) {
  GraphScope scope;
  std::unordered_map<const Node*, Value> replacements;
  for (size_t index = 0; index < inputs.size(); ++index)
    replacements.emplace(graph.inputs[index].node(), inputs[index]);
  const auto replaced = [&](Values values) {
    for (Value& value : values) value = replacements.at(value.node());
    return values;
  };
  for (const Value& value : graph.sorted()) {
    if (replacements.contains(value.node())) continue;
    scope.origin = value.origin();
    replacements.emplace(value.node(), rule(value, replaced(value.inputs())));
  }
  return {inputs, replaced(graph.outputs), replaced(graph.effects)};
}

}  // namespace

Graph rewrite(const Graph& graph, const std::function<Value(const Value&, Values)>& rule) {
  return rewrite_onto(graph, graph.inputs, rule);
}

Graph with_plain_inputs(const Graph& graph) {
  Values inputs;
  for (const Value& input : graph.inputs)
    inputs.push_back(input.as<Input>() ? input : prim::input(input.type()));
  return std::ranges::equal(inputs, graph.inputs, &Value::is)
             ? graph
             : rewrite_onto(graph, inputs, with_inputs);
}

bool can_inline(const Value& value) {
  return is_one_of<Input, Constant, GenerateShape, Iota, Elementwise, Reshape, Permute, Expand,
                   Slice, Pad, Interleave, AsReal, AsComplex, Detach, CustomGradient>(value);
}

Values inlined(const Graph& graph, const Values& inputs,
               const std::function<Dim(const Dim&)>& resize) {
  const auto resized = [&](Dims sizes) {
    std::ranges::transform(sizes, sizes.begin(), resize);
    return sizes;
  };
  const auto rule = [&](const Value& value, Values operands) -> Value {
    if (const auto* p = value.as<GenerateShape>())
      return make<GenerateShape>({}, resized(p->sizes), p->shape);
    if (const auto* p = value.as<Iota>()) return make<Iota>({}, resize(p->size));
    if (const auto* p = value.as<Expand>()) return make<Expand>(operands, resized(p->shape));
    if (const auto* p = value.as<Reshape>())
      return make<Reshape>(operands, resized(p->shape), p->groups);
    if (const auto* p = value.as<Pad>())
      return make<Pad>(operands, resized(p->before), resized(p->after), p->fill);
    if (!value.as<Slice>()) return with_inputs(value, std::move(operands));
    std::vector<Range> ranges;
    for (const auto& [start, count, step] : value.as<Slice>()->ranges) {
      ranges.push_back({resize(start), resize(count), resize(step)});
    }
    return make<Slice>(operands, std::move(ranges));
  };
  return rewrite_onto(graph, inputs, rule).outputs;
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
