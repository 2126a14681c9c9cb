#include "model/report_step.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "device/cpu/threads.h"
#include "graph/primitives.h"

namespace proa::model {
namespace {

/// F(4x4, 3x3) makes 36 products for 144. It does not pay with fewer channels than fill a vector.
constexpr double kWinogradSaving = 4;
constexpr int64_t kLeastWinogradChannels = 16;

template <class P>
const P* as(const Call& call) {
  return dynamic_cast<const P*>(call.primitive.get());
}

double count_of(const Ints& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies());
}

std::string joined(const std::vector<std::string>& parts, std::string_view between) {
  std::string text;
  for (const std::string& part : parts) text.append(text.empty() ? "" : between).append(part);
  return text;
}

std::vector<View> views_read(const Call& call) {
  std::vector<View> views = call.operands;
  views.insert(views.end(), call.epilogue_operands.begin(), call.epilogue_operands.end());
  return views;
}

/// A step that holds no plan. Within one that does, it stands for all blocks and turns together.
struct Leaf {
  const Step* step;
  Ints symbols;
  /// For each of its plan's buffers, a number among those of all plans, and its size.
  std::vector<int> buffers;
  Ints bytes;
  int64_t turns = 1;
  /// How many blocks each thread takes, one after another.
  double rounds = 1;
  std::string remark;
};

void add_leaves(const Plan& plan, Leaf leaf, int& buffer_count, std::vector<Leaf>& leaves) {
  while (leaf.buffers.size() < plan.buffer_bytes.size()) {
    leaf.bytes.push_back(plan.buffer_bytes[leaf.buffers.size()].evaluate(leaf.symbols));
    leaf.buffers.push_back(buffer_count++);
  }
  for (const Step& step : plan.steps) {
    const auto* nested = std::get_if<Nested>(&step);
    if (!nested) {
      leaves.emplace_back(leaf).step = &step;
      continue;
    }
    Leaf inner{.symbols = leaf.symbols,
               .turns = leaf.turns * nested->turns.evaluate(leaf.symbols),
               .remark = nested->turns.is(1) ? " in a band" : " in a loop"};
    inner.symbols.resize(nested->first_symbol);
    for (const Dim& extent : nested->extents)
      inner.symbols.push_back(extent.evaluate(leaf.symbols));
    const double blocks = count_of(evaluate(nested->extents, leaf.symbols)) /
                          std::max<int64_t>(nested->block.evaluate(leaf.symbols), 1);
    inner.rounds = leaf.rounds * std::max(blocks / cpu::thread_count(), 1.0);
    for (const Nested::Link& link : nested->links) {
      inner.buffers.push_back(leaf.buffers[link.buffer]);
      inner.bytes.push_back(leaf.bytes[link.buffer]);
    }
    add_leaves(*nested->body, std::move(inner), buffer_count, leaves);
  }
}

std::vector<Leaf> leaves_of(const PlanReport& run) {
  Leaf outermost{.symbols = run.symbols};
  int buffer_count = 0;
  for (const Value& input : run.graph.inputs) {
    outermost.buffers.push_back(buffer_count++);
    outermost.bytes.push_back(input.numel().evaluate(run.symbols) * size_of(input.dtype()));
  }
  std::vector<Leaf> leaves;
  add_leaves(run.plan, std::move(outermost), buffer_count, leaves);
  return leaves;
}

template <class Visitor>
auto visit(const Leaf& leaf, const Visitor& visitor) {
  const auto* call = std::get_if<Call>(leaf.step);
  return call ? visitor(*call) : visitor(std::get<LoopNest>(*leaf.step));
}

// Kinds and shapes.

std::string kind_of(const Call& call, const Ints& symbols) {
  if (!as<Conv>(call) && !as<ConvInputGrad>(call)) {
    const std::string text = call.primitive->describe();
    return text.substr(0, text.find(' '));
  }
  const ConvGeometry& geometry = as<attributes::Convolving>(call)->geometry;
  const Ints filter = evaluate(call.operands[1].shape, symbols);
  std::vector<std::string> taps;
  for (size_t axis = 2; axis < filter.size(); ++axis) taps.push_back(to_text(filter[axis]));
  const char* grouping = filter[1] == 1 ? "depthwise" : "grouped conv";
  const int64_t stride = std::ranges::max(geometry.strides);
  return format("{}{} {}{}", as<Conv>(call) ? "" : "transposed ",
                geometry.groups.evaluate(symbols) == 1 ? "conv" : grouping, joined(taps, "x"),
                stride > 1 ? format("/{}", stride) : "");
}

std::string kind_of(const LoopNest& nest, const Ints& /*symbols*/) {
  const auto has = [&](Expr::Kind kind) {
    return std::ranges::count(nest.exprs, kind, &Expr::kind);
  };
  if (has(Expr::Kind::Scan)) return "scan";
  if (has(Expr::Kind::Reduce) || has(Expr::Kind::RowReduce)) return "reduction";
  if (std::ranges::any_of(nest.loops, &Loop::ordered)) return "scatter";
  const bool only_moves = std::ranges::all_of(nest.stores, [&](const Store& store) {
    return nest.exprs[store.value].kind == Expr::Kind::Load;
  });
  return only_moves ? "copy" : "elementwise";
}

/// With sizes as `text` gives them. A nest has no shapes but those of its `result`, if it has one.
template <class Text>
std::string shapes_of(const Step& step, const Value& result, const Text& text) {
  const auto type = [&](DType dtype, const Shape& shape) {
    return (dtype == DType::Float32 ? "" : to_text(dtype)) + text(shape);
  };
  const auto* call = std::get_if<Call>(&step);
  if (!call && result.defined()) return "-> " + type(result.dtype(), result.shape());
  if (!call) return "-> bytes" + text(Dims{std::get<LoopNest>(step).bytes_stored});
  if (const auto* made = as<GenerateShape>(*call)) return "= " + text(made->sizes);
  std::vector<std::string> operands;
  for (const View& view : call->operands) operands.push_back(type(view.dtype, view.shape));
  if (call->result) operands.push_back("-> " + type(call->result->dtype, call->result->shape));
  if (const auto* read = as<ReadSize>(*call)) operands.push_back("-> " + spelling(read->size));
  return joined(operands, " ");
}

// The flow of data.

std::set<int> buffers_written(const Call& call) {
  return call.result ? std::set{call.result->buffer} : std::set<int>();
}
std::set<int> buffers_written(const LoopNest& nest) {
  std::set<int> buffers;
  for (const Store& store : nest.stores) buffers.insert(nest.buffers[store.slot]);
  return buffers;
}

std::set<int> buffers_read(const Call& call) {
  std::set<int> buffers;
  for (const View& view : views_read(call)) buffers.insert(view.buffer);
  return buffers;
}
std::set<int> buffers_read(const LoopNest& nest) {
  std::set<int> buffers;
  for (const Expr& expr : nest.exprs) {
    if (expr.kind == Expr::Kind::Load) buffers.insert(nest.buffers[expr.slot]);
  }
  return buffers;
}

// Work.

struct Work {
  double flops = 0, bytes = 0;
  /// Of `flops`, those that Winograd's algorithm does without.
  double avoidable_flops = 0;
};

/// For each element that the expression gives.
double flops_of(const Expr& expr) {
  if (expr.kind == Expr::Kind::Constant || expr.kind == Expr::Kind::Load) return 0;
  if (!is_float(expr.dtype)) return 0;
  return expr.kind == Expr::Kind::Apply && expr.op == ElementOp::Fma ? 2 : 1;
}

double distinct_bytes(const View& view, const Ints& symbols) {
  double bytes = size_of(view.dtype);
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    const int64_t size = view.shape[axis].evaluate(symbols);
    bytes *= view.strides[axis].is(0) ? std::min<int64_t>(size, 1) : size;
  }
  return bytes;
}

