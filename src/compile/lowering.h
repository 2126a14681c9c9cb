// Turns a value into the expression for one of its elements.
#pragma once

#include <map>

#include "compile/nest_builder.h"
#include "compile/planner.h"

namespace proa {

/// How a reduction runs. It follows from the reduction's own operand alone.
enum class ReductionStyle : uint8_t {
  Window,  ///< A few elements, known in number, combined wherever the result is wanted.
  Row,     ///< Along memory, once for each row, in the kernel that goes on to use the row.
  Blocks,  ///< Across memory, or to a single result: a kernel reduces blocks, and its users those.
};
ReductionStyle reduction_style(const Value& reduction, const Ints& operand_order);

class Lowering {
 public:
  explicit Lowering(Planner& planner) : planner_(planner), nest_(planner.first_counter()) {}

  NestBuilder& nest() { return nest_; }
  /// The loops that are open, outermost first.
  const std::vector<int>& loops() const { return loops_; }

  /// Opens a loop inside the others, unless the extent is 1, and gives its counter.
  Dim open_loop(const NestBuilder::DraftLoop& loop);
  /// Opens a loop for each of `axes`, in that order, and puts their counters into `index`.
  void open_loops(const Shape& shape, const Ints& axes, Dims& index);
  /// For a nest whose loops will be reordered: nothing may count on leaving the inner ones.
  void forbid_hoisting() { can_hoist_ = false; }
  /// Whether a row's reduction is computed inside exactly the first `depth` loops.
  bool reduces_rows_at(size_t depth) const { return row_depths_.contains(depth); }
  bool reduces_rows() const { return !row_depths_.empty(); }

  /// The element at `index`. Where `condition` fails the index may lie outside the value.
  ExprId element(const Value& value, const Dims& index, ExprId condition = kNoExpr);
  /// The distance, in `view`, that the index values at `index` stand for.
  ExprId indexed_shift(const View& view, const Ints& axes, std::span<const Value> indices,
                       const Dims& index, ExprId condition = kNoExpr);

 private:
  ExprId remembered(const Value& value, const std::string& where, ExprId condition,
                    const std::function<ExprId()>& lower);
  ExprId load(const View& view, const Dims& index, ExprId condition);
  ExprId compute(const Value& value, const Dims& index, ExprId condition);
  ExprId picked_size(const Value& value, const Dims& index);
  ExprId reshaped(const Value& value, const Dims& index, ExprId condition);
  /// Whether strides can apply the reshape `merge` to all that `value` is computed from.
  bool can_merge_operands(const Value& merge, const Value& value, std::set<const Node*>& seen);
  /// If so, an element of `value` after that reshape.
  ExprId merged(const Value& merge, const Value& value, const Dims& index, ExprId condition);
  ExprId repeated(const Value& source, const Dims& index, ExprId condition, bool overlaps);
  ExprId padded(const Value& value, Dims index, ExprId condition);
  ExprId folded(const Value& value, const Dims& index, ExprId condition);
  ExprId gathered(const Value& value, const Dims& index, ExprId condition);
  ExprId reduced(const Value& value, Dims index, ExprId condition);
  /// The same as `hoisted_depth`, if a row's reduction can be computed there.
  std::optional<size_t> row_depth(const Dims& index, ExprId condition) const;
  /// Combines `element_at` over every position within `extents`.
  ExprId over(const Dims& extents, Expr::Kind kind, Combine combine,
              const std::function<ExprId(const Dims&)>& element_at);

  /// Whether the value costs no more to compute again than to load.
  bool is_cheap(const Value& value) const;
  /// How many loops the index varies with, if those are the outermost: what is computed there is
  /// computed once.
  std::optional<size_t> hoisted_depth(const Dims& index, ExprId condition) const;

  Planner& planner_;
  NestBuilder nest_;
  std::vector<int> loops_;
  bool can_hoist_ = true;
  std::set<size_t> row_depths_;
  std::map<std::pair<const Node*, std::string>, ExprId> lowered_;
};

}  // namespace proa
