// What other families use of sorting and searching.
#pragma once

#include "ops/check.h"

namespace proa::ops {

/// Where the first `count` elements along `axis` are, in sorted order.
Value ranking(const Value& x, int64_t axis, const Dim& count, bool descending = false);
/// Whether each element differs from the one before it along `axis`; true for the first.
Value starts_run(const Value& x, int64_t axis);
/// How many elements of the sorted last axis of `sequence` come before each of `values`, or with
/// `right` do not come after it. The two have one dtype.
Value sorted_places(const Value& sequence, const Value& values, bool right);

}  // namespace proa::ops
