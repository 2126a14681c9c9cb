#include "device/cpu/expr_emitter.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "device/cpu/lanes.h"
#include "device/cpu/math.h"
#include "device/cpu/target.h"

namespace proa::cpu {
namespace {

/// Additions into one float before its total moves to a wider one.
constexpr int64_t kRunLength = 64;
/// Enough to cover the latency of main memory at its full speed, which the processor's own
/// prefetcher does not.
constexpr int64_t kBytesAhead = 8192;

void prefetch_all(const Pointer& first, int64_t count) {
  constexpr int64_t kLineBytes = 64;
  for (int64_t at = 0; at < count; at += kLineBytes / size_of(first.dtype)) prefetch(first + at);
}

}  // namespace

ExprEmitter::ExprEmitter(const NestSchedule& schedule, int first_parameter)
    : schedule_(schedule),
      nest_(schedule.nest),
      first_parameter_(first_parameter),
      frames_(1),
      counters_(nest_.loops.size()) {
  // Room for the widest strided load, in either direction.
  const int64_t reach = int64_t{8} * schedule.lanes;
  const auto has_condition = [](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && expr.operands.size() > 1;
  };
  if (std::ranges::any_of(nest_.exprs, has_condition)) {
    const Pointer room = stack_array(DType::Int64, 2 * reach);
    // Reading what was never written would let LLVM assume anything of the result.
    loop(0, 2 * reach, schedule.lanes,
         [&](const Reg& i) { store(room + i, constant(0, DType::Int64, schedule.lanes)); });
    nowhere_ = room + reach;
  }
}

Reg ExprEmitter::remembered(std::unordered_map<ExprId, Reg> Frame::* table, ExprId id,
                            const std::function<Reg()>& compute) {
  for (const Frame& frame : frames_) {
    if (const auto found = (frame.*table).find(id); found != (frame.*table).end()) {
      return found->second;
    }
  }
  const Reg computed = compute();
  return (frames_.back().*table)[id] = computed;
}

Reg ExprEmitter::value(ExprId id) {
  if (lanes_.is_interior && schedule_.holds_inside(id)) return constant(true, DType::Bool);
  return remembered(&Frame::values, id, [&] { return compute(id); });
}

Reg ExprEmitter::first(ExprId index) {
  if (!is_vector(index)) return value(index);
  return remembered(&Frame::firsts, index, [&] {
    const Expr& expr = nest_.exprs[index];
    if (expr.kind == Expr::Kind::Counter) return counters_[expr.slot];
    return apply(expr.op, {first(expr.operands[0]), first(expr.operands[1])});
  });
}

void ExprEmitter::hoist(ExprId root) {
  std::vector<bool> needed(root + 1);
  needed[root] = true;
  std::vector<ExprId> ready;
  for (ExprId id = root; id >= 0; --id) {
    if (!needed[id]) continue;
    const auto is_open = [&](int loop) { return counters_[loop].defined(); };
    if (std::ranges::all_of(schedule_.varied[id], is_open)) {
      ready.push_back(id);
    } else {
      for (const ExprId operand : nest_.exprs[id].operands) needed[operand] = true;
    }
  }
  std::for_each(ready.rbegin(), ready.rend(), [&](ExprId id) {
    schedule_.stride(id, lanes_.loop).known ? first(id) : value(id);
  });
}

void ExprEmitter::at(int loop, const Reg& counter, const std::function<void()>& body) {
  counters_[loop] = counter;
  frames_.emplace_back();
  body();
  frames_.pop_back();
  counters_[loop] = {};
}

void ExprEmitter::at(const Lanes& lanes, const Reg& counter, const std::function<void()>& body) {
  const Lanes outer = std::exchange(lanes_, lanes);
  at(lanes.loop, counter, body);
  lanes_ = outer;
}

Regs ExprEmitter::vector_loop(int id, Reg begin, const Reg& end, Regs carried,
                              const std::function<void(Regs&)>& body) {
  const auto run_to = [&](const Reg& stop, int count, bool is_masked) {
    const auto step = [&](const Reg& counter, Regs& state) {
      const Reg mask = is_masked ? first_lanes(stop - counter, count) : Reg();
      at({id, count, mask}, counter, [&] { body(state); });
    };
    carried = loop(std::exchange(begin, stop), stop, count, carried, step, !is_masked && count > 1);
  };
  const auto run_whole = [&](int count) {
    run_to(end - ((end - begin) & (count - 1)), count, false);
  };
  const int widest = schedule_.widest_lanes(id);
  run_whole(widest);
  if (target().has_masks) {
    run_to(end, schedule_.lanes, true);
  } else {
    if (widest > schedule_.lanes) run_whole(schedule_.lanes);
    run_to(end, 1, false);
  }
  return carried;
}

Reg ExprEmitter::compute(ExprId id) {
  const Expr& expr = nest_.exprs[id];
  // Reading back a masked store waits for it to retire, which short rows would do all the time.
  if (schedule_.stash && id == schedule_.stash->in_row && !lanes_.mask.defined()) {
    return load(stash_address(), lanes_.count);
  }
  switch (expr.kind) {
    case Expr::Kind::Constant: return constant(expr.number, expr.dtype);
    case Expr::Kind::Parameter: return integer_argument(first_parameter_ + expr.slot);
    case Expr::Kind::Counter:
      if (!is_vector(id)) return counters_[expr.slot];
      return counters_[expr.slot] + lane_numbers(DType::Int64, lanes_.count);
    case Expr::Kind::Apply: return applied(expr);
    case Expr::Kind::Load: return loaded(id);
    case Expr::Kind::Reduce:
    case Expr::Kind::RowReduce: return reduced(id, 0);
    case Expr::Kind::Scan: break;
  }
  PROA_UNREACHABLE("a scan is used outside its loop");
}

Reg ExprEmitter::applied(const Expr& expr) {
  if (const std::optional<Reg> mask = compared_indices(expr)) return *mask;
  if (expr.op == ElementOp::Select) {
    // As in an unrolled loop, where each copy needs one side alone.
    const Reg condition = value(expr.operands[0]);
    if (const auto known = condition.known()) return value(expr.operands[*known != 0 ? 1 : 2]);
    const Reg if_true = chosen(expr.operands[1], condition, true);
    return select(condition, if_true, chosen(expr.operands[2], condition, false));
  }
  Regs operands;
  int lanes = 1;
  for (const ExprId operand : expr.operands) {
    lanes = std::max(lanes, operands.emplace_back(value(operand)).lanes());
  }
  if (expr.op == ElementOp::Cast) return cast(operands[0], expr.dtype);
  if (expr.op == ElementOp::Bitcast) return bitcast(operands[0], expr.dtype);
  if (!is_transcendental(expr.op)) return apply(expr.op, std::move(operands));
  for (Reg& operand : operands) operand = splat(operand, lanes);
  return transcendental(expr.op, operands);
}

Reg ExprEmitter::chosen(ExprId side, const Reg& condition, bool when) {
  const auto costly = schedule_.costly_sides.find(side);
  if (costly == schedule_.costly_sides.end()) return value(side);
  std::for_each(costly->second.rbegin(), costly->second.rend(), [&](ExprId id) { value(id); });
  const int lanes = is_vector(side) ? lanes_.count : 1;
  const auto compute = [&] {
    frames_.emplace_back();
    const Reg x = splat(value(side), lanes);
    frames_.pop_back();
    return Regs{x};
  };
  const Reg wanted = when ? condition : ~condition;
  return usually(any(wanted.lanes() > 1 ? both(wanted, lanes_.mask) : wanted), compute,
                 {constant(0, nest_.exprs[side].dtype, lanes)})[0];
}

/// Two indices with known strides are compared through their distance, in 32 bits.
std::optional<Reg> ExprEmitter::compared_indices(const Expr& expr) {
  if (!is_comparison(expr.op) || lanes_.count == 1) return std::nullopt;
  const ExprId a = expr.operands[0];
  const ExprId b = expr.operands[1];
  const std::optional<int64_t> left = schedule_.stride(a, lanes_.loop).known;
  const std::optional<int64_t> right = schedule_.stride(b, lanes_.loop).known;
  if (!left || !right || left == right || !schedule_.is_index(a) || !schedule_.is_index(b))
    return std::nullopt;
  constexpr int64_t kFar = 1 << 30;
  const Reg gap = larger(smaller(first(b) - first(a), kFar), -kFar);
  return apply(expr.op, {lane_numbers(DType::Int32, lanes_.count) * (*left - *right),
                         cast(gap, DType::Int32)});
}

void ExprEmitter::split_condition(ExprId condition, Reg& for_all, Reg& by_lane) {
  const Expr& expr = nest_.exprs[condition];
  if (is_vector(condition) && expr.kind == Expr::Kind::Apply && expr.op == ElementOp::And) {
    for (const ExprId operand : expr.operands) split_condition(operand, for_all, by_lane);
    return;
  }
  const Reg test = value(condition);
  Reg& part = test.lanes() == 1 ? for_all : by_lane;
  if (test.known().value_or(0) == 0) part = both(part, test);
}

void ExprEmitter::fetch_ahead(ExprId id, const Pointer& address, int64_t stride) const {
  if (id == schedule_.picked_rows) {
    prefetch_all(address + rows_ahead_, lanes_.count);
  } else if (std::ranges::count(schedule_.streams, id) > 0) {
    prefetch_all(address + kBytesAhead / size_of(address.dtype), stride * lanes_.count);
  }
}

Reg ExprEmitter::loaded(ExprId id) {
  const Expr& expr = nest_.exprs[id];
  const Pointer base = pointer_argument(expr.slot, expr.dtype);
  const ExprId index = expr.operands[0];
  Reg for_all;
  Reg by_lane;
  if (expr.operands.size() > 1) split_condition(expr.operands[1], for_all, by_lane);
  const Reg mask = both(lanes_.mask, by_lane);
  const std::optional<int64_t> stride =
      is_vector(index) ? schedule_.stride(index, lanes_.loop).known : 0;
  if (stride != 0 && !(stride && is_near_stride(*stride))) {
    if (for_all.defined()) for_all = splat(for_all, lanes_.count);
    return gather(base, splat(value(index), lanes_.count), both(mask, for_all));
  }
  if (stride == 0 && by_lane.defined()) for_all = both(for_all, any(mask));
  Pointer address = base + first(index);
  if (for_all.defined()) address = select(for_all, address, Pointer{nowhere_.value, expr.dtype});
  if (stride == 0) return load(address);
  const int pair = schedule_.pair_loop;
  const int64_t pair_stride = schedule_.stride(index, pair).known.value_or(0);
  if (stride == 2 && std::abs(pair_stride) == 1 && expr.operands.size() == 1) {
    // Both members of each pair are read, and LLVM shares their loads.
    const int member = (counters_[pair].known() == 1) == (pair_stride == 1) ? 1 : 0;
    if (member == 0) fetch_ahead(id, address, 2);
    return load_interleaved(address + -member, member, lanes_.count, mask);
  }
  fetch_ahead(id, address, *stride);
  return load_strided(address, *stride, lanes_.count, mask);
}

Reg ExprEmitter::passes_edge_tests(const Reg& counter) {
  Reg passes = constant(true, DType::Bool);
  for (const ExprId id : schedule_.edge_tests) {
    const Expr& test = nest_.exprs[id];
    // Each counter goes to the end of its range at which the test comes closest to failing.
    const std::function<void(size_t)> at_worst = [&](size_t next) {
      if (next == schedule_.varied[id].size()) {
        passes = passes & value(id);
        return;
      }
      const int loop = schedule_.varied[id][next];
      if (counters_[loop].defined()) return at_worst(next + 1);
      const bool worsens = schedule_.stride(test.operands[0], loop).known >
                           schedule_.stride(test.operands[1], loop).known;
      const bool is_lanes = loop == schedule_.vector_loop;
      const Reg begin = is_lanes ? counter : constant(0, DType::Int64);
      const Reg count = is_lanes ? schedule_.lanes : value(nest_.loops[loop].extent);
      at(loop, worsens ? begin + count - 1 : begin, [&] { at_worst(next + 1); });
    };
    at_worst(0);
  }
  return passes;
}

Pointer ExprEmitter::stash_address() {
  const Store& store = *schedule_.stash->store;
  return pointer_argument(store.slot, nest_.exprs[store.value].dtype) + first(store.index);
}

void ExprEmitter::prepare_row() {
  const Reg stashed = schedule_.stash ? value(schedule_.stash->in_pass) : Reg();
  const int row = schedule_.vector_loop;
  at({row, lanes_.count, lanes_.mask}, counters_[schedule_.last_pass], [&] {
    if (stashed.defined()) store(stash_address(), splat(stashed, lanes_.count), lanes_.mask);
    if (lanes_.count == 1) return;
    const auto fetch_next_row = [&](int slot, DType dtype, ExprId index) {
      const std::vector<int>& loops = schedule_.varied[index];
      if (schedule_.stride(index, row).known == 1 && loops.size() > 1 && loops.back() == row &&
          schedule_.is_index(index)) {
        const Reg next = first(index) + value(nest_.loops[row].extent);
        prefetch_all(pointer_argument(slot, dtype) + next, lanes_.count);
      }
    };
    for (const Expr& expr : nest_.exprs) {
      if (expr.kind == Expr::Kind::Load) fetch_next_row(expr.slot, expr.dtype, expr.operands[0]);
    }
    for (const Store& store : nest_.stores) {
      fetch_next_row(store.slot, nest_.exprs[store.value].dtype, store.index);
    }
  });
}

/// The reduction over its loops from `level` on.
Reg ExprEmitter::reduced(ExprId id, size_t level) {
  const Expr& expr = nest_.exprs[id];
  if (level == expr.loops.size()) return value(expr.operands[0]);
  hoist(expr.operands[0]);
  const Loop& outer = nest_.loops[expr.loops[level]];
  const Reg extent = value(outer.extent);
  const Accumulator runs(expr.combine, expr.dtype);
  if (!runs.drifts() || outer.is_short) return reduced_run(id, level, 0, extent);

  const bool has_lanes = expr.kind == Expr::Kind::RowReduce && level + 1 == expr.loops.size();
  const int64_t length = kRunLength * (has_lanes ? schedule_.lanes : 1);
  const Accumulator totals = runs.wider();
  const Regs total =
      loop(0, extent, length, totals.start(is_vector(id) ? lanes_.count : 1),
           [&](const Reg& begin, Regs& state) {
             const Reg end = smaller(begin + length, extent);
             totals.add(state, cast(reduced_run(id, level, begin, end), totals.dtype()));
           });
  return cast(totals.finish(total), expr.dtype);
}

/// The same, for the iterations of the loop at `level` from `begin` to `end`.
Reg ExprEmitter::reduced_run(ExprId id, size_t level, const Reg& begin, const Reg& end) {
  const Expr& expr = nest_.exprs[id];
  const int loop_id = expr.loops[level];
  const Accumulator accumulator(expr.combine, expr.dtype);
  if (expr.kind == Expr::Kind::RowReduce && level + 1 == expr.loops.size() &&
      schedule_.can_vectorize(loop_id)) {
    const int width = schedule_.widest_lanes(loop_id);
    const auto add = [&](Regs& state) {
      Reg x = splat(value(expr.operands[0]), lanes_.count);
      if (lanes_.mask.defined()) x = select(lanes_.mask, x, accumulator.nothing());
      accumulator.add(state, accumulator.padded(x, width));
      if (loop_id == schedule_.last_pass) prepare_row();
    };
    return accumulator.across(
        accumulator.finish(vector_loop(loop_id, begin, end, accumulator.start(width), add)));
  }

  const auto add = [&](const Reg& counter, Regs& state) {
    at(loop_id, counter, [&] { accumulator.add(state, reduced(id, level + 1)); });
  };
  const Regs start = accumulator.start(is_vector(id) ? lanes_.count : 1);
  return accumulator.finish(loop(begin, end, 1, start, add, true));
}

}  // namespace proa::cpu