bool suits_winograd(const ConvGeometry& geometry, const Ints& filter) {
  return filter.size() == 4 && filter[2] == 3 && filter[3] == 3 && geometry.groups.is(1) &&
         geometry.strides == Ints{1, 1} && geometry.dilations == Ints{1, 1} &&
         std::min(filter[0], filter[1]) >= kLeastWinogradChannels;
}

/// A convolution's pairs of an output and a tap that do not meet its padding.
double taps_inside(const ConvGeometry& geometry, const Ints& x, const Ints& filter, const Ints& y,
                   const Ints& symbols) {
  double pairs = 1;
  for (size_t axis = 0; axis < geometry.strides.size(); ++axis) {
    const int64_t padding = geometry.padding[axis].evaluate(symbols);
    int64_t along = 0;
    for (int64_t output = 0; output < y[2 + axis]; ++output) {
      for (int64_t tap = 0; tap < filter[2 + axis]; ++tap) {
        const int64_t at = output * geometry.strides[axis] + tap * geometry.dilations[axis];
        along += at >= padding && at - padding < x[2 + axis];
      }
    }
    pairs *= along;
  }
  return pairs;
}

Work work_of(const Call& call, const Leaf& leaf) {
  if (!call.result) return {};
  const auto sizes = [&](const View& view) { return evaluate(view.shape, leaf.symbols); };
  const double results = count_of(sizes(*call.result));
  Work work{.bytes = distinct_bytes(*call.result, leaf.symbols)};
  for (const View& view : views_read(call)) work.bytes += distinct_bytes(view, leaf.symbols);
  if (as<Matmul>(call)) {
    work.flops = 2 * results * sizes(call.operands[0]).back();
  } else if (as<Conv>(call) || as<ConvInputGrad>(call)) {
    const ConvGeometry& geometry = as<attributes::Convolving>(call)->geometry;
    Ints x = sizes(call.operands[0]), filter = sizes(call.operands[1]), y = sizes(*call.result);
    if (as<ConvInputGrad>(call)) std::swap(x, y);
    work.flops = 2.0 * y[0] * y[1] * filter[1] * taps_inside(geometry, x, filter, y, leaf.symbols);
    if (suits_winograd(geometry, filter)) {
      work.avoidable_flops = work.flops * (1 - 1 / kWinogradSaving);
    }
  }
  for (const Expr& expr : call.epilogue.exprs) work.flops += results * flops_of(expr);
  return work;
}

