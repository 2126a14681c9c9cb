// The passes over what is the same at every run.
#include <algorithm>
#include <unordered_set>

#include "compile/axis_order.h"
#include "compile/narrow.h"
#include "compile/passes.h"
#include "compile/view.h"
#include "graph/primitives.h"
#include "graph/queries.h"
#include "graph/rewrite.h"

namespace proa {
namespace {

using Nodes = std::unordered_set<const Node*>;

/// Whether it rounds to whole numbers, or compares.
bool has_steps(const Value& value) {
  using enum ElementOp;
  const auto* elementwise = value.as<Elementwise>();
  return elementwise &&
         (!is_float(value.dtype()) ||
          std::ranges::count(std::array{Floor, Ceil, Round, Trunc, Mod}, elementwise->op) > 0);
}

/// base * scale + shift. Each of the two is a scalar or a vector, or else undefined.
struct AffineMap {
  Value base, scale, shift;

  void multiply(const Value& factor) {
    if (const auto number = constant_in(factor); number && number->real() == 1) return;
    scale = scale.defined() ? scale * factor : factor;
    if (shift.defined()) shift = shift * factor;
  }
  void add(const Value& addend) {
    if (const auto number = constant_in(addend); number && number->real() == 0) return;
    shift = shift.defined() ? shift + addend : addend;
  }
  bool can_take(const Value& constant) const {
    return std::ranges::all_of(std::array{scale, shift}, [&](const Value& part) {
      return !part.defined() || part.numel().is(1) || constant.numel().is(1) ||
             same(part.shape(), constant.shape());
    });
  }

  Value value() const {
    Values operands{base};
    for (const Value& part : {scale, shift}) {
      if (!part.defined()) continue;
      operands.push_back(same(part.shape(), base.shape()) ? part
                                                          : make<Expand>({part}, base.shape()));
    }
    if (operands.size() == 1) return base;
    const ElementOp op = operands.size() == 3 ? ElementOp::Fma
                         : scale.defined()    ? ElementOp::Mul
                                              : ElementOp::Add;
    return make<Elementwise>(std::move(operands), op, base.dtype());
  }
};

class AffineFolder {
 public:
  AffineFolder(const Graph& graph, const std::vector<bool>& fixed,
               const std::function<bool(const Value&)>& is_finite)
      : is_finite_(is_finite), fixed_(fixed_values(graph, fixed)), uses_(count_uses(graph)) {
    for (const Value& value : graph.sorted()) {
      if (!has_steps(value)) continue;
      for (const Value& operand : value.inputs()) exact_.insert(operand.node());
    }
  }

  Value operator()(const Value& value, Values inputs) {
    const auto follows = [&](const Value& x) { return after_product_.contains(x.node()); };
    const auto* elementwise = value.as<Elementwise>();
    if (fixed_.contains(value.node())) return value;
    if (is_product(value) || (elementwise && std::ranges::any_of(value.inputs(), follows))) {
      after_product_.insert(value.node());
    }
    const bool may_fold =
        elementwise && follows(value) && is_float(value.dtype()) && !is_half(value.dtype());
    const std::optional<AffineMap> map = may_fold ? as_map(value, inputs) : std::nullopt;
    if (!map) return with_inputs(value, std::move(inputs));
    maps_.emplace(value.node(), *map);
    return map->value();
  }

 private:
  bool is_vector_constant(const Value& operand) const {
    const Value& x = unexpanded(operand);
    return fixed_.contains(x.node()) &&
           std::ranges::count_if(x.shape(), [](const Dim& size) { return !size.is(1); }) <= 1;
  }

  std::optional<AffineMap> as_map(const Value& value, const Values& inputs) const {
    const ElementOp op = value.as<Elementwise>()->op;
    Values constants;
    size_t moving = 0;
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (is_vector_constant(value.input(index))) {
        constants.push_back(unexpanded(value.input(index)));
      } else {
        moving = index;
      }
    }
    if (constants.size() + 1 != inputs.size()) return std::nullopt;
    const Node* earlier = value.input(moving).node();
    AffineMap map{inputs[moving]};
    if (const auto found = maps_.find(earlier); found != maps_.end() && uses_.at(earlier) == 1) {
      const auto fits = [&](const Value& constant) { return found->second.can_take(constant); };
      if (std::ranges::all_of(constants, fits)) map = found->second;
    }
    const Value scale = map.scale;
    const Value minus_one = prim::full(Shape(value.rank(), 1), -1, value.dtype());
    if (op == ElementOp::Add) {
      map.add(constants[0]);
    } else if (op == ElementOp::Sub) {
      if (moving == 1) map.multiply(minus_one);
      map.add(moving == 1 ? constants[0] : -constants[0]);
    } else if (op == ElementOp::Mul || op == ElementOp::Neg) {
      map.multiply(op == ElementOp::Neg ? minus_one : constants[0]);
    } else if (op == ElementOp::Div && moving == 0 && !exact_.contains(value.node())) {
      map.multiply(1 / constants[0]);
    } else if (op == ElementOp::Fma && moving < 2) {
      map.multiply(constants[0]);
      map.add(constants[1]);
    } else {
      return std::nullopt;
    }
    const bool is_scaled = !map.scale.is(scale);
    return is_scaled && !is_finite_(map.scale) ? std::nullopt : std::optional(map);
  }

