// Ranges and boxes of indices, and the tables of offsets that kernels read them from.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/rounding.h"

namespace proa::cpu {

/// The most axes that a box has: a convolution's batch, three of space, and channels.
inline constexpr int kBoxRank = 5;

struct Interval {
  int64_t begin = 0, end = 0;

  int64_t size() const { return end - begin; }
  Interval operator+(int64_t shift) const { return {begin + shift, end + shift}; }
  bool operator==(const Interval&) const = default;
};

/// Part `index` of 0 to `total`, cut evenly into `parts` at multiples of `unit`.
inline Interval share(int64_t total, int64_t parts, int64_t index, int64_t unit = 1) {
  if (parts == 1) return {0, total};
  const int64_t units = divide_up(total, unit);
  const auto edge = [&](int64_t i) { return std::min(total, units * i / parts * unit); };
  return {edge(index), edge(index + 1)};
}

/// The size of the fewest even blocks, each of at most `most`, that cover `total`.
inline int64_t block_size(int64_t total, int64_t most) {
  return total <= most ? std::max<int64_t>(total, 1) : divide_up(total, divide_up(total, most));
}

/// Those i from 0 to `count` for which start + i * step lies in `bounds`. The step is not zero.
Interval steps_within(int64_t start, int64_t step, int64_t count, Interval bounds);

/// Where one index leads, in elements: in the left operand, and in the one other array it moves in.
struct Offsets {
  int64_t a = 0, other = 0;

  Offsets operator+(const Offsets& more) const { return {a + more.a, other + more.other}; }
  Offsets operator*(int64_t count) const { return {a * count, other * count}; }
  bool operator==(const Offsets&) const = default;
};

/// The offsets that a nest of loops visits.
class Box {
 public:
  struct Loop {
    int64_t count;
    Offsets step;
  };

  /// Adds an innermost loop. One that continues the loop around it is merged with that.
  void nest(Offsets start, const Loop& loop) {
    origin_ = origin_ + start;
    size_ *= loop.count;
    if (loop.count == 1) return;
    if (rank_ > 0 && loops_[rank_ - 1].step == loop.step * loop.count) {
      loops_[rank_ - 1] = {loops_[rank_ - 1].count * loop.count, loop.step};
    } else {
      loops_[rank_++] = loop;
    }
  }
  /// Removes the innermost loop.
  Loop unnest();

  int64_t size() const { return size_; }
  /// Writes `size()` entries.
  void tabulate(Offsets* table) const;

 private:
  std::array<Loop, kBoxRank> loops_;
  int rank_ = 0;
  int64_t size_ = 1;
  Offsets origin_;
};

using Slab = std::array<Interval, kBoxRank>;

int64_t size_of(const Slab& slab);

/// A slab cut into nearly equal ones, along its outer axes where that comes out even.
class Grid {
 public:
  Grid() = default;
  /// Makes at least `wanted` parts, if there are that many indices, and at most a few times that.
  /// If `in_order`, each is a run of the whole, however uneven.
  Grid(const Slab& whole, int64_t wanted, bool in_order = false);

  int64_t count() const;
  /// The size of the largest part.
  int64_t largest() const;
  Slab operator[](int64_t index) const;

 private:
  Slab whole_;
  std::array<int64_t, kBoxRank> parts_{};
};

}  // namespace proa::cpu
