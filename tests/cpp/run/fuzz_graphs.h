// Random graphs of primitives, with symbolic sizes.
#pragma once

#include <random>

#include "graph/graph.h"

namespace proa::fuzz {

/// Draws that do not depend on the standard library's distributions.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  /// From `low` to `high`, both included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(bits() % static_cast<uint64_t>(high - low + 1));
  }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return one_of(std::vector(choices));
  }
  Ints permutation(int64_t count);

 private:
  std::mt19937_64 engine_;
};

struct RandomGraph {
  Graph graph;
  /// Values that the graph is valid for. It is for any others of at least 2 that pass the guards.
  Ints symbols;
  std::vector<Condition> guards;
};

/// From one to `most_steps` builders, and at times their gradient.
RandomGraph random_graph(Random& random, int64_t most_steps);

}  // namespace proa::fuzz
