#include "run/binding.h"

#include <algorithm>

#include "graph/primitives.h"
#include "graph/rewrite.h"
#include "run/cache.h"
#include "run/fused_plan.h"
#include "run/lock.h"
#include "run/parameter_weight.h"
#include "run/shared_results.h"

namespace proa {
namespace {

using Kind = Binding::Output::Kind;

constexpr size_t kPlans = 4096;

int64_t last_id = 0;

/// The inputs' layouts, the symbols with their free strides, and a key for trace and layouts.
struct Layouts {
  explicit Layouts(const Instance& instance) : symbols(instance.symbols), key{instance.trace->id} {}

  void add(const Geometry& geometry) {
    const Layout& layout =
        list.emplace_back(Layout::of(geometry.shape(), geometry.strides(), symbols));
    key.insert(key.end(), layout.order.begin(), layout.order.end());
    for (const Layout::Stride stride : layout.strides) key.push_back(static_cast<int64_t>(stride));
  }

  std::vector<Layout> list;
  /// The inputs that are laid out without their repeats.
  std::vector<std::pair<int, Grouped>> grouped;
  Ints symbols;
  Ints key;
};

/// A backward's sizes come from the tape, so its kernels would trust inputs that no longer fit.
void check_shapes(const Instance& instance, const std::vector<InputFacts>& inputs) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Type& type = instance.trace->graph.inputs[index].type();
    const Geometry& given = inputs[index].placement.geometry;
    if (given.dtype != type.dtype || given.shape_list() != evaluate(type.shape, instance.symbols)) {
      fail(ErrorKind::Runtime, "a tensor changed its shape or dtype while the op ran");
    }
  }
}

/// Marks the outputs that are views, which follows from the strides that users see.
void bind_views(Binding& binding, const std::vector<InputFacts>& inputs) {
  static auto& cache = *new Cache<std::vector<std::optional<View>>>(kPlans);
  const Trace& trace = *binding.instance->trace;
  Layouts layouts(*binding.instance);
  for (const InputFacts& input : inputs) layouts.add(input.placement.geometry);

  const auto* views = cache.find(layouts.key);
  if (!views) {
    std::vector<std::optional<View>> found;
    for (size_t output = 0; output < binding.outputs.size(); ++output) {
      found.push_back(output_as_view(trace.graph, output, trace.symbol_count, layouts.list));
    }
    views = &cache.insert(layouts.key, std::move(found));
  }
  for (size_t index = 0; index < views->size(); ++index) {
    const std::optional<View>& symbolic = (*views)[index];
    if (!symbolic || inputs[symbolic->buffer].is_number) continue;
    const BoundView view = proa::bind(*symbolic, layouts.symbols);
    const Geometry geometry = Geometry::strided(view.dtype, view.shape, view.strides);
    const int64_t offset = geometry.numel == 0 ? 0 : view.offset * size_of(view.dtype);
    binding.outputs[index] = {Kind::View, view.buffer, offset, geometry};
  }
}

/// Decides how each output that is not a view comes about.
void classify_outputs(Binding& binding, const std::vector<InputFacts>& inputs) {
  const Trace& trace = *binding.instance->trace;
  for (size_t index = 0; index < binding.outputs.size(); ++index) {
    Binding::Output& output = binding.outputs[index];
    const Value& value = trace.graph.outputs[index];
    const int target = trace.targets[index];
    // Such as dropout in evaluation, which is its input under another name.
    const bool is_renamed = target < 0 && !trace.is_backward && value.as<CustomGradient>();
    const Value& source = is_renamed ? value.input(0) : value;
    const auto found = std::ranges::find(trace.graph.inputs, source.node(), &Value::node);
    const auto input = static_cast<int>(found - trace.graph.inputs.begin());
    if (input == target) {
      output = {Kind::Unchanged, target};
    } else if (output.kind == Kind::View) {
      continue;
    } else if (target >= 0) {
      const Geometry& place = inputs[target].placement.geometry;
      if (!trace.gives_views && trace.inputs_read[target] && place.may_overlap_itself()) {
        // An op that works element by element computes apart, so that none is updated twice. Any
        // other would write the elements that it leaves alone back over those that it changes.
        if (trace.keeps_lod) continue;
        fail(ErrorKind::Value,
             "a view of shape {} whose elements share memory cannot take this write; clone() it",
             place.shape_list());
      }
      // The tape needs the old value beside the new one.
      const Value& old = trace.graph.inputs[target];
      if (!trace.any_wanted && !trace.gives_views && value.dtype() == old.dtype() &&
          same(value.shape(), old.shape())) {
        output = {Kind::InPlace, target};
        binding.inputs[target].written = binding.writes = true;
      }
    } else if (found != trace.graph.inputs.end() && !inputs[input].is_number) {
      output = {Kind::Copy, input};
    }
  }
}

