#include "compile/lowering.h"

#include <algorithm>
#include <ranges>

#include "compile/axis_order.h"
#include "graph/primitives.h"
#include "graph/queries.h"

namespace proa {
namespace {

/// The most taps that count as a window: a 16 by 16 pooling, say.
constexpr int64_t kMostTaps = 256;
constexpr int64_t kMostUnrolled = 16;
/// A longer one is worth sharing between threads.
constexpr int64_t kLongestLoneRow = 16384;

Dims zero_where_single(Dims index, const Shape& shape) {
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (shape[axis].is(1)) index[axis] = 0;
  }
  return index;
}

}  // namespace

ReductionStyle reduction_style(const Value& reduction, const Ints& operand_order) {
  const Ints& axes = reduction.as<Reduce>()->axes;
  const Shape& shape = reduction.input(0).shape();
  Dim count = 1;
  for (const int64_t axis : axes) count *= shape[axis];
  const auto is_at_most = [&](int64_t most) { return count.constant() && provable(count <= most); };
  if (is_at_most(kMostUnrolled)) return ReductionStyle::Window;
  if (!lists(axes, moving_axes(operand_order, shape).back())) {
    return is_at_most(kMostTaps) ? ReductionStyle::Window : ReductionStyle::Blocks;
  }
  return reduction.numel().is(1) && !is_at_most(kLongestLoneRow) ? ReductionStyle::Blocks
                                                                 : ReductionStyle::Row;
}

Dim Lowering::open_loop(const NestBuilder::DraftLoop& loop) {
  return loop.extent.is(1) ? Dim(0) : nest_.counter(loops_.emplace_back(nest_.add_loop(loop)));
}

void Lowering::open_loops(const Shape& shape, const Ints& axes, Dims& index) {
  for (const int64_t axis : axes) index[axis] = open_loop({shape[axis]});
}

ExprId Lowering::over(const Dims& extents, Expr::Kind kind, Combine combine,
                      const std::function<ExprId(const Dims&)>& element_at) {
  Dims counters(extents.size());
  const std::optional<int64_t> count = product(extents).constant();
  if (!count || *count > kMostUnrolled || *count == 0) {
    const auto depth = std::ssize(loops_);
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      counters[axis] = open_loop({.extent = extents[axis], .parallel = false});
    }
    const ExprId element = element_at(counters);
    std::vector<int> inner(loops_.begin() + depth, loops_.end());
    loops_.resize(depth);
    return nest_.reduce(kind, combine, std::move(inner), element);
  }
  // Written out, so that what the taps share, and what only they vary, can leave the inner loops.
  const std::function<ExprId(int64_t, int64_t)> pairwise = [&](int64_t begin, int64_t end) {
    if (end - begin > 1) {
      const ExprId front = pairwise(begin, (begin + end) / 2);
      return nest_.combine(combine, front, pairwise((begin + end) / 2, end));
    }
    Dim rest = begin;
    for (size_t axis = extents.size(); axis-- > 0; rest = rest / extents[axis]) {
      counters[axis] = rest % extents[axis];
    }
    return element_at(counters);
  };
  return pairwise(0, *count);
}

ExprId Lowering::element(const Value& value, const Dims& index, ExprId condition) {
  if (value.numel().is(0)) return nest_.constant(0, value.dtype());
  const Dims at = zero_where_single(index, value.shape());
  return remembered(value, spelling(at), condition, [&] {
    const std::optional<View> view = planner_.view_of(value);
    return view ? load(*view, at, condition) : compute(value, at, condition);
  });
}

ExprId Lowering::remembered(const Value& value, const std::string& where, ExprId condition,
                            const std::function<ExprId()>& lower) {
  const std::pair key(value.node(), where + to_text(condition));
  if (const auto found = lowered_.find(key); found != lowered_.end()) return found->second;
  return lowered_[key] = lower();
}

ExprId Lowering::load(const View& view, const Dims& index, ExprId condition) {
  return nest_.load(view, address(view, index), kNoExpr, condition);
}

