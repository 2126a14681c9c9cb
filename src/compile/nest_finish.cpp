// From a nest under construction to a LoopNest: indices become arithmetic on counters and
// parameters, what no store needs goes, and the rest is numbered in order of use.
#include <algorithm>
#include <map>

#include "compile/nest_builder.h"

namespace proa {

class NestBuilder::Finisher {
 public:
  Finisher(const NestBuilder& draft, const std::vector<int>& loops)
      : draft_(draft), out_(draft.first_counter_) {
    nest_.depth = static_cast<int>(loops.size());
    nest_.origins = draft.origins;
    open(loops);
    for (const int loop : loops) {
      nest_.parallel_extents.push_back(draft.loops_[loop].parallel ? draft.loops_[loop].extent : 1);
    }
    for (const auto& [store, outside] : draft.stores_) {
      const auto depth = std::ranges::find_first_of(loops, outside) - loops.begin();
      nest_.stores.push_back(
          {slot(store.slot), expr(store.index), expr(store.value), static_cast<int>(depth)});
    }
    nest_.exprs = std::move(out_.exprs_);
  }

  LoopNest take() {
    const std::vector<std::vector<int>> varied = loops_varied_with(nest_);
    keep_rows_whole(varied);
    count_work(varied);
    return std::move(nest_);
  }

 private:
  /// A sum of this many floats, one after another, is still accurate to about 1e-6.
  static constexpr int64_t kShortLoop = 64;

  void open(const std::vector<int>& loops) {
    for (const int loop : loops) {
      if (loop_numbers_.contains(loop)) continue;  // Sibling reductions share theirs.
      const DraftLoop& draft = draft_.loops_[loop];
      const Dim& most = most_.emplace_back(draft.most.value_or(draft.extent));
      loop_numbers_[loop] = static_cast<int>(nest_.loops.size());
      const bool in_nest = std::ssize(nest_.loops) < nest_.depth;
      nest_.loops.push_back({index(draft.extent), in_nest && draft.parallel, draft.ordered,
                             provable(most <= kShortLoop)});
    }
  }

  int slot(int draft_slot) {
    const auto [place, is_new] =
        slot_numbers_.try_emplace(draft_slot, static_cast<int>(nest_.buffers.size()));
    if (is_new) {
      const Slot& slot = draft_.slots_[draft_slot];
      nest_.buffers.push_back(slot.buffer);
      nest_.offsets.push_back(slot.offset * size_of(slot.dtype));
    }
    return place->second;
  }

  ExprId expr(ExprId id) {
    if (const auto done = finished_.find(id); done != finished_.end()) return done->second;
    Expr copy = draft_.exprs_[id];
    if (copy.kind == Expr::Kind::Parameter)
      return finished_[id] = index(draft_.indices_[copy.slot]);
    open(copy.loops);
    for (int& loop : copy.loops) loop = loop_numbers_.at(loop);
    for (ExprId& operand : copy.operands) operand = expr(operand);
    if (copy.kind == Expr::Kind::Load) copy.slot = slot(copy.slot);
    if (copy.kind == Expr::Kind::Scan) copy.slot = loop_numbers_.at(copy.slot);
    return finished_[id] = out_.add(std::move(copy));
  }

  ExprId arithmetic(ElementOp op, ExprId a, ExprId b) {
    return out_.apply(op, DType::Int64, {a, b});
  }

  ExprId atom(const Dim::Atom& atom) {
    if (atom.kind == Dim::Atom::Kind::Symbol) {
      const int loop = loop_numbers_.at(atom.id - draft_.first_counter_);
      return out_.add({.kind = Expr::Kind::Counter, .dtype = DType::Int64, .slot = loop});
    }
    const ElementOp op = atom.kind == Dim::Atom::Kind::FloorDiv ? ElementOp::Div
                         : atom.kind == Dim::Atom::Kind::Min    ? ElementOp::Min
                                                                : ElementOp::Max;
    const ExprId a = index(atom.a);
    return arithmetic(op, a, index(atom.b));
  }

  int innermost_loop(const Dim& dim) const {
    int innermost = -1;
    for (const auto& [loop, number] : loop_numbers_) {
      if (draft_.varies_with(dim, loop)) innermost = std::max(innermost, number);
    }
    return innermost;
  }

