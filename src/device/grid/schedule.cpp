#include "device/grid/schedule.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/error.h"
#include "core/rounding.h"

namespace proa::grid {
namespace {

using enum ElementOp;
using Share = Variant::Share;

/// What a compute unit is taken to hold at once: threads, and bytes in its nearest cache.
constexpr int64_t kUnitThreads = 2048, kUnitBytes = 192 << 10;
/// Past so many groups for each unit, threads loop, and so repeat less of what all of them compute.
constexpr int64_t kMostUnitGroups = 64;
/// With more instructions for each element, more lanes and items only make the code longer.
constexpr int64_t kCostOfSeveralItems = 120, kCostOfLanes = 600, kFunctionCost = 20;
/// With more, the time goes into looking for one's own updates.
constexpr int64_t kMostOwners = 64;
/// A scatter's threads may wait for memory at each of so many updates.
constexpr int64_t kFewTurns = 256;
/// Enough to fill any device. The order of a scan's sums follows from it.
constexpr int64_t kScanThreads = 1 << 17;
constexpr int64_t kLargestUnit = 16;

int64_t power_of_two(int64_t wanted, int64_t most) {
  return static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(wanted, 1, most))));
}

/// Two chunks for each thread, or four in long rows.
int64_t team_for(int64_t chunks) {
  return power_of_two(std::max(std::min<int64_t>(divide_up(chunks, 2), 32), divide_up(chunks, 4)),
                      kGroupSize);
}

}  // namespace

Schedule::Schedule(const LoopNest& whole) : nest(whole), varied(loops_varied_with(nest)) {
  int row_depth = 0;
  for (ExprId id = 0; id < std::ssize(nest.exprs); ++id) {
    const Expr& expr = nest.exprs[id];
    const bool is_arithmetic = expr.op >= Add && expr.op <= Min && expr.op != Mod;
    is_index.push_back(expr.dtype == DType::Int64 && expr.kind <= Expr::Kind::Apply &&
                       is_arithmetic &&
                       expr.number.integer() == static_cast<int32_t>(expr.number.integer()) &&
                       std::ranges::all_of(expr.operands, [&](ExprId x) { return is_index[x]; }));
    if (!is_index[id] && !varied[id].empty())
      cost += is_transcendental(expr.op) ? kFunctionCost : 1;
    if (expr.kind == Expr::Kind::RowReduce) passes.push_back(id);
    if (expr.kind == Expr::Kind::RowReduce && !varied[id].empty())
      row_depth = std::max(row_depth, varied[id].back() + 1);
    if (expr.kind == Expr::Kind::Scan) scan = id;
  }
  for (const Store& store : nest.stores) {
    if (store.depth < nest.depth) row_depth = std::max(row_depth, store.depth);
  }
  const int depth = nest.depth - (scan ? 1 : 0);
  for (int loop = 0; loop < depth; ++loop) {
    (nest.loops[loop].ordered ? ordered : loop < row_depth || scan ? rows : shared).push_back(loop);
  }
  const bool is_scatter = !has_teams() && nest.stores.size() == 1;
  PROA_INVARIANT(row_depth <= depth && (ordered.empty() || is_scatter),
                 "this nest was not planned for a grid:\n{}", to_text(nest));
  if (!ordered.empty()) find_key();
  if (!shared.empty()) choose_lanes();
}

bool Schedule::varies_with(ExprId id, int loop) const {
  return std::ranges::binary_search(varied[id], loop);
}

std::optional<int64_t> Schedule::step(ExprId index, int loop) const {
  const Expr& expr = nest.exprs[index];
  if (!varies_with(index, loop)) return 0;
  if (expr.kind == Expr::Kind::Counter) return 1;
  if (expr.kind != Expr::Kind::Apply || (expr.op != Add && expr.op != Mul)) return std::nullopt;
  const auto a = step(expr.operands[0], loop), b = step(expr.operands[1], loop);
  if (!a || !b) return std::nullopt;
  if (expr.op == Add) return *a + *b;
  const ExprId factor = expr.operands[*a == 0 ? 0 : 1];
  if (nest.exprs[factor].kind != Expr::Kind::Constant || !is_index[factor]) return std::nullopt;
  const int64_t product = (*a + *b) * nest.exprs[factor].number.integer();
  return product == static_cast<int32_t>(product) ? std::optional(product) : std::nullopt;
}

void Schedule::find_key() {
  key = nest.stores[0].index;
  const Expr& sum = nest.exprs[*key];
  const auto moves_place = [&](int loop) { return varies_with(sum.operands[1], loop); };
  if (sum.kind == Expr::Kind::Apply && sum.op == Add &&
      std::ranges::none_of(ordered, moves_place)) {
    key = sum.operands[0];
  }
}

