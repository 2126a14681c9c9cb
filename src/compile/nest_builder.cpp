#include "compile/nest_builder.h"

#include <algorithm>
#include <bit>

namespace proa {

int NestBuilder::add_loop(DraftLoop loop) {
  loops_.push_back(std::move(loop));
  return static_cast<int>(loops_.size()) - 1;
}

ExprId NestBuilder::add(Expr expr) {
  const std::string key =
      format("{} {} {} {} {} {} {} {} {}", static_cast<int>(expr.kind), expr.dtype, expr.operands,
             expr.slot, expr.op, expr.combine, expr.number.integer(),
             std::bit_cast<int64_t>(expr.number.real()), expr.loops);
  const auto [place, is_new] = shared_.try_emplace(key, static_cast<ExprId>(exprs_.size()));
  if (is_new) exprs_.push_back(std::move(expr));
  return place->second;
}

ExprId NestBuilder::constant(Scalar number, DType dtype) {
  return add({.kind = Expr::Kind::Constant, .dtype = dtype, .number = number.to(dtype)});
}

std::optional<Scalar> NestBuilder::known(ExprId id) const {
  return exprs_[id].kind == Expr::Kind::Constant ? std::optional(exprs_[id].number) : std::nullopt;
}

ExprId NestBuilder::index(const Dim& dim) {
  if (const auto value = dim.constant()) return constant(*value, DType::Int64);
  const auto found = std::ranges::find_if(indices_, [&](const Dim& old) { return old.same(dim); });
  const auto slot = static_cast<int>(found - indices_.begin());
  if (found == indices_.end()) indices_.push_back(dim);
  return add({.kind = Expr::Kind::Parameter, .dtype = DType::Int64, .slot = slot});
}

ExprId NestBuilder::apply(ElementOp op, DType dtype, std::vector<ExprId> operands) {
  const DType from = this->dtype(operands.back());
  if (op == ElementOp::Select) {
    if (const auto condition = known(operands[0])) return operands[condition->truth() ? 1 : 2];
  } else if (is_half(from) && op != ElementOp::Cast && op != ElementOp::Bitcast) {
    for (ExprId& operand : operands) operand = cast(operand, DType::Float32);
    return cast(apply(op, wide_of(dtype), std::move(operands)), dtype);
  }
  std::vector<Scalar> numbers;
  for (const ExprId operand : operands) {
    if (const auto number = known(operand)) numbers.push_back(*number);
  }
  // The host and a kernel may round these differently, and a constant must not change a result.
  const bool is_exact = !is_transcendental(op) && op != ElementOp::Fma;
  if (is_exact && numbers.size() == operands.size()) {
    return constant(evaluate(op, from, dtype, numbers), dtype);
  }
  return add(
      {.kind = Expr::Kind::Apply, .dtype = dtype, .operands = std::move(operands), .op = op});
}

ExprId NestBuilder::cast(ExprId x, DType dtype) {
  return this->dtype(x) == dtype ? x : apply(ElementOp::Cast, dtype, {x});
}

ExprId NestBuilder::combine(Combine how, ExprId a, ExprId b) {
  return how == Combine::Replace ? b : apply(element_op(how, dtype(b)), dtype(b), {a, b});
}

ExprId NestBuilder::also(ExprId so_far, const Condition& condition) {
  if (provable(condition)) return so_far;
  const ElementOp op = condition.test == Condition::Test::Less        ? ElementOp::Less
                       : condition.test == Condition::Test::LessEqual ? ElementOp::LessEqual
                                                                      : ElementOp::Equal;
  ExprId test = apply(op, DType::Bool, {index(condition.a), index(condition.b)});
  if (condition.test == Condition::Test::NotEqual)
    test = apply(ElementOp::Not, DType::Bool, {test});
  return so_far == kNoExpr ? test : apply(ElementOp::And, DType::Bool, {so_far, test});
}

bool NestBuilder::has_counter(const Dim& dim) const {
  return dim.mentions([&](int id) { return id >= first_counter_; });
}

std::pair<int, ExprId> NestBuilder::locate(const View& view, const Dim& address, ExprId shift) {
  Dim moving;
  for (const Dim::Term& term : address.terms()) {
    if (const Dim part = Dim::of(term); has_counter(part)) moving += part;
  }
  const Slot slot{view.buffer, view.dtype, address - moving};
  const auto found = std::ranges::find_if(slots_, [&](const Slot& old) {
    return old.buffer == slot.buffer && old.dtype == slot.dtype && old.offset.same(slot.offset);
  });
  const auto number = static_cast<int>(found - slots_.begin());
  if (found == slots_.end()) slots_.push_back(slot);
  const ExprId at = index(moving);
  return {number, shift == kNoExpr ? at : apply(ElementOp::Add, DType::Int64, {shift, at})};
}

ExprId NestBuilder::load(const View& view, const Dim& address, ExprId shift, ExprId condition) {
  if (product(view.shape).is(0)) return constant(0, view.dtype);
  Dim span = 1;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    span += (view.shape[axis] - 1) * view.strides[axis];
  }
  const auto [slot, at] = locate(view, address, shift);
  const bool is_first =
      std::ranges::find(slots_, view.buffer, &Slot::buffer) - slots_.begin() == slot;
  Expr expr{.kind = Expr::Kind::Load, .dtype = view.dtype, .operands = {at}, .slot = slot};
  expr.walks_array = is_first && span.same(product(view.shape));
  if (condition != kNoExpr) expr.operands.push_back(condition);
  return add(std::move(expr));
}

