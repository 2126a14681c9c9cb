// Mixed precision: for any op, another that casts its tensors first.
//
// Such an op stands wherever the plain one does, in a call's key, a trace or a program. So its
// casts are fused and differentiated with the rest, and a call that casts nothing is unchanged.
#pragma once

#include "ops/op.h"

namespace proa::ops {

/// Whether mixed precision may change a tensor of this dtype.
constexpr bool is_castable(DType dtype) { return wide_of(dtype) == DType::Float32; }

/// `op`, with the castable tensors among its arguments, or in the first, cast to `dtype`. A call
/// that writes to one of those casts nothing. It lasts as long as the process. Calls must not
/// overlap.
const Op& casting(const Op& op, DType dtype, bool first_only);
inline bool is_casting(const Op& op) { return op.body == nullptr; }

/// Runs the body of an op of either kind.
Results run_body(const Op& op, std::span<Argument> arguments);

}  // namespace proa::ops
