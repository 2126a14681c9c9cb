#include "graph/loop.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "graph/differentiate.h"
#include "graph/primitives.h"
#include "graph/queries.h"

namespace proa {
namespace {

using NodeSet = std::unordered_set<const Node*>;

Shape prefixed(const Dim& first, Shape shape) {
  shape.insert(shape.begin(), first);
  return shape;
}

Value item(const Value& sequence, const Dim& place) {
  return prim::squeeze(prim::slice(sequence, 0, {place, 1}), {0});
}

Value input_for_items(const Value& sequence) {
  const Shape& shape = sequence.shape();
  return prim::input({sequence.dtype(), {shape.begin() + 1, shape.end()}});
}

Value result_of(const Value& loop, size_t index) {
  return {std::make_shared<const RecurrenceResult>(index), {loop}};
}

/// A loop in the making.
struct Draft {
  /// What the body calls a value, and the operand that it comes from.
  struct Link {
    Value inner, outer;
  };

  Dim turns;
  bool reversed;
  std::vector<Link> carried, sequences, invariants;
  Values outputs;

  /// Leaves out the operands that are not read, and makes invariants of the values that the body
  /// takes from outside, or computes from those alone.
  Values results() const {
    auto loop = std::make_shared<Recurrence>();
    Graph whole{.outputs = outputs};
    NodeSet varying;
    for (const auto* links : {&carried, &sequences, &invariants}) {
      for (const Link& link : *links) varying.insert(whole.inputs.emplace_back(link.inner).node());
    }
    const NodeSet linked = varying;
    const auto varies = [&](const Value& value) { return varying.contains(value.node()); };
    const Values sorted = whole.sorted();
    for (const Value& value : sorted) {
      if (std::ranges::any_of(value.inputs(), varies)) varying.insert(value.node());
    }
    NodeSet read;
    for (const Value& output : outputs) read.insert(output.node());
    std::vector<Link> others = invariants;
    for (const Value& value : std::views::reverse(sorted)) {
      if (!read.contains(value.node()) || linked.contains(value.node())) continue;
      if (varies(value) || value.as<Expand>() || constant_in(value)) {
        for (const Value& input : value.inputs()) read.insert(input.node());
      } else {
        others.push_back({value, value});
      }
    }

    Values operands;
    const auto add = [&](const std::vector<Link>& links, bool even_unread) {
      const size_t known = operands.size();
      for (const auto& [inner, outer] : links) {
        if (read.erase(inner.node()) == 0 && !even_unread) continue;
        loop->body.inputs.push_back(inner);
        operands.push_back(outer);
      }
      return operands.size() - known;
    };
    loop->carried = add(carried, true);
    loop->sequences = add(sequences, false);
    add(others, false);
    loop->body.outputs = outputs;
    loop->turns = turns;
    loop->reversed = reversed;
    const Value handle(std::move(loop), std::move(operands));
    Values results;
    while (results.size() < outputs.size()) results.push_back(result_of(handle, results.size()));
    return results;
  }

  /// A value outside the loop, once there are results.
  using Later = std::function<Value(const Values& results)>;

  /// `x` at every turn.
  Later stacked(const Value& x) {
    for (const Link& link : sequences) {
      if (link.inner.is(x)) return [outer = link.outer](const Values&) { return outer; };
    }
    if (const auto* permute = x.as<Permute>(); permute && !is_invariant(x)) {
      Ints order{0};
      for (const int64_t axis : permute->order) order.push_back(axis + 1);
      return [order, source = stacked(x.input(0))](const Values& results) {
        return prim::permute(source(results), order);
      };
    }
    size_t index = carried.size();
    while (index < outputs.size() && !outputs[index].is(x)) ++index;
    if (index == outputs.size()) outputs.push_back(x);
    return [index](const Values& results) { return results[index]; };
  }

  /// The sum of `x` over all turns. That of a product is one long product, and that of a sum one
  /// long sum, so the rows of a batch need not meet inside the loop.
  Later summed(const Value& x) {
    if (x.as<Reshape>() && !is_invariant(x)) {
      return [sum = summed(x.input(0)), x](const Values& results) {
        return Value(x.shared_primitive(), {sum(results)});
      };
    }
    if (const auto* reduce = x.as<Reduce>(); reduce && reduce->combine == Combine::Sum) {
      Ints axes{0};
      for (const int64_t axis : reduce->axes) axes.push_back(axis + 1);
      return [all = stacked(x.input(0)), axes](const Values& results) {
        return prim::squeeze(prim::sum(all(results), axes), {0});
      };
    }
    if (!x.as<Matmul>() || x.rank() != 2) {
      return [all = stacked(x)](const Values& results) {
        return prim::squeeze(prim::sum(all(results), {0}), {0});
      };
    }
    return [a = stacked(x.input(0)), b = stacked(x.input(1)), shape = x.shape(),
            depth = turns * x.input(0).dim(1)](const Values& results) {
      const Value rows = prim::reshape(prim::permute(a(results), {0, 2, 1}), {depth, shape[0]});
      return prim::matmul(prim::permute(rows, {1, 0}),
                          prim::reshape(b(results), {depth, shape[1]}));
    };
  }