/// Each loop's extent, where the loops around it are at their start.
Ints extents_of(const LoopNest& nest, const Ints& symbols) {
  std::vector<Scalar> values;
  for (const Expr& expr : nest.exprs) {
    Scalar value = expr.kind == Expr::Kind::Constant ? expr.number : Scalar().to(expr.dtype);
    if (expr.kind == Expr::Kind::Parameter) value = nest.parameters[expr.slot].evaluate(symbols);
    if (expr.kind == Expr::Kind::Apply && !is_float(expr.dtype)) {
      std::vector<Scalar> operands;
      for (const ExprId operand : expr.operands) operands.push_back(values[operand]);
      value = evaluate(expr.op, nest.exprs[expr.operands.back()].dtype, expr.dtype, operands);
    }
    values.push_back(value);
  }
  Ints extents;
  for (const Loop& loop : nest.loops) extents.push_back(values[loop.extent].integer());
  return extents;
}

Work work_of(const LoopNest& nest, const Leaf& leaf) {
  const Ints extents = extents_of(nest, leaf.symbols);
  const std::vector<std::vector<int>> varied = loops_varied_with(nest);
  const auto turns = [&](const std::vector<int>& loops) {
    double count = 1;
    for (const int loop : loops) count *= extents[loop];
    return count;
  };
  Work work;
  std::map<int, double> loaded, stored;
  for (size_t id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    work.flops += flops_of(expr) * turns(varied[id]) * turns(expr.loops);
    if (expr.kind != Expr::Kind::Load) continue;
    loaded[nest.buffers[expr.slot]] += turns(varied[id]) * size_of(expr.dtype);
  }
  for (const Store& store : nest.stores) {
    stored[nest.buffers[store.slot]] +=
        turns(varied[store.index]) * size_of(nest.exprs[store.value].dtype);
  }
  // Windows and repeated passes meet the same elements again.
  for (const auto* accesses : {&loaded, &stored}) {
    for (const auto& [buffer, bytes] : *accesses) {
      work.bytes += std::min<double>(bytes, leaf.bytes[buffer]);
    }
  }
  return work;
}

}  // namespace

std::vector<StepFacts> describe_steps(const PlanReport& run) {
  std::map<int, Value> last_values;
  for (const Value& value : run.graph.sorted()) last_values[value.origin()] = value;
  std::map<int, Ints> writers;
  std::vector<StepFacts> steps;
  for (const Leaf& leaf : leaves_of(run)) {
    const Step& step = *leaf.step;
    const auto describe = [&](const auto& which) {
      StepFacts facts{kind_of(which, leaf.symbols)};
      const auto* call = std::get_if<Call>(&step);
      facts.is_kernel = !call || (call->result && !as<GenerateShape>(*call));
      Value result;
      for (const int origin : which.origins) {
        if (origin < 0) continue;
        result = last_values[origin];
        const std::string& label = run.block[origin].label;
        if (facts.ops.empty() || facts.ops.back() != label) facts.ops.push_back(label);
      }
      if (const auto* nest = std::get_if<LoopNest>(&step); nest && result.defined()) {
        const Dim excess = result.numel() * size_of(result.dtype()) - nest->bytes_stored;
        if (excess.evaluate(leaf.symbols) != 0) result = {};
      }
      facts.shapes = shapes_of(step, result, [](const Shape& shape) { return spelling(shape); });
      facts.sizes = shapes_of(
          step, result, [&](const Shape& shape) { return to_text(evaluate(shape, leaf.symbols)); });
      facts.shapes += leaf.remark;
      facts.sizes += leaf.remark;
      std::set<int64_t> sources;
      for (const int read : buffers_read(which)) {
        sources.insert(writers[leaf.buffers[read]].begin(), writers[leaf.buffers[read]].end());
      }
      facts.sources.assign(sources.begin(), sources.end());
      for (const int buffer : buffers_written(which))
        writers[leaf.buffers[buffer]].push_back(std::ssize(steps));
      return facts;
    };
    steps.push_back(visit(leaf, describe));
  }
  return steps;
}

void count_work(const PlanReport& run, std::vector<StepFacts>& steps) {
  const std::vector<Leaf> leaves = leaves_of(run);
  for (size_t index = 0; index < steps.size(); ++index) {
    const Leaf& leaf = leaves[index];
    const Work work = visit(leaf, [&](const auto& which) { return work_of(which, leaf); });
    StepFacts& facts = steps[index];
    facts.passes += std::max<int64_t>(leaf.turns, 1) * leaf.rounds;
    facts.flops += work.flops * leaf.turns;
    facts.least_flops += (work.flops - work.avoidable_flops) * leaf.turns;
    facts.bytes += work.bytes * leaf.turns;
  }
}

}  // namespace proa::model
