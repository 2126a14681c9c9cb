// Rearranges a weight once, into the order in which a kernel reads it.
#pragma once

#include <span>

#include "device/cpu/contraction/arrays.h"
#include "device/cpu/contraction/conv_shape.h"

namespace proa::cpu {

/// Moves a box of elements from a weight to a form of it. Both sides count from the first element.
struct Move {
  struct Loop {
    int64_t count, from, to;
  };

  int64_t from = 0, to = 0;
  /// In any order.
  std::vector<Loop> loops;
};

/// The weight `arrays.b` as `elements` numbers, which are zero where no move puts one. No two moves
/// read the same element; if they read all, the form takes the place of the weight's own buffer.
/// Finding the form takes microseconds, so keep the answer with Site::kept. Any
/// encoding but Plain must hold the numbers exactly.
Start rearranged(const Arrays& arrays, DType dtype, int64_t elements, std::vector<Move> moves,
                 Encoding::Kind kind = Encoding::Plain);

/// The narrowest that holds each element of the weight `arrays.b` exactly.
Encoding::Kind narrowest_encoding(const Arrays& arrays);

/// `arrays.b` in a copy of the weight's buffer.
Start unchanged(const Arrays& arrays, DType dtype);

/// `arrays`, with a weight, if it has one, packed as [taps..., channels, groups * features].
Arrays with_dense_filter(Arrays arrays, const ConvShape& shape);

/// Tells which weights this thread began its next task with, the last time that it began one with
/// `these`. A model takes its weights in the same order at each run, and a wrong guess only wastes
/// a prefetch.
std::span<const std::byte> weights_that_followed(std::span<const std::byte> these);

}  // namespace proa::cpu
