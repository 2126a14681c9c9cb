// Generates the function for a loop nest.
#pragma once

#include "device/cpu/nest_schedule.h"

namespace proa::cpu {

/// The function's pointers are the nest's slots. Its integers are, in order:
struct NestArguments {
  /// 0 if stores may bypass the caches, and otherwise 1.
  static constexpr int kMustCache = 0;
  /// The begin and the end of each loop of the nest, which only parallel loops read.
  static constexpr int begin(int loop) { return 1 + 2 * loop; }
  static constexpr int end(int loop) { return 2 + 2 * loop; }
  /// The nest's parameters.
  static constexpr int first_parameter(int depth) { return begin(depth); }
};

void emit_nest(const NestSchedule& schedule);

}  // namespace proa::cpu
