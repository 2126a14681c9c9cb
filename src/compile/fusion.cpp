#include "compile/fusion.h"

#include <algorithm>

#include "compile/narrow.h"
#include "graph/primitives.h"
#include "graph/queries.h"

namespace proa {
namespace {

using Access = Epilogue::Access;
using NodeSet = std::unordered_set<const Node*>;
using LiesLike = std::function<bool(const Value&, const Value&)>;

// An epilogue shares the registers with a tile of sums.
constexpr size_t kMostExprs = 64;
constexpr size_t kMostOperands = 12;

/// An epilogue that grows by one value at a time.
class Draft {
 public:
  /// It may compute the `inlinable` values itself, where it needs them as operands.
  Draft(const Value& product, const NodeSet& inlinable) : fused_{product}, inlinable_(&inlinable) {
    fused_.origins.insert(product.origin());
    add(product, {.kind = Expr::Kind::Load, .dtype = product.dtype()});
  }

  const FusedProduct& fused() const { return fused_; }

  bool take(const Value& value, const LiesLike& lies_like) {
    const auto* elementwise = value.as<Elementwise>();
    if (!elementwise || ++taken_ > kMostExprs) return false;
    Expr expr{.kind = Expr::Kind::Apply, .dtype = value.dtype(), .op = elementwise->op};
    for (const Value& operand : value.inputs()) {
      if (!ids_.contains(operand.node()) && !take_operand(operand, lies_like)) return false;
      expr.operands.push_back(ids_.at(operand.node()));
    }
    add(value, std::move(expr));
    fused_.origins.insert(value.origin());
    return fused_.epilogue.exprs.size() <= kMostExprs && fused_.operands.size() <= kMostOperands;
  }

 private:
  void add(const Value& value, Expr expr) {
    ids_.emplace(value.node(), static_cast<ExprId>(fused_.epilogue.exprs.size()));
    fused_.epilogue.exprs.push_back(std::move(expr));
  }

  bool take_operand(const Value& operand, const LiesLike& lies_like) {
    const Value& product = fused_.product;
    if (const auto number = constant_in(operand); number) {
      add(operand, {.kind = Expr::Kind::Constant, .dtype = operand.dtype(), .number = *number});
      return true;
    }
    const Value& source = unexpanded(operand);
    const int64_t channel = product.as<Matmul>() ? product.rank() - 1 : 1;
    const Access access = source.numel().is(1)                       ? Access::Scalar
                          : source.numel().same(source.dim(channel)) ? Access::Column
                                                                     : Access::Element;
    if (access == Access::Element && !lies_like(operand, product)) {
      return inlinable_->contains(operand.node()) && take(operand, lies_like);
    }
    if (wide_of(operand.dtype()) != product.dtype()) return false;
    fused_.epilogue.operands.push_back(access);
    const DType stored =
        fused_.operands.emplace_back(access == Access::Element ? operand : before_widening(source))
            .dtype();
    Expr expr{.kind = Expr::Kind::Load,
              .dtype = stored,
              .slot = static_cast<int>(fused_.operands.size())};
    if (stored != operand.dtype()) {
      const auto loaded = static_cast<ExprId>(fused_.epilogue.exprs.size());
      fused_.epilogue.exprs.push_back(std::move(expr));
      expr = {.kind = Expr::Kind::Apply,
              .dtype = operand.dtype(),
              .operands = {loaded},
              .op = ElementOp::Cast};
    }
    add(operand, std::move(expr));
    return true;
  }

  FusedProduct fused_;
  const NodeSet* inlinable_;
  size_t taken_ = 0;
  std::unordered_map<const Node*, ExprId> ids_;
};

}  // namespace

void find_fusions(const Values& computed, const std::unordered_map<const Node*, int>& uses,
                  const LiesLike& lies_like, Fusions& fusions) {
  if (std::ranges::none_of(computed, is_product)) return;
  std::unordered_multimap<const Node*, size_t> users;
  for (size_t place = 0; place < computed.size(); ++place) {
    for (const Value& operand : operands_of(computed[place])) users.emplace(operand.node(), place);
  }
  // What follows a product is left for that one's epilogue. A long function is faster in a kernel
  // of its own, which has the registers to overlap two vectors.
  NodeSet inlinable, late;
  for (const Value& value : computed) {
    const auto is_late = [&](const Value& operand) { return late.contains(operand.node()); };
    const auto* elementwise = value.as<Elementwise>();
    if (is_product(value) || std::ranges::any_of(operands_of(value), is_late)) {
      late.insert(value.node());
    } else if (elementwise && !is_transcendental(elementwise->op)) {
      inlinable.insert(value.node());
    }
  }
  for (const Value& product : computed) {
    if (!is_product(product)) continue;
    Draft draft(product, inlinable);
    Values taken{product};
    std::optional<std::pair<FusedProduct, size_t>> longest;
    // The places of the uses still to be taken in. An output's use has none, and never is.
    std::multiset<size_t> waiting;
    for (int64_t open_uses = 0;;) {
      const Node* last = taken.back().node();
      open_uses += uses.at(last);
      for (auto [use, end] = users.equal_range(last); use != end; ++use)
        waiting.insert(use->second);
      if (waiting.empty()) break;
      const Value& next = computed[*waiting.begin()];
      const bool is_claimed =
          fusions.inner.contains(next.node()) || fusions.products.contains(next.node());
      if (is_claimed || !draft.take(next, lies_like)) break;
      open_uses -= static_cast<int64_t>(waiting.erase(size_t{*waiting.begin()}));
      taken.push_back(next);
      if (open_uses == 0 && wide_of(next.dtype()) == product.dtype())
        longest = {draft.fused(), taken.size() - 1};
    }
    if (!longest) continue;
    auto& [fused, end] = *longest;
    for (size_t index = 0; index < end; ++index) fusions.inner.insert(taken[index].node());
    fusions.products.emplace(taken[end].node(), std::move(fused));
  }
}

}  // namespace proa
