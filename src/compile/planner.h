// Decides which values are held in memory, and where, and emits the steps that compute them.
//
// It works on demand. Asking for a value in memory emits its step, after those of whatever that
// step had to ask for. Everything else is computed inside the kernels that use it.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "compile/fusion.h"
#include "compile/hazards.h"

namespace proa {

/// A view to write to, and its order of axes in memory, which a kernel's loops follow.
struct Place {
  View view;
  Ints order;
};

/// A value and where it is to go.
struct Write {
  Value value;
  Place place;
};

/// One of a graph's inputs. The view's buffer is ignored: each input has its own.
struct Given {
  View view;
  /// See compile/axis_order.h.
  Ints preference;
  bool is_fixed = false;
  bool is_number = false;
};

class Planner {
 public:
  /// The `staged` inputs are overwritten only at the end, from a copy.
  Planner(const Graph& graph, int symbol_count, const std::vector<Given>& inputs,
          std::set<int> staged, Machine machine);

  Plan plan(const std::vector<Destination>& destinations);
  /// After `plan`: an input that it overwrote too early, and that must be staged.
  std::optional<int> overwritten_too_early() const { return hazards_.first_hazard(); }

  // For the kernels that are being lowered.

  /// The value in memory, if it is there or must be, or strides can express it in what is.
  std::optional<View> view_of(const Value& value);
  View hold(const Value& value);
  View hold_packed(const Value& value, const Ints& order);
  bool is_held(const Value& value) const { return held_.contains(value.node()); }
  /// Whether the value is in memory or must be, so that no kernel computes it in passing.
  bool is_stored(const Value& value) const;
  Ints order_of(const Value& value) const;
  /// A reduction's results for blocks of its elements, along a new first axis.
  View partial_results(const Value& reduction);

  Machine machine() const { return machine_; }
  int first_counter() const { return symbol_count_; }
  Place allocate(const Type& type, const Ints& order);
  /// A nest that `accumulates` loads what it is about to store over, as it stands by then.
  void emit(LoopNest nest, bool accumulates = false);
  void note_read(int buffer) { hazards_.read(buffer); }

 private:
  struct Output {
    Write write;
    /// Whether later steps may read the value from there.
    bool is_readable;
    bool is_done = false;
  };

  Ints preference(const Value& value) const;
  int uses(const Value& value) const;
  Place place_output(const Value& value, const Destination& destination);
  /// In one kernel, as far as they fit one.
  void hold_together(const Values& values);
  void run_effects();
  void write_outputs();
  /// Moves the write down through the reshapes and permutes at the top of the value.
  /// It stops at a store that others share, unless they can read it from an output.
  Write peeled(Write write, bool is_output = false);
  void write(const Value& value, const Place& place);
  void compute(const Value& value, const Place& place);
  void write_parts(const Value& concat, const Place& place);
  void write_pieces(const Value& value, const Place& place);
  /// Whether several values use it, and it is a stored value or a move of one.
  bool is_shared_store(const Value& value) const;
  /// Whether it alone reads a product that is still to come, and could be no view of that.
  bool is_better_written_through(const Value& move) const;
  Values siblings_of(const Value& reduction) const;
  Output* output_for(const Value& value);
  /// `view`, which holds `value`; or a copy, if that is a number that the device cannot address.
  View addressable(const Value& value, View view);

  // In calls.cpp.

  static bool is_call(const Value& value);
  void call(const Value& value, const Place& place);
  Ints order_of_filter(const Value& convolution) const;
  /// Adds the product's next operand to the step.
  void add_operand(const Value& product, const Ints& order, Call& step);
  /// Adds the second as a weight, if it is one.
  bool add_weight(const Value& product, Call& step);
  bool is_weight(const Value& operand, const Value& product);
  /// The second's view as `dtype`, if it is computed from one fixed input. It sets the recipe.
  std::optional<View> derived_weight(const Value& product, DType dtype, Call& step);
  void emit(Call call);
  /// For a Check or a ReadSize.
  Call effect_step(const Value& effect);

  // In nesting.cpp.

  Given given(const Value& value);
  /// Its last links are those that are `written`.
  void emit(Nested nested, size_t written);
  void run_band(const Value& band, const Place& place);
  /// Leaves all of its results held.
  void run_loop(const Value& loop);

  const Graph& graph_;
  Values sorted_;
  int symbol_count_;
  std::set<int> staged_;
  Machine machine_;
  std::unordered_map<const Node*, int> uses_;
  /// Of each reduction, in `sorted_`.
  std::unordered_map<const Node*, size_t> reduction_places_;
  Plan plan_;
  std::vector<Place> inputs_;
  std::vector<bool> fixed_;
  std::unordered_set<const Node*> fixed_values_;

  std::unordered_map<const Node*, Ints> preferences_;
  Fusions fusions_;
  std::unordered_map<const Node*, View> held_;
  std::map<std::pair<const Node*, Ints>, View> repacked_;
  std::unordered_map<const Node*, View> partial_results_;
  std::vector<Output> outputs_;
  int sizes_to_read_ = 0;
  /// Values made while planning. Their addresses are keys, so they must last.
  Values made_;
  Hazards hazards_;
};

}  // namespace proa