ExprId Lowering::compute(const Value& value, const Dims& index, ExprId condition) {
  if (!value.inputs().empty() && !is_move(value)) nest_.origins.insert(value.origin());
  if (const auto* constant = value.as<Constant>()) {
    return nest_.constant(constant->number, constant->dtype);
  }
  if (value.as<GenerateShape>()) return picked_size(value, index);
  if (value.as<Iota>()) return nest_.index(index[0]);
  if (const auto* elementwise = value.as<Elementwise>()) {
    std::vector<ExprId> operands;
    for (const Value& input : value.inputs()) operands.push_back(element(input, index, condition));
    return nest_.apply(elementwise->op, elementwise->dtype, std::move(operands));
  }
  if (value.as<Reshape>()) return reshaped(value, index, condition);
  if (value.as<Pad>()) return padded(value, index, condition);
  if (value.as<Fold>()) return folded(value, index, condition);
  if (value.as<Gather>()) return gathered(value, index, condition);
  if (value.as<Reduce>()) return reduced(value, index, condition);

  const Value& source = value.input(0);
  Dims at(index.begin(), index.begin() + source.rank());
  if (value.as<Expand>()) {
    return repeated(source, zero_where_single(at, source.shape()), condition, false);
  }
  if (const auto* unfold = value.as<Unfold>()) {
    auto tap = index.begin() + source.rank();
    for (const Window& window : unfold->windows) {
      at[window.axis] = index[window.axis] * window.stride + *tap++ * window.dilation;
    }
    return repeated(source, at, condition, true);
  }
  if (value.as<Interleave>()) {
    const Dim& part = index.back();
    if (part.constant()) return element(value.input(part.is(0) ? 0 : 1), at, condition);
    return nest_.apply(ElementOp::Select, value.dtype(),
                       {nest_.also(kNoExpr, part == 0), element(source, at, condition),
                        element(value.input(1), at, condition)});
  }
  if (const auto* permute = value.as<Permute>()) {
    for (size_t axis = 0; axis < at.size(); ++axis) at[permute->order[axis]] = index[axis];
  } else if (const auto* slice = value.as<Slice>()) {
    for (size_t axis = 0; axis < at.size(); ++axis) {
      at[axis] = slice->ranges[axis].start + index[axis] * slice->ranges[axis].step;
    }
  } else if (const auto* diagonal = value.as<Diagonal>()) {
    at[diagonal->axes[1]] = index[diagonal->axes[0]];
  } else {
    PROA_INVARIANT(value.as<Detach>() || value.as<CustomGradient>(), "no kernel computes {}",
                   value.primitive().describe());
  }
  return element(source, at, condition);
}

ExprId Lowering::picked_size(const Value& value, const Dims& index) {
  const Dims& sizes = value.as<GenerateShape>()->sizes;
  const Dims strides = dense_strides(value.shape(), all_axes(value.rank()));
  const Dim place = address({0, value.dtype(), value.shape(), strides, 0}, index);
  ExprId picked = nest_.index(sizes.back());
  for (int64_t other = std::ssize(sizes) - 2; other >= 0; --other) {
    const ExprId is_there =
        nest_.apply(ElementOp::Equal, DType::Bool, {nest_.index(place), nest_.index(other)});
    picked =
        nest_.apply(ElementOp::Select, DType::Int64, {is_there, nest_.index(sizes[other]), picked});
  }
  return picked;
}

ExprId Lowering::reshaped(const Value& value, const Dims& index, ExprId condition) {
  const Value& source = value.input(0);
  const auto& groups = value.as<Reshape>()->groups;
  // Undoing a merge takes a division; strides do it for nothing. One by a constant costs little
  // outside the innermost loop, and spares a copy of what is repeated, as in upsampling.
  const auto is_dear = [&](const attributes::Regrouping::Group& group) {
    if (group.from.size() < 2) return false;
    const auto is_inner = [&](int64_t axis) {
      return loops_.empty() || nest_.varies_with(index[axis], loops_.back());
    };
    const auto is_constant = [&](int64_t axis) {
      return provable(source.dim(axis) > 0) && source.dim(axis).constant();
    };
    return !source.as<Expand>() || std::ranges::any_of(group.to, is_inner) ||
           !std::ranges::all_of(std::span(group.from).subspan(1), is_constant);
  };
  if (std::ranges::any_of(groups, is_dear)) {
    std::set<const Node*> seen;
    if (source.as<Elementwise>() && can_merge_operands(value, source, seen)) {
      return merged(value, source, index, condition);
    }
    Ints order = planner_.order_of(source);
    const View packed{0, source.dtype(), source.shape(), dense_strides(source.shape(), order), 0};
    if (!moved_view(value, packed)) order = all_axes(source.rank());
    const std::optional<View> view = moved_view(value, planner_.hold_packed(source, order));
    if (!view) PROA_UNREACHABLE("packed {} has no view as {}", source.shape(), value.shape());
    return load(*view, index, condition);
  }
  Dims at(source.rank());
  for (const auto& [from, to] : groups) {
    if (from.empty()) continue;
    Dim place;
    for (const int64_t axis : to) place = place * value.dim(axis) + index[axis];
    for (const int64_t axis : std::span(from).subspan(1) | std::views::reverse) {
      at[axis] = place % source.dim(axis);
      place = place / source.dim(axis);
    }
    at[from[0]] = place;
  }
  return element(source, at, condition);
}

