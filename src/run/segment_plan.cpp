#include "run/segment_plan.h"

#include <algorithm>
#include <cmath>

#include "compile/axis_order.h"
#include "compile/narrow.h"
#include "compile/passes.h"
#include "device/cpu/target.h"
#include "device/cpu/threads.h"
#include "graph/prim.h"
#include "graph/primitives.h"
#include "graph/queries.h"

namespace proa {
namespace {

using Weights = std::vector<std::shared_ptr<StoredWeight>>;

constexpr size_t kBoundSizes = 64;
/// Below this many elements the plain evaluation is done sooner than a kernel is made.
constexpr int64_t kElementsWorthAKernel = 4096;

Layout packed_layout(const Shape& shape, const Ints& order) {
  Layout layout{order.empty() ? all_axes(std::ssize(shape)) : order};
  for (const Dim& size : shape) {
    layout.strides.push_back(size.is(1) ? Layout::Stride::Zero : Layout::Stride::Packed);
  }
  return layout;
}

/// As Packed has it.
Ints packed_order(const Shape& shape, const Ints& order) {
  return std::ranges::is_sorted(moving_axes(order, shape)) ? Ints() : order;
}

/// The one output of a graph of constant sizes. The inputs are packed in one order, and it in
/// another.
Buffer compute_once(const Graph& graph, const std::vector<Buffer>& inputs, Device& device,
                    const Ints& from = {}, const Ints& to = {}) {
  std::vector<Layout> layouts;
  std::vector<std::byte*> addresses;
  for (size_t index = 0; index < inputs.size(); ++index) {
    layouts.push_back(packed_layout(graph.inputs[index].shape(), from));
    addresses.push_back(inputs[index].data());
  }
  const Destination destination{.order = packed_layout(graph.outputs[0].shape(), to).order};
  Plan plan = make_plan(hold_shared_values(graph), 0, layouts, {destination}, device.machine());
  Buffer result;
  BoundExecutable(std::make_shared<const Executable>(std::move(plan), device), {})
      .run(addresses, {&result, 1});
  return result;
}

/// The elements of an input, packed in `order`.
Weight::Form form_in(const Value& input, const Ints& order) {
  const Packed type{input.dtype(), evaluate(input.shape(), {})};
  const auto mover = [&](const Ints& from, const Ints& to) {
    return [type, from, to](const std::byte* source, std::byte* target) {
      const Buffer elements = Buffer::borrow(const_cast<std::byte*>(source), type.bytes(), {});
      reordered({type.dtype, type.shape, elements, from}, to).read(target);
    };
  };
  return {to_text(order), type.bytes(), mover({}, order), mover(order, {})};
}

Buffer evaluated(const Graph& graph, const std::vector<Buffer>& inputs) {
  std::vector<Array> arrays;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const auto& [dtype, shape] = graph.inputs[index].type();
    arrays.push_back(program::TensorFacts{
        .dtype = dtype, .shape = evaluate(shape, {}), .elements = [&] {
          return inputs[index].data();
        }}.array());
  }
  Ints no_symbols;
  const Array array = evaluate(graph, arrays, no_symbols)[0];
  Buffer result = Buffer::lasting(std::ssize(array.elements) * size_of(array.dtype));
  for (int64_t index = 0; index < std::ssize(array.elements); ++index) {
    array.elements[index].store(array.dtype, result.data() + index * size_of(array.dtype));
  }
  return result;
}

/// The value, row-major, computed once for all of the program's plans.
std::shared_ptr<StoredWeight> folded(const Value& value,
                                     const std::unordered_map<const Node*, int>& parameters,
                                     Constants& constants) {
  Graph graph{.outputs = {value}};
  Ints sources;
  bool is_small = true;
  for (const Value& part : graph.sorted()) {
    is_small = is_small && provable(part.numel() < kElementsWorthAKernel);
    if (const auto found = parameters.find(part.node()); found != parameters.end()) {
      graph.inputs.push_back(part);
      sources.push_back(found->second);
    }
  }
  std::shared_ptr<StoredWeight>& weight = constants.folded[to_text(sources) + to_text(graph)];
  if (!weight) {
    std::vector<Buffer> inputs;
    for (const int64_t source : sources) inputs.push_back(constants.parameters[source]->elements());
    weight = std::make_shared<StoredWeight>(
        is_small ? evaluated(graph, inputs) : compute_once(graph, inputs, cpu_device()),
        constants.device);
  }
  return weight;
}

/// By the graph's input that each stands for.
std::unordered_map<const Node*, StoredWeight*> by_node(const Graph& graph, const Weights& weights) {
  std::unordered_map<const Node*, StoredWeight*> stored;
  for (size_t index = 0; index < weights.size(); ++index) {
    if (weights[index]) stored.emplace(graph.inputs[index].node(), weights[index].get());
  }
  return stored;
}

/// Those of constant indices, which no run need make again.
void drop_passed_checks(Graph& graph, const Weights& weights) {
  const auto stored = by_node(graph, weights);
  std::erase_if(graph.effects, [&](const Value& effect) {
    if (!effect.as<Check>()) return false;
    const Value* passes = &effect.input(0);
    while (!stored.contains(passes->node()) && passes->as<Reshape>()) passes = &passes->input(0);
    const auto found = stored.find(passes->node());
    return found != stored.end() && *found->second->elements().data() != std::byte{0};
  });
}

bool is_finite(const Value& value, StoredWeight& weight) {
  const Buffer elements = weight.elements();
  for (int64_t at = 0, count = guard_value(value.numel()); at < count; ++at) {
    const std::byte* element = elements.data() + at * size_of(value.dtype());
    if (!std::isfinite(Scalar::load(value.dtype(), element).real())) return false;
  }
  return true;
}

}  // namespace

