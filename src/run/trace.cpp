#include "run/trace.h"

#include <algorithm>
#include <atomic>

#include "graph/differentiate.h"
#include "graph/prim.h"
#include "graph/primitives.h"
#include "graph/rewrite.h"
#include "ops/casting.h"
#include "ops/signature.h"
#include "run/cache.h"
#include "run/lock.h"

namespace proa {
namespace {

using Token = OpCall::Token;
using Traces = std::vector<std::shared_ptr<const Trace>>;

constexpr size_t kSignatures = 4096;
constexpr size_t kTracesPerSignature = 64;

std::atomic<int64_t> made = 0;

bool any(const std::vector<bool>& flags) { return std::ranges::count(flags, true) > 0; }

bool has_weight(const std::vector<InputFacts>& inputs) {
  return std::ranges::any_of(inputs, [](const InputFacts& input) { return !!input.weight; });
}

int position_of(const Value& value, const Values& values) {
  const auto found = std::ranges::find(values, value.node(), &Value::node);
  return found == values.end() ? -1 : static_cast<int>(found - values.begin());
}

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The backward graph for the outputs that are `given` a gradient, cut at the `known` values.
/// `results` receives the output that is each forward input's gradient.
Graph backward_graph(const Graph& forward, const Values& known, const std::vector<bool>& given,
                     const std::vector<bool>& wanted, std::vector<int>& results) {
  const GraphScope scope;
  Graph graph{.inputs = known};
  Values gradients(given.size());
  for (size_t output = 0; output < given.size(); ++output) {
    if (!given[output]) continue;
    gradients[output] = prim::input(forward.outputs[output].type());
    graph.inputs.push_back(gradients[output]);
  }
  for (const Value& gradient : differentiate(forward, gradients, wanted)) {
    results.push_back(gradient.defined() ? static_cast<int>(graph.outputs.size()) : -1);
    if (gradient.defined()) graph.outputs.push_back(gradient);
  }
  graph.effects = scope.effects;
  return graph;
}

bool is_elementwise(const Graph& graph) {
  return std::ranges::all_of(with_plain_inputs(graph).sorted(), can_inline);
}

/// Whether the output is elementwise in what backward reads and in some vectors, such as a
/// bias. If so, adds those to what is `read`.
bool make_remakable(const Graph& graph, int output, std::vector<bool>& read) {
  const size_t first = graph.inputs.size() + output;
  if (read[first]) return false;
  Graph remake{joined(graph.inputs, graph.outputs), {graph.outputs[output]}};
  remake.inputs[first] = prim::input(graph.outputs[output].type());
  std::vector<bool> needed = remake.inputs_read();
  for (size_t index = 0; index < needed.size(); ++index) {
    if (needed[index] && !read[index] && remake.inputs[index].rank() > 1) return false;
    needed[index] = needed[index] || read[index];
  }
  if (!is_elementwise(remake)) return false;
  read = std::move(needed);
  return true;
}

/// Adds the kept values that backward reads to the outputs, and finds all that it reads.
void prepare_for_backward(Trace& trace, const Values& kept) {
  Graph& graph = trace.graph;
  const auto reads = [&](const Graph& forward) {
    std::vector<int> results;
    std::vector<bool> given = trace.differentiable;
    given.resize(forward.outputs.size());
    const Values known = joined(forward.inputs, forward.outputs);
    return backward_graph(forward, known, given, trace.wanted, results).inputs_read();
  };
  trace.differentiable = differentiable_outputs(graph, trace.wanted);
  trace.any_differentiable = any(trace.differentiable);
  if (!trace.any_differentiable) return;
  trace.is_elementwise = is_elementwise(graph);

  const size_t first_kept = graph.inputs.size() + graph.outputs.size();
  std::vector<bool> read = reads({graph.inputs, joined(graph.outputs, kept), graph.effects});
  for (size_t index = 0; index < kept.size(); ++index) {
    if (read[first_kept + index] && kept[index].rank() <= kMaxRank) {
      graph.outputs.push_back(kept[index]);
    }
  }
  if (!kept.empty()) {
    // At the second order the kept values have gradients too, which may read more.
    trace.differentiable = differentiable_outputs(graph, trace.wanted);
    read = reads(graph);
    const int first = trace.results.empty() ? -1 : trace.results[0];
    trace.can_remake = first >= 0 && trace.targets[first] < 0 && !trace.has_data_sizes &&
                       make_remakable(graph, first, read);
  }
  for (size_t index = 0; index < graph.inputs.size() + graph.outputs.size(); ++index) {
    if (read[index]) trace.saved.push_back(static_cast<int>(index));
  }
}

/// Fills in what follows from the graph.
void finish(Trace& trace, const std::vector<InputFacts>& inputs, const SizeScope& sizes,
            size_t given_symbols, const Values& kept) {
  trace.id = ++made;
  trace.symbol_count = static_cast<int>(sizes.values().size());
  trace.has_data_sizes = sizes.values().size() > given_symbols;
  for (const InputFacts& input : inputs) trace.wanted.push_back(input.wanted);
  trace.any_wanted = any(trace.wanted);
  if (trace.any_wanted) prepare_for_backward(trace, kept);
  trace.differentiable.resize(trace.graph.outputs.size());
  trace.targets.resize(trace.graph.outputs.size(), -1);
  trace.inputs_read = trace.graph.inputs_read();
  trace.guards.insert(trace.guards.end(), sizes.guards().begin(), sizes.guards().end());
}

/// Makes outputs of the op's results and of the arguments that it updated.
void collect_outputs(Trace& trace, const OpCall& call, const DecodedArguments& decoded,
                     const ops::Results& results) {
  Graph& graph = trace.graph;
  const auto add_output = [&](const Value& value, int target) {
    require(value.rank() <= kMaxRank, "the result would have {} axes, and the most is {}",
            value.rank(), kMaxRank);
    graph.outputs.push_back(value);
    trace.targets.push_back(target);
    return static_cast<int>(graph.outputs.size()) - 1;
  };
  for (size_t index = 0; index < decoded.arguments.size(); ++index) {
    const auto* value = std::get_if<Value>(&decoded.arguments[index]);
    if (!value || !call.op->parameters[index].updated) continue;
    const int input = decoded.first_inputs[index];
    if (!value->is(graph.inputs[input]) || position_of(*value, results.values) >= 0) {
      add_output(*value, input);
    }
  }
  if (call.twin && (call.op->traits & (ops::kKeepsLod | ops::kView)) == ops::kKeepsLod) {
    // Such an op works element by element, so a new shape can only be a broadcast of its target.
    const Shape& shape = graph.inputs[0].shape();
    require(guard_same(shape, results.values[0].shape()),
            "the result has shape {}, and cannot be written into a tensor of shape {}",
            results.values[0].shape(), shape);
  }
  const Values updated = graph.outputs;
  for (const Value& result : results.values) {
    const int target = call.twin && trace.results.empty() ? 0 : -1;
    const int same = result.defined() ? position_of(result, updated) : -1;
    trace.results.push_back(!result.defined() || same >= 0 ? same : add_output(result, target));
  }
  trace.form = results.form;
}

bool is_sparse(const ops::Op& op, const DecodedArguments& decoded) {
  return std::ranges::any_of(parameters_of(op), [&](const ops::Parameter& parameter) {
    return parameter.name() == "sparse" && std::get<bool>(decoded.arguments[parameter.position]);
  });
}

/// The ids and the rows that a table's gradient scatters, if it is no more than that.
Values rows_of(const Values& gradients) {
  const Scatter* scatter = gradients.size() == 1 ? gradients[0].as<Scatter>() : nullptr;
  if (!scatter || gradients[0].rank() != 2 || guard(gradients[0].dim(1) == 0)) return {};
  const Value& ids = gradients[0].input(2);
  return {prim::reshape(prim::slice(ids, 1, {0, 1}), {ids.dim(0)}), gradients[0].input(1)};
}

/// Runs the op until its guards force no symbol to equal something else.
Trace trace_op(const OpCall& call, IntSpan words, const std::vector<InputFacts>& inputs) {
  using Forced = std::vector<std::optional<Dim>>;
  std::vector<Forced> rounds;
  std::vector<Condition> equalities;
  while (true) {
    SizeScope sizes;
    const GraphScope scope;
    const std::function<Dim(int64_t)> dim = [&](int64_t value) {
      Dim size = sizes.size(value);
      for (const Forced& forced : rounds) {
        size = size.substitute([&](int id) { return forced[id]; });
      }
      return size;
    };
    Trace trace{.name = name_of(*call.op), .guards = equalities};
    for (const InputFacts& input : inputs) {
      Type type{input.placement.geometry.dtype};
      for (const int64_t size : input.placement.geometry.shape()) {
        type.shape.push_back(input.weight ? Dim(size) : dim(size));
      }
      trace.graph.inputs.push_back(prim::input(std::move(type)));
    }
    DecodedArguments decoded =
        decode_arguments(*call.op, words, trace.graph.inputs,
                         [&](int64_t size) { return has_weight(inputs) ? Dim(size) : dim(size); });
    const size_t given_symbols = sizes.values().size();
    const ops::Results results = run_body(*call.op, decoded.arguments);

    Forced forced = sizes.forced_values();
    forced.resize(given_symbols);
    const size_t known = equalities.size();
    for (size_t id = 0; id < forced.size(); ++id) {
      if (forced[id]) equalities.push_back(Dim::symbol(static_cast<int>(id), 2) == *forced[id]);
    }
    if (equalities.size() > known) {
      rounds.push_back(std::move(forced));
      continue;
    }
    collect_outputs(trace, call, decoded, results);
    trace.graph.effects = scope.effects;
    trace.gives_views = (call.op->traits & ops::kView) != 0;
    trace.keeps_lod = (call.op->traits & ops::kKeepsLod) != 0;
    finish(trace, inputs, sizes, given_symbols, joined(scope.kept, searched_indices(trace.graph)));
    trace.is_lookup = std::ranges::count(trace.wanted, true) == 1 && is_sparse(*call.op, decoded);
    return trace;
  }
}

Trace trace_backward(const Instance& instance, IntSpan words,
                     const std::vector<InputFacts>& inputs) {
  const Trace& forward = *instance.trace;
  const auto next_flags = [&](size_t count) {
    std::vector<bool> flags;
    for (; flags.size() < count; words = words.subspan(2)) {
      if (words[0] == static_cast<int64_t>(Token::Bool)) flags.push_back(words[1] != 0);
    }
    return flags;
  };
  const Values known = joined(forward.graph.inputs, forward.graph.outputs);
  Values saved;
  for (const int position : forward.saved) saved.push_back(known[position]);

  const SizeScope sizes(instance.symbols);
  Trace trace{.name = forward.name, .is_backward = true, .gives_views = true};
  trace.follows_data_sizes = forward.has_data_sizes || forward.follows_data_sizes;
  const auto last_word = static_cast<Token>(words[words.size() - 2]);
  if (last_word == kRemake) {
    trace.graph = {saved, {forward.graph.outputs[forward.results[0]]}};
    trace.results = {0};
  } else {
    const std::vector<bool> given = next_flags(forward.graph.outputs.size());
    const std::vector<bool> wanted = next_flags(forward.graph.inputs.size());
    trace.graph = backward_graph(forward.graph, saved, given, wanted, trace.results);
  }
  if (last_word == kRows) {
    trace.graph.outputs = rows_of(trace.graph.outputs);
    trace.results = trace.graph.outputs.empty() ? std::vector<int>() : std::vector{0, 1};
  }
  finish(trace, inputs, sizes, instance.symbols.size(), {});
  return trace;
}

}  // namespace

void add_backward_words(OpCall& call, const Tensors& gradients, const std::vector<bool>& wanted) {
  for (const int64_t symbol : call.forward->symbols) call.add(Token::Size, symbol);
  for (const Tensor& gradient : gradients) call.add(Token::Bool, gradient ? 1 : 0);
  for (const bool flag : wanted) call.add(Token::Bool, flag ? 1 : 0);
}

Ref<Instance> instance_for(const OpCall& call, IntSpan words,
                           const std::vector<InputFacts>& inputs) {
  static auto& cache = *new Cache<Traces>(kSignatures);

  // The symbols come in the order in which `trace_op` asks for them.
  Ints symbols;
  Ints signature{static_cast<int64_t>(ops::default_dtype())};
  const auto add_size = [&](int64_t value) {
    signature.push_back(std::clamp<int64_t>(value, -2, 2));
    if (std::abs(value) >= 2) symbols.push_back(std::abs(value));
  };
  for (const InputFacts& input : inputs) {
    const Geometry& geometry = input.placement.geometry;
    signature.insert(signature.end(),
                     {static_cast<int64_t>(geometry.dtype), geometry.rank, input.wanted ? 1 : 0});
    if (input.weight) {
      signature.push_back(INT64_MIN);
      std::ranges::copy(geometry.shape(), std::back_inserter(signature));
    } else if (call.op) {
      std::ranges::for_each(geometry.shape(), add_size);
    }
  }
  for (size_t index = 0; index < words.size(); index += 2) {
    signature.push_back(words[index]);
    if (words[index] != static_cast<int64_t>(Token::Size) || has_weight(inputs)) {
      signature.push_back(words[index + 1]);
    } else if (call.op) {
      add_size(words[index + 1]);
    }
  }
  signature.push_back(std::ssize(inputs));
  if (call.forward) symbols = call.forward->symbols;

  const auto instance_of = [&](std::shared_ptr<const Trace> trace) {
    symbols.resize(trace->symbol_count);
    return make_ref<Instance>(std::move(trace), std::move(symbols));
  };
  if (const Traces* traces = cache.find(signature)) {
    for (const auto& trace : *traces) {
      const auto holds = [&](const Condition& guard) { return guard.holds(symbols); };
      if (std::ranges::all_of(trace->guards, holds)) return instance_of(trace);
    }
  }

  std::shared_ptr<const Trace> trace;
  {
    const Unlocked unlocked;
    trace = std::make_shared<const Trace>(call.op ? trace_op(call, words, inputs)
                                                  : trace_backward(*call.forward, words, inputs));
  }
  Traces* traces = cache.find(signature);
  if (!traces) traces = &cache.insert(signature, {});
  if (traces->size() == kTracesPerSignature) traces->erase(traces->begin());
  traces->push_back(trace);
  return instance_of(std::move(trace));
}

int64_t traces_made() { return made; }

}  // namespace proa
