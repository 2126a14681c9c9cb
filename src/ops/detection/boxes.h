// What the detection ops share. A box is the last axis of a tensor: (left, top, right, bottom).
#pragma once

#include "graph/suppress.h"
#include "ops/check.h"

namespace proa::ops {

/// `x` has float boxes, and `rank` axes. It is given back widened, and with no gradient.
Value checked_boxes(std::string_view name, const Value& x, int64_t rank);
/// The four sides, each without the last axis.
std::array<Value, 4> sides_of(const Value& boxes);
/// The elements from `first` on, of the last axis.
Value last_columns(const Value& x, const Dim& first, const Dim& count);
/// A short vector.
Value vector_of(const std::vector<double>& numbers, DType dtype);

/// Boxes as (x, y) and (width, height). With an `extra` of 1, both corners are pixels of the box.
struct CentredBoxes {
  static CentredBoxes of(const Value& boxes, double extra);

  /// Moved by the first two of `deltas`, in units of the size, and scaled by exp of the others.
  CentredBoxes moved(const Value& deltas) const;
  Value corners(double extra) const;

  Value centre, size;
};

/// For `total` items in runs of the lengths `counts`, the run that each is in.
Value runs_of(const Value& counts, const Dim& total);
/// The same, from the user's counts of the boxes in each image.
Value checked_images(std::string_view name, const Value& counts, const Dim& total);
/// The same for the images `x`, of which there must be one if there are no counts.
Value images_of(const std::optional<Value>& boxes_num, const Dim& total, const Value& x);

}  // namespace proa::ops