  /// A sum of one parameter times each product of counters, outer loops first, so that the partial
  /// sums can leave the inner loops.
  ExprId index(const Dim& dim) {
    if (!draft_.has_counter(dim)) {
      const ExprId parameter = out_.index(dim);
      nest_.parameters = out_.indices_;
      return parameter;
    }
    struct Addend {
      Dim moving, coefficient;
    };
    std::vector<Addend> addends{{1, dim.offset()}};
    for (const Dim::Term& term : dim.terms()) {
      Addend addend{1, term.coefficient};
      for (const auto& factor : term.factors) {
        const Dim alone = Dim::of({1, {factor}});
        (draft_.has_counter(alone) ? addend.moving : addend.coefficient) *= alone;
      }
      const auto like = std::ranges::find_if(
          addends, [&](const Addend& other) { return other.moving.same(addend.moving); });
      if (like == addends.end()) {
        addends.push_back(addend);
      } else {
        like->coefficient += addend.coefficient;
      }
    }
    std::ranges::stable_sort(addends, {},
                             [&](const Addend& a) { return innermost_loop(a.moving); });
    ExprId sum = kNoExpr;
    for (const auto& [moving, coefficient] : addends) {
      if (coefficient.is(0)) continue;
      ExprId product = coefficient.is(1) && !moving.is(1) ? kNoExpr : index(coefficient);
      for (const Dim::Term& term : moving.terms()) {
        for (const auto& factor : term.factors) {
          const ExprId value = atom(*factor);
          product = product == kNoExpr ? value : arithmetic(ElementOp::Mul, value, product);
        }
      }
      sum = sum == kNoExpr ? product : arithmetic(ElementOp::Add, sum, product);
    }
    return sum;
  }

  /// Threads that shared a row would each repeat its reduction, or its store.
  void keep_rows_whole(const std::vector<std::vector<int>>& varied) {
    int row_depth = nest_.depth;
    for (const Store& store : nest_.stores) row_depth = std::min(row_depth, store.depth);
    for (size_t id = 0; id < nest_.exprs.size(); ++id) {
      if (nest_.exprs[id].kind == Expr::Kind::RowReduce && !varied[id].empty()) {
        row_depth = std::min(row_depth, varied[id].back() + 1);
      }
    }
    for (int loop = row_depth; loop < nest_.depth; ++loop) {
      nest_.loops[loop].parallel = false;
      nest_.parallel_extents[loop] = 1;
    }
  }

  void count_work(const std::vector<std::vector<int>>& varied) {
    // In eighths of the time that it takes to load an element.
    constexpr int64_t kAccess = 8;
    constexpr int64_t kFunction = 24;
    const auto iterations = [&](int depth) { return product(std::span(most_).first(depth)); };
    std::map<std::vector<int>, int64_t> costs;
    for (size_t id = 0; id < nest_.exprs.size(); ++id) {
      const Expr& expr = nest_.exprs[id];
      const bool is_function = expr.kind == Expr::Kind::Apply && is_transcendental(expr.op);
      costs[varied[id]] += expr.kind == Expr::Kind::Load ? kAccess : is_function ? kFunction : 1;
    }
    for (const auto& [loops, cost] : costs) {
      // It runs in each enclosing loop of the nest, whether or not it varies with that one.
      const auto inner = std::ranges::lower_bound(loops, nest_.depth);
      Dim count = iterations(inner == loops.begin() ? 0 : *(inner - 1) + 1);
      for (auto loop = inner; loop != loops.end(); ++loop) count *= most_[*loop];
      nest_.work += count * cost;
    }
    nest_.work = nest_.work / kAccess;
    for (const Store& store : nest_.stores) {
      nest_.work += iterations(store.depth);
      nest_.bytes_stored += iterations(store.depth) * size_of(nest_.exprs[store.value].dtype);
    }
  }

  const NestBuilder& draft_;
  NestBuilder out_;
  LoopNest nest_;
  Dims most_;
  std::map<int, int> loop_numbers_;
  std::map<int, int> slot_numbers_;
  std::map<ExprId, ExprId> finished_;
};

LoopNest NestBuilder::finish(std::vector<int> loops) {
  // Merging a reduction's loops leaves the order of its elements as it is.
  for (size_t id = 0; id < exprs_.size(); ++id) exprs_[id].loops = merge(exprs_[id].loops);
  return Finisher(*this, merge(std::move(loops))).take();
}

}  // namespace proa
