// Makes one graph from another, value by value.
#pragma once

#include <unordered_map>

#include "graph/graph.h"

namespace proa {

/// `rule` gets each value but the graph's inputs, with the replacements of its own inputs, and
/// gives its replacement. What it makes has the value's origin.
Graph rewrite(const Graph& graph, const std::function<Value(const Value&, Values)>& rule);

/// The value's primitive on these inputs.
Value with_inputs(const Value& value, Values inputs);

/// The same graph, in which nothing can be seen of what made an input.
Graph with_plain_inputs(const Graph& graph);

/// Whether each element of the value is a function of a few of its operands' elements.
bool can_inline(const Value& value);
/// The outputs of a graph of such values, computed from `inputs`, with each size replaced.
Values inlined(const Graph& graph, const Values& inputs,
               const std::function<Dim(const Dim&)>& resize);

/// `x`, put through the reverse of the Reshape that made `reshape`.
Value reshaped_back(const Value& x, const Value& reshape);

/// How often each value is an operand or an output.
std::unordered_map<const Node*, int> count_uses(const Graph& graph);

}  // namespace proa
