// Plans the steps that hold plans: bands and loops.
#include <algorithm>

#include "compile/axis_order.h"
#include "compile/bands.h"
#include "compile/pieces.h"
#include "compile/planner.h"
#include "graph/loop.h"
#include "graph/primitives.h"
#include "graph/rewrite.h"

namespace proa {
namespace {

// A block of a loop's rows reads all of the invariants at each turn. It needs enough rows to repay
// that, the more so once they outgrow the caches, and enough elements to repay its steps.
constexpr int64_t kLeastLoopRows = 16;
constexpr int64_t kInvariantsPerRow = 16384;
constexpr int64_t kLeastLoopElements = 4096;
// A batch too small for two such blocks is still halved, since threads cannot share so short a
// turn.
constexpr int64_t kLeastHalfRows = 3;
constexpr int64_t kLeastHalfProducts = 1 << 16;

/// What the body reads or writes at the first turn, and how many elements on it is at each next.
struct Port {
  Given given;
  Dim per_turn;
};

/// The item of a sequence at `place`, and at each one after it.
Port items_of(Given sequence, const Dim& place) {
  auto& [view, preference, is_fixed, is_number] = sequence;
  const Dim stride = view.strides[0];
  view.offset += place * stride;
  view.shape.erase(view.shape.begin());
  view.strides.erase(view.strides.begin());
  std::erase(preference, 0);
  for (int64_t& axis : preference) --axis;
  is_fixed = false;
  return {std::move(sequence), stride};
}

Dims block_sizes(const Nested& nested) {
  Dims sizes;
  while (sizes.size() < nested.extents.size()) {
    sizes.push_back(Dim::symbol(nested.first_symbol + static_cast<int>(sizes.size()), 1));
  }
  return sizes;
}

/// Makes a weight of each invariant of fixed sizes that serves only as one product's second
/// operand.
void pack_invariants(const Graph& graph, Nested& nested, std::vector<Given>& givens) {
  const auto uses = count_uses(graph);
  for (const Value& product : graph.sorted()) {
    if (!product.as<Matmul>()) continue;
    const Value* source = &product.input(1);
    while (is_move(*source) && uses.at(source->node()) == 1) source = &source->input(0);
    const size_t input =
        std::ranges::find(graph.inputs, source->node(), &Value::node) - graph.inputs.begin();
    if (input == graph.inputs.size() || uses.at(source->node()) > 1) continue;
    Nested::Link& link = nested.links[input];
    auto& [view, preference, is_fixed, is_number] = givens[input];
    const auto is_zero = [](const Dim& step) { return step.is(0); };
    const auto rises = [](const Dim& stride) { return provable(stride >= 0); };
    if (is_fixed || !is_zero(link.per_turn) || !std::ranges::all_of(link.per_position, is_zero) ||
        !std::ranges::all_of(view.strides, rises)) {
      continue;
    }
    Dims last = view.shape;
    for (Dim& position : last) position += -1;
    link.repacked_bytes = ((address(view, last) + 1) * size_of(view.dtype)).constant().value_or(0);
    is_fixed = link.repacked_bytes > 0;
  }
}

/// Fills in the body and the links. The ports are those of the whole graph's inputs and outputs.
void plan_body(Nested& nested, Piece piece, const Ints& axes, const std::vector<Port>& inputs,
               const std::vector<Port>& outputs, Machine machine) {
  std::vector<Given> givens;
  const auto link = [&](const Port& port, const Value& inner, const Cuts& cuts) {
    Given& given = givens.emplace_back(port.given);
    View& view = given.view;
    const int64_t bytes = size_of(view.dtype);
    Dims per_position;
    for (const auto& [axis, unit] : cuts) {
      per_position.push_back(axis ? view.strides[*axis] * unit * bytes : 0);
    }
    nested.links.push_back({view.buffer, port.per_turn * bytes, std::move(per_position)});
    view.shape = inner.shape();
    given.is_fixed = given.is_fixed && !is_cut(cuts);
  };
  Graph& graph = piece.graph;
  for (const auto& [input, cuts] : piece.sources) {
    link(inputs[input], graph.inputs[givens.size()], cuts);
  }
  if (machine == Machine::Cores && !provable(nested.turns <= 1))
    pack_invariants(graph, nested, givens);
  std::vector<Destination> destinations;
  for (const Value& output : graph.outputs) {
    link(outputs[destinations.size()], output, cuts_along(axes));
    destinations.push_back({Destination::Kind::Slot, static_cast<int>(graph.inputs.size())});
    graph.inputs.push_back(prim::input(output.type()));
  }
  for (const Value& value : graph.sorted()) nested.origins.insert(value.origin());
  nested.origins.erase(-1);
  const int symbol_count = nested.first_symbol + static_cast<int>(axes.size());
  nested.body = std::make_shared<const Plan>(
      Planner(graph, symbol_count, givens, {}, machine).plan(destinations));
}

/// The body for a block of rows, if each row of what is carried goes its own way through the turns.
std::optional<Piece> rows_of(const Recurrence& loop, const Graph& body, Nested& nested) {
  const Value& first = body.outputs[0];
  const auto has_rows = [&](const Value& output) {
    return output.rank() > 0 && !output.dim(0).is(1) && output.dim(0).same(first.dim(0));
  };
  if (!std::ranges::all_of(body.outputs, has_rows)) return std::nullopt;
  std::optional<Piece> piece = piece_of(body, {0}, {Dim::symbol(nested.first_symbol, 1)});
  if (!piece) return std::nullopt;
  Dim shared;
  for (const auto& [input, cuts] : piece->sources) {
    if (input < loop.carried && !same(cuts, cuts_along({0}))) return std::nullopt;
    if (!is_cut(cuts)) shared += body.inputs[input].numel();
  }
  const Dim row = max(product(std::span(first.shape()).subspan(1)), 1);
  nested.extents = {first.dim(0)};
  const Dim ample = max(kLeastLoopElements / row, kLeastLoopRows);
  const Dim half = max(first.dim(0) / 2, max(kLeastHalfProducts / max(shared, 1), kLeastHalfRows));
  nested.block = max(shared / kInvariantsPerRow, min(ample, half));
  return piece;
}

}  // namespace

Given Planner::given(const Value& value) {
  const View view = addressable(value, hold(value));
  return {view, preference(value), view.buffer < std::ssize(fixed_) && fixed_[view.buffer]};
}

void Planner::emit(Nested nested, size_t written) {
  const std::span<const Nested::Link> links = nested.links;
  for (const Nested::Link& link : links.last(written)) hazards_.write(link.buffer);
  for (const Nested::Link& link : links.first(links.size() - written)) hazards_.read(link.buffer);
  nested.room = allocate({DType::UInt8, {0}}, {0}).view.buffer;
  plan_.steps.emplace_back(std::move(nested));
}

void Planner::run_band(const Value& value, const Place& place) {
  const Band& band = *value.as<Band>();
  Nested nested{.first_symbol = symbol_count_, .block = band.block};
  for (const int64_t axis : band.axes) nested.extents.push_back(value.dim(axis));
  Piece piece = piece_of(band.body, band.axes, block_sizes(nested)).value();
  if (band.is_network) piece.graph = with_attention_bands(piece.graph, machine_);
  std::vector<Port> inputs;
  for (const Value& input : value.inputs()) inputs.push_back({given(input)});
  plan_body(nested, std::move(piece), band.axes, inputs, {{{place.view, place.order}}}, machine_);
  emit(std::move(nested), 1);
}

void Planner::run_loop(const Value& value) {
  const Recurrence& loop = *value.as<Recurrence>();
  std::map<size_t, Place> places;
  Values results;
  for (const Value& result : sorted_) {
    const auto* which = result.as<RecurrenceResult>();
    if (!which || is_held(result) || !result.input(0).is(value)) continue;
    results.push_back(result);
    if (Output* output = output_for(result); output && !places.contains(which->index)) {
      output->is_done = true;
      places.emplace(which->index, output->write.place);
    }
  }
  const auto place_for = [&](size_t index) -> const Place& {
    const Type type = RecurrenceResult(index).infer({value});
    if (!places.contains(index)) places[index] = allocate(type, all_axes(std::ssize(type.shape)));
    return places[index];
  };

  std::vector<Port> inputs, outputs;
  for (const Value& operand : value.inputs()) {
    const size_t index = inputs.size();
    if (index >= loop.carried) {
      const bool is_sequence = index < loop.carried + loop.sequences;
      inputs.push_back(is_sequence ? items_of(given(operand), 0) : Port{given(operand)});
      continue;
    }
    const Given history{place_for(index).view, place_for(index).order};
    const Given first = items_of(history, loop.turns * loop.before()).given;
    write(operand, {first.view, first.preference});
    inputs.push_back(items_of(history, loop.before()));
  }
  for (const Value& result : results) {
    held_.emplace(result.node(), place_for(result.as<RecurrenceResult>()->index).view);
  }
  Graph body{loop.body.inputs};
  for (const auto& [index, place] : places) {
    body.outputs.push_back(loop.body.outputs[index]);
    outputs.push_back(items_of({place.view, place.order}, index < loop.carried ? loop.after() : 0));
  }

  Nested nested{.turns = loop.turns, .reversed = loop.reversed, .first_symbol = symbol_count_};
  const std::optional<Piece> rows =
      machine_ == Machine::Cores ? rows_of(loop, body, nested) : std::nullopt;
  plan_body(nested, rows ? *rows : piece_of(body, {}, {}).value(), rows ? Ints{0} : Ints(), inputs,
            outputs, machine_);
  emit(std::move(nested), outputs.size());
}

}  // namespace proa
