// Cuts an axis of a convolution into spans, inside which no term reads padding.
#pragma once

#include <vector>

#include "device/cpu/contraction/conv_shape.h"
#include "device/cpu/contraction/indices.h"

namespace proa::cpu {

/// Some indices along one axis, and how far each step from one to the next moves in `a`.
struct Progression {
  int64_t first = 0, count = 1, step = 1;
  int64_t a_step = 0;

  /// The steps that lie in `bounds`.
  Interval within(Interval bounds) const {
    const bool all = bounds.begin <= first && first + (count - 1) * step < bounds.end;
    return all ? Interval{0, count} : steps_within(first, step, count, bounds);
  }
};

/// Every one of `rows`, which index the result, has a term for every one of `depth`, which index
/// `b`. Row i and term k read `a` at a_first + i * rows.a_step + k * depth.a_step.
struct Span {
  Progression rows, depth;
  int64_t a_first = 0;

  /// The span of some of this one's steps.
  Span part(Interval row_steps, Interval depth_steps) const;
  Span transposed() const { return {depth, rows, a_first}; }
};

/// The whole axis, padding and all: one span, or one for each phase of a strided input gradient.
std::vector<Span> phases_of(const ConvShape::Axis& axis, ConvPass pass);

/// Each row of the pass is in exactly one span, which has all its terms. The rows are positions,
/// or, in a weight gradient, taps.
std::vector<Span> spans_of(const ConvShape::Axis& axis, ConvPass pass);

}  // namespace proa::cpu
