// What other families use of the functions of one element.
#pragma once

#include "graph/prim.h"
#include "ops/op.h"

namespace proa::ops {

constexpr unsigned kElementwise = kMethod | kInPlace | kKeepsLod;

/// `result`, a function of each element of `x` whose derivative is `slope(result)`.
Value with_slope(const Value& result, const Value& x, std::function<Value(const Value&)> slope);

/// Of a float or complex value. The gradient reads only the result.
Value sigmoid(const Value& x);

// These take any dtype. A complex value is infinite if either part is.
Value is_infinite(const Value& x);
Value is_finite(const Value& x);

}  // namespace proa::ops