bool Lowering::can_merge_operands(const Value& merge, const Value& value,
                                  std::set<const Node*>& seen) {
  if (!seen.insert(value.node()).second || constant_in(value)) return true;
  if (const std::optional<View> view = planner_.view_of(value))
    return moved_view(merge, *view).has_value();
  return value.as<Elementwise>() && std::ranges::all_of(value.inputs(), [&](const Value& operand) {
           return can_merge_operands(merge, operand, seen);
         });
}

ExprId Lowering::merged(const Value& merge, const Value& value, const Dims& index,
                        ExprId condition) {
  return remembered(
      value, format("{} as {}", spelling(index), spelling(merge.shape())), condition, [&] {
        if (const auto number = constant_in(value)) return nest_.constant(*number, value.dtype());
        if (const std::optional<View> view = planner_.view_of(value)) {
          View whole = moved_view(merge, *view).value();
          whole.dtype = value.dtype();
          return load(whole, index, condition);
        }
        nest_.origins.insert(value.origin());
        std::vector<ExprId> operands;
        for (const Value& input : value.inputs())
          operands.push_back(merged(merge, input, index, condition));
        return nest_.apply(value.as<Elementwise>()->op, value.dtype(), std::move(operands));
      });
}

ExprId Lowering::repeated(const Value& source, const Dims& index, ExprId condition, bool overlaps) {
  if (is_cheap(source) || (!overlaps && hoisted_depth(index, condition))) {
    return element(source, index, condition);
  }
  return load(planner_.hold(source), index, condition);
}

ExprId Lowering::padded(const Value& value, Dims index, ExprId condition) {
  const Pad& pad = *value.as<Pad>();
  const Value& source = value.input(0);
  ExprId inside = kNoExpr;
  // Outer axes first, so that their part of the test can leave the inner loops.
  for (const int64_t axis : planner_.order_of(value)) {
    index[axis] = index[axis] - pad.before[axis];
    if (!provable(pad.before[axis] <= 0)) inside = nest_.also(inside, index[axis] >= 0);
    if (!provable(pad.after[axis] <= 0))
      inside = nest_.also(inside, index[axis] < source.dim(axis));
  }
  if (inside == kNoExpr) return element(source, index, condition);
  const ExprId both =
      condition == kNoExpr ? inside : nest_.apply(ElementOp::And, DType::Bool, {condition, inside});
  return nest_.apply(
      ElementOp::Select, value.dtype(),
      {inside, element(source, index, both), nest_.constant(pad.fill, value.dtype())});
}

ExprId Lowering::folded(const Value& value, const Dims& index, ExprId condition) {
  const std::vector<Window>& windows = value.as<Fold>()->windows;
  // Without dilation, only every stride-th tap can land on one position.
  Dims turns;
  for (const Window& window : windows) {
    turns.push_back(window.dilation == 1 ? ceil_div(window.size, window.stride) : window.size);
  }
  return over(turns, Expr::Kind::Reduce, Combine::Sum, [&](const Dims& turn) {
    Dims at = index;
    ExprId lands = condition;
    for (size_t which = 0; which < windows.size(); ++which) {
      const auto& [axis, size, count, stride, dilation] = windows[which];
      const Dim& position = index[axis];
      Dim tap = turn[which];
      if (dilation == 1) {
        tap = position % stride + turn[which] * stride;
        at[axis] = position / stride - turn[which];
        if (!provable((turn[which] + 1) * stride <= size)) lands = nest_.also(lands, tap < size);
      } else {
        at[axis] = (position - tap * dilation) / stride;
        lands = nest_.also(lands, at[axis] * stride + tap * dilation == position);
      }
      lands = nest_.also(nest_.also(lands, at[axis] >= 0), at[axis] < count);
      at.push_back(tap);
    }
    const ExprId addend = element(value.input(0), at, lands);
    if (lands == kNoExpr) return addend;
    return nest_.apply(ElementOp::Select, value.dtype(),
                       {lands, addend, nest_.constant(0, value.dtype())});
  });
}

ExprId Lowering::indexed_shift(const View& view, const Ints& axes, std::span<const Value> indices,
                               const Dims& index, ExprId condition) {
  const auto arithmetic = [&](ElementOp op, ExprId a, const Dim& b) {
    return nest_.apply(op, DType::Int64, {a, nest_.index(b)});
  };
  ExprId shift = kNoExpr;
  for (size_t which = 0; which < axes.size(); ++which) {
    const int64_t axis = axes[which];
    ExprId step = element(indices[which], index, condition);
    step = arithmetic(ElementOp::Max, arithmetic(ElementOp::Min, step, view.shape[axis] - 1), 0);
    if (!view.strides[axis].is(1)) step = arithmetic(ElementOp::Mul, step, view.strides[axis]);
    shift = shift == kNoExpr ? step : nest_.apply(ElementOp::Add, DType::Int64, {shift, step});
  }
  return shift;
}

