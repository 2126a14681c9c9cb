// Where the symbols of a traced segment come from, and when the trace serves other inputs.
#pragma once

#include <map>

#include "graph/evaluate.h"

namespace proa::program {

/// The most elements of a tensor that the host computes with.
inline constexpr int64_t kMostHostElements = 64;

/// What the host may know of a tensor while it decides what to run.
struct TensorFacts {
  DType dtype{};
  Ints shape;
  /// The axes in memory, outermost first. Empty stands for row-major.
  Ints order;
  /// The sizes that are expected to stay, with -1 for the others. Empty if none is.
  Ints expected;
  /// Its place among the program's parameters, or -1.
  int parameter = -1;
  /// Gives them in the host's memory. Empty for a large parameter, which may be held in another
  /// form.
  std::function<const std::byte*()> elements;

  bool is_expected(size_t axis) const {
    return expected.size() == shape.size() && expected[axis] == shape[axis];
  }
  Array array() const;
};

/// A few numbers that the host computes from sizes and from small inputs.
struct HostGraph {
  Graph graph;
  /// For each of the graph's inputs, its place among the segment's.
  std::vector<int> inputs;

  Array evaluate(std::span<const TensorFacts* const> tensors, Ints& symbols) const;
};

struct SizeRules {
  struct Axis {
    int input, axis;
  };
  struct Rule {
    std::variant<Axis, Dim, HostGraph> source;
    /// For each number that the source gives: a constant that it must equal, or else a symbol, or
    /// minus one, that takes its value.
    Dims sizes;
    /// How many of the guards it counts on.
    size_t guards_before;
  };

  std::vector<Rule> rules;
  std::vector<Condition> guards;
  size_t symbol_count = 0;

  /// The value of each symbol for these inputs, unless the trace does not serve them.
  std::optional<Ints> symbols_for(std::span<const TensorFacts* const> inputs) const;
  /// For each symbol. `names` has one for each input.
  std::vector<std::string> meanings(const std::vector<std::string>& names) const;
};

/// Hands out the sizes of a trace, and notes the rule for each. A segment is traced in rounds, and
/// what one round finds to be equal is the same expression in the next.
class SizeRecorder {
 public:
  SizeRecorder();

  /// A constant if it is `fixed`.
  Dim axis(SizeRules::Axis axis, int64_t today, bool fixed);
  /// The elements of an integer graph's output. If they are `fixed`, the trace serves no others.
  Dims elements(HostGraph graph, const Array& today, bool fixed);

  /// Whether this round has found sizes to be equal, so that another would make a better graph.
  bool unify();
  SizeRules finish() &&;

  const SizeScope& scope() const { return scope_; }

 private:
  Dim name(const Dim& compound);
  Dims remembered(const std::string& key, const std::function<SizeRules::Rule()>& make);

  SizeScope scope_;
  std::vector<SizeRules::Rule> rules_;
  std::map<std::string, Dims> known_;
  std::vector<std::optional<Dim>> forced_;
};

}  // namespace proa::program
