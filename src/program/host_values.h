// Shape subgraphs: the small values of a trace that the host knows before any kernel runs.
#pragma once

#include <unordered_map>

#include "program/size_rules.h"

namespace proa::program {

class HostValues {
 public:
  /// What a value follows from. Each takes in those before it.
  enum class Basis : uint8_t { Constants, Sizes, Inputs, Kernels };

  /// `tensors` are the segment's inputs, and may grow.
  HostValues(SizeRecorder& sizes, const std::vector<const TensorFacts*>& tensors)
      : sizes_(sizes), tensors_(tensors) {}

  /// An input that is `read` is known to the host whatever its size.
  void add_input(const Value& value, int input, bool read);
  Basis basis(const Value& value);

  // These take a value whose basis is not Kernels.

  /// Its elements, truncated to integers.
  Dims sizes(const Value& value);
  /// Its elements today, for which alone the trace is kept.
  std::vector<Scalar> numbers(const Value& value);

 private:
  struct Known {
    /// Keeps the key's address from being used again.
    Value value;
    Basis basis;
    int input = -1;
    /// Its elements as expressions, if they are whole numbers that have any.
    std::optional<Dims> sizes;
  };

  Known classify(const Value& value);
  std::optional<Dims> expressions(const Value& value);
  HostGraph graph_of(const Value& value) const;
  Array today(const HostGraph& graph) const;

  SizeRecorder& sizes_;
  const std::vector<const TensorFacts*>& tensors_;
  std::unordered_map<const Node*, Known> known_;
};

}  // namespace proa::program
