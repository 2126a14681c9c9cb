// Softmax, for the ops that are written in it.
#pragma once

#include "graph/value.h"

namespace proa::ops {

/// These take float32 or float64, and normalise over `axes`.
Value softmax_over(const Value& x, const Ints& axes);
Value log_softmax_over(const Value& x, const Ints& axes);

/// log(sum(exp(x))) is top + rest. Adding them would round away the rest of a large top.
struct LogSumExp {
  Value top;
  Value rest;
};
LogSumExp log_sum_exp(const Value& x, const Ints& axes);

}  // namespace proa::ops
