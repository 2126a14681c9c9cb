#include "program/size_rules.h"

#include <algorithm>

#include "graph/prim.h"

namespace proa::program {
namespace {

/// A quotient this large is taken to be an axis. A smaller one may be a margin, which is 0 or 1 at
/// one size and 2 at the next.
constexpr int64_t kLikelyAxis = 4;

/// Gives the symbol in `size` its value, if `size` can stand for that.
bool take(const Dim& size, int64_t value, Ints& symbols) {
  if (size.constant()) return size.is(value);
  if (value == INT64_MIN) return false;
  const Dim::Term& term = size.terms()[0];
  const Dim::Atom& symbol = *term.factors[0];
  symbols[symbol.id] = term.coefficient * value;
  return symbols[symbol.id] >= symbol.least;
}

}  // namespace

Array TensorFacts::array() const {
  PROA_INVARIANT(elements != nullptr, "the elements of a tensor of shape {} are not at hand",
                 shape);
  Ints strides(shape.size());
  int64_t stride = size_of(dtype);
  const Ints axes = order.empty() ? all_axes(std::ssize(shape)) : order;
  for (auto axis = axes.rbegin(); axis != axes.rend(); stride *= shape[*axis++]) {
    strides[*axis] = stride;
  }
  Array array{dtype, shape};
  const std::byte* first = elements();
  for_each_index(shape, [&](const Ints& index) {
    const std::byte* element = first;
    for (size_t axis = 0; axis < index.size(); ++axis) element += index[axis] * strides[axis];
    array.elements.push_back(Scalar::load(dtype, element));
  });
  return array;
}

Array HostGraph::evaluate(std::span<const TensorFacts* const> tensors, Ints& symbols) const {
  std::vector<Array> arrays;
  for (const int input : inputs) arrays.push_back(tensors[input]->array());
  return proa::evaluate(graph, arrays, symbols).at(0);
}

std::optional<Ints> SizeRules::symbols_for(std::span<const TensorFacts* const> inputs) const {
  Ints symbols(symbol_count);
  size_t checked = 0;
  const auto hold_up_to = [&](size_t count) {
    while (checked < count && guards[checked].holds(symbols)) ++checked;
    return checked >= count;
  };
  for (const auto& [source, sizes, guards_before] : rules) {
    if (!hold_up_to(guards_before)) return std::nullopt;
    bool fits = true;
    if (const auto* axis = std::get_if<Axis>(&source)) {
      const TensorFacts& input = *inputs[axis->input];
      // An expected size deserves a plan in which it is a constant.
      fits = take(sizes[0], input.shape[axis->axis], symbols) &&
             (sizes[0].constant() || !input.is_expected(axis->axis));
    } else if (const auto* compound = std::get_if<Dim>(&source)) {
      fits = take(sizes[0], compound->evaluate(symbols), symbols);
    } else {
      const Array array = std::get<HostGraph>(source).evaluate(inputs, symbols);
      fits = std::ranges::equal(sizes, array.elements, [&](const Dim& size, const Scalar& value) {
        return take(size, value.integer(), symbols);
      });
    }
    if (!fits) return std::nullopt;
  }
  return hold_up_to(guards.size()) ? std::optional(std::move(symbols)) : std::nullopt;
}

std::vector<std::string> SizeRules::meanings(const std::vector<std::string>& names) const {
  std::vector<std::string> texts(symbol_count, "counted by a kernel");
  for (const auto& [source, sizes, guards_before] : rules) {
    const auto* axis = std::get_if<Axis>(&source);
    const auto* compound = std::get_if<Dim>(&source);
    for (const Dim& size : sizes) {
      if (size.constant()) continue;
      texts[size.terms()[0].factors[0]->id] =
          axis       ? format("axis {} of {}", axis->axis, names[axis->input])
          : compound ? spelling(*compound)
                     : "computed by the host";
    }
  }
  return texts;
}

SizeRecorder::SizeRecorder() {
  scope_.namer = [this](const Dim& compound) { return name(compound); };
}

Dims SizeRecorder::remembered(const std::string& key,
                              const std::function<SizeRules::Rule()>& make) {
  auto found = known_.find(key);
  if (found == known_.end()) {
    rules_.push_back(make());
    rules_.back().guards_before = scope_.guards().size();
    found = known_.emplace(key, rules_.back().sizes).first;
  }
  Dims sizes = found->second;
  for (Dim& size : sizes) {
    size = size.substitute(
        [&](int id) { return id < std::ssize(forced_) ? forced_[id] : std::nullopt; });
  }
  return sizes;
}

Dim SizeRecorder::axis(SizeRules::Axis axis, int64_t today, bool fixed) {
  return remembered(format("axis {} {}", axis.input, axis.axis), [&] {
    return SizeRules::Rule{axis, {fixed ? Dim(today) : scope_.size(today)}};
  })[0];
}

Dim SizeRecorder::name(const Dim& compound) {
  const std::optional<int64_t> least = compound.least();
  const int64_t today = compound.evaluate(scope_.values());
  if (!least && today < kLikelyAxis) return compound;
  return remembered(spelling(compound), [&] {
    const bool is_quotient = compound.terms()[0].factors[0]->kind == Dim::Atom::Kind::FloorDiv;
    const bool is_axis = today >= kLikelyAxis && (is_quotient || !least);
    const int64_t bound = is_axis ? std::max<int64_t>(least.value_or(2), 2) : *least;
    return SizeRules::Rule{compound, {scope_.symbol(today, bound)}};
  })[0];
}

Dims SizeRecorder::elements(HostGraph graph, const Array& today, bool fixed) {
  return remembered(format("{} {} {}", fixed, graph.inputs, to_text(graph.graph)), [&] {
    Dims sizes;
    for (const Scalar& element : today.elements) {
      // The least int64 is not minus any symbol.
      const int64_t number = element.integer();
      sizes.push_back(fixed || number == INT64_MIN ? Dim(number) : scope_.size(number));
    }
    return SizeRules::Rule{std::move(graph), std::move(sizes)};
  });
}

bool SizeRecorder::unify() {
  const auto count = [&] { return std::ranges::count_if(forced_, &std::optional<Dim>::has_value); };
  const auto before = count();
  forced_ = scope_.forced_values();
  return count() > before;
}

SizeRules SizeRecorder::finish() && {
  return {std::move(rules_), scope_.guards(), scope_.values().size()};
}

}  // namespace proa::program