/// A plan, or else the axis orders that some inputs should take first.
struct Outcome {
  std::shared_ptr<const Planned> planned;
  std::vector<Binding::Reorder> reorders;
};

Outcome plan(const Binding& binding, const Graph& cut, const Layouts& layouts,
             const std::vector<Destination>& destinations, const std::vector<InputFacts>& inputs) {
  const Trace& trace = *binding.instance->trace;
  Device& device = *binding.device;
  const int64_t id = ++last_id;
  const Unlocked unlocked;
  Graph graph = with_plain_inputs(cut);
  for (const auto& [input, grouped] : layouts.grouped) {
    std::optional<Graph> thrifty = reading_once(graph, input, grouped);
    if (!thrifty) return {.reorders = {{input}}};
    graph = std::move(*thrifty);
  }
  Plan plan = make_plan(graph, trace.symbol_count, layouts.list, destinations, device.machine());
  Outcome outcome;
  for (size_t input = 0; input < plan.better_orders.size(); ++input) {
    if (inputs[input].takes_hints && !plan.better_orders[input].empty()) {
      outcome.reorders.push_back({static_cast<int>(input), plan.better_orders[input]});
    }
  }
  if (!outcome.reorders.empty()) return outcome;
  const Planned::Role role = binding.writes || binding.shares_buffer()
                                 ? Planned::Role::Immediate
                                 : role_of(graph, trace.follows_data_sizes);
  std::vector<std::shared_ptr<Weight>> weights;
  for (const InputFacts& input : inputs) weights.push_back(input.weight);
  return {std::make_shared<const Planned>(
      Planned{id, graph, trace.symbol_count, layouts.list, role, weights,
              std::make_shared<const Executable>(std::move(plan), device, weights)})};
}

/// Finds each used input in its buffer, or else asks for its storage to be made plain.
Layouts locate_inputs(Binding& binding, const std::vector<InputFacts>& inputs) {
  Layouts layouts(*binding.instance);
  for (int index = 0; index < std::ssize(inputs); ++index) {
    const auto& [geometry, offset] = inputs[index].placement;
    const Ref<Permutation>& permutation = inputs[index].permutation;
    if (!binding.inputs[index].used) {
      layouts.add(Geometry::row_major(geometry.dtype, geometry.shape()));
      continue;
    }
    if (!permutation) {
      layouts.add(geometry);
      continue;
    }
    if (binding.inputs[index].written && permutation->repeats()) {
      binding.reorders.push_back({index});
      continue;
    }
    if (const auto placement = permutation->locate(geometry, offset)) {
      layouts.add(placement->geometry);
      binding.inputs[index].shift = placement->offset - offset;
    } else if (const auto grouped = Grouped::of(inputs[index])) {
      layouts.key.insert(layouts.key.end(), {-grouped->repeats, grouped->axis});
      layouts.add(layouts.grouped.emplace_back(index, *grouped).second.once.geometry);
      binding.inputs[index].shift = grouped->once.offset - offset;
    } else {
      binding.reorders.push_back({index});
    }
  }
  return layouts;
}

