// Questions about values that several passes ask.
#pragma once

#include "graph/value.h"

namespace proa {

template <class... Primitives>
bool is_one_of(const Value& value) {
  return (value.as<Primitives>() || ...);
}

/// The inputs that its elements are computed from. A gradient rule's further inputs are not.
std::span<const Value> operands_of(const Value& value);

bool has_constant_shape(const Value& value);
/// Matmul, Conv or ConvInputGrad: what can take an epilogue and a packed weight.
bool is_product(const Value& value);
/// The number that all of its elements are, if it only repeats a Constant.
std::optional<Scalar> constant_in(const Value& value);
/// What it repeats, if it is an Expand; otherwise itself.
const Value& unexpanded(const Value& value);

/// The sizes that its primitive holds, beside those of its shape. None for an input, an effect or a
/// primitive that holds a graph: it is then no plain function of its operands and those sizes.
std::optional<Dims> attribute_sizes(const Value& value);

}  // namespace proa
