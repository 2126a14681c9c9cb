// Traces: the graph of an op, or of its backward, for every call with one signature.
#pragma once

#include "graph/graph.h"
#include "run/op_call.h"

namespace proa {

struct Trace {
  /// No two traces ever have the same.
  int64_t id;
  std::string_view name;
  /// Its last outputs may be values that only backward reads.
  Graph graph;
  /// The call's sizes come first, then those from data.
  int symbol_count;
  bool has_data_sizes = false;
  /// Whether it is the backward of a trace that has them, at any remove.
  bool follows_data_sizes = false;
  std::vector<Condition> guards;
  std::vector<bool> inputs_read;

  /// For each output, the input that it replaces, or -1.
  std::vector<int> targets;
  /// For each result, the output that it is, or -1 for None.
  std::vector<int> results;
  ops::Results::Form form = ops::Results::Form::List;
  bool is_backward = false;
  /// Outputs alias the inputs where strides can express them.
  bool gives_views = false;
  bool keeps_lod = false;
  /// The op was called with `sparse=True`: the one input that needs a gradient is a table.
  bool is_lookup = false;

  /// For each input, whether it needs a gradient.
  std::vector<bool> wanted;
  bool any_wanted = false;
  /// For each output, whether it has a history.
  std::vector<bool> differentiable;
  bool any_differentiable = false;
  /// What backward reads, as positions among the inputs and then the outputs.
  std::vector<int> saved;
  /// Whether its first result follows element by element from those, as a norm's does.
  bool can_remake = false;
  bool is_elementwise = false;
};

/// A trace with the value of each symbol.
struct Instance : Counted {
  Instance(std::shared_ptr<const Trace> trace, Ints symbols)
      : trace(std::move(trace)), symbols(std::move(symbols)) {}

  std::shared_ptr<const Trace> trace;
  Ints symbols;
  /// Where the program made the call, while numbers are checked.
  std::string line;
};

/// All that the handling of a call may know of one input.
struct InputFacts {
  Placement placement;
  Ref<Permutation> permutation;
  bool is_number = false;
  bool wanted = false;
  /// Its storage may be given another axis order.
  bool takes_hints = false;
  /// It is as large as its storage, whose buffer another may share.
  bool is_whole = false;
  /// See Storage.
  bool has_grown = false;
  /// If it is taken as one. Its sizes, and those among the arguments, are then constants.
  std::shared_ptr<ParameterWeight> weight;
};

/// The words of a backward call are the forward's symbols, a flag for each forward output that has
/// a gradient, and one for each forward input that wants one. Its inputs are the saved values, then
/// those gradients. It has one result for each forward input.
void add_backward_words(OpCall& call, const Tensors& gradients, const std::vector<bool>& wanted);

/// With this word in place of the flags, and no gradients, the call gives the first result again.
inline constexpr OpCall::Token kRemake = OpCall::Token::None;

/// With this word after the flags, a lookup's backward gives ids and rows, or else nothing.
inline constexpr OpCall::Token kRows = OpCall::Token::List;

/// From the cache, or else traced now.
Ref<Instance> instance_for(const OpCall& call, IntSpan words,
                           const std::vector<InputFacts>& inputs);

/// How many traces the process has made.
int64_t traces_made();

}  // namespace proa
