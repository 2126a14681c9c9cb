#include "program/segment.h"

#include <algorithm>
#include <set>
#include <utility>

#include "graph/primitives.h"
#include "ops/casting.h"
#include "program/host_values.h"

namespace proa::program {
namespace {

using Basis = HostValues::Basis;
using Kind = ops::ParameterKind;

/// Each round makes the graph better, and none is needed to make it right.
constexpr int kMostRounds = 6;
/// No shape has more, and a longer list of sizes is left to the kernels that use it.
constexpr int64_t kMostCollapsed = 16;

/// Whether an op's body gets the numbers of such an argument, and not a value that stands for them.
bool is_read_by_host(Kind kind) {
  return kind != Kind::Tensor && kind != Kind::Tensors && kind != Kind::Operand;
}

/// What lasts from one round of tracing to the next.
struct Findings {
  SizeRecorder sizes;
  std::vector<Segment::Source> sources;
  std::vector<const TensorFacts*> tensors;
  std::map<std::pair<Variable, int>, int> source_numbers;
};

class Tracer {
 public:
  Tracer(const Liveness& liveness, const Holdings& holdings, Findings& findings)
      : liveness_(liveness),
        holdings_(holdings),
        findings_(findings),
        host_(findings.sizes, findings.tensors) {
    scope_.known_size = [this](const Value& count) -> std::optional<Dim> {
      // What has yet to be checked may be no size at all.
      const auto passes = [&](const Value& effect) {
        return is_passed_check(effect, Basis::Inputs);
      };
      if (host_.basis(count) == Basis::Kernels || !std::ranges::all_of(scope_.effects, passes))
        return std::nullopt;
      scope_.effects.clear();
      return host_.sizes(count)[0];
    };
  }

  Segment trace(const Block& block, size_t begin) {
    while (begin + 1 < block.size() && liveness_.is_deferred(block[begin])) ++begin;
    pin_sizes_of(block[begin]);
    bool goes_on = true;
    for (segment_.end = begin; goes_on && segment_.end < block.size(); ++segment_.end) {
      const Instruction& instruction = block[segment_.end];
      if (liveness_.is_deferred(instruction)) continue;
      scope_.origin = static_cast<int>(segment_.end);
      if (const auto* assign = std::get_if<Assign>(&instruction.action)) {
        copy(*assign);
        continue;
      }
      const auto* apply = std::get_if<Apply>(&instruction.action);
      if (!apply) break;
      try {
        if (segment_.end > begin && !can_read_sizes(*apply)) break;
        goes_on = call(*apply, instruction.label);
      } catch (const Error& error) {
        fail(error.kind(), "{}: {}", instruction.label, error.what());
      }
    }
    return finish(block[segment_.end - 1]);
  }

 private:
  /// A value, or else the variable that held the tensor or array at the start.
  using Content = std::variant<Value, Variable>;

  // Variables.

  Content content(Variable variable) {
    if (const auto found = contents_.find(variable); found != contents_.end()) return found->second;
    const Instruction* maker = liveness_.maker(variable);
    if (!maker) return variable;
    call(std::get<Apply>(maker->action), maker->label);
    require(contents_.contains(variable), "{} has no result", maker->label);
    return contents_.at(variable);
  }

  void copy(const Assign& assign) {
    std::vector<Content> sources;
    for (const Variable variable : assign.from) sources.push_back(content(variable));
    for (size_t index = 0; index < sources.size(); ++index) {
      contents_.insert_or_assign(assign.to.at(index), sources[index]);
    }
  }

