// Writes any call as its primitives, with a symbol for each size that is free.
//
// A trace holds for the sizes that pass its guards, so each guard is tried the other way too. If
// the op then objects, or traces the same, the guard does not matter. If it takes a 1 in place of
// an equal size, it broadcasts. Otherwise both traces are written, under an `if`.
#include <algorithm>

#include "graph/primitives.h"
#include "model/export/routes.h"
#include "ops/casting.h"
#include "run/capture.h"
#include "run/generator.h"

namespace proa::model {
namespace {

using Kind = ops::ParameterKind;

constexpr int kMostBranches = 15;
/// Plus a symbol's id, it stands for that in the words of a call.
constexpr int64_t kFirstSymbol = -(int64_t{1} << 62) + 1;

[[noreturn]] void refuse() {
  fail(ErrorKind::NotImplemented,
       "it works differently for each value of a free size; give that size in the input_spec");
}

/// What holds in one branch.
struct Assumptions {
  std::vector<Condition> facts;
  /// For each symbol: the size that is there, and the size that it broadcasts to.
  Dims held, sizes;
  /// Values of the symbols that suit the op.
  Ints values;
};

struct Trace {
  Graph graph;
  std::vector<Condition> guards;
  Ints values;
};

class CallTracer final : CallSource {
 public:
  CallTracer(PirWriter& pir, const program::Apply& apply, const ResultTypes& types)
      : pir_(pir), apply_(apply), types_(types), call_(*apply.op) {
    const GeneratorState undrawn = generator_state();
    add_arguments(call_, apply, *this);
    generator_state() = undrawn;
    first_axis_ = origins_.size();
    for (const CallInput& input : call_.inputs) {
      const Ints shape = input.tensor ? type_of(input.tensor).shape : Ints();
      for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
        if (shape[axis] < 0) add_symbol(input.tensor, axis, 1);
      }
    }
  }

  Variables write() {
    Assumptions assumed;
    for (const int64_t least : least_) {
      assumed.held.push_back(Dim::symbol(static_cast<int>(assumed.held.size()), least));
    }
    assumed.sizes = assumed.held;
    for (const int64_t guess : kSizeGuesses) {
      assumed.values.assign(least_.size(), guess);
      if (search(assumed, least_)) return write(assumed);
    }
    throw Error(objection_.value());
  }

 private:
  struct Origin {
    Variable variable;
    /// An axis, or an element.
    int64_t place;
  };

  static Variable variable_of(const Tensor& x) { return static_cast<Variable>(x->symbol.variable); }

  int64_t add_symbol(const Tensor& x, int64_t place, int64_t least) {
    origins_.push_back({variable_of(x), place});
    least_.push_back(least);
    return std::ssize(origins_) - 1;
  }

  std::span<const Tensor> tensors(Variable variable) override {
    if (pir_.type(variable).is_array) fail(ErrorKind::NotImplemented, "it reads a tensor array");
    stand_in_ = symbolic_tensor(pir_.type(variable), -1, variable);
    return {&stand_in_, 1};
  }

  Scalar element(const Tensor& x, int64_t position, Kind kind) override {
    if ((kind != Kind::Size && kind != Kind::Sizes) || lists(type_of(x).shape, -1)) {
      fail(ErrorKind::NotImplemented, "a tensor gives one of its options, which must be fixed");
    }
    return kFirstSymbol + add_symbol(x, position, -INT64_MAX);
  }

