#include "run/shared_results.h"

#include <algorithm>
#include <unordered_map>

#include "graph/primitives.h"
#include "graph/rewrite.h"

namespace proa {
namespace {

using Kind = Binding::Output::Kind;

/// Kernels read rows this long at full speed, wherever the next one is.
constexpr int64_t kLeastRowBytes = 128;
/// A concat that adds one position, or at most one part in so many, is likely to be followed by
/// more.
constexpr int64_t kSmallAddition = 8;

bool has_long_rows(const Geometry& geometry) {
  return geometry.rank > 1 && geometry.numel > 0 && geometry.strides().back() == 1 &&
         geometry.shape().back() * size_of(geometry.dtype) >= kLeastRowBytes;
}

std::optional<Placement> located(const InputFacts& input) {
  const auto& [geometry, offset] = input.placement;
  return input.permutation ? input.permutation->locate(geometry, offset) : input.placement;
}

void bind_repetition(Binding& binding, const InputFacts& source) {
  const Trace& trace = *binding.instance->trace;
  const Value& result = trace.graph.outputs[0];
  // A reshape leaves the storage as it is.
  const Value* spread = &result;
  while (spread->as<Reshape>()) spread = &spread->input(0);
  if (!spread->as<Expand>() || spread->rank() > kMaxRank || !source.is_whole) return;
  const std::optional<Placement> place = located(source);
  if (!place) return;
  Ints symbols = binding.instance->symbols;
  const Layout layout = Layout::of(place->geometry.shape(), place->geometry.strides(), symbols);
  const std::optional<View> symbolic =
      output_as_view({{trace.graph.inputs[0]}, {*spread}}, 0, trace.symbol_count, {layout});
  if (!symbolic) return;
  const BoundView view = proa::bind(*symbolic, symbols);
  const Geometry repeated = Geometry::strided(view.dtype, view.shape, view.strides);
  const Ref<Permutation> permutation = Permutation::of(repeated);
  if (view.offset != 0 || !has_long_rows(repeated) || !permutation || !permutation->repeats() ||
      repeated.bytes() < source.placement.geometry.bytes()) {
    return;
  }
  const Geometry geometry = Geometry::row_major(view.dtype, evaluate(result.shape(), symbols));
  binding.outputs[0] = {Kind::Repeated, 0, 0, geometry, geometry.bytes(), permutation};
}

void bind_growth(Binding& binding, const std::vector<InputFacts>& inputs) {
  const Graph& graph = binding.instance->trace->graph;
  const Value& result = graph.outputs[0];
  const auto* concat = result.as<Concat>();
  if (!concat || inputs.size() != 2 || concat->axis == result.rank() - 1 ||
      !std::ranges::equal(result.inputs(), graph.inputs, &Value::is)) {
    return;
  }
  const Geometry& first = inputs[0].placement.geometry;
  const int64_t length = first.size[concat->axis];
  const int64_t added = inputs[1].placement.geometry.size[concat->axis];
  const std::optional<Placement> place = located(inputs[0]);
  if (length < 2 || added == 0 || (added > 1 && added > length / kSmallAddition) || !place ||
      !has_long_rows(place->geometry)) {
    return;
  }
  Binding::Output& output = binding.outputs[0];
  output.has_grown = true;
  if (!inputs[0].has_grown || !inputs[0].is_whole || !first.is_row_major()) return;

  // With the growing axis outermost, the result starts with the bytes of its first part.
  Ints order = order_of_growth(result);
  if (!std::ranges::equal(place->geometry.strides(), first.packed(order).strides())) {
    return binding.reorders.push_back({0, std::move(order)});
  }
  output.kind = Kind::Appended;
  output.geometry =
      Geometry::row_major(first.dtype, evaluate(result.shape(), binding.instance->symbols));
  output.bytes = output.geometry.bytes();
  output.permutation = Permutation::of(output.geometry.packed(order));
}

/// `x`, with `axis` as an outer axis and one of `inner` positions.
Value split(const Value& x, int64_t axis, const Dim& outer, int64_t inner) {
  Shape shape = x.shape();
  shape[axis] = inner;
  shape.insert(shape.begin() + axis, outer);
  std::vector<attributes::Regrouping::Group> groups;
  for (const int64_t from : all_axes(x.rank())) {
    if (x.dim(from).is(1)) continue;
    groups.push_back({{from}, {from > axis ? from + 1 : from}});
    if (from == axis && inner > 1) groups.back().to.push_back(axis + 1);
  }
  return make<Reshape>({x}, std::move(shape), std::move(groups));
}

/// `product`, for a `b` that has one matrix for every `repeats` of `a` along `axis`.
Value grouped_product(const Value& product, const Value& a, const Value& b, int64_t axis,
                      int64_t repeats) {
  const Dim& groups = b.dim(axis);
  const Value each = split(b, axis, groups, 1);
  Shape shape = each.shape();
  shape[axis + 1] = repeats;
  const Value grouped =
      with_inputs(product, {split(a, axis, groups, repeats), make<Expand>({each}, shape)});
  return reshaped_back(grouped, split(product, axis, groups, repeats));
}

}  // namespace

void share_input_buffer(Binding& binding, const std::vector<InputFacts>& inputs) {
  const Trace& trace = *binding.instance->trace;
  if (inputs.empty() || binding.outputs.size() != 1 || binding.outputs[0].kind != Kind::Computed ||
      trace.targets[0] >= 0 || trace.is_backward || !trace.graph.effects.empty()) {
    return;
  }
  bind_repetition(binding, inputs[0]);
  bind_growth(binding, inputs);
}

Ints order_of_growth(const Value& concat) {
  Ints order = all_axes(concat.rank());
  const auto growing = order.begin() + concat.as<Concat>()->axis;
  std::rotate(order.begin(), growing, growing + 1);
  return order;
}

std::optional<Grouped> Grouped::of(const InputFacts& input) {
  const auto& [geometry, offset] = input.placement;
  const Geometry& axes = input.permutation->axes;
  const auto repeated = std::ranges::find(axes.strides(), 0);
  if (repeated == axes.strides().end() || geometry.rank == kMaxRank) return std::nullopt;
  const int64_t repeats = axes.size[repeated - axes.strides().begin()];
  for (int axis = 0; axis < geometry.rank - 2; ++axis) {
    if (geometry.size[axis] % repeats != 0 || geometry.size[axis] == repeats) continue;
    Ints shape = geometry.shape_list(),
         strides(geometry.strides().begin(), geometry.strides().end());
    shape.push_back(repeats);
    strides.push_back(strides[axis]);
    shape[axis] /= repeats;
    strides[axis] *= repeats;
    const std::optional<Placement> place =
        input.permutation->locate(Geometry::strided(geometry.dtype, shape, strides), offset);
    if (!place || place->geometry.strides().back() != 0) continue;
    shape.pop_back();
    const Geometry once = Geometry::strided(geometry.dtype, shape, place->geometry.strides());
    return Grouped{axis, repeats, {once, place->offset}};
  }
  return std::nullopt;
}

std::optional<Graph> reading_once(const Graph& graph, size_t input, const Grouped& grouped) {
  Type type = graph.inputs[input].type();
  type.shape[grouped.axis] = type.shape[grouped.axis] / grouped.repeats;
  const Value once = prim::input(std::move(type));
  // For each value that lacks its repeats, the axis. A map keeps its keys' nodes alive.
  std::unordered_map<const Node*, std::pair<Value, int64_t>> axes;
  const auto lacking = [&](const Value& value, int64_t axis) {
    return axes.try_emplace(value.node(), value, axis).first->second.first;
  };
  const auto lacks = [&](const Value& value) { return axes.contains(value.node()); };
  lacking(once, grouped.axis);

  bool is_possible = std::ranges::none_of(
      graph.outputs, [&](const Value& output) { return output.is(graph.inputs[input]); });
  Graph result = rewrite(graph, [&](const Value& value, Values operands) {
    for (Value& operand : operands) operand = operand.is(graph.inputs[input]) ? once : operand;
    const auto found = std::ranges::find_if(operands, lacks);
    if (!is_possible) return value;
    if (found == operands.end()) return with_inputs(value, std::move(operands));
    const int64_t axis = axes.at(found->node()).second;
    if (value.as<Matmul>() && found != operands.begin() && axis < value.rank() - 2) {
      return grouped_product(value, operands[0], operands[1], axis, grouped.repeats);
    }
    if (const auto* permute = value.as<Permute>()) {
      return lacking(with_inputs(value, operands),
                     std::ranges::find(permute->order, axis) - permute->order.begin());
    }
    is_possible = value.as<Elementwise>() && operands.size() == 1;
    return is_possible ? lacking(with_inputs(value, operands), axis) : value;
  });
  if (!is_possible || std::ranges::any_of(result.outputs, lacks)) return std::nullopt;
  result.inputs[input] = once;
  return result;
}

}  // namespace proa