  Value input(Variable variable, int item) {
    const TensorFacts* facts = holdings_.tensor(variable, item);
    require(facts != nullptr, "the variable {} holds no tensor", variable);
    const auto [place, is_new] = findings_.source_numbers.try_emplace(
        {variable, item}, static_cast<int>(findings_.sources.size()));
    if (is_new) {
      findings_.sources.push_back({variable, item, *facts});
      findings_.sources.back().facts.elements = nullptr;
      findings_.tensors.push_back(facts);
    }
    const int number = place->second;
    if (number >= std::ssize(inputs_)) inputs_.resize(number + 1);
    if (inputs_[number].defined()) return inputs_[number];
    const bool is_pinned = pinned_.contains(variable);
    Type type{facts->dtype, {facts->shape.begin(), facts->shape.end()}};
    for (int axis = 0; axis < std::ssize(type.shape) && facts->parameter < 0; ++axis) {
      type.shape[axis] = findings_.sizes.axis({number, axis}, facts->shape[axis],
                                              is_pinned || facts->is_expected(axis));
    }
    inputs_[number] = prim::input(std::move(type));
    host_.add_input(inputs_[number], number, is_pinned);
    return inputs_[number];
  }

  /// One tensor, or the items of an array.
  Values tensors(Variable variable) {
    const Content found = content(variable);
    const auto* outer = std::get_if<Variable>(&found);
    if (!outer) return {std::get<Value>(found)};
    const std::optional<int> length = holdings_.length(*outer);
    if (!length) return {input(*outer, -1)};
    segment_.arrays.emplace_back(*outer, *length);
    Values items;
    for (int item = 0; item < *length; ++item) items.push_back(input(*outer, item));
    return items;
  }

  Values tensors(const Argument& argument) {
    Values all;
    for_each_variable(argument, [&](Variable variable) {
      for (Value& value : tensors(variable)) all.push_back(std::move(value));
    });
    return all;
  }

  // Arguments.

  static void for_each_size(const Apply& apply, const std::function<void(const Argument&)>& visit) {
    for (size_t index = 0; index < apply.arguments.size(); ++index) {
      if (is_read_by_host(apply.op->parameters[index].kind)) visit(apply.arguments[index]);
    }
  }

  /// A segment's first op cannot wait for another, so the host reads whatever it needs.
  void pin_sizes_of(const Instruction& instruction) {
    const auto* apply = std::get_if<Apply>(&instruction.action);
    if (!apply) return;
    for_each_size(*apply, [&](const Argument& argument) {
      for_each_variable(argument, [&](Variable variable) { pinned_.insert(variable); });
    });
  }

  bool can_read_sizes(const Apply& apply) {
    bool can = true;
    for_each_size(apply, [&](const Argument& argument) {
      for (const Value& value : tensors(argument)) can &= host_.basis(value) != Basis::Kernels;
    });
    return can;
  }

  /// All the numbers in an argument, each from a literal or from `read`.
  template <class T>
  std::vector<T> flattened(const Argument& argument,
                           std::vector<T> (HostValues::*read)(const Value&)) {
    std::vector<T> all;
    const auto add = [&](const std::vector<T>& some) {
      all.insert(all.end(), some.begin(), some.end());
    };
    if (const auto* list = std::get_if<Argument::List>(&argument.content)) {
      for (const Argument& item : *list) add(flattened(item, read));
    } else if (const auto* number = std::get_if<Scalar>(&argument.content)) {
      if constexpr (std::same_as<T, Dim>) return {number->integer()};
      if constexpr (std::same_as<T, Scalar>) return {*number};
    } else {
      require(std::holds_alternative<Variable>(argument.content), "numbers are due");
      for (const Value& value : tensors(argument)) {
        require(host_.basis(value) != Basis::Kernels,
                "a tensor of {} {} cannot stand for sizes or options", value.dtype(),
                value.shape());
        add((host_.*read)(value));
      }
    }
    return all;
  }

  template <class T>
  static T only(const std::vector<T>& items) {
    require(items.size() == 1, "{} were given where one is due", items.size());
    return items[0];
  }

  template <class T>
  static const T& literal(const Argument& argument) {
    const T* given = std::get_if<T>(&argument.content);
    require(given != nullptr, "it has the wrong type");
    return *given;
  }

  ops::Attribute attribute(const Argument& argument) {
    if (std::holds_alternative<std::monostate>(argument.content)) return {};
    if (const auto* word = std::get_if<std::string>(&argument.content)) return {*word};
    ops::Attribute::List items;
    if (const auto* list = std::get_if<Argument::List>(&argument.content)) {
      for (const Argument& item : *list) items.push_back(attribute(item));
      return {items};
    }
    const std::vector<Scalar> numbers = flattened(argument, &HostValues::numbers);
    for (const Scalar& number : numbers) items.push_back({number});
    return numbers.size() == 1 ? items[0] : ops::Attribute{items};
  }

