// How fast this machine can go, measured with generated code on the thread pool.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace proa::model {

/// The least time that some work can take, and what sets it: "FMA", or a level of memory.
struct Limit {
  double seconds = 0;
  std::string bound;
};

/// All figures are for all threads together.
struct Machine {
  struct Level {
    std::string name;
    int64_t capacity;
    double bytes_per_second;
  };

  /// Takes a fraction of a second.
  static Machine measure();

  Limit limit(double flops, double bytes) const;

  std::string target;
  int threads;
  /// In float32.
  double flops_per_second;
  /// The last is main memory.
  std::vector<Level> levels;
};

/// A steady clock.
double seconds_now();

}  // namespace proa::model
