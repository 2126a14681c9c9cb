#include "program/host_values.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "graph/primitives.h"
#include "graph/queries.h"

namespace proa::program {
namespace {

using Basis = HostValues::Basis;

/// A longer expression gets a symbol of its own, or repeated products would grow without bound.
constexpr size_t kMostTerms = 8;

bool is_small(const Value& value) {
  return has_constant_shape(value) && provable(value.numel() <= kMostHostElements) &&
         !is_complex(value.dtype());
}

bool only_moves_elements(const Value& value) {
  return value.as<Reshape>() || value.as<Permute>() || value.as<Expand>() || value.as<Slice>() ||
         value.as<Concat>() || value.as<Interleave>() || value.as<Update>() || value.as<Gather>() ||
         value.as<Arrange>() || value.as<Detach>() || value.as<CustomGradient>();
}

/// Whether arithmetic on it stays inside int64. The coefficients of a remainder that is multiplied
/// again and again grow, though its value does not.
bool has_small_numbers(const Dim& size) {
  const auto is_small = [](int64_t number) { return number > -(1 << 28) && number < 1 << 28; };
  return is_small(size.offset()) &&
         std::ranges::all_of(size.terms(), is_small, &Dim::Term::coefficient);
}

std::optional<Dim> combined(ElementOp op, DType dtype, std::span<const Dim> x) {
  const bool is_real = is_float(dtype);
  if (op != ElementOp::Cast && !std::ranges::all_of(x, has_small_numbers)) return std::nullopt;
  switch (op) {
    case ElementOp::Cast:
    case ElementOp::Floor:
    case ElementOp::Ceil:
    case ElementOp::Round:
    case ElementOp::Trunc: return x[0];
    case ElementOp::Neg: return -x[0];
    case ElementOp::Abs: return max(x[0], -x[0]);
    case ElementOp::Add: return x[0] + x[1];
    case ElementOp::Sub: return x[0] - x[1];
    case ElementOp::Mul: return x[0] * x[1];
    case ElementOp::Fma: return x[0] * x[1] + x[2];
    case ElementOp::Max: return max(x[0], x[1]);
    case ElementOp::Min: return min(x[0], x[1]);
    case ElementOp::Div:
      if (is_real && !provable(x[0] % x[1] == 0)) return std::nullopt;
      return provable(x[1] != 0) || !is_real ? std::optional(x[0] / x[1]) : std::nullopt;
    case ElementOp::Mod: return provable(x[1] != 0) ? std::optional(x[0] % x[1]) : std::nullopt;
    case ElementOp::And:
    case ElementOp::Or:
    case ElementOp::Not:
      if (dtype != DType::Bool) return std::nullopt;
      return op == ElementOp::Not   ? 1 - x[0]
             : op == ElementOp::And ? min(x[0], x[1])
                                    : max(x[0], x[1]);
    case ElementOp::Select:
      return x[0].constant() ? std::optional(x[x[0].is(0) ? 2 : 1]) : std::nullopt;
    case ElementOp::Equal:
    case ElementOp::Less:
    case ElementOp::LessEqual: break;
    default: return std::nullopt;
  }
  const Condition test = op == ElementOp::Equal  ? x[0] == x[1]
                         : op == ElementOp::Less ? x[0] < x[1]
                                                 : x[0] <= x[1];
  return provable(test) || provable(!test) ? std::optional<Dim>(provable(test)) : std::nullopt;
}

/// Whether an element of `dtype` holds the size exactly.
bool fits(const Dim& size, DType dtype) {
  if (size.terms().size() > kMostTerms || is_half(dtype)) return false;
  if (dtype == DType::Int64) return true;
  const int64_t exact = int64_t{1} << (dtype == DType::Float32 ? 24 : 53);
  const int64_t least = is_float(dtype) ? -exact : Scalar::lowest(dtype).integer();
  const int64_t most = is_float(dtype) ? exact : Scalar::highest(dtype).integer();
  if (dtype == DType::Bool) return size.is(0) || size.is(1);
  return guard(size >= least) && guard(size <= most);
}

std::optional<Dims> whole_numbers(const Array& array) {
  Dims sizes;
  for (const Scalar& element : array.elements) {
    if (is_float(array.dtype) && static_cast<double>(element.integer()) != element.real()) {
      return std::nullopt;
    }
    sizes.emplace_back(element.integer());
  }
  return sizes;
}

/// Moves the elements' places by the primitive's plain evaluation, and looks the places up.
std::optional<Dims> moved(const Value& value, const std::vector<Dims>& operands) {
  Dims table;
  std::vector<Array> places;
  for (size_t which = 0; which < operands.size(); ++which) {
    Array& array = places.emplace_back(DType::Int64, evaluate(value.input(which).shape(), {}));
    const bool is_index = which > 0 && value.as<Gather>();
    for (const Dim& size : operands[which]) {
      if (is_index && !size.constant()) return std::nullopt;
      array.elements.emplace_back(is_index ? size.offset() : std::ssize(table));
      table.push_back(size);
    }
  }
  Ints no_symbols;
  const Ints shape = evaluate(value.shape(), {});
  Dims sizes;
  for (const Scalar& place :
       evaluate(value.primitive(), DType::Int64, shape, places, no_symbols).elements) {
    if (table.empty()) return std::nullopt;
    sizes.push_back(table.at(place.integer()));
  }
  return sizes;
}

std::optional<Dims> computed(const Value& value, const std::vector<Dims>& operands) {
  Dims sizes;
  const auto add = [&](const std::optional<Dim>& size) {
    if (size) sizes.push_back(*size);
    return size && fits(*size, value.dtype());
  };
  if (const auto* elementwise = value.as<Elementwise>()) {
    for (size_t place = 0; place < operands[0].size(); ++place) {
      Dims x;
      for (const Dims& operand : operands) x.push_back(operand.at(place));
      if (!add(combined(elementwise->op, value.dtype(), x))) return std::nullopt;
    }
    return sizes;
  }
  const auto* reduce = value.as<Reduce>();
  if (!reduce || !value.numel().is(1) || operands[0].empty()) return std::nullopt;
  sizes = {operands[0][0]};
  for (const Dim& next : std::span(operands[0]).subspan(1)) {
    const ElementOp op = element_op(reduce->combine, value.dtype());
    if (!add(combined(op, value.dtype(), std::array{sizes.back(), next}))) return std::nullopt;
  }
  return Dims{sizes.back()};
}

}  // namespace

void HostValues::add_input(const Value& value, int input, bool read) {
  const TensorFacts& facts = *tensors_[input];
  Known known{value, Basis::Kernels, input};
  if (facts.elements != nullptr && (read || is_small(value))) {
    known.basis = facts.parameter >= 0 ? Basis::Constants : Basis::Inputs;
  }
  if (known.basis == Basis::Constants) known.sizes = whole_numbers(facts.array());
  known_.emplace(value.node(), std::move(known));
}

Basis HostValues::basis(const Value& value) {
  Values path{value};
  while (!path.empty()) {
    const Value last = path.back();
    const auto is_new = [&](const Value& x) { return !known_.contains(x.node()); };
    const auto operands = operands_of(last);
    const auto next = std::ranges::find_if(operands, is_new);
    if (is_new(last) && is_small(last) && next != operands.end()) {
      path.push_back(*next);
      continue;
    }
    if (is_new(last)) known_.emplace(last.node(), classify(last));
    path.pop_back();
  }
  return known_.at(value.node()).basis;
}

HostValues::Known HostValues::classify(const Value& value) {
  const std::optional<Dims> attributes = attribute_sizes(value);
  if (!is_small(value) || !attributes) return {value, Basis::Kernels};
  Basis basis = Basis::Constants;
  for (const Dim& size : *attributes) {
    if (sizes_.scope().depends_on_data(size)) return {value, Basis::Kernels};
    if (!size.constant()) basis = Basis::Sizes;
  }
  const bool has_symbols = basis == Basis::Sizes;
  for (const Value& operand : operands_of(value)) {
    basis = std::max(basis, known_.at(operand.node()).basis);
  }
  Known known{value, basis};
  if (const auto* generated = value.as<GenerateShape>()) {
    known.sizes = generated->sizes;
  } else if (basis == Basis::Sizes && !has_symbols) {
    known.sizes = expressions(value);
  }
  return known;
}

std::optional<Dims> HostValues::expressions(const Value& value) {
  std::vector<Dims> operands;
  for (const Value& operand : operands_of(value)) {
    Known& known = known_.at(operand.node());
    if (known.basis == Basis::Constants && !known.sizes) {
      known.sizes = whole_numbers(today(graph_of(operand)));
    }
    if (!known.sizes) return std::nullopt;
    operands.push_back(*known.sizes);
  }
  return only_moves_elements(value) ? moved(value, operands) : computed(value, operands);
}

HostGraph HostValues::graph_of(const Value& value) const {
  HostGraph host{{.outputs = {value}}};
  for (const Value& part : host.graph.sorted()) {
    if (!part.as<Input>()) continue;
    host.graph.inputs.push_back(part);
    host.inputs.push_back(known_.at(part.node()).input);
  }
  return host;
}

Array HostValues::today(const HostGraph& graph) const {
  Ints symbols = sizes_.scope().values();
  return graph.evaluate(tensors_, symbols);
}

Dims HostValues::sizes(const Value& value) {
  const Basis its_basis = basis(value);
  if (const std::optional<Dims>& known = known_.at(value.node()).sizes) return *known;
  HostGraph graph = graph_of(prim::cast(value, DType::Int64));
  const Array array = today(graph);
  if (its_basis == Basis::Constants) return whole_numbers(array).value();
  return sizes_.elements(std::move(graph), array, false);
}

std::vector<Scalar> HostValues::numbers(const Value& value) {
  if (basis(value) != Basis::Constants && known_.at(value.node()).sizes) {
    std::ranges::for_each(*known_.at(value.node()).sizes, guard_value);
  } else if (basis(value) != Basis::Constants) {
    HostGraph bits = graph_of(is_float(value.dtype())
                                  ? prim::bitcast(prim::cast(value, DType::Float64), DType::Int64)
                                  : prim::cast(value, DType::Int64));
    const Array array = today(bits);
    sizes_.elements(std::move(bits), array, true);
  }
  return today(graph_of(value)).elements;
}

}  // namespace proa::program
