// What other families use of the ops that only look at a tensor in another way.
#pragma once

#include "ops/check.h"

namespace proa::ops {

/// The ranges that cover all of `shape`.
std::vector<Range> whole_ranges(const Shape& shape);
/// What a Python slice selects from an axis of `size`.
Range sliced_range(const IndexItem::Slice& slice, const Dim& size);
/// `shape` with the axes from `first` up to `last` replaced by `sizes`.
Shape spliced(Shape shape, int64_t first, int64_t last, const Shape& sizes);

/// All the elements, along one axis.
Value ravel(const Value& x);
/// `x` with axes of size 1 in front, up to `rank`.
Value with_rank(const Value& x, int64_t rank);
/// The diagonal `offset` above the main one in the plane of two axes, as a new last axis.
Value diagonal(const Value& x, const Dim& offset, int64_t axis1, int64_t axis2);

/// What an op with an optional axis works along: that axis of `x`, or else all its elements in a
/// row. A 0-d `x` counts as a row of one.
std::pair<Value, int64_t> along(const Value& x, std::optional<int64_t> axis);

}  // namespace proa::ops
