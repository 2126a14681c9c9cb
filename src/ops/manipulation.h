// What other families use of the ops that repeat, join and reorder elements.
#pragma once

#include "ops/check.h"

namespace proa::ops {

/// `x` broadcast to `shape`; the user's ValueError, about the argument `name`, if it does not fit.
Value checked_expand(std::string_view name, const Value& x, const Shape& shape);

/// These two check that the parts fit together.
Value concat(Values parts, int64_t axis);
Value stack(Values parts, int64_t axis);

/// With no axes, rolls all the elements in row-major order.
Value roll(const Value& x, const Dims& shifts, const std::optional<Ints>& axes);

}  // namespace proa::ops
