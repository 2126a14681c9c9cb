#include "graph/differentiate.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "graph/loop.h"
#include "graph/primitives.h"
#include "graph/queries.h"
#include "graph/rewrite.h"

namespace proa {
namespace {

using NodeSet = std::unordered_set<const Node*>;

/// The values that a gradient can flow from, to a wanted input. `cut` receives the inputs.
NodeSet active_values(const Graph& graph, const Values& sorted, const std::vector<bool>& wanted,
                      NodeSet& cut) {
  NodeSet active;
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    const Node* input = graph.inputs[index].node();
    if (input && cut.insert(input).second && wanted.at(index)) active.insert(input);
  }
  for (const Value& value : sorted) {
    if (cut.contains(value.node()) || value.dtype() == DType::Bool) continue;
    for (size_t index = 0; index < value.inputs().size(); ++index) {
      if (value.primitive().passes_gradient(index) && active.contains(value.input(index).node())) {
        active.insert(value.node());
      }
    }
  }
  return active;
}

/// What one use of a value adds to its gradient.
struct Contribution {
  Value grad;
  Value user;
};

/// The only axis along which `slice` leaves something out, if it takes a run of it.
std::optional<int64_t> cut_axis(const Value& slice) {
  const auto* region = slice.defined() ? slice.as<Slice>() : nullptr;
  if (!region) return std::nullopt;
  std::optional<int64_t> found;
  for (const int64_t axis : all_axes(slice.rank())) {
    const Range& range = region->ranges[axis];
    if (!range.step.is(1)) return std::nullopt;
    if (range.count.same(slice.input(0).dim(axis))) continue;
    if (found) return std::nullopt;
    found = axis;
  }
  return found;
}

/// If the uses are pieces of one axis, as those of a split are: their gradients end to
/// end. Summing them, each as large as the whole, would take quadratic time.
Value joined(const Value& x, std::vector<Contribution> uses) {
  const std::optional<int64_t> axis = cut_axis(uses[0].user);
  const auto is_piece = [&](const Contribution& use) {
    return cut_axis(use.user) == axis && use.grad.as<Update>();
  };
  if (!axis || !std::ranges::all_of(uses, is_piece)) return {};
  // Today's sizes suggest the order, which is then proved.
  std::ranges::reverse(uses);
  std::ranges::stable_sort(uses, {}, [&](const Contribution& use) {
    return use.user.as<Slice>()->ranges[*axis].start.evaluate(SizeScope::current().values());
  });
  Values parts;
  Dim end = 0;
  const auto zeros_until = [&](const Dim& start) {
    Shape gap = x.shape();
    gap[*axis] = start - end;
    if (!gap[*axis].is(0)) parts.push_back(prim::full(gap, 0, x.dtype()));
  };
  for (const auto& [grad, user] : uses) {
    const Range& range = user.as<Slice>()->ranges[*axis];
    if (!provable(range.start >= end)) return {};
    zeros_until(range.start);
    parts.push_back(grad.input(1));
    end = range.start + range.count;
  }
  zeros_until(x.dim(*axis));
  return prim::concat(parts, *axis);
}

/// What is scattered into zeros, as a gather's gradient is, goes straight into the sum.
Value added(const Value& sum, const Value& grad) {
  const auto* scatter = grad.as<Scatter>();
  const std::optional<Scalar> base = scatter ? constant_in(grad.input(0)) : std::nullopt;
  if (!base || base->truth() || scatter->combine != Combine::Sum) return sum + grad;
  Values inputs = grad.inputs();
  inputs[0] = sum;
  return with_inputs(grad, std::move(inputs));
}

Value total(const Value& x, const std::vector<Contribution>& uses) {
  // One of a pair, such as a real part, is joined to its zero with no trip through memory.
  if (uses.size() == 1 && (x.rank() == 0 || !x.dim(-1).is(2))) return uses[0].grad;
  if (Value whole = joined(x, uses); whole.defined()) return whole;
  if (uses.size() == 1) return uses[0].grad;
  Value sum = prim::widen(uses[0].grad);
  for (const Contribution& use : uses | std::views::drop(1))
    sum = added(sum, prim::widen(use.grad));
  return prim::cast(sum, x.dtype());
}

}  // namespace

