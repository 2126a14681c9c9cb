// The two ways to write an op's call, whose variables are the writer's values.
#pragma once

#include "graph/graph.h"
#include "graph/prim.h"
#include "model/export/pir_writer.h"
#include "ops/matrices/lapack.h"
#include "run/result_types.h"

namespace proa::model {

/// As the op that Paddle would save, or a few of them. Writes nothing unless it gives the results.
std::optional<Variables> write_saved(PirWriter& pir, const program::Apply& call,
                                     const ResultTypes& types);

/// As its primitives. Gives the call's results, with kUnused for None, and then its updates.
Variables write_traced(PirWriter& pir, const program::Apply& call, const ResultTypes& types);

/// Writes the primitives of a graph, each when it is first asked for.
class PrimitiveWriter {
 public:
  /// `input` gives one of the graph's by its place, and `symbol` gives a free size as a 0-d int64.
  PrimitiveWriter(PirWriter& pir, const Graph& graph, std::function<Variable(size_t)> input,
                  std::function<Variable(int)> symbol);

  Variable exact(const Value& value);
  Variable size(const Dim& size);
  /// Those of the graph's checks that can fail when it runs.
  void write_checks();

 private:
  /// A value that broadcasts to another.
  struct Loose {
    /// Keeps the key's address from being used again.
    Value of;
    Variable variable;
    Shape shape;
  };

  Loose loose(const Value& value);
  Loose elementwise(const Value& value);
  Variable whole(const Value& value);
  Variable sliced(const Value& value);
  Variable suppressed(const Value& value);
  Value factored(const Value& value, ops::Routine routine);
  Variable looped(const Value& result, bool only_last);
  /// A value that stands for what has been written.
  Value standing_for(Variable x, const Type& type);
  Variable atom(const Dim::Atom& atom);
  /// `x`, which holds `size`, with 1 in place of 0.
  Variable divisor(Variable x, const Dim& size);
  Item sizes(const Dims& sizes);
  Variable reshaped(Variable x, const Type& type);

  PirWriter& pir_;
  const Graph& graph_;
  std::function<Variable(size_t)> input_;
  std::function<Variable(int)> symbol_;
  std::map<const Node*, Loose> loose_;
  std::map<const Node*, Variable> expanded_;
  std::map<std::string, Variable> sizes_;
};

}  // namespace proa::model
