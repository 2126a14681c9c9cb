// How a loop nest is mapped onto vectors.
#pragma once

#include "compile/loop_nest.h"

namespace proa::cpu {

inline constexpr int kNoLoop = -1;

/// How an index changes from one iteration of a loop to the next.
struct Stride {
  /// Whether it changes by the same amount each time.
  bool is_regular;
  /// That amount, if the code holds it as a number.
  std::optional<int64_t> known;
};

struct NestSchedule {
  explicit NestSchedule(const LoopNest& scheduled);

  bool varies_with(ExprId id, int loop) const;
  Stride stride(ExprId index, int loop) const;
  std::optional<int64_t> known_extent(int loop) const;
  /// Whether lanes can take separate iterations of the loop.
  bool can_vectorize(int loop) const;
  /// Parts of a parallel loop are multiples of this many iterations.
  int64_t granule(int loop) const;

  const LoopNest& nest;
  std::vector<std::vector<int>> varied;
  int lanes;
  /// The nest's loops as they run, outermost first.
  std::vector<int> order;
  int vector_loop = kNoLoop;
  /// An innermost loop of two, as over a complex number's parts. It is unrolled inside the vector
  /// loop, and its stores are interleaved.
  int pair_loop = kNoLoop;
  /// The loop along which the `transposed` loads are contiguous, though the stores are not. It and
  /// the vector loop go in square tiles, which those loads turn over in registers.
  int tile_loop = kNoLoop;
  std::vector<ExprId> transposed;
  /// The Scan, if there is one.
  std::optional<ExprId> scan;

 private:
  void choose_tiles();
};

}  // namespace proa::cpu
