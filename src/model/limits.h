// The most that a model file may ask of the readers. docs/model-files.md lists these.
#pragma once

#include "core/error.h"

namespace proa::model {

inline constexpr int64_t kLargestProgram = int64_t{256} << 20;
/// Of `if` and `while`.
inline constexpr int kDeepestBlock = 64;
/// A block takes six levels.
inline constexpr int kDeepestJson = 512;
/// In one list of a file. Also the operands of a PIR program, counting a list's at each use, and
/// the blocks, variables and ops of a `.pdmodel`.
inline constexpr int64_t kMostItems = int64_t{1} << 23;

inline void check_item_count(size_t count) {
  if (count > kMostItems) fail(ErrorKind::Value, "it lists more than {} items", kMostItems);
}

}  // namespace proa::model
