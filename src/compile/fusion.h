// Finds the elementwise work that a contraction can do as it stores its sums.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "compile/epilogue.h"
#include "graph/graph.h"

namespace proa {

struct FusedProduct {
  Value product;
  Epilogue epilogue;
  /// For each of the epilogue's. A scalar or a column is given before it is expanded.
  Values operands;
  Origins origins;
};

struct Fusions {
  /// By the value that is stored.
  std::unordered_map<const Node*, FusedProduct> products;
  /// The values that never leave the registers.
  std::unordered_set<const Node*> inner;
};

/// `computed` lists a graph's values but its inputs, each after its operands. `lies_like` says
/// whether a value is in memory anyway, with its axes in the order of a product's; it may ask
/// `fusions`, which grows as the search goes.
void find_fusions(const Values& computed, const std::unordered_map<const Node*, int>& uses,
                  const std::function<bool(const Value& value, const Value& product)>& lies_like,
                  Fusions& fusions);

}  // namespace proa
