// The loops of reductions: those of one thread, and those that a team shares.
#include <algorithm>

#include "core/rounding.h"
#include "device/grid/expr_writer.h"

namespace proa::grid {
namespace {

/// Additions into one float before its total moves on.
constexpr int kRunLength = 64;
/// A team's totals are combined by this many threads, and then by each.
constexpr int kCollectors = 16;

}  // namespace

/// The reductions that share their loops with `id`, in each of their lanes.
ExprWriter::Totals ExprWriter::siblings(ExprId id) {
  Totals like;
  for (ExprId other = 0; other < std::ssize(nest_.exprs); ++other) {
    if (expr(other).loops != expr(id).loops || !is_ready(other) ||
        scope_.values.contains({other, 0}))
      continue;
    for (int lane = 0; lane < lanes_of(other); ++lane) like[{other, lane}];
    hoist(expr(other).operands[0]);
  }
  return like;
}

void ExprWriter::add(const Totals& totals, const Totals& addends) {
  for (const auto& [key, total] : totals) {
    const Expr& reduction = expr(key.first);
    out_.line("{} = {};", total,
              combined(reduction.combine, reduction.dtype, total, addends.at(key)));
  }
}

ExprWriter::Totals ExprWriter::fold(
    const Totals& like, const std::string& turns, int run, bool unrolls,
    const std::function<void(const std::string& turn, const Totals&)>& step) {
  Totals totals, sums;
  for (const auto& [key, ignored] : like) {
    const Expr& reduction = expr(key.first);
    const std::string type = type_name(reduction.dtype);
    totals[key] =
        variable(type, literal(identity(reduction.combine, reduction.dtype), reduction.dtype));
    if (run > 0 && reduction.combine == Combine::Sum && is_float(reduction.dtype))
      sums[key] = variable(type, "0");
  }
  const auto take = [&](const std::string& begin, const std::string& end) {
    if (unrolls) out_.line("#pragma unroll 4");
    count(begin, end, [&](const std::string& turn) { step(turn, totals); });
  };
  if (sums.empty()) {
    take("0", turns);
    return totals;
  }
  count("0", format("({} + {}) / {}", turns, run - 1, run), [&](const std::string& which) {
    const std::string begin = let(index_type(), format("{} * {}", which, run));
    take(begin, let(index_type(), applied(ElementOp::Min, index_dtype_, index_dtype_,
                                          {turns, format("({} + {})", begin, run)})));
    // What the sum loses of a run starts the next one, as in Kahan's summation.
    for (const auto& [key, sum] : sums) {
      const std::string& part = totals[key];
      const std::string next = variable(type_name(expr(key.first).dtype), sum + " + " + part);
      out_.line("{} = {} - {} == 0 ? {} - ({} - {}) : 0;", part, next, next, part, next, sum);
      out_.line("{} = {};", sum, next);
    }
  });
  sums.merge(totals);
  return sums;
}

ExprWriter::Totals ExprWriter::reduce(const Totals& like, std::span<const int> loops) {
  if (loops.empty()) {
    Totals elements;
    for (const auto& [key, ignored] : like)
      elements[key] = value_as(expr(key.first).dtype, expr(key.first).operands[0], key.second);
    return elements;
  }
  const Loop& loop = nest_.loops[loops[0]];
  const bool unrolls = loops.size() == 1 && schedule_.unrolls(variant_.share);
  return fold(like, value(loop.extent), loop.is_short ? 0 : kRunLength, unrolls,
              [&](const std::string& turn, const Totals& totals) {
                at(loops.first(1), turn, {}, [&] { add(totals, reduce(like, loops.subspan(1))); });
              });
}

void ExprWriter::add_chunk(const Totals& totals, std::span<const int> loops,
                           const std::string& chunk) {
  const int inner = loops.back();
  const auto elements = [&](int lane) {
    Totals each;
    for (const auto& [key, total] : totals)
      each[key] = value_as(expr(key.first).dtype, expr(key.first).operands[0], lane);
    return each;
  };
  at(loops, chunk, {inner, kChunk}, [&] {
    if (variant_.share == Variant::Share::Packed) {
      for (int lane = 0; lane < kChunk; ++lane) add(totals, elements(lane));
      return;
    }
    scope_.lanes = {};
    const std::string first = scope_.counters[inner], end = value(nest_.loops[inner].extent);
    if (schedule_.unrolls(variant_.share)) out_.line("#pragma unroll");
    // Loading the last element again lets all of the loads start before any test.
    count("0", to_text(kChunk), [&](const std::string& further) {
      const std::string is_inside = let("u8", format("{} + {} < {}", first, further, end));
      scope_.counters[inner] =
          let(index_type(), format("{} ? {} + {} : {} - 1", is_inside, first, further, end));
      const Totals each = elements(0);
      block(format("if ({})", is_inside), [&] { add(totals, each); });
    });
  });
}

void ExprWriter::reduce_row(ExprId id) {
  if (scope_.values.contains({id, 0})) return;
  const std::vector<int>& loops = expr(id).loops;
  std::string chunks =
      format("({} + {}) / {}", value(nest_.loops[loops.back()].extent), kChunk - 1, kChunk);
  for (const int loop : std::span(loops).first(loops.size() - 1))
    chunks += " * " + value(nest_.loops[loop].extent);
  const std::string shift = number(format("width {}", id), [id](const Sizes& sizes) {
    return std::countr_zero(static_cast<uint64_t>(sizes.width(id)));
  });
  const std::string width = let("i32", "1 << " + shift);
  const std::string turns = let(index_type(), format("lane < {} ? ({} - lane + {} - 1) >> {} : 0",
                                                     width, chunks, width, shift));
  const bool unrolls =
      variant_.share == Variant::Share::Packed && schedule_.unrolls(variant_.share);
  Totals totals =
      fold(siblings(id), turns, kRunLength / kChunk, unrolls,
           [&](const std::string& turn, const Totals& into) {
             add_chunk(into, loops, let(index_type(), format("lane + ({} << {})", turn, shift)));
           });

  // Each half of the array is read only between the barrier after its writes and the next one.
  for (const auto& [key, total] : totals) {
    const std::string array = shared_array(expr(key.first).dtype);
    const auto take = [&, one = Totals{{key, total}}](const std::string& head, int half) {
      block(head, [&] {
        add(one, {{one.begin()->first, format("{}[{} + leader + other]", array, half)}});
      });
    };
    out_.line("{}[THREAD_ID] = {};", array, total);
    out_.line("BARRIER();");
    take(format("for (i32 other = lane + {}; other < {} && lane < {}; other += {})", kCollectors,
                width, kCollectors, kCollectors),
         0);
    out_.line("{}[{} + THREAD_ID] = {};", array, kGroupSize, total);
    out_.line("BARRIER();");
    out_.line("{} = {}[{} + leader];", total, array, kGroupSize);
    take(format("for (i32 other = 1; other < {} && other < {}; ++other)", width, kCollectors),
         kGroupSize);
  }
  scope_.values.merge(totals);
}

}  // namespace proa::grid
