// Graphs: what is computed between chosen inputs and outputs.
#pragma once

#include "graph/value.h"

namespace proa {

/// Any value can be an input: the graph is cut there, and what made that value is not part of it.
/// That is how a backward graph reads the forward pass's results. Where one value is listed twice,
/// the first place counts.
struct Graph {
  Values inputs;
  Values outputs;
  Values effects;

  /// Every value that the effects and outputs need, each after its operands.
  Values sorted() const;
  /// For each input, whether its elements are read.
  std::vector<bool> inputs_read() const;
};

/// Checks that all values are reached from the inputs, and that each has its shape rule's type.
void verify(const Graph& graph);
std::string to_text(const Graph& graph);

/// Collects what builders record on the side while a graph is made. The newest on a thread counts.
class GraphScope {
 public:
  GraphScope();
  ~GraphScope();
  GraphScope(const GraphScope&) = delete;
  GraphScope& operator=(const GraphScope&) = delete;

  static GraphScope& current();
  static int current_origin();

  /// Which instruction of a program the new values are for.
  int origin = -1;
  /// If set, it is asked for each size from data, which the host may know already.
  std::function<std::optional<Dim>(const Value& count)> known_size;
  Values effects;
  /// What prim::keep was given. A caller that records gradients makes these extra outputs.
  Values kept;

 private:
  GraphScope* outer_;
};

}  // namespace proa
