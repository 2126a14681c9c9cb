// Bindings: a trace, made ready for inputs of exact sizes and strides.
#pragma once

#include "run/executable.h"
#include "run/trace.h"

namespace proa {

/// A trace, planned for some layouts and for all sizes.
struct Planned {
  /// The part that the call can take in a chain of a window.
  enum class Role : uint8_t { Immediate, Leader, Follower };

  /// No two ever have the same.
  int64_t id;
  Graph graph;
  int symbol_count;
  std::vector<Layout> layouts;
  Role role;
  /// For each input.
  std::vector<std::shared_ptr<Weight>> weights;
  std::shared_ptr<const Executable> executable;
};

struct Binding : Counted {
  struct Input {
    /// Whether a kernel reads or writes it.
    bool used = false;
    bool written = false;
    /// From its offset in the storage to its offset in the buffer.
    int64_t shift = 0;
  };

  struct Output {
    enum class Kind : uint8_t {
      Computed,   ///< The executable's output number `source`, in a new buffer.
      InPlace,    ///< Written over input `source`.
      Unchanged,  ///< Input `source` itself, which the op might have updated.
      View,       ///< Of input `source`, `offset` bytes after its first element.
      Copy,       ///< The values of input `source`.
      Repeated,   ///< Over the buffer of the first input, which it repeats.
      Appended,   ///< The first input, and after it the executable's output.
    };
    /// Takes the shape and axis order of a computed output from the plan.
    void describe(const View& view, IntSpan symbols);

    Kind kind = Kind::Computed;
    int source = 0;
    int64_t offset = 0;
    Geometry geometry{};
    /// Of a computed output's storage.
    int64_t bytes = 0;
    Ref<Permutation> permutation;
    bool has_grown = false;
  };

  /// An input whose storage must first take an axis order; row-major if `order` is empty.
  struct Reorder {
    int input;
    Ints order;
  };

  /// See run/shared_results.h.
  bool shares_buffer() const {
    return !outputs.empty() && outputs[0].kind >= Output::Kind::Repeated;
  }

  /// No two ever have the same.
  int64_t id = 0;
  Ref<Instance> instance;
  Device* device = nullptr;
  /// If there are any, nothing else is filled in: the call reorders, and starts again.
  std::vector<Reorder> reorders;
  /// Likewise if it is not -1: the call leases that input as a weight, and looks again.
  int weight_input = -1;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  bool writes = false;
  /// Both are none if nothing is computed.
  std::shared_ptr<const Planned> planned;
  std::unique_ptr<const BoundExecutable> executable;
  size_t executable_outputs = 0;
};

/// Plans and compiles what no earlier call has.
Ref<Binding> bind_instance(Ref<Instance> instance, const std::vector<InputFacts>& inputs,
                           Device& device);

}  // namespace proa
