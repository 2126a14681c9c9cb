#include "compile/layout.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "graph/prim.h"

namespace proa {

Layout Layout::of(std::span<const int64_t> shape, std::span<const int64_t> strides, Ints& free) {
  Layout layout{all_axes(std::ssize(shape)), std::vector(shape.size(), Stride::Zero)};
  const auto moves = [&](int64_t axis) { return shape[axis] != 1 && strides[axis] != 0; };
  std::ranges::stable_sort(layout.order, std::greater(), [&](int64_t axis) {
    return moves(axis) ? std::abs(strides[axis]) : std::numeric_limits<int64_t>::max();
  });
  int64_t packed = 1;
  for (const int64_t axis : std::views::reverse(layout.order)) {
    if (!moves(axis)) continue;
    const int64_t stride = strides[axis];
    const Stride kind = layout.strides[axis] = stride == packed             ? Stride::Packed
                                               : stride == -packed          ? Stride::Reversed
                                               : stride == 2 && packed == 1 ? Stride::Alternate
                                                                            : Stride::Free;
    if (kind == Stride::Free) free.push_back(stride);
    if (kind != Stride::Reversed) packed = stride;
    packed *= shape[axis];
  }
  return layout;
}

Dims Layout::symbolic_strides(const Shape& shape, int& next_symbol) const {
  Dims symbolic(shape.size());
  Dim packed = 1;
  for (const int64_t axis : std::views::reverse(order)) {
    if (strides[axis] == Stride::Zero) continue;
    if (strides[axis] == Stride::Alternate) packed = 2;
    if (strides[axis] == Stride::Free) {
      packed = Dim::symbol(next_symbol++, std::numeric_limits<int64_t>::min());
    }
    symbolic[axis] = strides[axis] == Stride::Reversed ? -packed : packed;
    packed *= shape[axis];
  }
  return symbolic;
}

}  // namespace proa