void Schedule::choose_lanes() {
  const Store& store = *std::ranges::max_element(nest.stores, {}, [&](const Store& each) {
    return std::pair(each.depth, size_of(nest.exprs[each.value].dtype));
  });
  const int size = std::min(kChunk, static_cast<int>(16 / size_of(nest.exprs[store.value].dtype)));
  const int last = shared.back();
  Lanes lanes{last, size};
  const Expr& extent = nest.exprs[nest.loops[last].extent];
  const int64_t members = extent.kind == Expr::Kind::Constant ? extent.number.integer() : size;
  if (shared.size() > 1 && members > 1 && members < size && size % members == 0) {
    lanes = {shared.end()[-2], size / static_cast<int>(members), last, static_cast<int>(members)};
  }
  const bool is_dense =
      step(store.index, last) == 1 && step(store.index, lanes.loop) == lanes.members;
  if (!is_dense) lanes = {};
  // To transpose, a thread loads a whole sector along one loop, and threads store along the other.
  for (const Expr& load : nest.exprs) {
    if (load.kind != Expr::Kind::Load || std::abs(step(load.operands[0], last).value_or(3)) < 3)
      continue;
    const auto along =
        std::ranges::find(shared, 1, [&](int loop) { return step(load.operands[0], loop); });
    if (along != shared.end()) lanes = {*along, kChunk};
  }
  const auto parts_lanes = [&](ExprId id) {
    return varies_with(id, lanes.loop) || varies_with(id, lanes.member_loop);
  };
  if (std::ranges::none_of(nest.loops, parts_lanes, &Loop::extent) && !(key && parts_lanes(*key))) {
    packed_ = lanes;
  }
}

Lanes Schedule::lanes(Share share) const { return share == Share::Packed ? packed_ : Lanes(); }

bool Schedule::unrolls(Share share) const {
  return share != Share::One && cost <= kCostOfSeveralItems;
}

int Schedule::items_at_once(Share share) const {
  const bool has_loops =
      !ordered.empty() || std::ranges::count(nest.exprs, Expr::Kind::Reduce, &Expr::kind) > 0;
  if (share == Share::One || has_loops) return 1;
  if (lanes(share).size() == 1) return 4;
  return unrolls(share) ? 2 : 1;
}

Sizes::Sizes(const Schedule& schedule, std::span<const int64_t> values, int64_t compute_units)
    : symbols(values), schedule_(schedule), compute_units_(std::max<int64_t>(compute_units, 1)) {
  const LoopNest& nest = schedule.nest;
  // Half of the range of an int32 is left for the steps of loops that pass their ends.
  constexpr double kNarrow = 0x1p30;
  for (const Expr& expr : nest.exprs) {
    const bool is_index = schedule.is_index[ranges_.size()];
    const Range& range = ranges_.emplace_back(range_of(expr));
    if (is_index && !(range.least > -kNarrow && range.most < kNarrow)) is_wide_ = true;
  }
  double most =
      static_cast<double>(count(schedule.rows)) * static_cast<double>(count(schedule.shared));
  for (const ExprId pass : schedule.passes)
    most = std::max(most, static_cast<double>(count(nest.exprs[pass].loops)));
  is_wide_ = is_wide_ || most >= kNarrow;
}

/// The bounds mean something only for an index.
Sizes::Range Sizes::range_of(const Expr& expr) const {
  if (expr.dtype != DType::Int64 || expr.kind > Expr::Kind::Apply) return {};
  if (expr.kind == Expr::Kind::Counter) {
    const auto is_innermost = [&](ExprId pass) {
      return schedule_.nest.exprs[pass].loops.back() == expr.slot;
    };
    const int unit = std::ranges::any_of(schedule_.passes, is_innermost)
                         ? kChunk
                         : schedule_.lanes(Share::Packed).unit(expr.slot);
    const bool is_member = expr.slot == schedule_.lanes(Share::Packed).member_loop;
    const double end = ranges_[schedule_.nest.loops[expr.slot].extent].most;
    return {0, std::max(end - 1, 0.0), is_member ? kLargestUnit : unit};
  }
  if (expr.kind != Expr::Kind::Apply) {
    const int64_t value = expr.kind == Expr::Kind::Constant
                              ? expr.number.integer()
                              : schedule_.nest.parameters[expr.slot].evaluate(symbols);
    const int64_t unit = int64_t{1}
                         << std::countr_zero(static_cast<uint64_t>(value | kLargestUnit));
    return {static_cast<double>(value), static_cast<double>(value), unit};
  }
  const Range &a = ranges_[expr.operands.front()], &b = ranges_[expr.operands.back()];
  const int64_t unit = std::min(a.unit, b.unit);
  switch (expr.op) {
    case Add: return {a.least + b.least, a.most + b.most, unit};
    case Sub: return {a.least - b.most, a.most - b.least, unit};
    case Max: return {std::max(a.least, b.least), std::max(a.most, b.most), unit};
    case Min: return {std::min(a.least, b.least), std::min(a.most, b.most), unit};
    case Mul: {
      const auto [least, most] =
          std::minmax({a.least * b.least, a.least * b.most, a.most * b.least, a.most * b.most});
      return {least, most, std::min(a.unit * b.unit, kLargestUnit)};
    }
    case Div: {
      const double size = std::max(-a.least, a.most);
      if (b.least < 1) return {-size, size};
      return {std::floor(std::min(a.least / b.least, a.least / b.most)),
              std::floor(std::max(a.most / b.least, a.most / b.most))};
    }
    default: return {};
  }
}