  const std::function<bool(const Value&)>& is_finite_;
  Nodes fixed_, after_product_;
  /// Those whose last bit matters: 41 * (1 / 41) is under 1.
  Nodes exact_;
  std::unordered_map<const Node*, int> uses_;
  std::unordered_map<const Node*, AffineMap> maps_;
};

}  // namespace

Nodes fixed_values(const Graph& graph, const std::vector<bool>& fixed_inputs) {
  Nodes fixed;
  for (size_t index = 0; index < fixed_inputs.size(); ++index) {
    const Value& input = graph.inputs[index];
    if (fixed_inputs[index] && has_constant_shape(input)) fixed.insert(input.node());
  }
  for (const Value& value : graph.sorted()) {
    const auto is_fixed = [&](const Value& x) { return fixed.contains(x.node()); };
    if (!has_constant_shape(value) || !std::ranges::all_of(value.inputs(), is_fixed)) continue;
    const std::optional<Dims> sizes = attribute_sizes(value);
    if (sizes && std::ranges::all_of(*sizes, [](const Dim& x) { return x.terms().empty(); })) {
      fixed.insert(value.node());
    }
  }
  return fixed;
}

Graph fold_affine_maps(const Graph& graph, const std::vector<bool>& fixed,
                       const std::function<bool(const Value&)>& is_finite) {
  AffineFolder folder(graph, fixed, is_finite);
  return rewrite(graph, std::ref(folder));
}

Graph arrange_constants(const Graph& graph, const std::vector<bool>& fixed_inputs) {
  const Nodes fixed = fixed_values(graph, fixed_inputs);
  std::unordered_map<const Node*, Ints> preferences;
  const auto preference = [&](const Value& value) {
    if (fixed.contains(value.node())) return Ints();
    return value.as<Input>() ? preference_of(value, {}) : preferences.at(value.node());
  };
  return rewrite(graph, [&](const Value& value, Values operands) {
    if (fixed.contains(value.node())) return value;
    const Ints& wanted = preferences[value.node()] = preference_of(value, preference);
    for (Value& operand :
         std::span(operands).first(value.as<Elementwise>() ? operands.size() : 0)) {
      const Value table = unexpanded(operand);
      if (!fixed.contains(table.node()) || constant_in(table)) continue;
      const Ints order = complete_order(wanted, value.rank());
      const Ints moving = moving_axes(order, table.shape());
      const Value* source = &table;
      while (is_move(*source) && !source->as<Permute>()) source = &source->input(0);
      if (moving.size() < 2 || (std::ranges::is_sorted(moving) && !source->as<Permute>())) continue;
      const Value packed = prim::arrange(prim::permute(table, order), all_axes(value.rank()));
      operand = prim::expand(prim::permute(packed, inverse_order(order)), operand.shape());
    }
    return with_inputs(value, std::move(operands));
  });
}

Graph cut_at_constants(const Graph& graph, const std::vector<bool>& fixed_inputs) {
  const Nodes fixed = fixed_values(graph, fixed_inputs);
  // Each fixed value is a view of its root, which is computed or given.
  struct Rooted {
    Value root;
    View view;
  };
  std::unordered_map<const Node*, Rooted> rooted;
  Graph cut = graph;
  Nodes taken;
  const auto use = [&](const Value& value) {
    if (!fixed.contains(value.node())) return;
    const Value& root = rooted.at(value.node()).root;
    if (!root.inputs().empty() && taken.insert(root.node()).second) cut.inputs.push_back(root);
  };
  for (const Value& value : graph.sorted()) {
    if (!fixed.contains(value.node())) {
      for (const Value& operand : value.inputs()) {
        // A product rounds its weight as it packs it, which spares a third copy.
        use(is_product(value) && is_rounding(operand) ? operand.input(0) : operand);
      }
      continue;
    }
    const Rooted* source = is_move(value) ? &rooted.at(value.input(0).node()) : nullptr;
    const std::optional<View> view = source ? moved_view(value, source->view) : std::nullopt;
    const View packed{0, value.dtype(), value.shape(),
                      dense_strides(value.shape(), all_axes(value.rank())), 0};
    rooted.emplace(value.node(), view ? Rooted{source->root, *view} : Rooted{value, packed});
  }
  std::ranges::for_each(graph.outputs, use);
  return cut;
}

}  // namespace proa
