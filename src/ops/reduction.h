// What other families use of reductions.
#pragma once

#include "ops/check.h"

namespace proa::ops {

/// The axes that an op reduces, and what becomes of them.
struct Reduction {
  /// None, or an empty list, means every axis.
  Reduction(const Value& x, const std::optional<Ints>& axis, bool keepdim);

  /// `x` reduced, with the axes kept.
  Value operator()(const Value& x, Combine combine) const { return prim::reduce(x, combine, axes); }
  /// A reduced value as the op's result.
  Value result(const Value& reduced, DType dtype) const;
  /// The user's ValueError if there is nothing to reduce, for an op that has no identity.
  void require_elements(const Value& x) const;

  Ints axes;
  /// How many elements go into each result.
  Dim count = 1;
  bool keepdim;
};

/// The p-norm of float or complex `x` over `axes`, which stay, with size 1. Its gradient at 0 is 0.
Value p_norm(const Value& x, double p, const Ints& axes);
/// The p-th root of a sum of powers, with a gradient of 0 where that is 0.
Value root_of_sum(const Value& total, double p);
/// abs(x) squared, with no kink.
Value squared_size(const Value& x);

}  // namespace proa::ops