void bind_executable(Binding& binding, const std::vector<InputFacts>& inputs) {
  static auto& cache = *new Cache<Outcome>(kPlans);
  const Trace& trace = *binding.instance->trace;
  Graph graph{.effects = trace.graph.effects};
  std::vector<Destination> destinations;
  for (size_t index = 0; index < binding.outputs.size(); ++index) {
    Binding::Output& output = binding.outputs[index];
    if (output.kind == Kind::Computed) {
      output.source = static_cast<int>(destinations.size());
      destinations.emplace_back();
    } else if (output.kind == Kind::InPlace) {
      destinations.push_back({Destination::Kind::Input, output.source});
    } else if (output.kind == Kind::Appended) {
      destinations.push_back({.order = order_of_growth(trace.graph.outputs[index])});
      graph.outputs.push_back(trace.graph.inputs[1]);
      continue;
    } else {
      continue;
    }
    // Gradients are never written, so one that is a broadcast need not be spelled out.
    const Value& value = trace.graph.outputs[index];
    const bool stretched = trace.is_backward && !trace.has_data_sizes && value.as<Expand>();
    graph.outputs.push_back(stretched ? value.input(0) : value);
  }
  if (graph.outputs.empty() && graph.effects.empty()) return;

  graph.inputs = trace.graph.inputs;
  const bool is_whole = graph.outputs.size() == binding.outputs.size() && !binding.shares_buffer();
  const std::vector<bool> read = is_whole ? trace.inputs_read : graph.inputs_read();
  for (size_t index = 0; index < inputs.size(); ++index) {
    binding.inputs[index].used = read[index] || binding.inputs[index].written;
  }
  Layouts layouts = locate_inputs(binding, inputs);
  if (!binding.reorders.empty()) return;

  Ints& key = layouts.key;
  key.push_back(binding.device->number());
  for (const Binding::Output& output : binding.outputs)
    key.push_back(static_cast<int>(output.kind));
  for (size_t index = 0; index < inputs.size(); ++index) {
    const auto& weight = inputs[index].weight;
    layouts.list[index].is_fixed = weight != nullptr;
    layouts.list[index].is_number = inputs[index].is_number;
    key.push_back(weight ? -weight->id() : inputs[index].takes_hints ? 1 : 0);
  }
  const Outcome* outcome = cache.find(key);
  if (!outcome) {
    outcome = &cache.insert(key, plan(binding, graph, layouts, destinations, inputs));
  }
  binding.reorders = outcome->reorders;
  const std::shared_ptr<const Planned>& planned = binding.planned = outcome->planned;
  if (!planned) return;

  for (size_t index = 0; index < binding.outputs.size() && !trace.has_data_sizes; ++index) {
    Binding::Output& output = binding.outputs[index];
    if (output.kind != Kind::Computed) continue;
    output.describe(planned->executable->plan().outputs[output.source], layouts.symbols);
    if (!graph.outputs[output.source].is(trace.graph.outputs[index])) {
      output.geometry =
          output.geometry.stretched(evaluate(trace.graph.outputs[index].shape(), layouts.symbols));
    }
  }
  binding.executable_outputs = destinations.size();
  binding.executable =
      std::make_unique<const BoundExecutable>(planned->executable, std::move(layouts.symbols));
}

}  // namespace

void Binding::Output::describe(const View& view, IntSpan symbols) {
  const Ints shape = evaluate(view.shape, symbols);
  geometry = Geometry::row_major(view.dtype, shape);
  bytes = geometry.bytes();
  permutation =
      Permutation::of(Geometry::strided(view.dtype, shape, evaluate(view.strides, symbols)));
}

Ref<Binding> bind_instance(Ref<Instance> instance, const std::vector<InputFacts>& inputs,
                           Device& device) {
  auto binding = make_ref<Binding>();
  binding->id = ++last_id;
  binding->instance = std::move(instance);
  binding->device = &device;
  const Trace& trace = *binding->instance->trace;
  if (trace.is_backward) check_shapes(*binding->instance, inputs);
  binding->inputs.resize(inputs.size());
  binding->outputs.resize(trace.graph.outputs.size());
  if (trace.gives_views && !trace.has_data_sizes) bind_views(*binding, inputs);
  classify_outputs(*binding, inputs);
  share_input_buffer(*binding, inputs);
  if (binding->reorders.empty()) bind_executable(*binding, inputs);
  return binding;
}

}  // namespace proa
