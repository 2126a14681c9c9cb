// The last step of every loss.
#pragma once

#include "graph/value.h"

namespace proa::ops {

/// `losses` in `dtype`, as they are or as a 0-d total: `reduction` is "none", "sum" or "mean". With
/// `weights`, which the losses already include, the mean divides by the sum of those.
Value reduced_loss(const Value& losses, const std::string& reduction, DType dtype,
                   const Value& weights = {});

/// The dtype of losses of `dtype` times `weight`, which may be a wider float.
DType weighted_dtype(DType dtype, const std::optional<Value>& weight);

}  // namespace proa::ops
