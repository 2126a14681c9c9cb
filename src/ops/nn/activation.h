// The activations that other ops are written in.
#pragma once

#include "ops/argument.h"

namespace proa::ops {

Value relu(const Value& x);
Value gelu(const Value& x, const Attribute& approximate);

/// The two binary cross entropies of a logit x, which share their transcendental part.
struct SoftRamps {
  Value rising;   ///< log(1 + exp(x))
  Value falling;  ///< log(1 + exp(-x))
};
SoftRamps soft_ramps(const Value& x);

/// The greatest element over some axes, which stay with size 1.
struct FirstMaximum {
  Value value;   ///< Its gradient goes to one element alone.
  Value number;  ///< That element's: the least among those that tie.
};
/// `numbers` are integers that broadcast to `x`, and differ along `axes`. NaN is the greatest.
FirstMaximum first_maximum(const Value& x, const Ints& axes, const Value& numbers);
/// The same with the elements numbered in row-major order. `axes` are adjacent and ascending.
FirstMaximum first_maximum(const Value& x, const Ints& axes);

}  // namespace proa::ops
