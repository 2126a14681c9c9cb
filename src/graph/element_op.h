// The operations on single elements, shared by graphs and kernels.
#pragma once

#include <span>

#include "core/scalar.h"

namespace proa {

/// Integer arithmetic wraps, and never traps.
enum class ElementOp : uint8_t {
  // One operand.
  Cast,     ///< As Scalar::to.
  Bitcast,  ///< Between dtypes of one size, bool aside.
  Neg,
  Abs,
  Not,
  Floor,
  Ceil,
  Round,  ///< Ties go to even.
  Trunc,
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Tanh,
  Erf,
  // Two operands.
  Add,
  Sub,
  Mul,
  Div,  ///< Floors on integers, where a zero divisor gives 0.
  Mod,  ///< Has the divisor's sign. A zero divisor gives 0 on integers.
  Max,  ///< NaN if either operand is; the second of two equal operands.
  Min,
  Pow,  ///< C's pow, on floats.
  Atan2,
  And,
  Or,
  Xor,
  ShiftLeft,   ///< A count past the width, taken as unsigned, shifts every bit out.
  ShiftRight,  ///< Arithmetic on signed dtypes.
  Equal,
  Less,
  LessEqual,
  // Three operands.
  Fma,     ///< a * b + c, rounded once on targets that have the instruction.
  Select,  ///< (condition, if true, if false).
};

constexpr int arity(ElementOp op) {
  if (op < ElementOp::Add) return 1;
  return op < ElementOp::Fma ? 2 : 3;
}
constexpr bool is_comparison(ElementOp op) {
  return op >= ElementOp::Equal && op <= ElementOp::LessEqual;
}
/// The functions that take many instructions, and that kernels compute to a few units in the last
/// place rather than exactly.
constexpr bool is_transcendental(ElementOp op) {
  return (op >= ElementOp::Exp && op <= ElementOp::Erf) || op == ElementOp::Pow ||
         op == ElementOp::Atan2;
}

std::string to_text(ElementOp op);

/// The plain meaning of `op` on operands of dtype `from` (the last operand's), giving a `to`.
Scalar evaluate(ElementOp op, DType from, DType to, std::span<const Scalar> operands);

/// How a reduction, a scan or a scatter joins two elements. Replace keeps the later one.
enum class Combine : uint8_t { Sum, Product, Max, Min, Replace };

ElementOp element_op(Combine combine, DType dtype);
/// The element that changes nothing when it is combined with another.
Scalar identity(Combine combine, DType dtype);
std::string to_text(Combine combine);

}  // namespace proa
