// What a graph's kernels must give: the plain evaluation, and how far each element may be from it.
//
// Kernels may sum in another order, and compute exp and its kin to a few units in the last place.
// Those errors are carried through the rest of the graph, element by element. So all else is held
// to the exact bits, and an ill-conditioned element loosens no other's test.
#pragma once

#include "graph/evaluate.h"

namespace proa::fuzz {

struct Estimate {
  Array value;
  /// For each element: 0 if it is exact, infinity if it could be anything. None if all are exact.
  std::optional<Array> slack;

  double slack_at(size_t i) const { return slack ? slack->elements[i].real() : 0; }
  bool admits(size_t i, const Scalar& got) const;
};

/// One estimate for each output; nothing if a check or a size hangs on an inexact value.
std::optional<std::vector<Estimate>> estimate(const Graph& graph, const std::vector<Array>& inputs,
                                              Ints& symbols);

}  // namespace proa::fuzz
