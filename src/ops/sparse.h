// Arithmetic on the places of a sparse tensor's values. The declarations of these ops say more.
#pragma once

#include "ops/argument.h"

namespace proa::ops {

Value coo_places(const Value& indices, const Dims& shape);
Value coo_indices(const Value& places, const Dims& shape);
Value coo_matmul(const Value& places, const Value& values, const Dims& shape, const Value& y);
Value coo_softmax(const Value& values, const Value& groups);

/// What `coo_taps` gives.
struct CooTaps {
  Value pairs, sources, places;
  Dims sizes;
};
CooTaps taps_of(const Value& given, const Dims& shape, const Ints& kernel_size, const Ints& stride,
                const Attribute& padding, const Ints& dilation, bool ceil_mode, bool submanifold);

}  // namespace proa::ops
