// Results that are copies to their users, but lie in the buffer of an input.
//
// A repetition holds each element once, with a stride of zero. A concat that keeps growing takes
// the spare bytes after its first part. Whoever writes to a shared buffer copies it first, as ever.
#pragma once

#include "run/binding.h"

namespace proa {

/// Makes the call's only output Repeated or Appended, if it can be either. It may ask for an input
/// to be reordered instead.
void share_input_buffer(Binding& binding, const std::vector<InputFacts>& inputs);

/// The axes of an Appended output, outermost first.
Ints order_of_growth(const Value& concat);

/// An input in which each position along one axis comes several times in a row, as the heads of
/// keys that several queries share. Strides cannot say that.
struct Grouped {
  /// Null unless the input is such.
  static std::optional<Grouped> of(const InputFacts& input);

  int axis;
  int64_t repeats;
  /// In the buffer, without the repeats.
  Placement once;
};

/// The graph for an `input` that is given without its repeats, if only products read it, each as a
/// batch of second operands.
std::optional<Graph> reading_once(const Graph& graph, size_t input, const Grouped& grouped);

}  // namespace proa
