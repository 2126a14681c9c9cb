// Complex arithmetic as real arithmetic on the parts, for the builders in graph/prim.h.
#pragma once

#include "graph/prim.h"

namespace proa::prim {

/// `op` of operands that have one shape, the last of which is complex.
Value complex_elementwise(ElementOp op, const Values& operands);

/// A real function that is linear, applied to each part of `x`.
Value on_parts(const Value& x, const std::function<Value(const Value&)>& linear);
/// A real function that is linear in each operand, on complex ones.
Value on_parts(const Value& a, const Value& b,
               const std::function<Value(const Value&, const Value&)>& bilinear);
/// Multiplies complex numbers by `combine`, a reduction or scan of their lengths and angles.
Value polar_product(const Value& x, const std::function<Value(const Value&, Combine)>& combine);

}  // namespace proa::prim
