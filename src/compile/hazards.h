// Finds steps that read an input after it has been overwritten.
#pragma once

#include <set>

#include "compile/plan.h"

namespace proa {

class Hazards {
 public:
  explicit Hazards(int input_count) : input_count_(input_count) {}

  // Each step in turn. Every read of an input means to see its old value, except the load of a nest
  // that `accumulates`.
  void add(const LoopNest& nest, bool accumulates);
  void add(const Call& call);
  /// A write that no step shows.
  void write(int buffer);
  /// A need for the old value that no step shows.
  void read(int buffer);

  std::optional<int> first_hazard() const { return first_hazard_; }

 private:
  int input_count_;
  std::set<int> overwritten_;
  std::optional<int> first_hazard_;
};

}  // namespace proa