ExprId NestBuilder::reduce(Expr::Kind kind, Combine how, std::vector<int> loops, ExprId element) {
  if (loops.empty()) return element;
  return add({.kind = kind,
              .dtype = dtype(element),
              .operands = {element},
              .combine = how,
              .loops = std::move(loops)});
}

ExprId NestBuilder::scan(Combine how, int loop, ExprId element) {
  return add({.kind = Expr::Kind::Scan,
              .dtype = dtype(element),
              .operands = {element},
              .slot = loop,
              .combine = how});
}

void NestBuilder::store(const View& view, const Dim& address, ExprId value, ExprId shift,
                        std::vector<int> outside) {
  PROA_INVARIANT(dtype(value) == view.dtype, "a store of {} as {}", dtype(value), view.dtype);
  const auto [slot, at] = locate(view, address, shift);
  stores_.push_back({{.slot = slot, .index = at, .value = value}, std::move(outside)});
}

bool NestBuilder::touches(int buffer) const {
  return std::ranges::count(slots_, buffer, &Slot::buffer) > 0;
}

bool NestBuilder::can_merge(int outer, int inner) const {
  const DraftLoop& a = loops_[outer];
  const DraftLoop& b = loops_[inner];
  if (a.parallel != b.parallel || a.ordered != b.ordered || a.most || b.most) return false;
  const auto is_scanned = [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Scan && expr.slot == inner;
  };
  const auto parts_them = [&](const DraftStore& store) {
    return std::ranges::count(store.outside, outer) != std::ranges::count(store.outside, inner);
  };
  const auto sees_one_loop = [&](const Dim& dim) {
    return dim.same(dim.substitute([&](int id) -> std::optional<Dim> {
      if (id == first_counter_ + outer) return 0;
      if (id == first_counter_ + inner) return counter(outer) * b.extent + counter(inner);
      return std::nullopt;
    }));
  };
  return std::ranges::none_of(exprs_, is_scanned) && std::ranges::none_of(stores_, parts_them) &&
         std::ranges::all_of(indices_, sees_one_loop) &&
         std::ranges::all_of(loops_, sees_one_loop, &DraftLoop::extent);
}

std::vector<int> NestBuilder::merge(std::vector<int> loops) {
  for (int64_t next = std::ssize(loops) - 1; next > 0; --next) {
    const int outer = loops[next - 1];
    const int inner = loops[next];
    if (!can_merge(outer, inner)) continue;
    substitute(outer, 0);
    loops_[inner].extent *= loops_[outer].extent;
    loops.erase(loops.begin() + next - 1);
  }
  return loops;
}

bool NestBuilder::halves(int loop) const {
  const auto is_half = [&](const auto& atom) {
    return atom->kind == Dim::Atom::Kind::FloorDiv && atom->b.is(2) && varies_with(atom->a, loop);
  };
  return std::ranges::any_of(indices_, [&](const Dim& index) {
    return std::ranges::any_of(index.terms(), [&](const Dim::Term& term) {
      return std::ranges::any_of(term.factors, is_half);
    });
  });
}

void NestBuilder::restate(int loop, DraftLoop restated, const Dim& position) {
  substitute(loop, position);
  loops_[loop] = std::move(restated);
}

void NestBuilder::substitute(int loop, const Dim& replacement) {
  const auto replace = [&](Dim& dim) {
    dim = dim.substitute([&](int id) {
      return id == first_counter_ + loop ? std::optional(replacement) : std::nullopt;
    });
  };
  std::ranges::for_each(indices_, replace);
  std::ranges::for_each(loops_, replace, &DraftLoop::extent);
}

}  // namespace proa
