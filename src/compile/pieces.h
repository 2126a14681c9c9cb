// A graph for one block of a result, from the graph for all of it.
#pragma once

#include "graph/graph.h"

namespace proa {

/// How one of the counts that a result is cut by runs through some value.
struct Cut {
  /// None if every block reads the same.
  std::optional<int64_t> axis;
  /// How many positions along the axis go with each one that is counted.
  Dim unit = 1;
};
/// One for each count.
using Cuts = std::vector<Cut>;

Cuts cuts_along(const Ints& axes);
bool same(const Cuts& a, const Cuts& b);
bool is_cut(const Cuts& cuts);

/// The cuts of each operand, if a block of the value needs only such a block of each.
std::optional<std::vector<Cuts>> operand_cuts(const Value& value, const Cuts& cuts);

struct Piece {
  /// Which input of the whole graph an input is a block of.
  struct Source {
    size_t input;
    Cuts cuts;
  };

  Graph graph;
  std::vector<Source> sources;
};

/// The graph for `counts` of each of the outputs' `axes`, if blocks do not depend on each other.
std::optional<Piece> piece_of(const Graph& whole, const Ints& axes, const Dims& counts);

}  // namespace proa
