// How a loop nest is mapped onto vectors.
#pragma once

#include <map>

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
  bool can_vectorize(int loop) const { return !nest.loops[loop].ordered && has_lanes(loop); }
  /// The lanes of the loop's main part: twice as many where one vector would wait for its own
  /// results, or where the elements are narrow.
  int widest_lanes(int loop) const;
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
  /// the vector loop go in blocks, which those loads turn over.
  int tile_loop = kNoLoop;
  std::vector<ExprId> transposed;
  /// The Scan, if there is one.
  std::optional<ExprId> scan;
  /// Loads that walk through a packed array, and so know what they will need next.
  std::vector<ExprId> streams;
  /// The load of whole rows that data picks, as an embedding's, if there is just one.
  std::optional<ExprId> picked_rows;
  /// The comparisons of indices that guard loads, and fail only near the edges, as padding's do.
  /// Vectors that pass them all run a copy of the body without them.
  std::vector<ExprId> edge_tests;

  /// For a scatter along the innermost loop: its places and updates, which vectors compute before
  /// the updates are made in turn.
  std::vector<ExprId> staged;
  /// The sides of selects that are worth a branch, to skip them when no lane chooses them. Each has
  /// the expressions that it shares with the rest, which must come before that branch.
  std::map<ExprId, std::vector<ExprId>> costly_sides;

  /// The last reduction over the row that the vector loop then stores. It finds the row in the
  /// cache, so it has time to fetch the next one.
  int last_pass = kNoLoop;
  /// A costly value that the last pass leaves where the row will go, to be read back from there.
  struct Stash {
    ExprId in_pass, in_row;
    const Store* store;
  };
  std::optional<Stash> stash;

  /// Whether the expression is arithmetic on counters and sizes, too small to overflow.
  bool is_index(ExprId id) const;
  bool is_loaded(int slot) const;
  /// Whether the condition follows from the edge tests.
  bool holds_inside(ExprId id) const;

 private:
  bool has_lanes(int loop) const;
  void choose_staged();
  void choose_tiles();
  void choose_loops();
  void find_streams();
  void find_edge_tests();
  void find_costly_sides();
  void find_last_pass();
  void choose_stash();
};

}  // namespace proa::cpu
