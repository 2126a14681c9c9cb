#include "device/cpu/nest_schedule.h"

#include <algorithm>
#include <numeric>

#include "device/cpu/target.h"

namespace proa::cpu {

NestSchedule::NestSchedule(const LoopNest& scheduled)
    : nest(scheduled),
      varied(loops_varied_with(nest)),
      lanes(target().vector_bytes / static_cast<int>(sizeof(float))),
      order(nest.depth) {
  std::iota(order.begin(), order.end(), 0);
  const auto found = std::ranges::find(nest.exprs, Expr::Kind::Scan, &Expr::kind);
  if (found != nest.exprs.end()) scan = static_cast<ExprId>(found - nest.exprs.begin());
  const int last = nest.depth - 1;
  if (last < 0 || !can_vectorize(last)) return;
  vector_loop = last;
  const bool stores_innermost =
      std::ranges::all_of(nest.stores, [&](const Store& store) { return store.depth > last; });
  if (scan || last == 0 || !stores_innermost) return;
  if (known_extent(last) == 2 && can_vectorize(last - 1)) {
    pair_loop = last;
    vector_loop = last - 1;
  } else if (std::ranges::all_of(nest.loops.begin(), nest.loops.begin() + nest.depth,
                                 &Loop::parallel)) {
    choose_tiles();
  }
}

void NestSchedule::choose_tiles() {
  for (ExprId id = 0; id < std::ssize(nest.exprs); ++id) {
    const Expr& expr = nest.exprs[id];
    if (expr.kind != Expr::Kind::Load || expr.operands.size() > 1 || expr.dtype == DType::Bool ||
        varied[id].empty() || varied[id].back() != vector_loop) {
      continue;
    }
    const Stride across = stride(expr.operands[0], vector_loop);
    if (!across.is_regular || (across.known && std::abs(*across.known) <= 2)) continue;
    for (const int loop : varied[id]) {
      const bool is_free = tile_loop == kNoLoop || tile_loop == loop;
      if (!is_free || stride(expr.operands[0], loop).known != 1) continue;
      tile_loop = loop;
      transposed.push_back(id);
    }
  }
  if (tile_loop == kNoLoop) return;
  std::rotate(order.begin() + tile_loop, order.begin() + tile_loop + 1, order.end() - 1);
}

bool NestSchedule::varies_with(ExprId id, int loop) const {
  return std::ranges::binary_search(varied[id], loop);
}

Stride NestSchedule::stride(ExprId index, int loop) const {
  if (!varies_with(index, loop)) return {true, 0};
  const Expr& expr = nest.exprs[index];
  if (expr.kind == Expr::Kind::Counter) return {true, 1};
  const bool is_sum = expr.op == ElementOp::Add;
  if (expr.kind != Expr::Kind::Apply || !(is_sum || expr.op == ElementOp::Mul)) return {false};
  ExprId moving = expr.operands[0];
  ExprId other = expr.operands[1];
  if (!varies_with(moving, loop)) std::swap(moving, other);
  const Stride a = stride(moving, loop);
  if (!a.is_regular) return a;
  if (is_sum) {
    const Stride b = other == moving ? a : stride(other, loop);
    return a.known && b.known ? Stride{true, *a.known + *b.known} : Stride{b.is_regular};
  }
  // Large factors, as a hash has, stay unknown: products of them would overflow.
  constexpr int64_t kSmall = 1 << 12;
  const auto is_small = [](int64_t value) { return value > -kSmall && value < kSmall; };
  const Expr& factor = nest.exprs[other];
  if (a.known && factor.kind == Expr::Kind::Constant && is_small(*a.known) &&
      is_small(factor.number.integer())) {
    return {true, *a.known * factor.number.integer()};
  }
  return {!varies_with(other, loop)};
}

std::optional<int64_t> NestSchedule::known_extent(int loop) const {
  const Expr& extent = nest.exprs[nest.loops[loop].extent];
  if (extent.kind != Expr::Kind::Constant) return std::nullopt;
  return extent.number.integer();
}

bool NestSchedule::can_vectorize(int loop) const {
  for (ExprId id = 0; id < std::ssize(nest.exprs); ++id) {
    if (nest.exprs[id].kind == Expr::Kind::RowReduce && varies_with(id, loop)) return false;
  }
  const auto sets_extent = [&](const Loop& other) { return varies_with(other.extent, loop); };
  return !nest.loops[loop].ordered && std::ranges::none_of(nest.loops, sets_extent);
}

int64_t NestSchedule::granule(int loop) const {
  // Whole cache lines of any dtype, so that no two threads write to one.
  constexpr int64_t kLine = 64;
  if (loop == vector_loop) return kLine;
  return loop == tile_loop || loop == pair_loop ? lanes : 1;
}

}  // namespace proa::cpu
