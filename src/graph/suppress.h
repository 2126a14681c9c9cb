// The extern for non-maximum suppression.
#pragma once

#include <array>

#include "graph/evaluate.h"
#include "graph/primitives.h"

namespace proa {

namespace attributes {

struct Suppressing {
  /// A box is kept if its overlap with each kept box of its group is at most this.
  double threshold;
  /// Each box that is kept multiplies the group's threshold by this, while that is over a half.
  double decay = 1;
  /// Added to each width and height: 1 if both corners are pixels of the box.
  double extra = 0;
  /// The most boxes that a group keeps.
  int64_t most = INT64_MAX;
};

}  // namespace attributes

/// (boxes, groups) to whether each box is kept, when they are visited in order. The boxes are
/// [count, 4], as (left, top, right, bottom) in float32 or float64. Each run of equal numbers in
/// the int64 `groups` is a group.
struct Suppress final : Opaque<attributes::Suppressing> {
  using Opaque::Opaque;
  std::string describe() const override;
  Type infer(const Values& inputs) const override;
};

Array evaluate(const Suppress& suppress, const Array& boxes, const Array& groups);

// One definition for numbers, graph values and registers, each with its own `select`.

/// 0 for a box that is inside out.
template <class T>
T box_area(const std::array<T, 4>& box, const T& extra, const auto& select) {
  const auto& [left, top, right, bottom] = box;
  return select((right < left) | (bottom < top), 0,
                (right - left + extra) * (bottom - top + extra));
}

/// The area that two boxes share, over the area that they cover.
template <class T>
T box_overlap(const std::array<T, 4>& a, const std::array<T, 4>& b, const T& extra,
              const auto& select) {
  const auto& [a_left, a_top, a_right, a_bottom] = a;
  const auto& [b_left, b_top, b_right, b_bottom] = b;
  const auto shared = [&](int low, int high) -> T {
    return select(b[high] < a[high], b[high], a[high]) - select(a[low] < b[low], b[low], a[low]) +
           extra;
  };
  const T both = shared(0, 2) * shared(1, 3);
  const T either = box_area(a, extra, select) + box_area(b, extra, select) - both;
  const auto apart =
      (b_left > a_right) | (b_right < a_left) | (b_top > a_bottom) | (b_bottom < a_top);
  return select(apart, 0, both / either);
}

}  // namespace proa