Packed reordered(Packed array, Ints order) {
  if (array.order == order) return array;
  const Value x = prim::input({array.dtype, {array.shape.begin(), array.shape.end()}});
  array.buffer = compute_once({{x}, {x}}, {array.buffer}, *array.device, array.order, order);
  array.order = std::move(order);
  return array;
}

SegmentPlan::SegmentPlan(program::Segment segment, const Ints& symbols,
                         const program::Variables& plain, Constants& constants)
    : segment_(std::move(segment)), bound_(kBoundSizes) {
  const Values& inputs = segment_.graph.inputs;
  std::vector<bool> fixed(inputs.size());
  std::unordered_map<const Node*, int> parameters;
  Weights weights(inputs.size());
  for (size_t index = 0; index < segment_.sources.size(); ++index) {
    const int parameter = segment_.sources[index].facts.parameter;
    if (parameter < 0) continue;
    fixed[index] = true;
    parameters.emplace(inputs[index].node(), parameter);
    weights[index] = constants.parameters[parameter];
  }
  graph_ = fold_affine_maps(simplify(segment_.graph), fixed, [&](const Value& scale) {
    return is_finite(scale, *folded(scale, parameters, constants));
  });
  if (constants.allows_bfloat16 && constants.device.is_cpu() && cpu::target().has_bfloat16) {
    graph_ = with_bfloat16_products(graph_, fixed);
  }
  graph_ = arrange_constants(simplify(graph_), fixed);
  // Or a narrow weight would be folded into a wide one.
  if (constants.device.is_cpu()) graph_ = with_narrow_operands(graph_, fixed);
  graph_ = cut_at_constants(graph_, fixed);
  for (const Value& input : std::span(graph_.inputs).subspan(inputs.size())) {
    weights.push_back(folded(input, parameters, constants));
  }
  drop_passed_checks(graph_, weights);
  graph_ = hold_shared_values(graph_);

  Device& device = constants.device;
  std::vector<Layout> layouts;
  for (size_t index = 0; index < graph_.inputs.size(); ++index) {
    const bool is_source = index < segment_.sources.size();
    const Value& input = graph_.inputs[index];
    layouts.push_back(
        packed_layout(input.shape(), is_source ? segment_.sources[index].facts.order : Ints()));
    layouts.back().is_fixed = weights[index] && device.is_cpu();
    layouts.back().is_number = !is_source && !weights[index];
  }
  std::vector<Destination> destinations;
  for (const program::Variable result : segment_.results) {
    const bool is_plain = std::ranges::count(plain, result) > 0;
    const int64_t rank = graph_.outputs[destinations.size()].rank();
    destinations.push_back({.order = is_plain ? all_axes(rank) : Ints()});
  }
  const auto planned = [&] {
    return make_plan(graph_, static_cast<int>(symbols.size()), layouts, destinations,
                     device.machine());
  };
  Plan plan = planned();
  if (!device.is_cpu()) {
    // An accelerator gets each constant in the order that it would otherwise make at every run.
    const std::vector<Layout> given = layouts;
    for (size_t index = 0; index < weights.size(); ++index) {
      if (weights[index])
        layouts[index] = packed_layout(graph_.inputs[index].shape(), plan.better_orders[index]);
    }
    if (layouts != given) plan = planned();
  }
  for (size_t index = 0; index < plan.outputs.size(); ++index) {
    output_orders_.push_back(packed_order(plan.outputs[index].shape, plan.output_orders[index]));
  }

  executable_ = std::make_shared<const Executable>(
      std::move(plan), device,
      std::vector<std::shared_ptr<Weight>>(weights.begin(), weights.end()));
  fixed_addresses_.resize(weights.size());
  for (int index = 0; index < std::ssize(weights); ++index) {
    if (!weights[index] || !executable_->reads(index)) continue;
    const Value& input = graph_.inputs[index];
    fixed_addresses_[index] = device.is_cpu()
                                  ? fixed_buffers_.emplace_back(weights[index]->elements()).data()
                                  : const_cast<std::byte*>(weights[index]->in_form(form_in(
                                        input, packed_order(input.shape(), layouts[index].order))));
  }
  // A later run may be on another stream.
  finish_work(device);
  executable_->prepare(symbols);
}

std::shared_ptr<const BoundExecutable> SegmentPlan::bind(const Ints& symbols) const {
  Ints key = symbols;
  key.push_back(cpu::thread_count());
  {
    const std::lock_guard guard(mutex_);
    if (const auto* found = bound_.find(key)) return *found;
  }
  const auto bound = std::make_shared<const BoundExecutable>(executable_, symbols);
  const std::lock_guard guard(mutex_);
  return bound_.insert(key, bound);
}

}  // namespace proa
