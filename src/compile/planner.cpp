#include "compile/planner.h"

#include <algorithm>
#include <unordered_set>

#include "compile/axis_order.h"
#include "compile/bands.h"
#include "compile/kernels.h"
#include "compile/lowering.h"
#include "compile/passes.h"
#include "graph/loop.h"
#include "graph/primitives.h"
#include "graph/queries.h"
#include "graph/rewrite.h"

namespace proa {
namespace {

/// The longest chain of values that is planned in one go. It bounds recursion and kernel size.
constexpr int kLongestChain = 128;
/// How far apart reductions may stand in a graph, and how many there may be, to share a pass.
constexpr size_t kSiblingReach = 256, kMostSiblings = 16;

bool is_nested(const Value& value) {
  return value.as<Band>() || value.as<Recurrence>() || value.as<RecurrenceResult>();
}

bool has_pieces(const Value& value) {
  return value.as<Concat>() || value.as<Update>() || value.as<Scatter>();
}

const Value& uncast(const Value& value) {
  const auto* elementwise = value.as<Elementwise>();
  return elementwise && elementwise->op == ElementOp::Cast ? value.input(0) : value;
}

/// The move that takes `value` back to its input, if it has one.
Value undone(const Value& value) {
  if (value.as<Reshape>()) return reshaped_back(value, value);
  if (const auto* permute = value.as<Permute>()) {
    return make<Permute>({value}, inverse_order(permute->order));
  }
  if (value.as<AsComplex>()) return make<AsReal>({value});
  const bool is_same = value.as<Detach>() || value.as<CustomGradient>() || value.as<Arrange>();
  return is_same ? make<Detach>({value}) : Value();
}

std::optional<Place> moved_place(const Value& move, const Place& place) {
  std::optional<View> view = moved_view(move, place.view);
  if (!view) return std::nullopt;
  const Ints preference =
      preference_of(move, [&](const Value&) { return moving_axes(place.order, place.view.shape); });
  return Place{std::move(*view), complete_order(preference, move.rank())};
}

Place region_of(const Place& place, const Value& whole, const std::vector<Range>& ranges) {
  const std::optional<View> view = moved_view(make<Slice>({whole}, ranges), place.view);
  return {view.value(), place.order};
}

}  // namespace

Planner::Planner(const Graph& graph, int symbol_count, const std::vector<Given>& inputs,
                 std::set<int> staged, Machine machine)
    : graph_(graph),
      sorted_(graph.sorted()),
      symbol_count_(symbol_count),
      staged_(std::move(staged)),
      machine_(machine),
      uses_(count_uses(graph)),
      hazards_(static_cast<int>(graph.inputs.size())) {
  for (int buffer = 0; buffer < std::ssize(graph.inputs); ++buffer) {
    const Value& input = graph.inputs[buffer];
    const auto& [view, preference, is_fixed, is_number] = inputs.at(buffer);
    inputs_.push_back({view, complete_order(preference, input.rank())});
    inputs_.back().view.buffer = buffer;
    fixed_.push_back(is_fixed);
    if (is_number) plan_.numbers.emplace(buffer, size_of(input.dtype()));
    held_.try_emplace(input.node(), inputs_.back().view);
    preferences_.try_emplace(input.node(), moving_axes(preference, input.shape()));
  }
  if (std::ranges::count(fixed_, true) > 0) fixed_values_ = fixed_values(graph, fixed_);
  plan_.buffer_bytes.resize(inputs_.size());
  plan_.better_orders.resize(inputs_.size());
  Values computed;
  for (const Value& value : sorted_) {
    if (is_held(value)) continue;
    if (value.as<Reduce>()) reduction_places_.emplace(value.node(), &value - sorted_.data());
    PROA_INVARIANT(!value.as<Input>(), "a value is not among the inputs of\n{}", to_text(graph));
    preferences_[value.node()] = preference(value);
    if (value.as<ReadSize>()) ++sizes_to_read_;
    computed.push_back(value);
  }
  const auto lies_like = [&](const Value& value, const Value& product) {
    const Value* source = &value;
    while (!is_held(*source) && (source->as<Reshape>() || source->as<Permute>()))
      source = &source->input(0);
    return is_stored(*source) && preference(value) == preference(product);
  };
  if (machine == Machine::Cores) find_fusions(computed, uses_, lies_like, fusions_);
}

Ints Planner::preference(const Value& value) const {
  const auto known = preferences_.find(value.node());
  if (known != preferences_.end()) return known->second;
  if (machine_ == Machine::Grid && value.as<ConvWeightGrad>()) {
    return moving_axes(order_of_filter(value), value.shape());
  }
  return preference_of(value, [&](const Value& input) { return preference(input); });
}

Ints Planner::order_of(const Value& value) const {
  return complete_order(preference(value), value.rank());
}

int Planner::uses(const Value& value) const {
  const auto found = uses_.find(value.node());
  return found == uses_.end() ? 1 : found->second;
}

Place Planner::allocate(const Type& type, const Ints& order) {
  plan_.buffer_bytes.push_back(product(type.shape) * size_of(type.dtype));
  const int buffer = static_cast<int>(plan_.buffer_bytes.size()) - 1;
  return {{buffer, type.dtype, type.shape, dense_strides(type.shape, order), 0}, order};
}

void Planner::emit(LoopNest nest, bool accumulates) {
  hazards_.add(nest, accumulates);
  for (const int buffer : nest.buffers) nest.is_number.push_back(plan_.numbers.contains(buffer));
  plan_.steps.emplace_back(std::move(nest));
}

View Planner::addressable(const Value& value, View view) {
  if (machine_ == Machine::Cores || !plan_.numbers.contains(view.buffer)) return view;
  const Write copy{value, allocate(value.type(), all_axes(value.rank()))};
  emit_map(*this, {&copy});
  return copy.place.view;
}

Plan Planner::plan(const std::vector<Destination>& destinations) {
  std::vector<Write> last;
  for (size_t index = 0; index < graph_.outputs.size(); ++index) {
    const Value& value = graph_.outputs[index];
    const Destination& destination = destinations.at(index);
    const bool in_place = destination.kind == Destination::Kind::Input;
    Place place = place_output(value, destination);
    plan_.outputs.push_back(place.view);
    plan_.output_orders.push_back(place.order);
    const bool is_staged = in_place && staged_.contains(destination.input);
    if (is_staged) {
      last.push_back({made_.emplace_back(prim::input(value.type())), place});
      place = allocate(value.type(), place.order);
      held_.emplace(last.back().value.node(), place.view);
    }
    Write write = peeled({value, place}, !in_place);
    const bool is_readable = (is_staged || !in_place) && !output_for(write.value);
    outputs_.push_back({std::move(write), is_readable});
  }
  run_effects();
  write_outputs();
  for (const auto& [value, place] : last) write(value, place);
  return std::move(plan_);
}

Place Planner::place_output(const Value& value, const Destination& destination) {
  if (destination.kind == Destination::Kind::Slot) return inputs_.at(destination.input);
  const auto reordered_twin = std::ranges::find_if(inputs_, [&](const Place& input) {
    return same(input.view.shape, value.shape()) &&
           !std::ranges::is_sorted(moving_axes(input.order, value.shape()));
  });
  const bool has_twin = reordered_twin != inputs_.end();
  if (destination.kind == Destination::Kind::Input) {
    const Place& place = inputs_.at(destination.input);
    // As an optimizer's state follows the filter that it belongs to.
    if (has_twin && is_dense(place.view, all_axes(value.rank()))) {
      plan_.better_orders[destination.input] = reordered_twin->order;
    }
    return place;
  }
  if (!destination.order.empty()) return allocate(value.type(), destination.order);
  const bool cares =
      preference(value).size() == moving_axes(all_axes(value.rank()), value.shape()).size();
  return allocate(value.type(), !cares && has_twin ? reordered_twin->order : order_of(value));
}

void Planner::hold_together(const Values& values) {
  std::vector<Write> writes;
  for (const Value& value : values) {
    if (!is_stored(value) && !output_for(value) && !view_of(value)) {
      writes.push_back({value, allocate(value.type(), order_of(value))});
    }
  }
  if (writes.empty()) return;
  std::vector<const Write*> all;
  for (const Write& write : writes) all.push_back(&write);
  for (const size_t which : emit_map(*this, all)) {
    held_.try_emplace(writes[which].value.node(), writes[which].place.view);
  }
}

void Planner::run_effects() {
  std::unordered_map<const Node*, int> chain;
  for (const Value& value : sorted_) {
    if (is_held(value)) continue;
    if (value.as<Check>() || value.as<ReadSize>()) {
      emit(effect_step(value));
      if (value.as<ReadSize>()) --sizes_to_read_;
      continue;
    }
    int length = 0;
    for (const Value& operand : operands_of(value))
      length = std::max(length, chain[operand.node()]);
    // It costs least to end a chain at a value that is in memory anyway.
    const bool ends = length >= (is_stored(value) ? kLongestChain / 2 : kLongestChain);
    if (ends && !is_complex(value.dtype()) && !value.as<Recurrence>() &&
        !fusions_.inner.contains(value.node())) {
      held_.try_emplace(value.node(), hold(value));
      length = 0;
    }
    chain[value.node()] = length + 1;
  }
}

void Planner::write_outputs() {
  // New buffers before inputs are overwritten, and large results before the small ones that they
  // may bring along.
  std::ranges::stable_sort(outputs_, std::greater(), [](const Output& output) {
    return std::pair(output.is_readable,
                     moving_axes(output.write.place.order, output.write.value.shape()).size());
  });
  const auto is_mapped = [&](const Output& output) {
    const Value& value = output.write.value;
    return !output.is_done && !is_stored(value) && !is_complex(value.dtype()) &&
           (machine_ == Machine::Grid || !uncast(value).as<GenerateShape>()) &&
           !value.numel().is(0);
  };
  const auto finish = [&](Output& output) {
    output.is_done = true;
    if (output.is_readable) held_.try_emplace(output.write.value.node(), output.write.place.view);
  };
  for (Output& output : outputs_) {
    if (output.write.value.as<RecurrenceResult>()) hold(output.write.value);
    if (output.is_done) continue;
    if (!is_mapped(output)) {
      const auto& [value, place] = output.write;
      output.is_done = true;
      output.is_readable ? compute(value, place) : write(value, place);
      finish(output);
      continue;
    }
    std::vector<Output*> group;
    std::vector<const Write*> writes;
    for (Output& other : outputs_) {
      if (!is_mapped(other)) continue;
      group.push_back(&other);
      writes.push_back(&other.write);
    }
    const auto is_done = [&](size_t which) { return group[which]->is_done; };
    for (const size_t which : emit_map(*this, writes, is_done)) finish(*group[which]);
  }
}

Planner::Output* Planner::output_for(const Value& value) {
  const auto found = std::ranges::find_if(outputs_, [&](const Output& output) {
    return output.is_readable && !output.is_done && output.write.value.is(value);
  });
  return found == outputs_.end() ? nullptr : &*found;
}

bool Planner::is_stored(const Value& value) const {
  return is_held(value) || is_call(value) || has_pieces(value) || value.as<Scan>() ||
         value.as<Arrange>() || is_nested(value) || fusions_.products.contains(value.node());
}

bool Planner::is_better_written_through(const Value& move) const {
  Values moves;
  const Value* source = &move;
  for (; !is_stored(*source) && is_one_of<Reshape, Permute>(*source); source = &source->input(0)) {
    if (uses(source->input(0)) > 1) return false;
    moves.push_back(*source);
  }
  if (is_held(*source) || !is_one_of<Band, Matmul>(*source)) return false;
  const Shape& shape = source->shape();
  std::optional<View> view{{0, source->dtype(), shape, dense_strides(shape, order_of(*source)), 0}};
  for (; view && !moves.empty(); moves.pop_back()) view = moved_view(moves.back(), *view);
  return !view;
}

std::optional<View> Planner::view_of(const Value& value) {
  if (const auto found = held_.find(value.node()); found != held_.end()) return found->second;
  if (const auto* arrange = value.as<Arrange>()) {
    const Value& source = value.input(0);
    return arrange->order.empty() ? hold(source) : hold_packed(source, arrange->order);
  }
  if (is_stored(value)) return hold(value);
  if (!is_move(value) || is_better_written_through(value)) return std::nullopt;
  const std::optional<View> source = view_of(value.input(0));
  return source ? moved_view(value, *source) : std::nullopt;
}

View Planner::hold(const Value& value) {
  if (value.as<RecurrenceResult>() && !is_held(value)) run_loop(value.input(0));
  if (is_held(value) || is_move(value) || value.as<Arrange>()) {
    if (std::optional<View> view = view_of(value)) return std::move(*view);
    // What is repeated or shared is held once, and seen through strides.
    if (value.as<Expand>() || value.as<Unfold>() || uses(value.input(0)) > 1) {
      if (std::optional<View> view = moved_view(value, hold(value.input(0))))
        return std::move(*view);
    }
  }
  Output* output = output_for(value);
  if (output) output->is_done = true;
  const Place place = output ? output->write.place : allocate(value.type(), order_of(value));
  compute(value, place);
  return held_.try_emplace(value.node(), place.view).first->second;
}

View Planner::hold_packed(const Value& value, const Ints& order) {
  std::optional<View> view;
  if (output_for(value) || is_call(value) || is_nested(value) ||
      fusions_.products.contains(value.node())) {
    view = hold(value);
  } else if (is_held(value) || is_move(value) || value.as<Arrange>()) {
    view = view_of(value);
  }
  if (view && is_dense(*view, order)) return std::move(*view);
  const std::pair key(value.node(), order);
  if (const auto found = repacked_.find(key); found != repacked_.end()) return found->second;
  if (view && view->buffer < std::ssize(inputs_) && graph_.inputs[view->buffer].is(value)) {
    plan_.better_orders[view->buffer] = order;
  }
  const Place place = allocate(value.type(), order);
  compute(value, place);
  held_.try_emplace(value.node(), place.view);
  return repacked_.emplace(key, place.view).first->second;
}

Write Planner::peeled(Write write, bool is_output) {
  while (!is_held(write.value) && (is_output || !is_shared_store(write.value))) {
    const Value back = undone(write.value);
    std::optional<Place> place = back.defined() ? moved_place(back, write.place) : std::nullopt;
    if (!place) break;
    write = {write.value.input(0), std::move(*place)};
  }
  return write;
}

bool Planner::is_shared_store(const Value& value) const {
  const Value* source = &value;
  while (!is_stored(*source) && is_move(*source)) source = &source->input(0);
  // Complex numbers are only ever written as their parts.
  return uses(value) > 1 && is_stored(*source) && !is_complex(value.dtype());
}

void Planner::write(const Value& value, const Place& place) {
  const auto [source, into] = peeled({value, place});
  // A step's result that others use too is computed once, and copied.
  if (is_shared_store(source)) held_.try_emplace(source.node(), hold(source));
  compute(source, into);
}

void Planner::compute(const Value& value, const Place& place) {
  if (value.numel().is(0)) return;
  if (value.as<RecurrenceResult>()) hold(value);
  const auto held = held_.find(value.node());
  if (held != held_.end() && same(held->second, place.view)) {
    return hazards_.read(place.view.buffer);
  }
  if (const Write inner = peeled({value, place}); !inner.value.is(value)) {
    write(inner.value, inner.place);
  } else if (is_complex(value.dtype())) {
    const Value parts = made_.emplace_back(make<AsReal>({value}));
    compute(parts, moved_place(parts, place).value());
  } else if (const Value& sizes = uncast(value); machine_ == Machine::Cores && !is_held(value) &&
                                                 !is_held(sizes) && sizes.as<GenerateShape>()) {
    emit(Call{
        .primitive = sizes.shared_primitive(), .result = place.view, .origins = {sizes.origin()}});
  } else if (is_held(value) || !is_stored(value) || value.as<Arrange>()) {
    const Write whole{value, place};
    emit_map(*this, {&whole});
  } else if (value.as<Band>()) {
    run_band(value, place);
  } else if (value.as<Scan>()) {
    emit_scan(*this, value, place);
  } else if (has_pieces(value)) {
    write_pieces(value, place);
  } else {
    call(value, place);
  }
}

void Planner::write_parts(const Value& concat, const Place& place) {
  const int64_t axis = concat.as<Concat>()->axis;
  std::vector<Range> ranges;
  for (const Dim& size : concat.shape()) ranges.push_back({0, size});
  // Parts that share each row of the result fill it in one kernel, so that no cache line is
  // fetched for each of them.
  const Ints axes = moving_axes(place.order, concat.shape());
  const bool share_rows = axes.size() > 1 && axes.back() == axis;
  std::vector<Write> mapped;
  for (const Value& part : concat.inputs()) {
    ranges[axis].count = part.dim(axis);
    const Place region = region_of(place, concat, ranges);
    ranges[axis].start += part.dim(axis);
    const bool repeats = part.as<Reshape>() && part.input(0).as<Expand>();
    const bool is_mapped = is_held(part) || is_shared_store(part) || repeats ||
                           (!is_stored(part) && !undone(part).defined());
    if (share_rows && is_mapped && !part.numel().is(0)) {
      mapped.push_back({part, region});
    } else {
      write(part, region);
    }
  }
  for (auto next = mapped.begin(); next != mapped.end();) {
    std::vector<const Write*> alike;
    const auto is_alike = [&](const Dim& size) { return size.same(next->value.dim(axis)); };
    for (auto other = next; other != mapped.end() && std::ssize(alike) < kMostStores &&
                            is_alike(other->value.dim(axis));
         ++other) {
      alike.push_back(&*other);
    }
    emit_side_by_side(*this, alike);
    next += std::ssize(alike);
  }
}

void Planner::write_pieces(const Value& value, const Place& place) {
  if (value.as<Concat>()) return write_parts(value, place);
  write(value.input(0), place);
  if (const auto* update = value.as<Update>()) {
    write(value.input(1), region_of(place, value, update->ranges));
  } else {
    emit_scatter(*this, value, place);
  }
}

Values Planner::siblings_of(const Value& reduction) const {
  const Value& operand = reduction.input(0);
  const Ints order = moving_axes(order_of(operand), operand.shape());
  // A sibling must not wait for anything that is not ready: another step, or a size from data.
  const auto place = reduction_places_.find(reduction.node());
  if (sizes_to_read_ > 0 || place == reduction_places_.end()) return {reduction};
  std::unordered_set<const Node*> at_hand;
  const auto is_ready = [&](const Value& value) {
    return at_hand.contains(value.node()) || is_held(value) ||
           partial_results_.contains(value.node()) || constant_in(value);
  };
  Values siblings{reduction};
  const size_t end = std::min(place->second + kSiblingReach, sorted_.size());
  for (size_t next = place->second - std::min(place->second, kSiblingReach);
       next < end && siblings.size() < kMostSiblings; ++next) {
    const Value& value = sorted_[next];
    if (is_ready(value)) continue;
    const bool waits = !std::ranges::all_of(operands_of(value), is_ready);
    const auto* reduce = value.as<Reduce>();
    if (!waits && !reduce && (!is_stored(value) || value.as<Arrange>()))
      at_hand.insert(value.node());
    if (!reduce || waits || value.is(reduction)) continue;
    const Value& other = value.input(0);
    if (reduce->axes == reduction.as<Reduce>()->axes && same(other.shape(), operand.shape()) &&
        moving_axes(order_of(other), other.shape()) == order) {
      siblings.push_back(value);
    }
  }
  return siblings;
}

View Planner::partial_results(const Value& reduction) {
  if (!partial_results_.contains(reduction.node())) {
    const Values siblings = siblings_of(reduction);
    const std::vector<View> results = emit_partial_reductions(*this, siblings);
    for (size_t which = 0; which < siblings.size(); ++which) {
      partial_results_.try_emplace(siblings[which].node(), results[which]);
    }
  }
  return partial_results_.at(reduction.node());
}

}  // namespace proa
