#include "compile/loop_nest.h"

#include <algorithm>
#include <bit>
#include <set>

#include "core/error.h"

namespace proa {
namespace {

std::string describe(const Expr& expr) {
  switch (expr.kind) {
    case Expr::Kind::Constant:
      // NaNs print alike, and their bits may differ.
      if (expr.number.real() == expr.number.real()) return to_text(expr.number);
      return format("nan {}", std::bit_cast<int64_t>(expr.number.real()));
    case Expr::Kind::Parameter: return format("parameter {}", expr.slot);
    case Expr::Kind::Counter: return format("counter {}", expr.slot);
    case Expr::Kind::Apply: return to_text(expr.op);
    case Expr::Kind::Load: return format("{} {}", expr.walks_array ? "walk" : "load", expr.slot);
    case Expr::Kind::Reduce: return format("reduce {} {}", expr.combine, expr.loops);
    case Expr::Kind::RowReduce: return format("row_reduce {} {}", expr.combine, expr.loops);
    case Expr::Kind::Scan: break;
  }
  return format("scan {} {}", expr.combine, expr.slot);
}

}  // namespace

std::vector<std::vector<int>> loops_varied_with(const LoopNest& nest) {
  std::vector<std::vector<int>> varied;
  for (const Expr& expr : nest.exprs) {
    std::set<int> loops;
    const auto add = [&](ExprId id) { loops.insert(varied[id].begin(), varied[id].end()); };
    std::ranges::for_each(expr.operands, add);
    for (const int loop : expr.loops) add(nest.loops[loop].extent);
    for (const int loop : expr.loops) loops.erase(loop);
    if (expr.kind == Expr::Kind::Counter || expr.kind == Expr::Kind::Scan) loops.insert(expr.slot);
    if (expr.kind == Expr::Kind::Load && std::ranges::count(nest.stores, expr.slot, &Store::slot)) {
      for (int loop = 0; loop < nest.depth; ++loop) {
        if (nest.loops[loop].ordered) loops.insert(loop);
      }
    }
    varied.emplace_back(loops.begin(), loops.end());
  }
  return varied;
}

std::string to_text(const std::vector<Expr>& exprs) {
  std::string text;
  for (size_t id = 0; id < exprs.size(); ++id) {
    text += format("%{}: {} = {}", id, exprs[id].dtype, describe(exprs[id]));
    for (const ExprId operand : exprs[id].operands) text += format(" %{}", operand);
    text += "\n";
  }
  return text;
}

std::string to_text(const LoopNest& nest) {
  std::string text;
  for (int index = 0; index < std::ssize(nest.loops); ++index) {
    const Loop& loop = nest.loops[index];
    text += format("{} {} to %{}{}{}{}\n", index < nest.depth ? "loop" : "inner loop", index,
                   loop.extent, loop.parallel ? " parallel" : "", loop.ordered ? " ordered" : "",
                   loop.is_short ? " short" : "");
  }
  text += to_text(nest.exprs);
  for (const Store& store : nest.stores) {
    text += format("store {} %{} = %{} at depth {}\n", store.slot, store.index, store.value,
                   store.depth);
  }
  return text;
}

}  // namespace proa
