#include "graph/graph.h"

#include <unordered_map>
#include <unordered_set>

#include "graph/primitives.h"

namespace proa {
namespace {

thread_local GraphScope* current_scope = nullptr;

std::unordered_set<const Node*> nodes_of(const Values& values) {
  std::unordered_set<const Node*> nodes;
  for (const Value& value : values) nodes.insert(value.node());
  return nodes;
}

}  // namespace

Values Graph::sorted() const {
  const auto cut = nodes_of(inputs);
  std::unordered_set<const Node*> seen;
  Values order;
  std::vector<std::pair<Value, size_t>> path;
  const auto enter = [&](const Value& value) {
    if (value.defined() && seen.insert(value.node()).second) path.emplace_back(value, 0);
  };
  for (const Values* roots : {&effects, &outputs}) {
    for (const Value& root : *roots) {
      for (enter(root); !path.empty();) {
        auto& [value, next] = path.back();
        if (next < value.inputs().size() && !cut.contains(value.node())) {
          enter(value.input(next++));
        } else {
          order.push_back(std::move(value));
          path.pop_back();
        }
      }
    }
  }
  return order;
}

std::vector<bool> Graph::inputs_read() const {
  auto needed = nodes_of(sorted());
  std::vector<bool> read;
  for (const Value& input : inputs) read.push_back(needed.erase(input.node()) > 0);
  return read;
}

void verify(const Graph& graph) {
  const auto cut = nodes_of(graph.inputs);
  for (const Value& value : graph.sorted()) {
    if (cut.contains(value.node())) continue;
    PROA_INVARIANT(!value.as<Input>(), "a value is not among the inputs of\n{}", to_text(graph));
    const Type type = value.primitive().infer(value.inputs());
    PROA_INVARIANT(type.dtype == value.dtype() && same(type.shape, value.shape()),
                   "{} has the wrong type in\n{}", value.primitive().describe(), to_text(graph));
  }
}

std::string to_text(const Graph& graph) {
  std::unordered_map<const Node*, size_t> numbers;
  const auto names = [&](const Values& values) {
    std::string text;
    for (const Value& value : values) {
      text += value.defined() ? format(" %{}", numbers.at(value.node())) : " none";
    }
    return text;
  };
  std::string text;
  const auto define = [&](const Value& value, const std::string& how) {
    text += format("%{}: {}{} = {}\n", numbers.size(), value.dtype(), spelling(value.shape()), how);
    numbers.emplace(value.node(), numbers.size());
  };
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    const Value& input = graph.inputs[index];
    if (input.defined() && !numbers.contains(input.node()))
      define(input, format("input {}", index));
  }
  for (const Value& value : graph.sorted()) {
    if (numbers.contains(value.node())) continue;
    define(value, value.primitive().describe() + names(value.inputs()));
  }
  return text + "return" + names(graph.outputs) + "\n";
}

GraphScope::GraphScope() : outer_(current_scope) { current_scope = this; }
GraphScope::~GraphScope() { current_scope = outer_; }

int GraphScope::current_origin() { return current_scope ? current_scope->origin : -1; }

GraphScope& GraphScope::current() {
  PROA_INVARIANT(current_scope != nullptr, "an effect is recorded outside a GraphScope");
  return *current_scope;
}

}  // namespace proa
