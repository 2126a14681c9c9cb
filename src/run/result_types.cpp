// An op's body needs a value for each free size, to take its branches. Any values that it accepts
// will do, since a program's calls are traced again when they run. So it starts from a guess, and
// when the op objects, a size is changed so that one of the last guards goes the other way.
#include "run/result_types.h"

#include <algorithm>
#include <set>

#include "graph/graph.h"
#include "graph/prim.h"
#include "ops/casting.h"
#include "run/capture.h"
#include "run/generator.h"

namespace proa {
namespace {

using Kind = ops::ParameterKind;

constexpr int kMostAttempts = 24;
constexpr size_t kGuardsTried = 4;
constexpr int64_t kLargestScanned = 512;
/// Marks a size that a variable gives, in the words of a call.
constexpr int64_t kFromVariable = -(int64_t{1} << 62) + 1;

class StandIns final : public CallSource {
 public:
  StandIns(const std::vector<VariableType>& types, int64_t first_number, int array_length)
      : types_(types), next_number_(first_number), array_length_(array_length) {}

  std::span<const Tensor> tensors(program::Variable variable) override {
    VariableType type = types_.at(static_cast<size_t>(variable));
    const bool is_array = std::exchange(type.is_array, false);
    met_array |= is_array;
    tensors_.assign(is_array ? array_length_ : 1, symbolic_tensor(type, -1, variable));
    return tensors_;
  }

  Scalar element(const Tensor& /*x*/, int64_t /*position*/, Kind kind) override {
    if (kind == Kind::Size || kind == Kind::Sizes) return kFromVariable;
    met_option = true;
    return kind == Kind::Ints ? next_number_++ : next_number_;
  }

  bool met_array = false;
  /// Whether a variable stood for a structural number, such as an axis.
  bool met_option = false;