  Trace trace(SizeScope& scope, const Assumptions& assumed, const Ints& values) const {
    GraphScope recorded;
    for (size_t id = 0; id < least_.size(); ++id) scope.symbol(values[id], least_[id]);
    for (const Condition& fact : assumed.facts) require(fact, "the sizes are another branch's");
    Graph graph;
    Values inputs;
    for (size_t id = first_axis_; const CallInput& input : call_.inputs) {
      const VariableType given =
          input.tensor ? type_of(input.tensor) : VariableType{input.number_dtype};
      Shape held, shape;
      for (const int64_t size : given.shape) {
        held.push_back(size < 0 ? assumed.held[id] : size);
        shape.push_back(size < 0 ? assumed.sizes[id++] : size);
      }
      const Value x = graph.inputs.emplace_back(prim::input({given.dtype, held}));
      const bool is_fixed = !input.tensor && given.dtype != DType::UInt64;
      inputs.push_back(
          is_fixed ? prim::constant(Scalar::load(given.dtype, input.number.data()), given.dtype)
          : same(held, shape) ? x
                              : stretched(x, shape));
    }
    DecodedArguments decoded = decode_arguments(*apply_.op, call_.words, inputs, [&](int64_t size) {
      const bool is_symbol = size >= kFirstSymbol && size < kFirstSymbol + std::ssize(least_);
      return is_symbol ? assumed.sizes[size - kFirstSymbol] : size;
    });
    for (const Value& result : run_body(*apply_.op, decoded.arguments).values) {
      if (result.defined()) graph.outputs.push_back(result);
    }
    for (const auto& update : types_.updates) {
      graph.outputs.push_back(std::get<Value>(decoded.arguments[update.argument]));
    }
    graph.effects = recorded.effects;
    return {graph, scope.guards(), scope.values()};
  }

  static Value stretched(const Value& x, Shape shape) {
    if (!is_complex(x.dtype())) return make<Expand>({x}, shape);
    shape.emplace_back(2);
    return prim::as_complex(make<Expand>({prim::as_real(x)}, shape));
  }

  /// Moves the values until they suit the op.
  std::optional<Trace> search(Assumptions& assumed, const Ints& least) {
    std::optional<Trace> found;
    search_sizes(assumed.values, least, objection_, [&](SizeScope& scope, const Ints& values) {
      found = trace(scope, assumed, values);
    });
    if (found) assumed.values = found->values;
    return found;
  }

  /// The same, once the opposite of `fact` is assumed.
  std::optional<Trace> search_against(const Condition& fact, Assumptions& assumed,
                                      const Ints& least) {
    assumed.facts.push_back(fact);
    const std::optional<Ints> flipped = flipping_last(assumed.facts, assumed.values, least);
    if (!flipped) return std::nullopt;
    assumed.facts.back() = !fact;
    assumed.values = *flipped;
    return search(assumed, least);
  }

  /// Gives the two sides of an equation one size, if they are sizes of the inputs.
  static bool unify(Assumptions& assumed, const Condition& fact, bool broadcasts) {
    const auto is_input = [&](const Dim& side) {
      return side.constant() ||
             std::ranges::any_of(assumed.sizes, [&](const Dim& size) { return size.same(side); });
    };
    if (fact.test != Condition::Test::Equal || !is_input(fact.a) || !is_input(fact.b)) return false;
    const Dim common = fact.b.constant()                  ? fact.b
                       : broadcasts && !fact.a.constant() ? max(fact.a, fact.b)
                                                          : fact.a;
    bool changes = false;
    for (size_t id = 0; id < assumed.sizes.size(); ++id) {
      Dim& size = assumed.sizes[id];
      if (size.same(common) || (!size.same(fact.a) && !size.same(fact.b))) continue;
      if (!broadcasts && assumed.held[id].same(size)) assumed.held[id] = common;
      size = common;
      changes = true;
    }
    if (changes) assumed.facts.push_back(fact);
    return changes;
  }

