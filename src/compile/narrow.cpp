#include "compile/narrow.h"

#include <algorithm>

#include "compile/passes.h"
#include "graph/prim.h"
#include "graph/primitives.h"
#include "graph/queries.h"
#include "graph/rewrite.h"

namespace proa {
namespace {

/// A kernel takes groups of whole vectors of terms, and a group at least in one go.
constexpr int64_t kGroupUnit = 16, kLargestGroup = 512;

bool applies(const Value& value, ElementOp op) {
  return value.as<Elementwise>() && value.as<Elementwise>()->op == op;
}

Value levels_of(const Value& value) {
  return before_cast(value, [](const Value& cast) { return cast.input(0).dtype() == DType::Int8; });
}

/// The levels and the scales of a matrix that is reshaped from [groups, rows, columns], if the
/// levels are fixed.
Values scaled_levels(const Value& matrix, const std::unordered_set<const Node*>& fixed) {
  if (matrix.rank() != 2 || !matrix.as<Reshape>() || !has_constant_shape(matrix)) return {};
  const Value& scaled = matrix.input(0);
  if (scaled.rank() != 3 || !applies(scaled, ElementOp::Mul) || !scaled.dim(2).same(matrix.dim(1)))
    return {};
  const Value levels = levels_of(scaled.input(0));
  const Value& scales = unexpanded(scaled.input(1));
  const int64_t group = scaled.dim(1).constant().value_or(0);
  if (levels.dtype() != DType::Int8 || !fixed.contains(scaled.input(0).node()) || group == 0 ||
      group % kGroupUnit != 0 || group > kLargestGroup || matrix.numel().is(0) ||
      !same(scales.shape(), Shape{scaled.dim(0), 1, scaled.dim(2)})) {
    return {};
  }
  return {with_inputs(matrix, {levels}), prim::squeeze(before_widening(scales), {1})};
}

bool gains_in_bfloat16(const Value& product) {
  // With less, the time goes into loads and stores, and rounding would only add to it.
  constexpr int64_t kLeastDepth = 32, kLeastColumns = 32;
  // Below this, Winograd in float32 is as fast.
  constexpr int64_t kLeastChannelsOf3x3 = 512;
  const Value& weight = unexpanded(product.input(1));
  const Ints sizes = evaluate(weight.shape(), {});
  const auto* conv = product.as<attributes::Convolving>();
  const int64_t run = conv ? sizes[product.as<Conv>() ? 1 : 0] : sizes.rbegin()[1];
  const int64_t columns = conv ? sizes[product.as<Conv>() ? 0 : 1] : sizes.back();
  if (conv && sizes == Ints{sizes[0], sizes[1], 3, 3} && conv->geometry.strides == Ints{1, 1} &&
      conv->geometry.dilations == Ints{1, 1} && std::min(run, columns) < kLeastChannelsOf3x3) {
    return false;
  }
  return (!conv || conv->geometry.groups.is(1)) && run % 2 == 0 && run >= kLeastDepth &&
         columns >= kLeastColumns;
}

}  // namespace

Value before_cast(const Value& value, const std::function<bool(const Value&)>& is_wanted) {
  if (applies(value, ElementOp::Cast)) return is_wanted(value) ? value.input(0) : value;
  const bool keeps_all = is_one_of<Detach, CustomGradient>(value);
  if (!keeps_all && !is_one_of<Reshape, Permute, Expand, Slice, Unfold>(value)) return value;
  const Value source = before_cast(value.input(0), is_wanted);
  return source.is(value.input(0)) ? value : keeps_all ? source : with_inputs(value, {source});
}

Value before_widening(const Value& value) {
  return before_cast(value, [](const Value& cast) {
    return cast.dtype() == DType::Float32 && is_half(cast.input(0).dtype());
  });
}

bool is_rounding(const Value& value) {
  return applies(value, ElementOp::Cast) && is_half(value.dtype());
}

Graph with_narrow_operands(const Graph& graph, const std::vector<bool>& fixed_inputs) {
  const auto is_contraction = [](const Value& x) {
    return is_product(x) || x.as<ConvWeightGrad>();
  };
  if (std::ranges::none_of(graph.sorted(), is_contraction)) return graph;
  const auto fixed = fixed_values(graph, fixed_inputs);
  return rewrite(graph, [&](const Value& value, Values operands) {
    if (is_contraction(value) && value.dtype() == DType::Float32 && !fixed.contains(value.node())) {
      for (Value& operand : operands) operand = before_widening(operand);
      const Values parts = value.as<Matmul>() ? scaled_levels(operands[1], fixed) : Values();
      if (!parts.empty()) return Value(value.shared_primitive(), {operands[0], parts[0], parts[1]});
      if (value.as<Matmul>()) operands[1] = levels_of(operands[1]);
    }
    return with_inputs(value, std::move(operands));
  });
}

Graph with_bfloat16_products(const Graph& graph, const std::vector<bool>& fixed_inputs) {
  const auto fixed = fixed_values(graph, fixed_inputs);
  const auto rounded = [](const Value& x) {
    return prim::expand(prim::cast(prim::cast(unexpanded(x), DType::BFloat16), DType::Float32),
                        x.shape());
  };
  return rewrite(graph, [&](const Value& value, Values operands) {
    if (is_product(value) && value.dtype() == DType::Float32 && !fixed.contains(value.node()) &&
        fixed.contains(unexpanded(value.input(1)).node()) && gains_in_bfloat16(value)) {
      std::ranges::transform(operands, operands.begin(), rounded);
    }
    return with_inputs(value, std::move(operands));
  });
}

}  // namespace proa
