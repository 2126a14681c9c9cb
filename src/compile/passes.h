// What is done to a graph of many ops before it is planned. None of it guards.
#pragma once

#include <unordered_set>

#include "graph/graph.h"

namespace proa {

/// Drops what only gradients need, computes equal values once, and moves elementwise work to where
/// there is least of it, or where a contraction can take it on. No bit of a result changes.
Graph simplify(const Graph& graph);

/// The values that follow from fixed inputs alone, and have constant sizes.
std::unordered_set<const Node*> fixed_values(const Graph& graph,
                                             const std::vector<bool>& fixed_inputs);

/// Joins each run of multiplications and additions by constants that follows a contraction into one
/// multiply-add: a bias, a batch norm and a scale cost one instruction. The rounding changes.
/// `fixed` says for each input whether it is the same at every run.
/// A run ends where its scale would not be finite: x * inf + b * inf is not (x + b) / 0.
Graph fold_affine_maps(const Graph& graph, const std::vector<bool>& fixed,
                       const std::function<bool(const Value&)>& is_finite);

/// Lays each table of constants out like what it is added to, such as attention's bias for each
/// pair of places. It would otherwise be read across memory, or impose its order on the result.
Graph arrange_constants(const Graph& graph, const std::vector<bool>& fixed);

/// Cuts the graph at the values that follow from fixed inputs alone, which become its last inputs.
/// What only moves elements is left in, since strides do that for nothing.
Graph cut_at_constants(const Graph& graph, const std::vector<bool>& fixed);

/// Holds in memory what several kernels would otherwise each compute.
Graph hold_shared_values(const Graph& graph);

}  // namespace proa