  Variables write(Assumptions assumed) {
    const std::optional<Trace> usual = search(assumed, least_);
    if (!usual) throw Error(objection_.value());
    for (const Condition& fact : usual->guards) {
      Assumptions other = assumed;
      Ints over_one = least_;
      std::ranges::replace(over_one, 1, 2);
      std::optional<Trace> unusual = search_against(fact, other, over_one);
      const bool needs_one = !unusual;
      if (needs_one) unusual = search_against(fact, other = assumed, least_);
      // One other value says nothing of the rest, if the op reads the value itself.
      const auto pins = [&](const Condition& guard) {
        return guard.test == Condition::Test::Equal && guard.a.same(fact.a) &&
               guard.b.constant() > 1;
      };
      if (unusual && pins(fact) && std::ranges::any_of(unusual->guards, pins)) refuse();
      if (unusual && to_text(unusual->graph) == to_text(usual->graph)) continue;
      const bool broadcasts = unusual && needs_one && !fact.a.is(1) && !fact.b.is(1);
      if ((!unusual || broadcasts) && unify(assumed, fact, broadcasts)) return write(assumed);
      if (!unusual) continue;
      if (++branches_ > kMostBranches) refuse();

      assumed.facts.push_back(fact);
      return pir_.branch(
          condition(fact), [&] { return write(assumed); }, [&] { return write(other); });
    }
    SizeScope scope;
    const Graph graph = trace(scope, assumed, assumed.values).graph;
    PrimitiveWriter writer = writer_for(graph);
    writer.write_checks();
    Variables results;
    for (const Value& output : graph.outputs) {
      // Paddle's predictor would merge equal empty results, and lose one's name.
      const auto is_alike = [&](const Value& other) {
        return other.is(output) || (output.numel().is(0) && other.dtype() == output.dtype() &&
                                    same(other.shape(), output.shape()));
      };
      const size_t first = std::ranges::find_if(graph.outputs, is_alike) - graph.outputs.begin();
      results.push_back(first < results.size() ? results[first]
                                               : pir_.cast(writer.exact(output), output.dtype()));
    }
    return results;
  }

  Variable condition(const Condition& fact) {
    constexpr std::array kTests{"equal", "not_equal", "less_equal", "less_than"};
    const Graph none;
    PrimitiveWriter writer = writer_for(none);
    return pir_.call(kTests[static_cast<size_t>(fact.test)],
                     {writer.size(fact.a), writer.size(fact.b)}, {DType::Bool});
  }

  PrimitiveWriter writer_for(const Graph& graph) {
    const auto input = [this](size_t place) {
      if (const Tensor& x = call_.inputs[place].tensor) return variable_of(x);
      // Part of a seed.
      return pir_.reshape(pir_.call("randint", {0, INT32_MAX, Ints{1}}, {DType::Int64, {1}}), {});
    };
    const auto symbol = [this](int id) {
      auto [x, place] = origins_.at(id);
      const VariableType type = pir_.type(x);
      x = static_cast<size_t>(id) < first_axis_
              ? pir_.cast(x, DType::Int64)
              : pir_.call("shape64", {x}, {DType::Int64, {std::ssize(type.shape)}});
      if (pir_.type(x).shape.empty()) return x;
      if (pir_.type(x).shape.size() > 1) x = pir_.reshape(x, {-1});
      return pir_.call("slice", {x, 0, place, place + 1, 0}, {DType::Int64});
    };
    return {pir_, graph, input, symbol};
  }

  PirWriter& pir_;
  const program::Apply& apply_;
  const ResultTypes& types_;
  OpCall call_;
  Tensor stand_in_;
  /// For each symbol. Those that are elements of a tensor come before those that are axes.
  std::vector<Origin> origins_;
  Ints least_;
  size_t first_axis_ = 0;
  std::optional<Error> objection_;
  int branches_ = 0;
};

}  // namespace

Variables write_traced(PirWriter& pir, const program::Apply& call, const ResultTypes& types) {
  Variables values = CallTracer(pir, call, types).write();
  for (size_t index = 0; index < types.results.size(); ++index) {
    if (!types.results[index].type)
      values.insert(values.begin() + static_cast<int64_t>(index), program::kUnused);
  }
  return values;
}

}  // namespace proa::model
