// The dtype, sizes and strides of an array.
#pragma once

#include <array>
#include <span>

#include "core/dim.h"
#include "core/dtype.h"

namespace proa {

using IntSpan = std::span<const int64_t>;

/// Strides count elements. That of an axis of size 1 is what row-major order would give it.
struct Geometry {
  /// Both raise a ValueError for too many axes, a negative size, or more bytes than int64 counts.
  static Geometry row_major(DType dtype, IntSpan shape);
  static Geometry strided(DType dtype, IntSpan shape, IntSpan strides);
  /// Packed with its axes in `order`, outermost first.
  Geometry packed(IntSpan order) const;
  /// With its axes of size 1 repeated to `shape`, which has the same rank.
  Geometry stretched(IntSpan shape) const;

  IntSpan shape() const { return {size.data(), rank}; }
  IntSpan strides() const { return {stride.data(), rank}; }
  Ints shape_list() const { return {size.begin(), size.begin() + rank}; }
  int64_t bytes() const { return numel * size_of(dtype); }
  bool same_type(const Geometry& other) const;
  bool is_row_major() const;
  /// Whether some order of the axes is row-major.
  bool is_packed() const;
  /// False if each axis steps over all that those with smaller strides reach.
  bool may_overlap_itself() const;

  /// The bytes that hold the elements, counted from the first element: `begin` up to `end`.
  struct Extent {
    int64_t begin, end;
  };
  Extent extent() const;

  DType dtype;
  uint8_t rank;
  int64_t numel;
  std::array<int64_t, kMaxRank> size;
  std::array<int64_t, kMaxRank> stride;
};

}  // namespace proa
