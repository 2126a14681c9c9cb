#include "compile/kernels.h"

#include <algorithm>
#include <utility>

#include "compile/axis_order.h"
#include "compile/lowering.h"
#include "graph/primitives.h"

namespace proa {
namespace {

// A reduction's blocks follow from its sizes alone, so threads never change its result.

/// Elements in a block, when a single result is wanted.
constexpr int64_t kBlockElements = 16384;
/// Rows that are summed in registers before a column's running total is touched.
constexpr int64_t kRowsAtOnce = 8;
/// Past this many elements an operand comes from main memory, which is fastest read straight
/// through. Then only rows that are short together are taken at once.
constexpr int64_t kCachedElements = 1 << 22;
constexpr int64_t kShortRun = 256;
constexpr int64_t kLeastBlockRows = 128;
/// Bounds the rounding error of a running total.
constexpr int64_t kMostBlockRows = 4096;
constexpr int64_t kWantedBlocks = 64;
/// On a grid, a thread reduces one column of a block. It has at least so many elements, and more
/// once there are threads enough.
constexpr int64_t kLeastThreadElements = 32, kWantedThreads = 1 << 20;

/// How many loops over `axes` of `shape` cover `other`, if the outermost ones do.
std::optional<size_t> covering_depth(const Shape& shape, const Ints& axes, const Write& other) {
  const Shape& sizes = other.value.shape();
  if (sizes.size() != shape.size()) return std::nullopt;
  const Ints moving = moving_axes(other.place.order, sizes);
  const bool covers =
      moving.size() <= axes.size() &&
      std::ranges::equal(moving, std::span(axes).first(moving.size())) &&
      std::ranges::all_of(moving, [&](int64_t i) { return sizes[i].same(shape[i]); });
  return covers ? std::optional(moving.size()) : std::nullopt;
}

/// A running total in memory, which starts afresh where `turn` is 0.
ExprId accumulate(NestBuilder& nest, const View& totals, const Dims& index, const Dim& turn,
                  Combine combine, ExprId element) {
  const ExprId started = nest.also(kNoExpr, turn > 0);
  const Dim at = address(totals, index);
  const ExprId before = nest.apply(ElementOp::Select, totals.dtype,
                                   {started, nest.load(totals, at, kNoExpr, started),
                                    nest.constant(identity(combine, totals.dtype), totals.dtype)});
  const ExprId total = nest.combine(combine, before, element);
  nest.store(totals, at, total);
  return total;
}

/// For a nest that halves its innermost counter, as the gradient of a pooling by 2 does. Its even
/// and its odd positions each read neighbouring elements, so it goes by pairs.
void emit_by_pairs(Planner& planner, NestBuilder& nest, std::vector<int> loops) {
  const int last = loops.back();
  const Dim extent = nest.loop(last).extent;
  if (!(extent % 2).is(0)) {
    NestBuilder odd_one = nest;
    odd_one.restate(last, {.extent = extent % 2, .ordered = true}, extent - 1);
    planner.emit(odd_one.finish(loops));
  }
  // Two loops that were both parallel would be merged again.
  loops.push_back(nest.add_loop({.extent = 2, .parallel = false}));
  nest.restate(last, {extent / 2}, nest.counter(last) * 2 + nest.counter(loops.back()));
  planner.emit(nest.finish(loops));
}

}  // namespace

std::vector<size_t> emit_map(Planner& planner, const std::vector<const Write*>& writes,
                             const std::function<bool(size_t)>& is_done) {
  const Shape& shape = writes[0]->value.shape();
  const Ints axes = moving_axes(writes[0]->place.order, shape);
  Lowering lowering(planner);
  Dims index(shape.size());
  lowering.open_loops(shape, axes, index);

  struct Lowered {
    size_t which;
    ExprId element;
    size_t depth;
  };
  std::vector<Lowered> lowered;
  for (size_t which = 0; which < writes.size() && std::ssize(lowered) < kMostStores; ++which) {
    const std::optional<size_t> depth = covering_depth(shape, axes, *writes[which]);
    if (!depth || (*depth < axes.size() && !lowering.reduces_rows_at(*depth))) continue;
    lowered.push_back({which, lowering.element(writes[which]->value, index), *depth});
  }

  const std::vector<int>& loops = lowering.loops();
  std::vector<size_t> taken;
  for (const auto& [which, element, depth] : lowered) {
    if (is_done && is_done(which)) continue;
    const View& view = writes[which]->place.view;
    // Other threads may not have read yet what one of them would overwrite for the whole row.
    const bool races = planner.machine() == Machine::Grid && depth < axes.size();
    if (races && lowering.nest().touches(view.buffer)) continue;
    lowering.nest().store(view, address(view, index), element, kNoExpr,
                          {loops.begin() + static_cast<int64_t>(depth), loops.end()});
    taken.push_back(which);
  }
  if (taken.empty()) return taken;
  const bool goes_by_pairs = planner.machine() == Machine::Cores && !loops.empty() &&
                             !lowering.reduces_rows() && lowering.nest().halves(loops.back());
  goes_by_pairs ? emit_by_pairs(planner, lowering.nest(), loops)
                : planner.emit(lowering.nest().finish(loops));
  return taken;
}

void emit_side_by_side(Planner& planner, const std::vector<const Write*>& writes) {
  const Shape& shape = writes[0]->value.shape();
  Lowering lowering(planner);
  Dims index(shape.size());
  lowering.open_loops(shape, moving_axes(writes[0]->place.order, shape), index);
  for (const Write* write : writes) {
    const View& view = write->place.view;
    lowering.nest().store(view, address(view, index), lowering.element(write->value, index));
  }
  planner.emit(lowering.nest().finish(lowering.loops()));
}

std::vector<View> emit_partial_reductions(Planner& planner, const Values& reductions) {
  const Value& first = reductions[0];
  const Shape& shape = first.input(0).shape();
  const Ints order = planner.order_of(first.input(0));
  Ints reduced_axes;
  Ints kept_axes;
  for (const int64_t axis : moving_axes(order, shape)) {
    (lists(first.as<Reduce>()->axes, axis) ? reduced_axes : kept_axes).push_back(axis);
  }

  Lowering lowering(planner);
  lowering.forbid_hoisting();
  NestBuilder& nest = lowering.nest();
  Dims index(shape.size());
  lowering.open_loops(shape, reduced_axes, index);
  std::vector<int> inner = lowering.loops();
  lowering.open_loops(shape, kept_axes, index);
  std::vector<int> loops(lowering.loops().begin() + std::ssize(inner), lowering.loops().end());
  std::vector<ExprId> elements;
  for (const Value& reduction : reductions) {
    nest.origins.insert(reduction.origin());
    elements.push_back(lowering.element(reduction.input(0), index));
  }

  // The outermost reduced loop is cut into blocks.
  inner = nest.merge(inner);
  const Dim rows = nest.loop(inner[0]).extent;
  Dim row_elements = 1;
  for (size_t next = 1; next < inner.size(); ++next) row_elements *= nest.loop(inner[next]).extent;
  const Dim even_share = ceil_div(rows, kWantedBlocks * kRowsAtOnce) * kRowsAtOnce;
  const bool takes_turns = !kept_axes.empty() && planner.machine() == Machine::Cores;
  const Dim block_elements = kept_axes.empty()
                                 ? kBlockElements
                                 : max(product(shape) / kWantedThreads, kLeastThreadElements);
  const Dim block_rows = takes_turns ? min(max(even_share, kLeastBlockRows), kMostBlockRows)
                                     : ceil_div(block_elements, max(row_elements, 1));
  const Dim blocks = ceil_div(rows, block_rows);
  const int block = nest.add_loop({blocks});
  Dim start = nest.counter(block) * block_rows;
  Dim count = min(block_rows, rows - start);
  Dim most = min(block_rows, rows);
  Dim turn;
  if (takes_turns) {
    const Dim while_cached = Dim(kRowsAtOnce * kCachedElements) / product(shape);
    const Dim at_once = min(max(max(while_cached, kShortRun / first.numel()), 1), kRowsAtOnce);
    const int group = nest.add_loop({.extent = ceil_div(count, at_once),
                                     .most = ceil_div(most, at_once),
                                     .parallel = false,
                                     .ordered = true});
    // Kept axes that lie outside the reduced ones in memory stay outside.
    const auto place_of = [&](int64_t axis) { return std::ranges::find(order, axis); };
    const auto outside = std::ranges::count_if(
        kept_axes, [&](int64_t axis) { return place_of(axis) < place_of(reduced_axes[0]); });
    loops.insert(loops.begin() + std::min(outside, std::ssize(loops) - 1), group);
    turn = nest.counter(group);
    start += turn * at_once;
    count = min(at_once, count - turn * at_once);
    most = at_once;
  }
  loops.insert(loops.begin(), block);
  const int row = nest.add_loop({.extent = count, .most = most});
  nest.substitute(std::exchange(inner[0], row), start + nest.counter(row));

  Shape by_block = first.shape();
  by_block.insert(by_block.begin(), blocks);
  Ints block_order{0};
  for (const int64_t axis : order) block_order.push_back(axis + 1);
  index.insert(index.begin(), nest.counter(block));
  std::vector<View> results;
  for (size_t which = 0; which < reductions.size(); ++which) {
    const Combine combine = reductions[which].as<Reduce>()->combine;
    const View& totals = results.emplace_back(
        planner.allocate({reductions[which].dtype(), by_block}, block_order).view);
    const Expr::Kind kind = kept_axes.empty() ? Expr::Kind::RowReduce : Expr::Kind::Reduce;
    const ExprId part = nest.reduce(kind, combine, inner, elements[which]);
    if (takes_turns) {
      accumulate(nest, totals, index, turn, combine, part);
    } else {
      nest.store(totals, address(totals, index), part);
    }
  }
  planner.emit(nest.finish(loops));
  return results;
}

void emit_scan(Planner& planner, const Value& scan, const Place& place) {
  const Combine combine = scan.as<Scan>()->combine;
  const int64_t scanned = scan.as<Scan>()->axes[0];
  Ints axes = moving_axes(place.order, scan.shape());
  Lowering lowering(planner);
  if (planner.machine() == Machine::Grid) {
    // Each thread keeps its own total, and its neighbours take the columns beside it.
    std::ranges::stable_partition(axes, [&](int64_t axis) { return axis != scanned; });
    lowering.forbid_hoisting();
  }
  NestBuilder& nest = lowering.nest();
  nest.origins.insert(scan.origin());
  Dims index(scan.rank());
  for (const int64_t axis : axes) {
    const bool runs = axis == scanned;
    index[axis] = lowering.open_loop(
        {.extent = scan.dim(axis), .parallel = !runs, .ordered = runs && axis != axes.back()});
  }
  ExprId result = lowering.element(scan.input(0), index);
  if (axes.back() == scanned) {
    result = nest.scan(combine, lowering.loops().back(), result);
  } else {
    Type row{scan.dtype() == DType::Float32 ? DType::Float64 : scan.dtype(), scan.shape()};
    row.shape[scanned] = 1;
    const View totals = planner.allocate(row, place.order).view;
    result = accumulate(nest, totals, index, index[scanned], combine, nest.cast(result, row.dtype));
  }
  nest.store(place.view, address(place.view, index), nest.cast(result, scan.dtype()));
  planner.emit(nest.finish(lowering.loops()));
}

void emit_scatter(Planner& planner, const Value& scatter, const Place& place) {
  const Ints& axes = scatter.as<Scatter>()->axes;
  const Value& updates = scatter.input(1);
  if (updates.numel().is(0)) return;
  Lowering lowering(planner);
  if (planner.machine() == Machine::Grid) lowering.forbid_hoisting();
  NestBuilder& nest = lowering.nest();
  nest.origins.insert(scatter.origin());
  Dims index(updates.rank());
  Dims at(updates.rank());
  // Updates can meet only along the indexed axes, so those alone must go in turn.
  Ints turns = axes;
  std::ranges::sort(turns);
  auto next_turn = turns.begin();
  for (int64_t axis : place.order) {
    const bool indexed = lists(axes, axis);
    if (indexed) axis = *next_turn++;
    const Dim extent = updates.dim(axis) * (indexed ? min(place.view.shape[axis], 1) : 1);
    index[axis] = lowering.open_loop({.extent = extent, .parallel = !indexed, .ordered = indexed});
    if (!indexed) at[axis] = index[axis];
  }
  const ExprId shift =
      lowering.indexed_shift(place.view, axes, std::span(scatter.inputs()).subspan(2), index);
  const ExprId update = lowering.element(updates, index);
  const View& into = place.view;
  const bool reads_base = nest.touches(into.buffer);
  const ExprId before = nest.load(into, address(into, at), shift);
  nest.store(into, address(into, at), nest.combine(scatter.as<Scatter>()->combine, before, update),
             shift);
  planner.emit(nest.finish(lowering.loops()), true);
  // A later update would read what an earlier one has changed.
  if (reads_base) planner.note_read(into.buffer);
}

}  // namespace proa
