#include "device/cpu/nest_schedule.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "device/cpu/target.h"

namespace proa::cpu {

namespace {

/// Each has a block on the stack.
constexpr size_t kMostTransposed = 6;
/// In simple instructions: a few times what a mispredicted branch costs.
constexpr int64_t kCostWorthBranch = 48;

int64_t cost_of(const Expr& expr) {
  if (expr.kind == Expr::Kind::Reduce) return kCostWorthBranch;
  if (expr.kind != Expr::Kind::Apply) return 0;
  const bool divides = expr.op == ElementOp::Div || expr.op == ElementOp::Sqrt;
  const int64_t steps = is_transcendental(expr.op) ? 20 : divides ? 4 : 1;
  return size_of(expr.dtype) > 4 ? 2 * steps : steps;
}

}  // namespace

NestSchedule::NestSchedule(const LoopNest& scheduled)
    : nest(scheduled),
      varied(loops_varied_with(nest)),
      lanes(target().vector_bytes / static_cast<int>(sizeof(float))),
      order(nest.depth) {
  std::iota(order.begin(), order.end(), 0);
  const auto found = std::ranges::find(nest.exprs, Expr::Kind::Scan, &Expr::kind);
  if (found != nest.exprs.end()) scan = static_cast<ExprId>(found - nest.exprs.begin());
  choose_loops();
  find_costly_sides();
  if (last_pass == kNoLoop && tile_loop == kNoLoop) find_streams();
}

void NestSchedule::choose_loops() {
  const int last = nest.depth - 1;
  if (last < 0 || !has_lanes(last)) return;
  if (nest.loops[last].ordered) return choose_staged();
  vector_loop = last;
  find_last_pass();
  const bool stores_innermost =
      std::ranges::all_of(nest.stores, [&](const Store& store) { return store.depth > last; });
  if (scan || !stores_innermost) return;
  if (last > 0 && known_extent(last) == 2 && can_vectorize(last - 1)) {
    pair_loop = last;
    vector_loop = last - 1;
  } else if (std::ranges::all_of(nest.loops.begin(), nest.loops.begin() + nest.depth,
                                 &Loop::parallel)) {
    choose_tiles();
    if (tile_loop == kNoLoop) find_edge_tests();
  }
}

void NestSchedule::choose_staged() {
  const int last = nest.depth - 1;
  const Store& store = nest.stores[0];
  if (!target().has_masks || nest.stores.size() > 1 || stride(store.index, last).is_regular ||
      known_extent(last).value_or(lanes) < lanes) {
    return;
  }
  std::vector<bool> waits(nest.exprs.size());
  const auto stage = [&](ExprId id) {
    if (!waits[id] && varies_with(id, last) && std::ranges::count(staged, id) == 0) {
      staged.push_back(id);
    }
  };
  for (ExprId id = 0; id < std::ssize(nest.exprs); ++id) {
    const Expr& expr = nest.exprs[id];
    const bool reads_base = expr.kind == Expr::Kind::Load && expr.slot == store.slot;
    // Only the place that is about to be stored may be read, and only to combine it.
    if (reads_base && expr.operands != std::vector{store.index}) return staged.clear();
    waits[id] =
        reads_base || std::ranges::any_of(expr.operands, [&](ExprId x) { return waits[x]; });
    if (waits[id]) std::ranges::for_each(expr.operands, stage);
  }
  stage(store.index);
  stage(store.value);
}

void NestSchedule::find_streams() {
  std::vector<ExprId> picked;
  for (ExprId id = 0; id < std::ssize(nest.exprs); ++id) {
    const Expr& expr = nest.exprs[id];
    if (expr.kind != Expr::Kind::Load) continue;
    const ExprId index = expr.operands[0];
    const std::vector<int>& loops = varied[index];
    if (is_index(index)) {
      const auto moves_it = [&](int loop) { return varies_with(index, loop); };
      if (expr.walks_array && std::ranges::all_of(order, moves_it)) streams.push_back(id);
    } else if (vector_loop > 0 && varies_with(index, vector_loop - 1) &&
               loops.back() == vector_loop && stride(index, vector_loop).known == 1) {
      picked.push_back(id);
    }
  }
  const bool has_reductions = std::ssize(nest.loops) > nest.depth;
  if (picked.size() == 1 && !has_reductions) picked_rows = picked[0];
}

void NestSchedule::find_edge_tests() {
  std::vector<bool> guards_load(nest.exprs.size());
  for (auto id = static_cast<ExprId>(nest.exprs.size()) - 1; id >= 0; --id) {
    const Expr& expr = nest.exprs[id];
    if (expr.kind == Expr::Kind::Load && expr.operands.size() > 1) {
      guards_load[expr.operands[1]] = true;
    }
    if (!guards_load[id] || expr.kind != Expr::Kind::Apply) continue;
    // Linear in the lanes and in each inner counter, so it holds throughout if at the corners.
    const auto is_linear = [&](ExprId side) {
      return is_index(side) && std::ranges::all_of(varied[side], [&](int loop) {
               const bool is_fixed = loop == vector_loop || varied[nest.loops[loop].extent].empty();
               return loop < vector_loop || (is_fixed && stride(side, loop).known);
             });
    };
    if (expr.op == ElementOp::And) {
      for (const ExprId operand : expr.operands) guards_load[operand] = true;
    } else if ((expr.op == ElementOp::Less || expr.op == ElementOp::LessEqual) &&
               std::ranges::all_of(expr.operands, is_linear)) {
      edge_tests.push_back(id);
    }
  }
  // Tests that are the same for a whole row cost little, once they have left the vector loop.
  const auto is_by_lane = [&](ExprId id) { return varies_with(id, vector_loop); };
  if (std::ranges::none_of(edge_tests, is_by_lane)) edge_tests.clear();
}

bool NestSchedule::holds_inside(ExprId id) const {
  const Expr& expr = nest.exprs[id];
  if (expr.kind != Expr::Kind::Apply || expr.op != ElementOp::And) {
    return std::ranges::count(edge_tests, id) > 0;
  }
  return holds_inside(expr.operands[1]) && holds_inside(expr.operands[0]);
}

void NestSchedule::find_costly_sides() {
  std::vector<int> uses(nest.exprs.size());
  for (const Expr& expr : nest.exprs) {
    for (const ExprId operand : expr.operands) ++uses[operand];
  }
  for (const Store& store : nest.stores) ++uses[store.index], ++uses[store.value];
  for (ExprId choice = 0; choice < std::ssize(nest.exprs); ++choice) {
    const Expr& select = nest.exprs[choice];
    if (select.kind != Expr::Kind::Apply || select.op != ElementOp::Select) continue;
    for (const ExprId side : std::span(select.operands).subspan(1)) {
      // An expression is the side's own if all of its uses are, and it stays in the same loop.
      std::map<ExprId, int, std::greater<>> reached{{side, 1}};
      std::vector<ExprId> shared;
      int64_t cost = 0;
      for (const auto& [id, times] : reached) {
        const Expr& expr = nest.exprs[id];
        if (times < uses[id] || varied[id].empty() || varied[id].back() != varied[choice].back()) {
          shared.push_back(id);
          continue;
        }
        cost += cost_of(expr);
        if (expr.kind != Expr::Kind::Apply) continue;
        for (const ExprId operand : expr.operands) ++reached[operand];
      }
      if (cost >= kCostWorthBranch) costly_sides[side] = std::move(shared);
    }
  }
}

void NestSchedule::find_last_pass() {
  for (ExprId id = 0; id < std::ssize(nest.exprs); ++id) {
    const Expr& expr = nest.exprs[id];
    if (expr.kind == Expr::Kind::RowReduce && expr.loops.size() == 1 && !varied[id].empty() &&
        varied[id].back() == vector_loop - 1 && can_vectorize(expr.loops[0]) &&
        nest.loops[expr.loops[0]].extent == nest.loops[vector_loop].extent) {
      last_pass = expr.loops[0];
    }
  }
  if (last_pass != kNoLoop && known_extent(vector_loop) != 2) choose_stash();
}

void NestSchedule::choose_stash() {
  // For each expression of the last pass, the one that is the same in the vector loop.
  std::vector<std::optional<ExprId>> twins(nest.exprs.size());
  for (ExprId id = 0; id < std::ssize(nest.exprs); ++id) {
    Expr wanted = nest.exprs[id];
    if (!varies_with(id, last_pass)) {
      twins[id] = id;
      continue;
    }
    if (wanted.kind == Expr::Kind::Counter) wanted.slot = vector_loop;
    for (ExprId& operand : wanted.operands) operand = twins[operand].value_or(-1);
    const auto twin = std::ranges::find_if(nest.exprs, [&](const Expr& other) {
      return std::tie(other.kind, other.dtype, other.operands, other.slot, other.op, other.loops) ==
             std::tie(wanted.kind, wanted.dtype, wanted.operands, wanted.slot, wanted.op,
                      wanted.loops);
    });
    if (twin == nest.exprs.end()) continue;
    twins[id] = static_cast<ExprId>(twin - nest.exprs.begin());
    if (wanted.kind != Expr::Kind::Apply || !is_transcendental(wanted.op) ||
        varied[id].back() != last_pass) {
      continue;
    }
    for (const Store& store : nest.stores) {
      if (store.depth == nest.depth && nest.exprs[store.value].dtype == wanted.dtype &&
          !is_loaded(store.slot) && stride(store.index, vector_loop).known == 1) {
        stash = {id, *twins[id], &store};
      }
    }
  }
}

bool NestSchedule::is_index(ExprId id) const {
  const Expr& expr = nest.exprs[id];
  const bool is_small = expr.number.integer() == static_cast<int32_t>(expr.number.integer());
  return expr.dtype == DType::Int64 && expr.kind <= Expr::Kind::Apply && is_small &&
         std::ranges::all_of(expr.operands, [&](ExprId operand) { return is_index(operand); });
}

bool NestSchedule::is_loaded(int slot) const {
  return std::ranges::any_of(nest.exprs, [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && expr.slot == slot;
  });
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
      const bool has_room = transposed.size() < kMostTransposed;
      if (!is_free || !has_room || stride(expr.operands[0], loop).known != 1) continue;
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

bool NestSchedule::has_lanes(int loop) const {
  for (ExprId id = 0; id < std::ssize(nest.exprs); ++id) {
    if (nest.exprs[id].kind == Expr::Kind::RowReduce && varies_with(id, loop)) return false;
  }
  const auto sets_extent = [&](const Loop& other) { return varies_with(other.extent, loop); };
  return std::ranges::none_of(nest.loops, sets_extent);
}

int NestSchedule::widest_lanes(int loop) const {
  constexpr int kRegistersToSpare = 32;
  bool has_long_chain = false;
  int64_t widest_element = 0;
  for (ExprId id = 0; id < std::ssize(nest.exprs); ++id) {
    const Expr& expr = nest.exprs[id];
    if (!varies_with(id, loop) || is_index(id)) continue;
    // An inner loop has its own use for the registers.
    if (expr.kind > Expr::Kind::Load) return lanes;
    widest_element = std::max(widest_element, size_of(expr.dtype));
    has_long_chain |= expr.kind == Expr::Kind::Apply && is_transcendental(expr.op);
  }
  if (widest_element > 4 || pair_loop != kNoLoop) return lanes;
  const bool has_room = target().vector_registers >= kRegistersToSpare;
  const bool would_wait = loop >= nest.depth || (has_long_chain && has_room);
  return would_wait || (widest_element > 0 && widest_element < 4) ? 2 * lanes : lanes;
}

int64_t NestSchedule::granule(int loop) const {
  // Whole cache lines of any dtype, so that no two threads write to one.
  constexpr int64_t kLine = 64;
  return loop == vector_loop || loop == tile_loop || loop == pair_loop ? kLine : 1;
}

}  // namespace proa::cpu