 private:
  const std::vector<VariableType>& types_;
  int64_t next_number_;
  int array_length_;
  std::vector<Tensor> tensors_;
};

ResultTypes trace_types(const OpCall& call, SizeScope& scope, const Ints& values, int64_t guess) {
  const GraphScope graph;
  const auto free_size = [&] {
    const size_t id = scope.values().size();
    return scope.symbol(id < values.size() ? values[id] : guess, 0);
  };
  Values inputs;
  for (const CallInput& input : call.inputs) {
    const VariableType given =
        input.tensor ? type_of(input.tensor) : VariableType{input.number_dtype};
    Type type{given.dtype};
    for (const int64_t size : given.shape) type.shape.push_back(size < 0 ? free_size() : size);
    inputs.push_back(prim::input(std::move(type)));
  }
  DecodedArguments decoded = decode_arguments(*call.op, call.words, inputs, [&](int64_t size) {
    return size == kFromVariable ? free_size() : size;
  });
  const ops::Results results = run_body(*call.op, decoded.arguments);

  // A size that had to be 0 or 1 is more likely one way of several to suit the op.
  std::vector<std::optional<Dim>> forced = scope.forced_values();
  for (std::optional<Dim>& size : forced) {
    if (size && (size->is(0) || size->is(1))) size.reset();
  }
  const auto type = [&](const Value& value) {
    require(value.rank() <= kMaxRank, "the result would have {} axes, and the most is {}",
            value.rank(), kMaxRank);
    VariableType found{value.dtype()};
    for (const Dim& size : value.shape()) {
      found.shape.push_back(
          size.substitute([&](int id) { return forced[id]; }).constant().value_or(-1));
    }
    return found;
  };
  ResultTypes found{.form = results.form};
  for (const Value& value : results.values) {
    found.results.push_back({value.defined() ? std::optional(type(value)) : std::nullopt});
  }
  for (int index = 0; index < std::ssize(decoded.arguments); ++index) {
    const auto* value = std::get_if<Value>(&decoded.arguments[index]);
    if (!value || !call.op->parameters[index].updated) continue;
    for (size_t result = 0; result < found.results.size(); ++result) {
      if (results.values[result].is(*value)) found.results[result].argument = index;
    }
    if (!value->is(inputs[decoded.first_inputs[index]])) {
      found.updates.push_back({type(*value), index});
    }
  }
  return found;
}

/// Leaves free each size that another way through the op gives differently.
void widen(ResultTypes& types, const ResultTypes& other) {
  require(types.results.size() == other.results.size(),
          "the number of results depends on a size that is free; declare that size");
  for (size_t index = 0; index < types.results.size(); ++index) {
    std::optional<VariableType>& type = types.results[index].type;
    const std::optional<VariableType>& second = other.results[index].type;
    if (type && second && type->shape.size() == second->shape.size()) type = either(*type, *second);
  }
}

/// A guard on one guess can make a size look constant, so what the guesses agree on counts.
std::optional<ResultTypes> search(const OpCall& call, std::optional<Error>& error) {
  std::optional<ResultTypes> agreed;
  for (const int64_t guess : kSizeGuesses) {
    std::optional<ResultTypes> found;
    bool has_guards = true;
    search_sizes({}, {}, error, [&](SizeScope& scope, const Ints& values) {
      found = trace_types(call, scope, values, guess);
      has_guards = !scope.guards().empty();
    });
    if (found && agreed) widen(*agreed, *found);
    if (!agreed) agreed = std::move(found);
    if (!has_guards) break;
  }
  return agreed;
}

ResultTypes types_for(const program::Apply& apply, const std::vector<VariableType>& types,
                      int array_length) {
  std::optional<Error> error;
  for (const int64_t number : {1, 0, 2}) {
    StandIns source(types, number, array_length);
    OpCall call(*apply.op);
    const GeneratorState undrawn = generator_state();
    add_arguments(call, apply, source);
    generator_state() = undrawn;
    std::optional<ResultTypes> found = search(call, error);
    if (!found && source.met_option) continue;
    if (!found) break;
    if (source.met_array && array_length == 1) widen(*found, types_for(apply, types, 2));
    const bool keeps_sizes = !source.met_option || (apply.op->traits & ops::kKeepsLod) != 0;
    for (ResultTypes::Result& result : found->results) {
      if (result.type && !keeps_sizes) std::ranges::fill(result.type->shape, -1);
    }
    return *std::move(found);
  }
  throw Error(error.value());
}

}  // namespace

std::optional<Ints> flipping_last(std::span<const Condition> guards, const Ints& values,
                                  const Ints& least) {
  const Dim gap = guards.back().a - guards.back().b;
  for (int id = static_cast<int>(values.size()) - 1; id >= 0; --id) {
    for (int together = 0; together < 2 && gap.mentions(id); ++together) {
      std::set<int> moved{id};
      for (size_t known = 0; together && std::exchange(known, moved.size()) < moved.size();) {
        for (const Condition& guard : guards.first(guards.size() - 1)) {
          const Dim sides = guard.a - guard.b;
          const auto is_moved = [&](int other) { return moved.contains(other); };
          if (guard.test != Condition::Test::Equal || !sides.mentions(is_moved)) continue;
          for (int other = 0; other < std::ssize(values); ++other) {
            if (values[other] == values[id] && sides.mentions(other)) moved.insert(other);
          }
        }
      }
      Ints changed = values;
      const auto with = [&](int64_t value) -> const Ints& {
        for (const int other : moved) changed[other] = value;
        return changed;
      };
      const auto suits = [&](int64_t value) {
        const auto holds = [&](const Condition& guard) { return guard.holds(changed); };
        return value >= (id < std::ssize(least) ? least[id] : 0) &&
               !guards.back().holds(with(value)) &&
               std::all_of(guards.begin(), guards.end() - 1, holds);
      };
      const int64_t start = gap.evaluate(with(0));
      const int64_t slope = gap.evaluate(with(1)) - start;
      const int64_t root = slope == 0 ? -2 : -start / slope;
      if (suits(root) || suits(root + 1) || suits(root - 1)) return changed;
      for (int64_t value = 2; value <= kLargestScanned; ++value) {
        if (suits(value)) return changed;
      }
      if (suits(1) || suits(0) || suits(-1)) return changed;
    }
  }
  return std::nullopt;
}

void search_sizes(const Ints& first, const Ints& least, std::optional<Error>& error,
                  const std::function<void(SizeScope&, const Ints&)>& trace) {
  std::vector<Ints> pending{first};
  std::set<Ints> tried;
  for (int attempt = 0; attempt < kMostAttempts && !pending.empty(); ++attempt) {
    const Ints values = std::move(pending.back());
    pending.pop_back();
    SizeScope scope;
    try {
      return trace(scope, values);
    } catch (const Error& objection) {
      const std::string note =
          scope.guards().empty() ? "" : format(" ({} stands for a free size)", kSizeGuesses[0]);
      if (!error) error.emplace(objection.kind(), objection.what() + note);
    }
    tried.insert(scope.values());
    const std::span guards = scope.guards();
    for (size_t back = std::min(kGuardsTried, guards.size()); back-- > 0;) {
      const auto next = flipping_last(guards.first(guards.size() - back), scope.values(), least);
      if (next && tried.insert(*next).second) pending.push_back(*next);
    }
  }
}

ResultTypes result_types(const program::Apply& apply, const std::vector<VariableType>& types) {
  return types_for(apply, types, 1);
}

VariableType either(VariableType a, const VariableType& b) {
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape.size() != b.shape.size() || a.shape[axis] != b.shape[axis]) a.shape[axis] = -1;
  }
  return a;
}

}  // namespace proa
