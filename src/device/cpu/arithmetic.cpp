// The element operations, defined for every operand and the same on every target.
#include <algorithm>
#include <bit>
#include <cmath>

#include "core/error.h"
#include "device/cpu/instructions.h"
#include "device/cpu/target.h"

namespace proa::cpu {
namespace {

using enum ElementOp;

int64_t width_of(DType dtype) { return 8 * size_of(dtype); }

DType unsigned_of(DType dtype) {
  switch (size_of(dtype)) {
    case 1: return DType::UInt8;
    case 2: return DType::UInt16;
    case 4: return DType::UInt32;
    default: return DType::UInt64;
  }
}

Reg like(const Reg& x, Scalar number) { return constant(number, x.dtype(), x.lanes()); }

bool equals(const Reg& x, Scalar number) {
  const std::optional<Scalar> value = uniform_value(x);
  return value && value->same(number.to(x.dtype()));
}

/// Gives the operands one dtype and one width. A scalar condition stays a scalar.
void unify(ElementOp op, Regs& operands) {
  PROA_INVARIANT(std::ssize(operands) == arity(op) && std::ranges::all_of(operands, &Reg::defined),
                 "{} lacks an operand", op);
  PROA_INVARIANT(op != Select || operands[0].dtype() == DType::Bool, "a condition cannot be {}",
                 operands[0].dtype());
  const auto numbers = std::span(operands).subspan(op == Select ? 1 : 0);
  const auto priority = [](const Reg& x) { return std::pair(!x.is_literal(), x.dtype()); };
  const DType dtype = std::ranges::max(numbers, {}, priority).dtype();
  const int lanes = std::ranges::max(operands, {}, &Reg::lanes).lanes();
  for (Reg& x : numbers) {
    x = x.is_literal() ? constant(*uniform_value(x), dtype, lanes) : splat(x, lanes);
    PROA_INVARIANT(x.dtype() == dtype, "{} of {} and {}", op, x.dtype(), dtype);
  }
}

/// The result, if a constant operand makes the operation trivial.
std::optional<Reg> integer_identity(ElementOp op, const Reg& a, const Reg& b) {
  for (const auto& [x, other] : {std::pair(a, b), std::pair(b, a)}) {
    if (equals(other, 0) && (op == Add || op == Or || op == Xor)) return x;
    if (equals(other, 0) && (op == Mul || op == And)) return other;
    if ((op == Mul && equals(other, 1)) || (op == And && equals(other, -1))) return x;
    if (op == Or && equals(other, -1)) return other;
  }
  if (equals(b, 0) && (op == Sub || op == ShiftLeft || op == ShiftRight)) return a;
  return std::nullopt;
}

Reg shifted(ElementOp op, const Reg& x, const Reg& count) {
  const int64_t last = width_of(x.dtype()) - 1;
  const Reg inside = bitcast(count, unsigned_of(x.dtype())) <= last;
  if (op == ShiftRight && !is_unsigned(x.dtype())) {
    return instruction(op, {x, select(inside, count, last)});
  }
  return select(inside, instruction(op, {x, count & last}), 0);
}

Reg integer_quotient(const Reg& a, const Reg& b) {
  const DType dtype = a.dtype();
  const DType bits = unsigned_of(dtype);
  if (const auto divisor = uniform_value(b); divisor && divisor->integer() > 0) {
    const auto magnitude = static_cast<uint64_t>(divisor->integer());
    if (std::has_single_bit(magnitude)) return a >> std::countr_zero(magnitude);
    // For a negative a, the floor of a / b is ~(~a / b).
    const Reg sign = is_unsigned(dtype) ? like(a, 0) : a >> (width_of(dtype) - 1);
    return bitcast(instruction(Div, {bitcast(a ^ sign, bits), bitcast(b, bits)}), dtype) ^ sign;
  }
  if (a.lanes() > 1 && size_of(dtype) < 8) {
    // Vectors divide only floats. These are too precise to round a quotient up to an integer.
    const DType real = size_of(dtype) == 4 ? DType::Float64 : DType::Float32;
    return select(b == 0, 0, cast(apply(Floor, {cast(a, real) / cast(b, real)}), dtype));
  }
  if (is_unsigned(dtype)) return select(b == 0, 0, instruction(Div, {a, select(b == 0, 1, b)}));
  // The two divisors that can trap, 0 and -1, happen to give the same as multiplying.
  const Reg traps = bitcast(b + 1, bits) <= 1;
  const Reg quotient = instruction(Div, {a, select(traps, 1, b)});
  const Reg rounded_up = (quotient * b != a) & ((a ^ b) < 0);
  return select(traps, a * b, quotient - cast(rounded_up, dtype));
}

/// Vectors divide 64-bit integers lane by lane, but nearly all are sizes that floats hold exactly.
Reg floor_quotient(const Reg& a, const Reg& b) {
  const std::optional<Scalar> divisor = uniform_value(b);
  const bool is_shift = divisor && std::has_single_bit(static_cast<uint64_t>(divisor->integer()));
  if (a.lanes() == 1 || a.dtype() != DType::Int64 || is_shift || target().name != "avx512") {
    return integer_quotient(a, b);
  }
  const Reg x = cast(a, DType::Float64), y = cast(b, DType::Float64);
  const Reg is_hard = (apply(Abs, {x}) > 0x1p52) | (apply(Abs, {y}) > 0x1p52);
  const Reg easy = select(b == 0, 0, converted(apply(Floor, {x / y}), DType::Int64));
  return rarely(any(is_hard), [&] { return Regs{integer_quotient(a, b)}; }, {easy})[0];
}

Reg floor_remainder(const Reg& a, const Reg& b) {
  if (const auto divisor = uniform_value(b); divisor && divisor->integer() > 0) {
    if (std::has_single_bit(static_cast<uint64_t>(divisor->integer()))) return a & (b - 1);
  }
  return select(b == 0, 0, a - a / b * b);
}

Reg on_integers(ElementOp op, const Regs& x) {
  if (arity(op) == 2) {
    if (const auto simpler = integer_identity(op, x[0], x[1])) return *simpler;
  }
  switch (op) {
    case Abs: return is_unsigned(x[0].dtype()) ? x[0] : instruction(op, x);
    case Floor:
    case Ceil:
    case Round:
    case Trunc: return x[0];
    case Div: return floor_quotient(x[0], x[1]);
    case Mod: return floor_remainder(x[0], x[1]);
    case ShiftLeft:
    case ShiftRight: return shifted(op, x[0], x[1]);
    case Fma: return x[0] * x[1] + x[2];
    default: return instruction(op, x);
  }
}

Reg on_bools(ElementOp op, Regs x) {
  switch (op) {
    case Not:
    case And:
    case Or:
    case Xor: return on_integers(op, x);
    case Add:
    case Max: return x[0] | x[1];
    case Mul:
    case Min: return x[0] & x[1];
    case Equal: return ~(x[0] ^ x[1]);
    case Less: return ~x[0] & x[1];
    case LessEqual: return ~x[0] | x[1];
    default:
      for (Reg& operand : x) operand = cast(operand, DType::UInt8);
      return cast(on_integers(op, x), DType::Bool);
  }
}

/// Rounding for a target that has no instruction for it.
Reg rounded_by_adding(ElementOp op, const Reg& x) {
  // Floats this large have no fraction, so adding one rounds the fraction away.
  const double large = x.dtype() == DType::Float32 ? 0x1p23 : 0x1p52;
  const Reg magnitude = apply(Abs, {x});
  Reg whole = magnitude + large - large;
  if (op == Trunc) whole = whole - select(whole > magnitude, like(x, 1), 0);
  whole = with_sign_of(x, whole);
  if (op == Floor) whole = whole - select(whole > x, like(x, 1), 0);
  if (op == Ceil) whole = with_sign_of(x, whole + select(whole < x, like(x, 1), 0));
  return select(magnitude < large, whole, x);
}

Reg extreme(ElementOp op, const Reg& a, const Reg& b) {
  const auto pick = op == Max ? larger : smaller;
  if (const auto first = uniform_value(a); first && !std::isnan(first->real())) return pick(a, b);
  if (const auto second = uniform_value(b); second && !std::isnan(second->real())) {
    // Only a zero can be told from a number that equals it.
    return second->truth() ? pick(b, a) : select(op == Max ? a <= b : b <= a, b, a);
  }
  return select(a == a, pick(a, b), a);
}

Reg float_remainder(const Reg& a, const Reg& b) {
  const bool is_single = a.dtype() == DType::Float32;
  const auto by_library = [&] { return Regs{call_libm(is_single ? "fmodf" : "fmod", {a, b})}; };
  Reg rest;
  if (target().has_fma) {
    // A quotient that small is off by one at most, and leaves a rest that needs no rounding.
    const Reg quotient = apply(Trunc, {a / b});
    const Reg exact = fma(-quotient, b, a);
    const Reg is_small = apply(Abs, {quotient}) < (is_single ? 0x1p22 : 0x1p51);
    const Reg is_hard = ~(is_small & (exact == exact));
    rest = rarely(any(is_hard), by_library, {exact})[0];
  } else {
    rest = by_library()[0];
  }
  return select(rest == 0, with_sign_of(b, like(a, 0)),
                select((rest < 0) ^ (b < 0), rest + b, rest));
}

Reg on_floats(ElementOp op, const Regs& x) {
  switch (op) {
    case Floor:
    case Ceil:
    case Round:
    case Trunc: return target().name == "sse2" ? rounded_by_adding(op, x[0]) : instruction(op, x);
    case Max:
    case Min: return extreme(op, x[0], x[1]);
    case Mod: return float_remainder(x[0], x[1]);
    case Fma: return target().has_fma ? instruction(op, x) : x[0] * x[1] + x[2];
    default: return instruction(op, x);
  }
}

}  // namespace

Reg with_sign_of(const Reg& sign, const Reg& x) {
  const DType bits = unsigned_of(x.dtype());
  const uint64_t top = uint64_t{1} << (width_of(bits) - 1);
  return bitcast((bitcast(x, bits) & ~top) | (bitcast(sign, bits) & top), x.dtype());
}

Reg apply(ElementOp op, Regs operands) {
  const bool all_literal = std::ranges::all_of(operands, &Reg::is_literal);
  unify(op, operands);
  const DType dtype = operands.back().dtype();
  if (op == Select) {
    if (const auto known = uniform_value(operands[0])) return operands[known->truth() ? 1 : 2];
    return instruction(op, operands);
  }
  const Reg result = dtype == DType::Bool ? on_bools(op, operands)
                     : is_float(dtype)    ? on_floats(op, operands)
                                          : on_integers(op, operands);
  const std::optional<Scalar> number = all_literal ? uniform_value(result) : std::nullopt;
  if (!number || result.dtype() == DType::Bool) return result;
  return is_float(dtype) ? Reg(number->real()) : Reg(number->integer());
}

}  // namespace proa::cpu
