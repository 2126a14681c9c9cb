// What other families use of arithmetic.
#pragma once

#include "ops/argument.h"

namespace proa::ops {

Value multiply(const Operand& x, const Operand& y);
/// Float or complex `x` to a fixed power, by multiplication and roots where those will do.
Value power(const Value& x, double exponent);
/// `x` held between two bounds, either of which may be undefined. The gradient passes at a bound.
Value clamped(const Value& x, const Value& least, const Value& most);
/// Integer division that rounds towards zero.
Value truncated_quotient(const Value& x, const Value& y);
/// A RuntimeError for bool, on which most arithmetic has no meaning.
void check_numeric(std::string_view name, const Value& x);

}  // namespace proa::ops
