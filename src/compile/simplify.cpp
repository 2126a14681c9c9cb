// The rewrites that change no bit.
#include <algorithm>
#include <unordered_map>

#include "compile/passes.h"
#include "graph/primitives.h"
#include "graph/queries.h"
#include "graph/rewrite.h"

namespace proa {
namespace {

class Simplifier {
 public:
  /// `value`, whose inputs are already simple.
  Value operator()(const Value& value) {
    if (value.as<Detach>() || value.as<CustomGradient>()) return value.input(0);
    if (const auto* sizes = value.as<GenerateShape>();
        sizes && value.rank() == 0 && sizes->sizes[0].constant()) {
      return shared(prim::constant(sizes->sizes[0].offset(), DType::Int64));
    }
    if (const Value joined = joined_moves(value); joined.defined()) return joined;
    if (value.as<Elementwise>()) {
      for (const auto rule :
           {&Simplifier::folded, &Simplifier::before_expanding, &Simplifier::before_moving}) {
        if (const Value simpler = (this->*rule)(value); simpler.defined()) return simpler;
      }
    }
    return shared(value);
  }

 private:
  Value shared(const Value& value) {
    if (value.as<Check>()) return value;
    std::string key =
        format("{} {} {}", value.primitive().describe(), value.dtype(), spelling(value.shape()));
    for (const Value& input : value.inputs()) {
      key += format(" {}", reinterpret_cast<uintptr_t>(input.node()));
    }
    const auto [place, is_new] = known_.try_emplace(std::move(key), value);
    const bool may_follow = value.as<Elementwise>() || value.as<Reshape>() || value.as<Permute>();
    if (is_new && is_product(value)) last_products_.emplace(value.node(), std::ssize(known_));
    if (is_new && may_follow && last_product_of(latest_input(value)) > 0)
      last_products_.emplace(value.node(), last_product_of(latest_input(value)));
    return place->second;
  }

  int64_t last_product_of(const Value& value) const {
    const auto found = last_products_.find(value.node());
    return found == last_products_.end() ? 0 : found->second;
  }
  const Value& latest_input(const Value& value) const {
    return *std::ranges::max_element(value.inputs(), {},
                                     [&](const Value& x) { return last_product_of(x); });
  }

  Value expanded(const Value& x, const Shape& shape) {
    return same(x.shape(), shape) ? x : (*this)(make<Expand>({x}, shape));
  }

  /// One element, repeated.
  Value filled(const Value& x, const Shape& shape) {
    const Shape ones(shape.size(), 1);
    return expanded(same(x.shape(), ones) ? x : (*this)(make<Reshape>({x}, ones)), shape);
  }

  Value joined_moves(const Value& value) {
    if (value.inputs().size() != 1) return {};
    const Value& inner = value.input(0);
    if (value.as<Expand>() && inner.as<Expand>()) return expanded(inner.input(0), value.shape());
    if (value.as<Reshape>() && inner.as<Reshape>()) {
      const Value& source = inner.input(0);
      if (same(source.shape(), value.shape())) return source;
      if (has_constant_shape(source) && has_constant_shape(value)) {
        return (*this)(prim::reshape(source, value.shape()));
      }
    }
    if ((value.as<Reshape>() || value.as<Permute>() || value.as<Slice>()) && inner.as<Expand>() &&
        inner.input(0).numel().is(1)) {
      return filled(inner.input(0), value.shape());
    }
    if (!value.as<Permute>() || !inner.as<Permute>()) return {};
    Ints order = value.as<Permute>()->order;
    for (int64_t& axis : order) axis = inner.as<Permute>()->order[axis];
    return permuted(inner.input(0), order);
  }

  Value permuted(const Value& x, const Ints& order) {
    return order == all_axes(x.rank()) ? x : (*this)(make<Permute>({x}, order));
  }

  Value folded(const Value& value) {
    const ElementOp op = value.as<Elementwise>()->op;
    if (const auto condition =
            op == ElementOp::Select ? constant_in(value.input(0)) : std::nullopt) {
      const Value& chosen = value.input(condition->truth() ? 1 : 2);
      if (same(chosen.shape(), value.shape())) return chosen;
    }
    std::vector<Scalar> numbers;
    for (const Value& input : value.inputs()) {
      if (const auto number = constant_in(input)) numbers.push_back(*number);
    }
    const DType from = value.inputs().back().dtype();
    // The host and a kernel may round these differently.
    if (numbers.size() < value.inputs().size() || is_transcendental(op) || op == ElementOp::Fma)
      return {};
    const Scalar number = evaluate(op, from, value.dtype(), numbers);
    return filled(shared(prim::constant(number, value.dtype())), value.shape());
  }

