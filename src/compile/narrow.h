// Lets the CPU's contractions read numbers that are narrower than their sums.
#pragma once

#include "graph/graph.h"

namespace proa {

/// If `value` only moves the result of a cast that `is_wanted`, the same moves of that cast's
/// operand. Otherwise `value`.
Value before_cast(const Value& value, const std::function<bool(const Value& cast)>& is_wanted);
/// The same, for a cast from a half dtype to float32.
Value before_widening(const Value& value);

/// Whether it casts to a half dtype.
bool is_rounding(const Value& value);

/// Gives each contraction its operands as they were before they became float32: of a half dtype, or
/// a matmul's second of int8. If that is fixed and each group of its rows is scaled, the scales
/// become a third operand. Only the planner takes such a graph.
Graph with_narrow_operands(const Graph& graph, const std::vector<bool>& fixed_inputs);

/// Rounds both operands of each product with a weight to bfloat16, where a processor that
/// multiplies those in pairs gains by it. Sums and all else stay float32.
Graph with_bfloat16_products(const Graph& graph, const std::vector<bool>& fixed_inputs);

}  // namespace proa
