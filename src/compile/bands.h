// Finds parts of a graph that are better computed block by block, from start to end.
//
// One thread takes a block through all of its steps. What lies between them is then never stored
// whole, stays in that core's caches, and needs no barrier.
#pragma once

#include "compile/plan.h"
#include "graph/graph.h"

namespace proa {

/// A batched product with at least so many rows, and at most so many terms, sums in an order that
/// does not depend on how many rows and matrices it has. A band of it then changes no bit.
inline constexpr int64_t kLeastBandRows = 16, kMostBandTerms = 1 << 16;

/// The one output of `body`, whose inputs are this primitive's. Only the planner meets it.
struct Band final : Primitive {
  Graph body;
  /// Those of the output along which blocks are independent, outermost first.
  Ints axes;
  /// How many positions along all of those together make a good block.
  Dim block;
  /// Whether the body may hold attention that has no band yet.
  bool is_network = false;

  std::string describe() const override;
  Type infer(const Values& inputs) const override;
  bool passes_gradient(size_t /*input*/) const override { return false; }
  Values gradient(const Value& /*out*/, const Value& /*grad*/) const override { return {}; }
};

/// A batched product, work on its rows, and a product of that: for each matrix and block of rows.
/// The last may be several products and numbers, in a concat, whose blocks follow its outer axes.
Graph with_attention_bands(const Graph& graph, Machine machine);
/// A network that leads to an output: for each block of its batch.
Graph with_batch_bands(const Graph& graph);

}  // namespace proa
