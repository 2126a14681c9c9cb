#include "graph/element_op.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"

namespace proa {
namespace {

template <class Float>
Scalar evaluate_float(ElementOp op, Float a, Float b, Float c) {
  switch (op) {
    case ElementOp::Neg: return -a;
    case ElementOp::Abs: return std::abs(a);
    case ElementOp::Floor: return std::floor(a);
    case ElementOp::Ceil: return std::ceil(a);
    case ElementOp::Round: return std::rint(a);
    case ElementOp::Trunc: return std::trunc(a);
    case ElementOp::Sqrt: return std::sqrt(a);
    case ElementOp::Exp: return std::exp(a);
    case ElementOp::Expm1: return std::expm1(a);
    case ElementOp::Log: return std::log(a);
    case ElementOp::Log1p: return std::log1p(a);
    case ElementOp::Sin: return std::sin(a);
    case ElementOp::Cos: return std::cos(a);
    case ElementOp::Tanh: return std::tanh(a);
    case ElementOp::Erf: return std::erf(a);
    case ElementOp::Add: return a + b;
    case ElementOp::Sub: return a - b;
    case ElementOp::Mul: return a * b;
    case ElementOp::Div: return a / b;
    case ElementOp::Mod: {
      const Float rest = std::fmod(a, b);
      if (rest == 0) return std::copysign(Float{0}, b);
      return (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case ElementOp::Max: return a > b || std::isnan(a) ? a : b;
    case ElementOp::Min: return a < b || std::isnan(a) ? a : b;
    case ElementOp::Pow: return std::pow(a, b);
    case ElementOp::Atan2: return std::atan2(a, b);
    case ElementOp::Equal: return a == b;
    case ElementOp::Less: return a < b;
    case ElementOp::LessEqual: return a <= b;
    case ElementOp::Fma: return std::fma(a, b, c);
    default: PROA_UNREACHABLE("{} of floats", op);
  }
}

/// In 128 bits, so that nothing overflows before the caller wraps the result.
__int128 evaluate_integer(ElementOp op, DType dtype, __int128 a, __int128 b, __int128 c) {
  const bool shifts_out = b < 0 || b >= static_cast<__int128>(size_of(dtype)) * 8;
  const auto wrapped_product = [&] { return static_cast<uint64_t>(a) * static_cast<uint64_t>(b); };
  const auto quotient = [&] { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); };
  switch (op) {
    case ElementOp::Neg: return -a;
    case ElementOp::Abs: return a < 0 ? -a : a;
    case ElementOp::Not: return dtype == DType::Bool ? 1 - a : ~a;
    case ElementOp::Add: return a + b;
    case ElementOp::Sub: return a - b;
    case ElementOp::Mul: return wrapped_product();
    case ElementOp::Div: return b == 0 ? 0 : quotient();
    case ElementOp::Mod: return b == 0 ? 0 : a - b * quotient();
    case ElementOp::Max: return std::max(a, b);
    case ElementOp::Min: return std::min(a, b);
    case ElementOp::And: return a & b;
    case ElementOp::Or: return a | b;
    case ElementOp::Xor: return a ^ b;
    case ElementOp::ShiftLeft: return shifts_out ? 0 : static_cast<uint64_t>(a) << b;
    case ElementOp::ShiftRight: return a >> (shifts_out ? 64 : b);
    case ElementOp::Equal: return a == b ? 1 : 0;
    case ElementOp::Less: return a < b ? 1 : 0;
    case ElementOp::LessEqual: return a <= b ? 1 : 0;
    case ElementOp::Fma: return wrapped_product() + c;
    default: PROA_UNREACHABLE("{} of integers", op);
  }
}

Scalar evaluate_cast(const Scalar& x, DType from, DType to) {
  if (from != DType::UInt64 || !is_float(to) || x.integer() >= 0) return x.to(to);
  // Halved to fit an int64, with the lost bit kept for the rounding.
  const auto value = static_cast<uint64_t>(x.integer());
  return Scalar(Scalar(value >> 1 | (value & 1)).to(to).real() * 2).to(to);
}

}  // namespace

std::string to_text(ElementOp op) {
  constexpr std::array names{
      "cast",  "bitcast", "neg",        "abs",   "not",   "floor", "ceil",       "round",
      "trunc", "sqrt",    "exp",        "expm1", "log",   "log1p", "sin",        "cos",
      "tanh",  "erf",     "add",        "sub",   "mul",   "div",   "mod",        "max",
      "min",   "pow",     "atan2",      "and",   "or",    "xor",   "shift_left", "shift_right",
      "equal", "less",    "less_equal", "fma",   "select"};
  static_assert(names.size() == static_cast<size_t>(ElementOp::Select) + 1);
  return names[static_cast<size_t>(op)];
}

Scalar evaluate(ElementOp op, DType from, DType to, std::span<const Scalar> operands) {
  if (op == ElementOp::Cast) return evaluate_cast(operands[0], from, to);
  if (op == ElementOp::Select) return operands[operands[0].truth() ? 1 : 2];
  if (op == ElementOp::Bitcast) {
    std::array<std::byte, 8> bits{};
    operands[0].store(from, bits.data());
    return Scalar::load(to, bits.data());
  }
  std::array<Scalar, 3> all;
  std::ranges::copy(operands, all.begin());
  const auto [a, b, c] = all;
  if (from == DType::Float64) return evaluate_float(op, a.real(), b.real(), c.real());
  if (is_float(from)) {
    const auto single = [](const Scalar& x) { return static_cast<float>(x.real()); };
    return evaluate_float(op, single(a), single(b), single(c)).to(to);
  }
  const auto wide = [&](const Scalar& x) -> __int128 {
    if (is_unsigned(from)) return static_cast<uint64_t>(x.integer());
    return x.integer();
  };
  return Scalar(static_cast<int64_t>(evaluate_integer(op, from, wide(a), wide(b), wide(c)))).to(to);
}

ElementOp element_op(Combine combine, DType dtype) {
  const bool logical = dtype == DType::Bool;
  switch (combine) {
    case Combine::Sum: return logical ? ElementOp::Or : ElementOp::Add;
    case Combine::Product: return logical ? ElementOp::And : ElementOp::Mul;
    case Combine::Max: return logical ? ElementOp::Or : ElementOp::Max;
    case Combine::Min: return logical ? ElementOp::And : ElementOp::Min;
    case Combine::Replace: break;
  }
  PROA_UNREACHABLE("replacing is no operation");
}

Scalar identity(Combine combine, DType dtype) {
  if (combine == Combine::Max) return Scalar::lowest(dtype);
  if (combine == Combine::Min) return Scalar::highest(dtype);
  return Scalar(combine == Combine::Product ? 1 : 0).to(dtype);
}

std::string to_text(Combine combine) {
  constexpr std::array names{"sum", "product", "max", "min", "replace"};
  return names[static_cast<size_t>(combine)];
}

}  // namespace proa
