// What other families use of the ops that select by a mask.
#pragma once

#include "ops/argument.h"

namespace proa::ops {

/// The coordinates of the elements that are not zero: a row for each, or a vector for each axis.
Results nonzero(const Value& x, bool as_tuple);

}  // namespace proa::ops
