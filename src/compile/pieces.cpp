#include "compile/pieces.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "graph/primitives.h"
#include "graph/queries.h"

namespace proa {
namespace {

/// An axis that is merged with others, or split, stays cut if it is the outermost of them.
std::optional<Cut> before_reshape(const Value& value, const Cut& cut) {
  const auto inner_size = [](const Value& x, const Ints& axes) {
    Dim size = 1;
    for (const int64_t axis : axes | std::views::drop(1)) size *= x.dim(axis);
    return size;
  };
  for (const auto& [from, to] : value.as<Reshape>()->groups) {
    if (from.empty() || to.empty() || to[0] != cut.axis) continue;
    const Dim elements = cut.unit * inner_size(value, to);
    if (from.size() == 1) return Cut{from[0], elements};
    const Dim inner = inner_size(value.input(0), from);
    if (elements.same(inner) && provable(inner > 0)) return Cut{from[0]};
  }
  return std::nullopt;
}

bool keeps_axis(const Value& value, int64_t axis) {
  if (const auto* slice = value.as<Slice>()) {
    const auto& [start, count, step] = slice->ranges[axis];
    return start.is(0) && step.is(1) && count.same(value.input(0).dim(axis));
  }
  if (const auto* pad = value.as<Pad>()) return pad->before[axis].is(0) && pad->after[axis].is(0);
  if (const auto* concat = value.as<Concat>()) return concat->axis != axis;
  if (const auto* unfold = value.as<Unfold>()) {
    return axis < value.input(0).rank() &&
           std::ranges::count(unfold->windows, axis, &Window::axis) == 0;
  }
  if (value.as<Conv>() || value.as<ConvInputGrad>()) return axis == 0;
  return value.as<Matmul>() || value.as<Elementwise>() || value.as<Reduce>() ||
         value.as<Expand>() || value.as<Gather>() || value.as<Arrange>() || value.as<Detach>() ||
         value.as<CustomGradient>();
}

std::optional<Cut> operand_cut(const Value& value, size_t operand, const Cut& cut) {
  if (!cut.axis) return cut;
  const int64_t axis = *cut.axis;
  if (value.as<Reshape>()) return before_reshape(value, cut);
  if (const auto* permute = value.as<Permute>()) return Cut{permute->order[axis], cut.unit};
  if (!keeps_axis(value, axis)) return std::nullopt;
  if (value.as<Matmul>()) return axis == value.rank() - (operand == 0 ? 1 : 2) ? Cut() : cut;
  const auto* gather = value.as<Gather>();
  const bool is_shared = operand == 0 ? (value.as<Expand>() && value.input(0).dim(axis).is(1)) ||
                                            (gather && lists(gather->axes, axis))
                                      : value.as<Conv>() || value.as<ConvInputGrad>();
  return is_shared ? Cut() : cut;
}

/// The value's primitive for a result of another shape.
std::shared_ptr<const Primitive> resized(const Value& value, const Shape& shape) {
  std::shared_ptr<const Primitive> result = value.shared_primitive();
  const auto change = [&]<class P>(const P* primitive) {
    if (!primitive) return;
    auto copy = std::make_shared<P>(*primitive);
    if constexpr (std::same_as<P, Slice>) {
      for (size_t axis = 0; axis < shape.size(); ++axis) copy->ranges[axis].count = shape[axis];
    } else {
      copy->shape = shape;
    }
    result = std::move(copy);
  };
  change(value.as<Reshape>());
  change(value.as<Expand>());
  change(value.as<Slice>());
  change(value.as<Conv>());
  change(value.as<ConvInputGrad>());
  return result;
}

}  // namespace

Cuts cuts_along(const Ints& axes) {
  Cuts cuts;
  for (const int64_t axis : axes) cuts.push_back({axis});
  return cuts;
}

bool same(const Cuts& a, const Cuts& b) {
  return std::ranges::equal(
      a, b, [](const Cut& x, const Cut& y) { return x.axis == y.axis && x.unit.same(y.unit); });
}

bool is_cut(const Cuts& cuts) {
  return std::ranges::any_of(cuts, [](const Cut& cut) { return cut.axis.has_value(); });
}

std::optional<std::vector<Cuts>> operand_cuts(const Value& value, const Cuts& cuts) {
  if (value.inputs().empty() && is_cut(cuts)) return std::nullopt;
  std::vector<Cuts> all(operands_of(value).size());
  for (size_t operand = 0; operand < all.size(); ++operand) {
    for (const Cut& cut : cuts) {
      const std::optional<Cut> found = operand_cut(value, operand, cut);
      if (!found) return std::nullopt;
      all[operand].push_back(*found);
    }
  }
  return all;
}

std::optional<Piece> piece_of(const Graph& whole, const Ints& axes, const Dims& counts) {
  /// One way in which a value is needed.
  struct Block {
    Cuts cuts;
    std::vector<Cuts> operands;
    Value value;
  };
  std::unordered_map<const Node*, std::vector<Block>> blocks;
  const auto block = [&](const Value& value, const Cuts& cuts) -> Block& {
    std::vector<Block>& known = blocks[value.node()];
    const auto found = std::ranges::find_if(known, [&](auto& its) { return same(its.cuts, cuts); });
    return found != known.end() ? *found : known.emplace_back(Block{cuts});
  };
  std::unordered_map<const Node*, size_t> inputs;
  for (size_t index = 0; index < whole.inputs.size(); ++index) {
    inputs.try_emplace(whole.inputs[index].node(), index);
  }

  const Cuts outermost = cuts_along(axes);
  for (const Value& output : whole.outputs) block(output, outermost);
  const Values sorted = whole.sorted();
  for (const Value& value : std::views::reverse(sorted)) {
    if (inputs.contains(value.node())) continue;
    for (Block& needed : blocks[value.node()]) {
      auto operands = operand_cuts(value, needed.cuts);
      if (!operands) return std::nullopt;
      needed.operands = std::move(*operands);
      for (size_t i = 0; i < needed.operands.size(); ++i) block(value.input(i), needed.operands[i]);
    }
  }

  Piece piece;
  GraphScope scope;
  for (const Value& value : sorted) {
    scope.origin = value.origin();
    for (Block& needed : blocks[value.node()]) {
      Shape shape = value.shape();
      for (size_t which = 0; which < counts.size(); ++which) {
        const auto& [axis, unit] = needed.cuts[which];
        if (axis) shape[*axis] = counts[which] * unit;
      }
      if (const auto input = inputs.find(value.node()); input != inputs.end()) {
        needed.value = piece.graph.inputs.emplace_back(prim::input({value.dtype(), shape}));
        piece.sources.push_back({input->second, needed.cuts});
        continue;
      }
      Values operands;
      for (const Cuts& cuts : needed.operands) {
        operands.push_back(block(value.input(operands.size()), cuts).value);
      }
      needed.value = value.as<CustomGradient>() ? operands[0]
                                                : Value(resized(value, shape), std::move(operands));
    }
  }
  for (const Value& output : whole.outputs) {
    piece.graph.outputs.push_back(block(output, outermost).value);
  }
  return piece;
}

}  // namespace proa