ExprId Lowering::gathered(const Value& value, const Dims& index, ExprId condition) {
  const Ints& axes = value.as<Gather>()->axes;
  const View table = planner_.hold(value.input(0));
  const ExprId shift =
      indexed_shift(table, axes, std::span(value.inputs()).subspan(1), index, condition);
  Dims at = index;
  for (const int64_t axis : axes) {
    at[axis] = 0;
    condition = nest_.also(condition, table.shape[axis] > 0);
  }
  return nest_.load(table, address(table, at), shift, condition);
}

ExprId Lowering::reduced(const Value& value, Dims index, ExprId condition) {
  const Reduce& reduce = *value.as<Reduce>();
  const Value& source = value.input(0);
  if (source.numel().is(0))
    return nest_.constant(identity(reduce.combine, value.dtype()), value.dtype());
  const Ints order = planner_.order_of(source);
  const ReductionStyle style = reduction_style(value, order);
  // A grid has too many blocks for one thread to combine, so they are a row.
  const bool is_row = style == ReductionStyle::Row ||
                      (style == ReductionStyle::Blocks && planner_.machine() == Machine::Grid);
  std::vector<int> around = loops_;
  if (is_row) {
    const std::optional<size_t> depth = row_depth(index, condition);
    if (!depth) return load(planner_.hold(value), index, condition);
    row_depths_.insert(*depth);
    loops_.resize(*depth);
  }
  const Expr::Kind kind = is_row ? Expr::Kind::RowReduce : Expr::Kind::Reduce;
  ExprId result = kNoExpr;
  if (style == ReductionStyle::Blocks) {
    const View blocks = planner_.partial_results(value);
    index.insert(index.begin(), 0);
    result = over({blocks.shape[0]}, kind, reduce.combine, [&](const Dims& block) {
      index[0] = block[0];
      return load(blocks, index, condition);
    });
  } else {
    Ints axes = order;
    std::erase_if(axes, [&](int64_t axis) { return !lists(reduce.axes, axis); });
    Dims extents;
    for (const int64_t axis : axes) extents.push_back(source.dim(axis));
    result = over(extents, kind, reduce.combine, [&](const Dims& counters) {
      for (size_t which = 0; which < axes.size(); ++which) index[axes[which]] = counters[which];
      return element(source, index, condition);
    });
  }
  loops_ = std::move(around);
  return result;
}

bool Lowering::is_cheap(const Value& value) const {
  if (planner_.is_stored(value) || value.inputs().empty()) return true;
  const auto* elementwise = value.as<Elementwise>();
  const bool is_cast = elementwise && elementwise->op == ElementOp::Cast;
  if (value.as<Interleave>()) return is_cheap(value.input(0)) && is_cheap(value.input(1));
  // A position, counted from some start by some step.
  if (elementwise && is_integer(value.dtype()) &&
      (elementwise->op == ElementOp::Add || elementwise->op == ElementOp::Mul)) {
    const size_t step = constant_in(value.input(0)) ? 0 : 1;
    return constant_in(value.input(step)) && is_cheap(value.input(1 - step));
  }
  return (is_cast || is_move(value) || value.as<Pad>()) && is_cheap(value.input(0));
}

std::optional<size_t> Lowering::hoisted_depth(const Dims& index, ExprId condition) const {
  const auto varies = [&](int loop) {
    return std::ranges::any_of(index, [&](const Dim& dim) { return nest_.varies_with(dim, loop); });
  };
  const auto first_other = std::ranges::find_if_not(loops_, varies);
  const size_t depth = first_other - loops_.begin();
  if (condition != kNoExpr || (depth > 0 && !can_hoist_)) return std::nullopt;
  return std::none_of(first_other, loops_.end(), varies) ? std::optional(depth) : std::nullopt;
}

std::optional<size_t> Lowering::row_depth(const Dims& index, ExprId condition) const {
  const std::optional<size_t> depth = hoisted_depth(index, condition);
  if (!depth || planner_.machine() == Machine::Cores) return depth;
  // A grid's threads form teams once, for the rows that the outermost loops number.
  const auto is_parallel = [&](int loop) { return nest_.loop(loop).parallel; };
  const bool fits = can_hoist_ && (row_depths_.empty() || reduces_rows_at(*depth)) &&
                    std::ranges::all_of(std::span(loops_).first(*depth), is_parallel);
  return fits ? depth : std::nullopt;
}

}  // namespace proa
