// The most that a model file may ask of the readers. docs/model-files.md lists these.
#pragma once

#include <cstdint>

namespace proa::model {

inline constexpr int64_t kLargestProgram = int64_t{256} << 20;
/// Of `if` and `while`.
inline constexpr int kDeepestBlock = 64;
/// A block takes six levels.
inline constexpr int kDeepestJson = 512;
/// Operands of all ops together, counting each item of a list each time that the list is read.
inline constexpr int64_t kMostOperands = int64_t{1} << 23;

}  // namespace proa::model
