// What other families use of the special functions.
#pragma once

#include "graph/prim.h"

namespace proa::ops {

/// Of a float32 or float64 value.
Value inverse_erf(const Value& x);
/// Of a float64 value.
Value log_gamma(const Value& x);
/// What Stirling's formula lacks of `log_gamma`, to `terms` terms: 8 give every digit from 8 on.
Value stirling_rest(const Value& x, int terms = 8);
/// log(exp(a) + exp(b)), of float32 or float64 values.
Value log_add_exp(const Value& a, const Value& b);

}  // namespace proa::ops
