// How the threads of a grid share a loop nest. docs/grid-kernels.md tells it in full.
//
// The outermost loops number the rows, of which a map has one. A team of threads in one group
// reduces or scans each row. The loops inside a row are cut into items, which its threads share.
#pragma once

#include "compile/loop_nest.h"

namespace proa::grid {

inline constexpr int kNoLoop = -1;
inline constexpr int kGroupShift = 8, kGroupSize = 1 << kGroupShift;
/// A thread reduces this many neighbours in a row, however it loads them.
inline constexpr int kChunk = 8;

/// Elements that one thread computes side by side: `count` positions along `loop`, each with all
/// `members` of a very short loop inside that.
struct Lanes {
  int loop = kNoLoop, count = 1;
  int member_loop = kNoLoop, members = 1;

  int size() const { return count * members; }
  /// How far apart neighbouring threads are in a loop.
  int unit(int other) const { return other == loop ? count : other == member_loop ? members : 1; }
};

/// What sizes and addresses choose. All variants of a nest give the same bits.
struct Variant {
  enum class Share : uint8_t {
    One,      ///< A thread takes one element at a time.
    Several,  ///< It takes several that lie far apart, and so has several loads under way.
    Packed,   ///< It takes neighbours, in aligned accesses of up to 16 bytes.
  };
  Share share;
  /// Whether indices need 64 bits.
  bool is_wide;

  auto operator<=>(const Variant&) const = default;
};

struct Schedule {
  explicit Schedule(const LoopNest& whole);

  /// How much an index grows with each turn of `loop`, if that is a constant.
  std::optional<int64_t> step(ExprId index, int loop) const;
  bool varies_with(ExprId id, int loop) const;
  bool has_teams() const { return !rows.empty() || !passes.empty() || scan; }
  /// The lanes of an item, and how many items a thread takes at once.
  Lanes lanes(Variant::Share share) const;
  int items_at_once(Variant::Share share) const;
  /// Whether the loops of reductions and scatters are worth unrolling.
  bool unrolls(Variant::Share share) const;

  LoopNest nest;
  std::vector<std::vector<int>> varied;
  /// By expression, whether it is arithmetic on counters and sizes alone.
  std::vector<bool> is_index;
  /// The nest's loops, but for a scan's: those of the rows, those that are cut into items, and
  /// those that each thread goes through in turn.
  std::vector<int> rows, shared, ordered;
  /// The RowReduces.
  std::vector<ExprId> passes;
  std::optional<ExprId> scan;
  /// For a scatter: updates can meet only if this is equal, so it picks the group that makes them.
  std::optional<ExprId> key;
  /// Roughly the instructions for one element.
  int64_t cost = 0;

 private:
  void find_key();
  void choose_lanes();

  Lanes packed_;
};

/// A schedule at some sizes.
class Sizes {
 public:
  Sizes(const Schedule& schedule, std::span<const int64_t> symbols, int64_t compute_units);

  /// The best variant, if addresses are aligned.
  Variant variant() const;
  /// Sets the members below.
  void share_out(Variant::Share share);
  bool is_multiple(ExprId index, int unit) const { return ranges_[index].unit % unit == 0; }
  /// The greatest that it has.
  int64_t extent(int loop) const;
  /// How many threads share a RowReduce. It follows from that one's extents alone.
  int64_t width(ExprId pass) const;

  std::span<const int64_t> symbols;
  /// Of each row.
  int64_t items = 0;
  /// A row's items are shared by `parts` teams of `team` threads. A map's teams are whole groups.
  int64_t team = kGroupSize, parts = 1, teams = 0;
  /// See Schedule::key.
  int64_t owners = 1;
  int64_t groups = 0;

 private:
  struct Range {
    double least = 0, most = 0;
    /// A power of two that divides it, at the first lane of the packed variant.
    int64_t unit = 1;
  };

  Range range_of(const Expr& expr) const;
  int64_t count(std::span<const int> loops, const Lanes& lanes = {}) const;
  int64_t groups_for(int64_t threads) const;
  void share_rows(int64_t needed_threads);

  const Schedule& schedule_;
  int64_t compute_units_;
  std::vector<Range> ranges_;
  bool is_wide_ = false;
};

}  // namespace proa::grid
