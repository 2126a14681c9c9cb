#include "compile/axis_order.h"

#include <algorithm>
#include <unordered_map>

#include "compile/bands.h"
#include "graph/extern.h"
#include "graph/loop.h"
#include "graph/primitives.h"
#include "graph/suppress.h"

namespace proa {
namespace {

bool agrees(const Ints& preference, Ints order) {
  std::erase_if(order, [&](int64_t axis) { return !lists(preference, axis); });
  return order == preference;
}

bool is_channels_last(const Ints& preference, int64_t rank) {
  return !std::ranges::is_sorted(preference) && agrees(preference, channels_last(rank));
}

/// The fullest preference. Among equals the first, except that convolutions' order spreads: the
/// result is likely to meet another convolution.
Ints strongest(std::span<const Value> values, const std::function<Ints(const Value&)>& of) {
  Ints best;
  const auto strength = [&](const Ints& preference) {
    return std::pair(preference.size(), is_channels_last(preference, values[0].rank()));
  };
  for (const Value& value : values) {
    Ints preference = of(value);
    if (strength(preference) > strength(best)) best = std::move(preference);
  }
  return best;
}

/// Row-major, unless each group's axes are neighbours in memory.
Ints reshaped(const Reshape& reshape, const Ints& source) {
  Ints preference;
  for (auto next = source.begin(); next != source.end();) {
    const auto group = std::ranges::find_if(reshape.groups, [&](const auto& candidate) {
      const Ints& from = candidate.from;
      return !from.empty() && std::ssize(from) <= source.end() - next &&
             std::equal(from.begin(), from.end(), next);
    });
    if (group == reshape.groups.end()) return all_axes(std::ssize(reshape.shape));
    preference.insert(preference.end(), group->to.begin(), group->to.end());
    next += std::ssize(group->from);
  }
  return preference;
}

/// What the result would prefer if it had no band.
Ints of_band(const Value& band, const std::function<Ints(const Value&)>& of) {
  const Graph& body = band.as<Band>()->body;
  std::unordered_map<const Node*, Ints> known;
  for (const Value& input : body.inputs) known.emplace(input.node(), of(band.input(known.size())));
  for (const Value& value : body.sorted()) {
    if (known.contains(value.node())) continue;
    known.emplace(value.node(),
                  preference_of(value, [&](const Value& x) { return known[x.node()]; }));
  }
  return known[body.outputs[0].node()];
}

Ints unfiltered_preference(const Value& value, const std::function<Ints(const Value&)>& of) {
  const int64_t rank = value.rank();
  const std::span<const Value> inputs = value.inputs();
  if (value.as<Conv>() || value.as<ConvInputGrad>()) return channels_last(rank);
  if (value.as<ConvWeightGrad>()) return filter_order(rank);
  if (value.as<Band>()) return of_band(value, of);
  if (value.as<Fft>() && inputs[0].as<Permute>()) {
    // A transform along an outer axis leaves the axes where they are.
    Ints order = complete_order(of(inputs[0]), rank);
    std::ranges::stable_partition(order, [&](int64_t axis) { return axis != rank - 1; });
    return order;
  }
  if (value.as<Matmul>() || value.as<Fft>() || value.as<ArgSort>() || value.as<Recurrence>() ||
      value.as<RecurrenceResult>() || value.as<Suppress>() || value.as<Extern>() ||
      inputs.empty()) {
    return all_axes(rank);
  }
  if (value.as<Elementwise>() || value.as<Concat>()) return strongest(inputs, of);
  if (value.as<Update>() || value.as<Scatter>()) return strongest(inputs.first(2), of);
  if (const auto* arrange = value.as<Arrange>(); arrange && !arrange->order.empty()) {
    return arrange->order;
  }
  Ints preference = value.as<Interleave>() ? strongest(inputs, of) : of(inputs[0]);
  if (const auto* reshape = value.as<Reshape>()) return reshaped(*reshape, preference);
  if (value.as<Gather>()) return complete_order(preference, rank);
  if (const auto* permute = value.as<Permute>()) {
    const Ints inverse = inverse_order(permute->order);
    for (int64_t& axis : preference) axis = inverse[axis];
  } else if (value.as<Interleave>() || value.as<AsReal>()) {
    preference.push_back(rank - 1);
  } else if (value.as<Unfold>()) {
    // Taps go outermost, so that pooling runs along the channels or the row, not along a window.
    preference = complete_order(preference, inputs[0].rank());
    for (int64_t tap = rank - 1; tap >= inputs[0].rank(); --tap) {
      preference.insert(preference.begin(), tap);
    }
  }
  std::erase_if(preference, [&](int64_t axis) { return axis >= rank; });
  return preference;
}

}  // namespace

Ints filter_order(int64_t rank) {
  Ints order = all_axes(rank);
  std::swap(order[0], order[1]);
  std::rotate(order.begin(), order.begin() + 2, order.end());
  return order;
}

Ints preference_of(const Layout& layout) {
  Ints preference = layout.order;
  std::erase_if(preference,
                [&](int64_t axis) { return layout.strides[axis] == Layout::Stride::Zero; });
  return preference;
}

Ints preference_of(const Value& value, const std::function<Ints(const Value&)>& of) {
  return moving_axes(unfiltered_preference(value, of), value.shape());
}

Ints complete_order(const Ints& preference, int64_t rank) {
  if (is_channels_last(preference, rank)) return channels_last(rank);
  Ints order = all_axes(rank);
  auto next = preference.begin();
  for (int64_t& axis : order) {
    if (lists(preference, axis)) axis = *next++;
  }
  return order;
}

Ints moving_axes(Ints order, const Shape& shape) {
  std::erase_if(order, [&](int64_t axis) { return shape[axis].is(1); });
  return order;
}

}  // namespace proa
