#include "compile/plan.h"

#include <algorithm>
#include <ranges>

#include "compile/axis_order.h"
#include "compile/bands.h"
#include "compile/narrow.h"
#include "compile/planner.h"
#include "graph/rewrite.h"

namespace proa {
namespace {

std::string describe(const View& view) {
  return format("buffer {} {}{} strides {} from {}", view.buffer, view.dtype, spelling(view.shape),
                spelling(view.strides), spelling(view.offset));
}

std::string describe(const LoopNest& nest) {
  std::string text = format("kernel on buffers {}\n{}", nest.buffers, to_text(nest));
  for (size_t slot = 0; slot < nest.parameters.size(); ++slot) {
    text += format("parameter {} = {}\n", slot, spelling(nest.parameters[slot]));
  }
  return text;
}

std::string describe(const Call& call) {
  std::string text = call.primitive->describe() + "\n";
  for (const View& operand : call.operands) text += format("of {}\n", describe(operand));
  if (call.recipe) text += "with a weight from (\n" + to_text(*call.recipe) + ")\n";
  for (const View& operand : call.epilogue_operands) text += format("with {}\n", describe(operand));
  text += to_text(call.epilogue);
  return call.result ? text + format("to {}\n", describe(*call.result)) : text;
}

std::string describe(const Nested& nested) {
  std::string text = format("{} turns of blocks of {} from {}, on buffers", spelling(nested.turns),
                            spelling(nested.block), spelling(nested.extents));
  for (const Nested::Link& link : nested.links) text += format(" {}", link.buffer);
  return text + " (\n" + to_text(*nested.body) + ")\n";
}

}  // namespace

Plan make_plan(const Graph& cut, int symbol_count, const std::vector<Layout>& layouts,
               const std::vector<Destination>& destinations, Machine machine) {
  const Graph graph = with_plain_inputs(cut);
  std::vector<Given> inputs;
  for (const Value& input : graph.inputs) {
    const Layout& layout = layouts.at(inputs.size());
    Dims strides = layout.symbolic_strides(input.shape(), symbol_count);
    inputs.push_back({{0, input.dtype(), input.shape(), std::move(strides), 0},
                      preference_of(layout),
                      layout.is_fixed && machine == Machine::Cores,
                      layout.is_number});
  }
  std::vector<bool> fixed;
  for (const Given& input : inputs) fixed.push_back(input.is_fixed);
  const Graph banded = with_attention_bands(
      machine == Machine::Cores ? with_batch_bands(with_narrow_operands(graph, fixed)) : graph,
      machine);
  // Writing straight over an input is usually safe, so try that first.
  std::set<int> staged;
  while (true) {
    Planner planner(banded, symbol_count, inputs, staged, machine);
    Plan plan = planner.plan(destinations);
    const std::optional<int> input = planner.overwritten_too_early();
    if (!input) return plan;
    PROA_INVARIANT(staged.insert(*input).second, "input {} cannot be overwritten", *input);
  }
}

std::optional<View> output_as_view(const Graph& graph, size_t output, int symbol_count,
                                   const std::vector<Layout>& layouts) {
  Values moves;
  Value source = graph.outputs.at(output);
  const auto is_source = [&](const Value& input) { return input.is(source); };
  while (std::ranges::none_of(graph.inputs, is_source)) {
    if (!is_move(source)) return std::nullopt;
    source = moves.emplace_back(source).input(0);
  }
  std::optional<View> view;
  for (int buffer = 0; !view; ++buffer) {
    const Value& input = graph.inputs[buffer];
    Dims strides = layouts.at(buffer).symbolic_strides(input.shape(), symbol_count);
    if (is_source(input)) view = {buffer, input.dtype(), input.shape(), std::move(strides), 0};
  }
  for (const Value& move : std::views::reverse(moves)) {
    if (view) view = moved_view(move, *view);
  }
  return view;
}

std::string to_text(const Plan& plan) {
  std::string text;
  for (const Step& step : plan.steps) {
    text += std::visit([](const auto& which) { return describe(which); }, step) + "\n";
  }
  for (const View& output : plan.outputs) text += format("output {}\n", describe(output));
  return text;
}

}  // namespace proa