  bool is_invariant(const Value& x) const {
    return std::ranges::any_of(invariants, [&](const Link& link) { return link.inner.is(x); });
  }
};

}  // namespace

std::string Recurrence::describe() const {
  return format("loop of {} turns{}, carrying {}, over {} (\n{})", spelling(turns),
                reversed ? " reversed" : "", carried, sequences, to_text(body));
}

Type Recurrence::infer(const Values& inputs) const {
  PROA_INVARIANT(inputs.size() == body.inputs.size(), "{} operands for {}", inputs.size(),
                 describe());
  const auto check = [](const Value& value, DType dtype, const Shape& shape) {
    const auto agree = [](const Dim& a, const Dim& b) { return holds_today(a == b); };
    PROA_INVARIANT(value.dtype() == dtype && std::ranges::equal(value.shape(), shape, agree),
                   "a loop has {} {} for {} {}", value.dtype(), value.shape(), dtype, shape);
  };
  for (size_t index = 0; index < inputs.size(); ++index) {
    const auto& [dtype, shape] = body.inputs[index].type();
    const bool is_sequence = index >= carried && index < carried + sequences;
    check(inputs[index], dtype, is_sequence ? prefixed(turns, shape) : shape);
    if (index < carried) check(body.outputs.at(index), dtype, shape);
  }
  return {DType::Int64, {}};
}

Values Recurrence::gradient(const Value& /*out*/, const Value& /*grad*/) const {
  PROA_UNREACHABLE("a loop takes the gradients of its results together");
}

Values Recurrence::gradients(const Value& loop, const Values& results, const Values& grads,
                             std::vector<bool> wanted) const {
  Draft back{turns, !reversed};
  const auto items_from = [&](const Value& history, int64_t place) {
    return prim::slice(history, 0, {place, turns});
  };
  const auto each_of = [&](const Value& sequence) {
    return back.sequences.emplace_back(Draft::Link{input_for_items(sequence), sequence}).inner;
  };
  for (size_t index = 0; index < body.inputs.size(); ++index) {
    const Value& inner = body.inputs[index];
    if (index >= carried) {
      auto& links = index < carried + sequences ? back.sequences : back.invariants;
      links.push_back({inner, loop.input(index)});
      continue;
    }
    const Value history = results[index].defined() ? results[index] : result_of(loop, index);
    back.sequences.push_back({inner, items_from(history, before())});
    back.sequences.push_back({body.outputs[index], items_from(history, after())});
  }
  for (size_t index = carried; index < body.outputs.size(); ++index) {
    if (results[index].defined()) back.sequences.push_back({body.outputs[index], results[index]});
  }

  // What goes back from turn to turn is the whole gradient of each carried value.
  Values given(body.outputs.size());
  for (size_t index = 0; index < given.size(); ++index) {
    const Value& grad = grads[index];
    if (index >= carried) {
      if (grad.defined()) given[index] = each_of(grad);
      continue;
    }
    wanted[index] = is_float(loop.input(index).dtype());
    if (wanted[index]) {
      given[index] = prim::input(body.outputs[index].type());
      back.carried.push_back({given[index], grad.defined() ? item(grad, turns * after())
                                                           : prim::full_like(given[index], 0)});
    }
  }
  const Values inner = differentiate(body, given, wanted);
  std::vector<Draft::Later> later(inner.size());
  for (size_t index = 0; index < carried; ++index) {
    if (!wanted[index]) continue;
    Value next = inner[index].defined() ? inner[index] : prim::full_like(given[index], 0);
    if (grads[index].defined()) next = next + each_of(items_from(grads[index], before()));
    later[index] = [&, place = back.outputs.size()](const Values& histories) {
      return item(histories[place], turns * before());
    };
    back.outputs.push_back(next);
  }
  for (size_t index = carried; index < inner.size(); ++index) {
    const Value& grad = inner[index];
    if (!grad.defined()) continue;
    later[index] = index < carried + sequences ? back.stacked(grad) : back.summed(grad);
  }
  const Values found = back.results();
  Values outer;
  for (const Draft::Later& each : later) outer.push_back(each ? each(found) : Value());
  return outer;
}

std::string RecurrenceResult::describe() const { return format("result {}", index); }

Type RecurrenceResult::infer(const Values& inputs) const {
  const Recurrence& loop = *inputs[0].as<Recurrence>();
  const auto& [dtype, shape] = loop.body.outputs.at(index).type();
  return {dtype, prefixed(loop.turns + (index < loop.carried ? 1 : 0), shape)};
}

Values RecurrenceResult::gradient(const Value& out, const Value& grad) const {
  return out.input(0).primitive().gradient(out, grad);
}

prim::LoopResults prim::loop(const Values& first, const Values& sequences, bool reversed,
                             const LoopBody& body) {
  Draft draft{sequences.at(0).dim(0), reversed};
  Values carried, items;
  for (const Value& x : first) draft.carried.push_back({carried.emplace_back(input(x.type())), x});
  for (const Value& x : sequences) {
    draft.sequences.push_back({items.emplace_back(input_for_items(x)), x});
  }
  size_t count = 0;
  {
    const int origin = GraphScope::current_origin();
    GraphScope scope;
    scope.origin = origin;
    draft.outputs = body(carried, items);
    PROA_INVARIANT(scope.effects.empty(), "the body of a loop has an effect");
    count = draft.outputs.size();
    draft.outputs.insert(draft.outputs.end(), scope.kept.begin(), scope.kept.end());
  }
  LoopResults results{draft.results()};
  for (const Value& result : results.stacked) keep(result);
  results.stacked.resize(count);
  const Recurrence& made = *results.stacked.at(0).input(0).as<Recurrence>();
  for (Value& history : std::span(results.stacked).first(first.size())) {
    results.last.push_back(item(history, made.turns * made.after()));
    history = slice(history, 0, {made.after(), made.turns});
  }
  return results;
}

}  // namespace proa
