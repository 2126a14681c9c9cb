// Ranges and boxes of indices.
#include "device/cpu/contraction/indices.h"

#include <algorithm>

namespace proa::cpu {

Interval steps_within(int64_t start, int64_t step, int64_t count, Interval bounds) {
  if (step < 0) return steps_within(-start, -step, count, {1 - bounds.end, 1 - bounds.begin});
  const auto first_from = [&](int64_t bound) {
    return std::clamp<int64_t>(divide_up(bound - start, step), 0, count);
  };
  return {first_from(bounds.begin), first_from(bounds.end)};
}

Box::Loop Box::unnest() {
  if (size_ == 0) return {0, {}};
  if (rank_ == 0) return {1, {}};
  const Loop loop = loops_[--rank_];
  size_ = 1;
  for (int axis = 0; axis < rank_; ++axis) size_ *= loops_[axis].count;
  return loop;
}

void Box::tabulate(Offsets* table) const {
  if (size_ == 0) return;
  const Loop inner = rank_ > 0 ? loops_[rank_ - 1] : Loop{1, {}};
  Offsets* end = table;
  for (Offsets at = origin_; end != table + inner.count; at = at + inner.step) *end++ = at;
  // Each outer loop repeats the table so far, shifted.
  for (int axis = rank_ - 2; axis >= 0; --axis) {
    const Offsets* const inner_end = end;
    for (int64_t i = 1; i < loops_[axis].count; ++i) {
      const Offsets shift = loops_[axis].step * i;
      for (const Offsets* entry = table; entry != inner_end; ++entry) *end++ = *entry + shift;
    }
  }
}

int64_t size_of(const Slab& slab) {
  int64_t size = 1;
  for (const Interval& interval : slab) size *= interval.size();
  return size;
}

Grid::Grid(const Slab& whole, int64_t wanted, bool in_order) : whole_(whole) {
  parts_.fill(1);
  for (int axis = 0; axis < kBoxRank && wanted > 1; ++axis) {
    const int64_t size = std::max<int64_t>(whole[axis].size(), 1);
    const bool uneven = !in_order && wanted < size && round_up(size, wanted) > size + size / 7;
    const auto cuts_evenly = [&](const Interval& inner) { return inner.size() >= 4 * wanted; };
    if (uneven && std::any_of(whole.begin() + axis + 1, whole.end(), cuts_evenly)) continue;
    parts_[axis] = std::min(size, wanted);
    wanted = divide_up(wanted, parts_[axis]);
  }
}

int64_t Grid::count() const {
  int64_t count = 1;
  for (int64_t parts : parts_) count *= parts;
  return count;
}

int64_t Grid::largest() const {
  int64_t size = 1;
  for (int axis = 0; axis < kBoxRank; ++axis) size *= divide_up(whole_[axis].size(), parts_[axis]);
  return size;
}

Slab Grid::operator[](int64_t index) const {
  Slab slab = whole_;
  for (int axis = kBoxRank - 1; axis >= 0; --axis) {
    if (parts_[axis] == 1) continue;
    slab[axis] =
        share(whole_[axis].size(), parts_[axis], index % parts_[axis]) + whole_[axis].begin;
    index /= parts_[axis];
  }
  return slab;
}

}  // namespace proa::cpu