  ops::Argument decode(const Argument& argument, const ops::ParameterType& type) {
    if (type.optional && std::holds_alternative<std::monostate>(argument.content)) return {};
    const auto number = [&] { return only(flattened(argument, &HostValues::numbers)); };
    switch (type.kind) {
      case Kind::Tensor: return only(tensors(argument));
      case Kind::Tensors: return tensors(argument);
      case Kind::Operand:
        if (std::holds_alternative<Scalar>(argument.content)) return ops::Operand::number(number());
        return ops::Operand(only(tensors(argument)));
      case Kind::Seed:
        seeds_.push_back(prim::input({DType::UInt64}));
        seeds_.push_back(prim::input({DType::UInt64}));
        return ops::Seed{seeds_.rbegin()[1], seeds_.back()};
      case Kind::Size: return only(flattened(argument, &HostValues::sizes));
      case Kind::Sizes: return flattened(argument, &HostValues::sizes);
      case Kind::Bool: return number().truth();
      case Kind::Int: return number().integer();
      case Kind::Float: return number().real();
      case Kind::Scalar: return number();
      case Kind::String: return literal<std::string>(argument);
      case Kind::DType: return literal<DType>(argument);
      case Kind::Attribute: return attribute(argument);
      case Kind::Index: PROA_UNREACHABLE("no saved op takes an index");
      case Kind::Ints: break;
    }
    Ints integers;
    for (const Scalar& item : flattened(argument, &HostValues::numbers)) {
      integers.push_back(item.integer());
    }
    return integers;
  }

  // Calls.

  /// Returns whether the sizes of its results are known before any kernel runs.
  bool call(const Apply& apply, const std::string& label) {
    const auto parameters = apply.op->parameters;
    std::vector<ops::Argument> arguments;
    for (size_t index = 0; index < parameters.size(); ++index) {
      try {
        arguments.push_back(decode(apply.arguments.at(index), parameters[index]));
      } catch (const Error& error) {
        fail(error.kind(), "argument {}: {}", index + 1, error.what());
      }
    }
    const std::vector<ops::Argument> given = arguments;
    const ops::Results results = run_body(*apply.op, arguments);
    keep_effects(label);

    bool is_sized = true;
    const auto assign = [&](Variable variable, const Value& value) {
      if (variable == kUnused || !value.defined()) return;
      is_sized &= settle_sizes(value);
      contents_.insert_or_assign(variable, collapsed(value));
    };
    for (size_t index = 0; index < parameters.size(); ++index) {
      const auto* value = std::get_if<Value>(&arguments[index]);
      if (!value || value->is(std::get<Value>(given[index]))) continue;
      for_each_variable(apply.arguments[index], [&](Variable target) { assign(target, *value); });
    }
    for (size_t index = 0; index < std::min(apply.results.size(), results.values.size()); ++index) {
      assign(apply.results[index], results.values[index]);
    }
    return is_sized;
  }

  /// Ops count on a size that is no constant being at least 2. Returns false for one from data.
  bool settle_sizes(const Value& value) const {
    for (const Dim& size : value.shape()) {
      if (findings_.sizes.scope().depends_on_data(size)) return false;
      if (!guard(size >= 2)) guard_value(size);
    }
    return true;
  }

  Value collapsed(const Value& value) {
    if (!is_integer(value.dtype()) || host_.basis(value) != Basis::Sizes ||
        !provable(value.numel() <= kMostCollapsed) || value.numel().is(0)) {
      return value;
    }
    const Dims sizes = host_.sizes(value);
    generated_.emplace_back(scope_.origin, sizes);
    return prim::cast(make<GenerateShape>({}, sizes, value.shape()), value.dtype());
  }

  /// A check that the host can make, from no more than `most`, becomes a condition of the trace.
  bool is_passed_check(const Value& effect, Basis most) {
    return effect.as<Check>() && host_.basis(effect.input(0)) <= most &&
           host_.numbers(effect.input(0))[0].truth();
  }

