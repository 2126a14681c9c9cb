// A loop nest under construction. Its indices are still Dims, over sizes and loop counters, so
// loops can be merged and split by substitution.
#pragma once

#include <unordered_map>

#include "compile/loop_nest.h"
#include "compile/view.h"

namespace proa {

/// Stands for no expression: a condition that always holds, or no addend.
inline constexpr ExprId kNoExpr = -1;

class NestBuilder {
 public:
  struct DraftLoop {
    Dim extent;
    /// The greatest extent, where that varies with a counter.
    std::optional<Dim> most;
    bool parallel = true;
    bool ordered = false;
  };

  /// Counters are the symbols from `first_counter` on.
  explicit NestBuilder(int first_counter) : first_counter_(first_counter) {}

  int add_loop(DraftLoop loop);
  const DraftLoop& loop(int id) const { return loops_[id]; }
  Dim counter(int loop) const { return Dim::symbol(first_counter_ + loop, 0); }
  bool varies_with(const Dim& dim, int loop) const { return dim.mentions(first_counter_ + loop); }

  // Equal expressions are shared, and those of constants are folded.

  ExprId constant(Scalar number, DType dtype);
  ExprId index(const Dim& dim);
  /// `dtype` is the result's. Arithmetic on a half dtype is done in float32, and rounded.
  ExprId apply(ElementOp op, DType dtype, std::vector<ExprId> operands);
  ExprId cast(ExprId x, DType dtype);
  ExprId combine(Combine how, ExprId a, ExprId b);
  /// `so_far` and `condition`, a comparison of indices.
  ExprId also(ExprId so_far, const Condition& condition);
  /// The element at `address` plus `shift`, an expression. It is not read where `condition` fails.
  ExprId load(const View& view, const Dim& address, ExprId shift = kNoExpr,
              ExprId condition = kNoExpr);
  ExprId reduce(Expr::Kind kind, Combine how, std::vector<int> loops, ExprId element);
  ExprId scan(Combine how, int loop, ExprId element);
  bool touches(int buffer) const;
  DType dtype(ExprId id) const { return exprs_[id].dtype; }

  /// Stores inside all of the nest's loops but those in `outside`.
  void store(const View& view, const Dim& address, ExprId value, ExprId shift = kNoExpr,
             std::vector<int> outside = {});

  /// Joins each two neighbours among `loops` that every index treats as one; returns what is left.
  std::vector<int> merge(std::vector<int> loops);
  /// Replaces the counter of `loop` everywhere.
  void substitute(int loop, const Dim& replacement);

  /// Whether some index halves the counter of `loop`.
  bool halves(int loop) const;
  /// Makes `loop` as described, and what was its counter `position`.
  void restate(int loop, DraftLoop restated, const Dim& position);

  /// The nest of `loops`, outermost first.
  LoopNest finish(std::vector<int> loops);

  Origins origins;

 private:
  class Finisher;

  struct Slot {
    int buffer;
    DType dtype;
    Dim offset;
  };
  struct DraftStore {
    Store store;
    std::vector<int> outside;
  };

  ExprId add(Expr expr);
  bool has_counter(const Dim& dim) const;
  /// The slot for the part of `address` that no counter moves, and the index for the rest.
  std::pair<int, ExprId> locate(const View& view, const Dim& address, ExprId shift);
  std::optional<Scalar> known(ExprId id) const;
  bool can_merge(int outer, int inner) const;

  int first_counter_;
  std::vector<DraftLoop> loops_;
  /// Here a Parameter is any index: its slot is a place in `indices_`.
  std::vector<Expr> exprs_;
  Dims indices_;
  std::unordered_map<std::string, ExprId> shared_;
  std::vector<Slot> slots_;
  std::vector<DraftStore> stores_;
};

}  // namespace proa