std::vector<bool> differentiable_outputs(const Graph& graph, const std::vector<bool>& wanted) {
  NodeSet cut;
  const NodeSet active = active_values(graph, graph.sorted(), wanted, cut);
  std::vector<bool> differentiable;
  for (const Value& output : graph.outputs)
    differentiable.push_back(active.contains(output.node()));
  return differentiable;
}

Values searched_indices(const Graph& graph) {
  NodeSet searched;
  const auto is_searched = [&](const Value& value) { return searched.contains(value.node()); };
  Values found;
  for (const Value& value : graph.sorted()) {
    if (is_one_of<ArgSort, Reduce>(value) || std::ranges::any_of(value.inputs(), is_searched)) {
      searched.insert(value.node());
    }
    if (!is_one_of<Gather, Scatter>(value)) continue;
    for (const Value& index : value.inputs() | std::views::drop(value.as<Gather>() ? 1 : 2)) {
      if (is_searched(index)) found.push_back(unexpanded(index));
    }
  }
  return found;
}

Values differentiate(const Graph& graph, const Values& output_grads,
                     const std::vector<bool>& wanted) {
  const Values sorted = graph.sorted();
  NodeSet cut;
  const NodeSet active = active_values(graph, sorted, wanted, cut);
  std::unordered_map<const Node*, std::vector<Contribution>> pending;
  const auto contribute = [&](const Value& to, const Value& grad, const Value& user) {
    if (!grad.defined() || !active.contains(to.node())) return;
    PROA_INVARIANT(grad.dtype() == to.dtype() && grad.rank() == to.rank(),
                   "a gradient of {} {} for {} {}", grad.dtype(), grad.shape(), to.dtype(),
                   to.shape());
    pending[to.node()].push_back({grad, user});
  };
  const auto collect = [&](const Value& value) {
    const auto uses = pending.extract(value.node());
    return uses ? total(value, uses.mapped()) : Value();
  };

  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    contribute(graph.outputs[index], output_grads.at(index), {});
  }
  // A loop's results come after it, and leave their gradients for it to take together.
  std::unordered_map<const Node*, Values> loop_results;
  const auto gradients_through = [&](const Value& value) -> Values {
    if (value.as<RecurrenceResult>()) {
      loop_results[value.input(0).node()].push_back(value);
      return {};
    }
    const auto* loop = value.as<Recurrence>();
    if (!loop) {
      const Value grad = collect(value);
      return grad.defined() ? value.primitive().gradient(value, grad) : Values();
    }
    Values results(loop->body.outputs.size()), grads(results.size());
    for (const Value& result : loop_results[value.node()]) {
      const size_t index = result.as<RecurrenceResult>()->index;
      results[index] = result;
      if (const Value grad = collect(result); grad.defined()) {
        grads[index] = grads[index].defined() ? grads[index] + grad : grad;
      }
    }
    if (std::ranges::none_of(grads, &Value::defined)) return {};
    std::vector<bool> needs;
    for (const Value& input : value.inputs()) needs.push_back(active.contains(input.node()));
    return loop->gradients(value, results, grads, needs);
  };
  for (const Value& value : std::views::reverse(sorted)) {
    if (cut.contains(value.node())) continue;
    const Values grads = gradients_through(value);
    for (size_t index = 0; index < grads.size(); ++index) {
      if (value.primitive().passes_gradient(index)) {
        contribute(value.input(index), grads[index], value);
      }
    }
  }
  Values results;
  for (const Value& input : graph.inputs) results.push_back(collect(input));
  return results;
}

}  // namespace proa