  Value before_expanding(const Value& value) {
    Shape shape(value.rank(), 1);
    for (const Value& input : value.inputs()) {
      if (!input.as<Expand>()) return {};
      for (const int64_t axis : all_axes(value.rank())) {
        if (!input.input(0).dim(axis).is(1)) shape[axis] = value.dim(axis);
      }
    }
    if (same(shape, value.shape())) return {};
    Values operands;
    for (const Value& input : value.inputs()) operands.push_back(expanded(input.input(0), shape));
    return expanded((*this)(with_inputs(value, std::move(operands))), value.shape());
  }

  /// A vector along an axis that the reshape leaves whole, repeated in the shape of its input.
  Value vector_before(const Value& small, const Value& reshape) {
    const auto is_long = [&](const Dim& size) { return size.same(small.numel()); };
    const auto inside = [](const Shape& shape, int64_t axis) {
      return product(std::span(shape).subspan(axis + 1));
    };
    const int64_t after = std::ranges::find_if(small.shape(), is_long) - small.shape().begin();
    if (after == small.rank()) return {};
    const Shape& shape = reshape.input(0).shape();
    for (int64_t before = std::ssize(shape) - 1; before >= 0; --before) {
      if (!is_long(shape[before]) || !inside(shape, before).same(inside(reshape.shape(), after)))
        continue;
      Shape along(shape.size(), 1);
      along[before] = shape[before];
      const attributes::Regrouping::Group group{{after}, {before}};
      return expanded((*this)(make<Reshape>({small}, along, std::vector{group})), shape);
    }
    return {};
  }

  /// What gives `operand` when it is moved as `move` moves its input, if that costs nothing.
  Value unmoved(const Value& operand, const Value& move) {
    const Shape& shape = move.input(0).shape();
    const auto* permute = move.as<Permute>();
    if (operand.as<Expand>()) {
      const Value& small = operand.input(0);
      if (small.numel().is(1)) return filled(small, shape);
      if (permute) return expanded(permuted(small, inverse_order(permute->order)), shape);
      return vector_before(small, move);
    }
    if (permute) return permuted(operand, inverse_order(permute->order));
    if (operand.as<Reshape>() && same(operand.input(0).shape(), shape)) return operand.input(0);
    // Such as a residual, which is likely to lie as the result of the last layer did.
    const bool is_residual =
        is_one_of<Elementwise, Input, Arrange, Reshape>(operand) || is_moved_product(operand);
    if (!is_residual || shape.empty() || move.rank() == 0 || !same(operand.shape(), move.shape()) ||
        !move.dim(-1).same(shape.back())) {
      return {};
    }
    return (*this)(reshaped_back(operand, move));
  }

  bool is_moved_product(const Value& value) const {
    return (value.as<Reshape>() || value.as<Permute>()) && last_product_of(value) > 0;
  }

  /// Brings the work next to a contraction, whose epilogue it can then be. Only the last one has
  /// all of the operands at hand.
  Value before_moving(const Value& value) {
    return before_moves_of(value, &latest_input(value) - value.inputs().data());
  }

  /// It keeps to one operand: the others gain the moves that this one loses.
  Value before_moves_of(const Value& value, size_t which) {
    const Value& move = value.input(which);
    if (!is_moved_product(move)) return {};
    Values operands;
    for (const Value& input : value.inputs()) {
      if (!operands.emplace_back(input.is(move) ? move.input(0) : unmoved(input, move)).defined())
        return {};
    }
    const Value inner = with_inputs(value, std::move(operands));
    const Value deeper = before_moves_of(inner, which);
    return (*this)(with_inputs(move, {deeper.defined() ? deeper : shared(inner)}));
  }

  std::unordered_map<std::string, Value> known_;
  /// For what follows contractions element by element, a number that grows with the last of them.
  std::unordered_map<const Node*, int64_t> last_products_;
};

}  // namespace

Graph simplify(const Graph& graph) {
  Simplifier simplifier;
  return rewrite(graph, [&](const Value& value, Values inputs) {
    return simplifier(with_inputs(value, std::move(inputs)));
  });
}

}  // namespace proa