int64_t Sizes::extent(int loop) const {
  return static_cast<int64_t>(
      std::clamp(ranges_[schedule_.nest.loops[loop].extent].most, 0.0, 0x1p62));
}

int64_t Sizes::count(std::span<const int> loops, const Lanes& lanes) const {
  double product = 1;
  for (const int loop : loops)
    product *= static_cast<double>(divide_up(extent(loop), lanes.unit(loop)));
  return static_cast<int64_t>(std::min(product, 0x1p62));
}

int64_t Sizes::width(ExprId pass) const {
  const std::vector<int>& loops = schedule_.nest.exprs[pass].loops;
  return team_for(count(loops, {loops.back(), kChunk}));
}

Variant Sizes::variant() const {
  // Work that fits on the device at once gains nothing, and the simplest code is the soonest made.
  const bool is_small = schedule_.nest.work.evaluate(symbols) < 2 * kUnitThreads * compute_units_;
  const bool has_turns = count(schedule_.ordered) > kFewTurns;
  const bool is_plain = (is_small && !has_turns) || schedule_.cost > kCostOfLanes || schedule_.scan;
  return {is_plain ? Share::One : Share::Packed, is_wide_};
}

int64_t Sizes::groups_for(int64_t threads) const {
  const int64_t needed = std::max<int64_t>(divide_up(threads, kGroupSize), 1);
  return divide_up(needed, divide_up(needed, kMostUnitGroups * compute_units_));
}

void Sizes::share_out(Share share) {
  items = count(schedule_.shared, schedule_.lanes(share));
  const int64_t threads = divide_up(items, schedule_.items_at_once(share));
  if (schedule_.has_teams()) return share_rows(threads);
  parts = groups_for(threads);
  if (schedule_.key) {
    const int64_t room = compute_units_ * (kUnitThreads / kGroupSize) / parts;
    owners = power_of_two(std::min(room, count(schedule_.ordered) / kChunk), kMostOwners);
  }
  const auto is_outside = [&](const Store& store) { return store.depth < schedule_.nest.depth; };
  const bool is_idle = count(schedule_.ordered) == 0 || items == 0;
  groups = is_idle && std::ranges::none_of(schedule_.nest.stores, is_outside) ? 0 : parts * owners;
}

void Sizes::share_rows(int64_t needed_threads) {
  const LoopNest& nest = schedule_.nest;
  const int64_t rows = count(schedule_.rows);
  if (rows == 0) return;
  const int64_t elements = count(schedule_.shared);
  team = team_for(divide_up(elements, kChunk));
  int64_t longest = 0, row_bytes = 0;
  for (const ExprId pass : schedule_.passes) {
    team = std::max(team, width(pass));
    longest = std::max(longest, count(nest.exprs[pass].loops));
  }
  if (schedule_.scan) {
    // A thread goes through its own run of the row, and through the totals of the runs before.
    const auto balanced = static_cast<int64_t>(std::sqrt(extent(nest.depth - 1)));
    team = power_of_two(std::min(balanced, kScanThreads / rows), kGroupSize);
  }
  // Each part repeats the row's reductions.
  const int64_t room = divide_up(compute_units_ * kUnitThreads / team, rows);
  parts = std::max<int64_t>(
      std::min({room, needed_threads / team, elements / std::max<int64_t>(longest, 1)}), 1);
  teams = rows * parts;
  groups = groups_for(teams * team);

  // Rows that are read again should still be in the cache, so only as many run as fit there.
  if (schedule_.shared.empty() || schedule_.passes.empty()) return;
  const int pass_loop = nest.exprs[schedule_.passes[0]].loops.back();
  for (const Expr& load : nest.exprs) {
    if (load.kind == Expr::Kind::Load && schedule_.varies_with(load.operands[0], pass_loop)) {
      row_bytes += longest * size_of(load.dtype);
    }
  }
  const int64_t fitting = kUnitBytes / std::max<int64_t>(row_bytes * (kGroupSize / team), 1);
  if (fitting < 4 && row_bytes < 2 * kUnitBytes) {
    groups = std::min(groups, std::max<int64_t>(fitting, 1) * compute_units_);
  }
}

}  // namespace proa::grid