  void keep_effects(const std::string& label) {
    for (const Value& effect : std::exchange(scope_.effects, {})) {
      if (is_passed_check(effect, Basis::Sizes)) continue;
      const auto* check = effect.as<Check>();
      segment_.graph.effects.push_back(check ? make<Check>(effect.inputs(), check->kind,
                                                           label + ": " + check->before,
                                                           check->after, check->sizes)
                                             : effect);
    }
  }

  Segment finish(const Instruction& last) {
    for (const auto& [variable, held] : contents_) {
      if (liveness_.maker(variable) || !liveness_.is_needed_after(variable, last)) continue;
      if (const auto* value = std::get_if<Value>(&held)) {
        segment_.graph.outputs.push_back(*value);
        segment_.results.push_back(variable);
      } else {
        segment_.copies.to.push_back(variable);
        segment_.copies.from.push_back(std::get<Variable>(held));
      }
    }
    for (const Segment::Source& source : findings_.sources) {
      segment_.graph.inputs.push_back(input(source.variable, source.item));
    }
    segment_.graph.inputs.insert(segment_.graph.inputs.end(), seeds_.begin(), seeds_.end());
    segment_.draws = static_cast<int>(seeds_.size() / 2);
    segment_.sources = findings_.sources;
    segment_.generated_shapes = std::move(generated_);
    return std::move(segment_);
  }

  const Liveness& liveness_;
  const Holdings& holdings_;
  Findings& findings_;
  GraphScope scope_;
  HostValues host_;
  Segment segment_{};
  std::map<Variable, Content> contents_;
  std::set<Variable> pinned_;
  Values inputs_, seeds_;
  std::vector<std::pair<int, Dims>> generated_;
};

/// Keeps those that no later one is made from.
void keep_last_of_each_subgraph(std::vector<std::pair<int, Dims>>& shapes, const Block& block) {
  std::set<int> absorbed;
  std::map<Variable, int> makers;
  for (const auto& [place, sizes] : shapes) {
    const auto* apply = std::get_if<Apply>(&block[place].action);
    if (!apply) continue;
    for_each_variable({apply->arguments}, [&](Variable variable) {
      if (makers.contains(variable)) absorbed.insert(makers[variable]);
    });
    for (const Variable result : apply->results) makers[result] = place;
  }
  std::erase_if(shapes, [&](const auto& shape) { return absorbed.contains(shape.first); });
}

}  // namespace

std::optional<Ints> Segment::symbols_for(const Holdings& holdings) const {
  for (const auto& [variable, length] : arrays) {
    if (holdings.length(variable) != length) return std::nullopt;
  }
  std::vector<const TensorFacts*> tensors;
  tensors.reserve(sources.size());
  for (const auto& [variable, item, traced] : sources) {
    const TensorFacts* given = tensors.emplace_back(holdings.tensor(variable, item));
    if (!given || given->parameter != traced.parameter || given->dtype != traced.dtype ||
        given->shape.size() != traced.shape.size() || given->order != traced.order) {
      return std::nullopt;
    }
  }
  return sizes.symbols_for(tensors);
}

bool is_traceable(const Instruction& instruction) {
  return std::holds_alternative<Apply>(instruction.action) ||
         std::holds_alternative<Assign>(instruction.action);
}

Segment trace_segment(const Block& block, size_t begin, const Liveness& liveness,
                      const Holdings& holdings) {
  Findings findings;
  for (int round = 1;; ++round) {
    const auto can_improve = [&] { return round < kMostRounds && findings.sizes.unify(); };
    Segment segment;
    try {
      segment = Tracer(liveness, holdings, findings).trace(block, begin);
    } catch (const Error&) {
      // An op may have met a size of 1 that is not yet a constant.
      if (can_improve()) continue;
      throw;
    }
    if (can_improve()) continue;
    segment.sizes = std::move(findings.sizes).finish();
    keep_last_of_each_subgraph(segment.generated_shapes, block);
    return segment;
  }
}

}  // namespace proa::program
