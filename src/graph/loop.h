// The loop primitive: a graph that runs a symbolic number of times.
#pragma once

#include "graph/graph.h"

namespace proa {

/// Its inputs are the first value of each thing carried, then the sequences, of which each turn
/// reads one item along axis 0, then the invariants. The body's inputs match them. The body's
/// outputs are the next value of each thing carried, then whatever else is to be stacked.
///
/// Its own value is only a handle: each output of the body gives one RecurrenceResult.
struct Recurrence final : Primitive {
  Graph body;
  Dim turns;
  /// Whether the last item is taken first. Results stay in the order of the items.
  bool reversed = false;
  size_t carried = 0, sequences = 0;

  std::string describe() const override;
  Type infer(const Values& inputs) const override;
  bool passes_gradient(size_t /*input*/) const override { return true; }
  Values gradient(const Value& out, const Value& grad) const override;

  /// The gradient rule, for all results at once: another loop, the other way. It reads the
  /// `results` that are defined, and computes the rest again.
  Values gradients(const Value& loop, const Values& results, const Values& grads,
                   std::vector<bool> wanted) const;

  /// In a history, the place of the value that item 0 reads, and of the one that it writes.
  int64_t before() const { return reversed ? 1 : 0; }
  int64_t after() const { return reversed ? 0 : 1; }
};

/// One output of the body at every turn, along a new axis 0. That of a carried value is its
/// history, which has the first value too: at the start, or at the end if the loop is reversed.
struct RecurrenceResult final : Primitive {
  explicit RecurrenceResult(size_t index) : index(index) {}
  size_t index;

  std::string describe() const override;
  Type infer(const Values& inputs) const override;
  bool passes_gradient(size_t /*input*/) const override { return true; }
  Values gradient(const Value& out, const Value& grad) const override;
};

namespace prim {

struct LoopResults {
  /// Each of the body's results at every turn, along a new axis 0, in the order of the items.
  Values stacked;
  /// Each carried value after the last turn.
  Values last;
};

/// Gives the next value of each thing carried, and then any other results. It may use any value
/// from outside, and `keep` its own, but it has no effects.
using LoopBody = std::function<Values(const Values& carried, const Values& items)>;

/// Runs `body` for each item along axis 0 of the `sequences`, of which there is at least one.
/// Nothing that is passed or returned is complex.
LoopResults loop(const Values& first, const Values& sequences, bool reversed, const LoopBody& body);

}  // namespace prim
}  // namespace proa
