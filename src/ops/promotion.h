// Paddle's rules for the dtype of a result, and the conversions that follow from them.
#pragma once

#include "graph/prim.h"
#include "ops/argument.h"

namespace proa::ops {

/// The narrowest dtype that stands for both, whatever their kinds.
DType common_dtype(DType a, DType b);

/// The dtype of an elementwise result. A number or a 0-d tensor counts only if it is of a higher
/// kind than the tensor beside it. Two tensors with axes mix only among floats, or with a complex
/// one: anything else is a TypeError.
DType promoted_dtype(const Operand& a, const Operand& b);

/// Two operands in one dtype, and the dtype of the result.
struct Promoted {
  Value x;
  Value y;
  DType dtype;
};
/// Both operands in `promoted_dtype`.
Promoted promote(const Operand& x, const Operand& y);
/// The same in float32 for a half dtype, so that a number is not rounded to it first.
Promoted promote_wide(const Operand& x, const Operand& y);

inline Value as_dtype(const Operand& x, DType dtype) { return prim::cast(x.value, dtype); }
/// A number, or a tensor of one element, as a 0-d value of `dtype`.
Value as_scalar(std::string_view name, const Operand& x, DType dtype);

/// float32 for bool and the integers, whatever the default dtype is; any other dtype is its own.
constexpr DType inexact_of(DType dtype) { return is_inexact(dtype) ? dtype : DType::Float32; }
inline Value to_inexact(const Value& x) { return prim::cast(x, inexact_of(x.dtype())); }

}  // namespace proa::ops
