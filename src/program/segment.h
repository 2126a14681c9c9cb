// Segments: runs of a program's instructions, traced into one graph with symbolic sizes.
#pragma once

#include "program/liveness.h"
#include "program/size_rules.h"

namespace proa::program {

/// What the variables hold as a segment starts.
class Holdings {
 public:
  virtual ~Holdings() = default;
  /// How many items the variable has, if it is an array.
  virtual std::optional<int> length(Variable variable) const = 0;
  /// The variable's tensor, or with an `item` that of its array. Null if there is none.
  virtual const TensorFacts* tensor(Variable variable, int item) const = 0;
};

struct Segment {
  struct Source {
    Variable variable;
    /// Of an array, or else -1.
    int item;
    /// As it was traced, without its elements.
    TensorFacts facts;
  };

  /// The first instruction that it leaves out.
  size_t end;
  /// For the graph's first inputs. A key and a count for each of `draws` follow, as 0-d uint64.
  std::vector<Source> sources;
  int draws = 0;
  /// The arrays that it reads, and their lengths.
  std::vector<std::pair<Variable, int>> arrays;
  Graph graph;
  /// For the graph's outputs.
  Variables results;
  /// Variables that take what another held at the start.
  Assign copies;
  SizeRules sizes;
  /// Each shape subgraph: the place of its last instruction, and what it collapsed into.
  std::vector<std::pair<int, Dims>> generated_shapes;

  /// The value of each symbol, unless the trace does not serve these variables.
  std::optional<Ints> symbols_for(const Holdings& holdings) const;
};

/// Whether a segment can start with the instruction.
bool is_traceable(const Instruction& instruction);

/// Traces from `begin` until control flow, an array's access, a size that comes from data, or an
/// op that must read what a kernel computes.
Segment trace_segment(const Block& block, size_t begin, const Liveness& liveness,
                      const Holdings& holdings);

}  // namespace proa::program
