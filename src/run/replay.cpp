#include "run/replay.h"

#include <algorithm>

#include "core/size_scope.h"
#include "device/device.h"
#include "run/dispatch.h"
#include "run/history.h"
#include "run/host.h"
#include "run/window.h"

namespace proa {
namespace {

using program::Argument;
using program::Variable;
using Kind = ops::ParameterKind;

/// Bounds past this mean "the end", and leave room for an op's arithmetic.
constexpr int64_t kFarthest = int64_t{1} << 62;

template <class T>
T only(const std::vector<T>& items) {
  require(items.size() == 1, "{} were given where one is due", items.size());
  return items[0];
}

class CallWriter {
 public:
  CallWriter(OpCall& call, CallSource& source) : call_(call), source_(source) {}

  OpCall& add(const Argument& argument, const ops::ParameterType& type) {
    const Kind kind = type.kind;
    if (type.optional && is_none(argument)) return call_.none();
    switch (kind) {
      case Kind::Operand:
        if (const auto* number = std::get_if<Scalar>(&argument.content))
          return call_.number(*number);
        [[fallthrough]];
      case Kind::Tensor: return call_.tensor(only(tensors(argument)));
      case Kind::Tensors: return list(tensors(argument), [&](const Tensor& x) { call_.tensor(x); });
      case Kind::Seed: return call_.seed();
      case Kind::Size: return call_.size(only(numbers(argument, kind)).integer());
      case Kind::Sizes: return list(numbers(argument, kind), [&](const Scalar& n) { bound(n); });
      case Kind::Ints:
        return list(numbers(argument, kind), [&](const Scalar& n) { call_.constant(n); });
      case Kind::Index:
        return list(literal<Argument::List>(argument), [&](const Argument& item) { index(item); });
      case Kind::String: return call_.text(literal<std::string>(argument));
      case Kind::DType: return call_.dtype(literal<DType>(argument));
      case Kind::Attribute: return attribute(argument);
      default: return call_.constant(only(numbers(argument, kind)));
    }
  }

 private:
  static bool is_none(const Argument& argument) { return argument.content.index() == 0; }

  template <class T>
  static const T& literal(const Argument& argument) {
    const T* given = std::get_if<T>(&argument.content);
    require(given != nullptr, "an argument has the wrong type");
    return *given;
  }

  template <class Items, class Add>
  OpCall& list(const Items& items, const Add& add_item) {
    call_.list(std::ssize(items));
    std::ranges::for_each(items, add_item);
    return call_;
  }

  std::vector<Tensor> tensors(const Argument& argument) {
    std::vector<Tensor> all;
    for_each_variable(argument, [&](Variable variable) {
      std::ranges::copy(source_.tensors(variable), std::back_inserter(all));
    });
    return all;
  }

  std::vector<Scalar> numbers(const Argument& argument, Kind kind) {
    if (const auto* number = std::get_if<Scalar>(&argument.content)) return {*number};
    std::vector<Scalar> all;
    if (const auto* items = std::get_if<Argument::List>(&argument.content)) {
      for (const Argument& item : *items) {
        std::ranges::copy(numbers(item, kind), std::back_inserter(all));
      }
      return all;
    }
    for (const Tensor& x : source_.tensors(literal<Variable>(argument))) {
      for (int64_t position = 0; position < x->geometry.numel; ++position) {
        all.push_back(source_.element(x, position, kind));
      }
    }
    return all;
  }

  OpCall& bound(const Scalar& number) {
    return call_.size(std::clamp(number.integer(), -kFarthest, kFarthest));
  }

  OpCall& index(const Argument& item) {
    if (is_none(item)) return call_.new_axis();
    if (std::holds_alternative<std::string>(item.content)) return call_.ellipsis();
    if (const auto* slice = std::get_if<Argument::List>(&item.content)) {
      call_.slice();
      for (const Argument& end : *slice) {
        is_none(end) ? call_.none() : bound(only(numbers(end, Kind::Size)));
      }
      return call_;
    }
    for (const Tensor& x : tensors(item)) {
      if (x->geometry.rank > 0 || !is_integer(x->dtype())) return call_.tensor(x);
    }
    return bound(only(numbers(item, Kind::Size)));
  }

  OpCall& attribute(const Argument& argument) {
    if (is_none(argument)) return call_.none();
    if (const auto* word = std::get_if<std::string>(&argument.content)) return call_.text(*word);
    if (const auto* items = std::get_if<Argument::List>(&argument.content)) {
      return list(*items, [&](const Argument& item) { attribute(item); });
    }
    const std::vector<Scalar> all = numbers(argument, Kind::Attribute);
    if (all.size() == 1) return call_.constant(all[0]);
    return list(all, [&](const Scalar& number) { call_.constant(number); });
  }

  OpCall& call_;
  CallSource& source_;
};

class Interpreter final : public CallSource {
 public:
  Interpreter(const program::Liveness& liveness, int variable_count, Device* device)
      : liveness_(liveness), contents_(variable_count), device_(device) {}

  Replay::Content& content(Variable variable) {
    return contents_.at(static_cast<size_t>(variable));
  }

  std::span<const Tensor> tensors(Variable variable) override {
    const Replay::Content& held = content(variable);
    if (const auto* items = std::get_if<std::vector<Tensor>>(&held)) return *items;
    require(static_cast<bool>(std::get<Tensor>(held)),
            "the variable {} has no value: it was not fed, or is made in a branch that did not run",
            variable);
    return {&std::get<Tensor>(held), 1};
  }

  Scalar element(const Tensor& x, int64_t position, Kind /*kind*/) override {
    return element_at(x, position);
  }

  void run(const program::Block& block) {
    for (const program::Instruction& instruction : block) {
      std::visit([&](const auto& action) { run(action, instruction); }, instruction.action);
      // Only a result that is still referred to is written out by a fused kernel.
      program::for_each_own_variable(instruction, [&](Variable variable, bool /*assigned*/) {
        if (!liveness_.is_needed_after(variable, instruction)) content(variable) = {};
      });
    }
  }

 private:
  template <class Body>
  static auto labelled(const program::Instruction& instruction, const Body& body) {
    try {
      return body();
    } catch (const Error& error) {
      fail(error.kind(), "{}: {}", instruction.label, error.what());
    }
  }

  Tensor tensor(Variable variable) {
    require(content(variable).index() == 0, "the variable {} holds an array", variable);
    return tensors(variable)[0];
  }

  Scalar number(Variable variable) {
    const Tensor x = tensor(variable);
    require(x->geometry.numel == 1, "a tensor of one element is due, got shape {}",
            x->geometry.shape_list());
    return element_at(x);
  }

  void set(const program::Variables& variables, std::span<const Tensor> values) {
    for (size_t index = 0; index < std::min(variables.size(), values.size()); ++index) {
      if (variables[index] != program::kUnused) content(variables[index]) = values[index];
    }
  }

  bool holds(Variable condition, const program::Instruction& instruction) {
    return labelled(instruction, [&] { return number(condition).truth(); });
  }

  void run(const program::If& branch, const program::Instruction& instruction) {
    run(holds(branch.condition, instruction) ? branch.then : branch.otherwise);
  }

  void run(const program::While& loop, const program::Instruction& instruction) {
    while (holds(loop.condition, instruction)) run(loop.body);
  }

  template <class Action>
  void run(const Action& action, const program::Instruction& instruction) {
    labelled(instruction, [&] { perform(action); });
  }

  void perform(const program::Apply& apply) {
    OpCall call(*apply.op, apply.in_place);
    add_arguments(call, apply, *this);
    // A write or a view stays with its tensor.
    if (device_ && !apply.in_place && (apply.op->traits & ops::kView) == 0 &&
        std::ranges::none_of(apply.op->parameters, &ops::ParameterType::updated)) {
      call.device = device_;
    }
    const GradMode mode(grad_enabled() && apply.tracked);
    const Tensors results = dispatch(call).tensors;
    set(apply.results, {results.data(), results.size()});
  }

  void perform(const program::Assign& assign) {
    std::vector<Replay::Content> values;
    for (const Variable variable : assign.from) values.push_back(content(variable));
    for (size_t index = 0; index < values.size(); ++index) {
      if (assign.to.at(index) != program::kUnused) content(assign.to[index]) = values[index];
    }
  }

  void perform(const program::HostCall& call) {
    std::vector<Tensor> operands;
    for (const Variable variable : call.operands) operands.push_back(tensor(variable));
    const std::vector<Tensor> results = call.function.body->call(operands);
    require(results.size() == call.results.size(), "the function gave {} tensors in place of {}",
            results.size(), call.results.size());
    set(call.results, results);
  }

  void perform(const program::ArrayAccess& access) {
    using enum program::ArrayAccess::Kind;
    const auto& [kind, operands, result] = access;
    std::vector<Tensor> items;
    if (kind == Create) {
      for (const Variable variable : operands) items.push_back(tensor(variable));
      content(result) = std::move(items);
      return;
    }
    auto* array = std::get_if<std::vector<Tensor>>(&content(operands.at(0)));
    require(array != nullptr, "the variable {} holds no array", operands[0]);
    const auto [begin, end] =
        access.places(std::ssize(*array), [&](Variable index) { return number(index).integer(); });
    if (kind == Length) {
      const Tensor length = empty_tensor(DType::Int64, Ints{1});
      Scalar(end).store(DType::Int64, length->storage->data());
      content(result) = length;
    } else if (kind == Read) {
      content(result) = Tensor((*array)[begin]);
    } else if (kind == Slice) {
      content(result) = std::vector(array->begin() + begin, array->begin() + end);
    } else {
      // A loop that appends does not copy the array at each turn.
      items = result == operands[0] ? std::move(*array) : *array;
      const auto place = items.erase(items.begin() + begin, items.begin() + end);
      if (kind == Write) items.insert(place, tensor(operands.at(2)));
      content(result) = std::move(items);
    }
  }

  const program::Liveness& liveness_;
  std::vector<Replay::Content> contents_;
  Device* device_;
};

}  // namespace

void add_arguments(OpCall& call, const program::Apply& apply, CallSource& source) {
  CallWriter writer(call, source);
  for (size_t index = 0; index < apply.op->parameters.size(); ++index) {
    writer.add(apply.arguments.at(index), apply.op->parameters[index]);
  }
}

std::vector<Replay::Content> Replay::run(const std::vector<Tensor>& inputs, Device* device) const {
  const program::Program& program = captured_.program;
  require(inputs.size() == program.inputs.size(), "the program takes {} inputs, got {}",
          program.inputs.size(), inputs.size());
  for (const std::vector<Tensor>* tensors : {&inputs, &captured_.parameters}) {
    for (const Tensor& x : *tensors) {
      if (!device && !x->device().is_cpu()) device = &x->device();
    }
  }
  FusionWindow window;
  std::vector<Content> outputs;
  {
    Interpreter interpreter(liveness_, program.variable_count, device);
    for (size_t index = 0; index < program.parameters.size(); ++index) {
      interpreter.content(program.parameters[index].variable) = captured_.parameters.at(index);
    }
    for (size_t index = 0; index < inputs.size(); ++index) {
      interpreter.content(program.inputs[index].variable) = inputs[index];
    }
    interpreter.run(program.body);
    for (const program::Port& port : program.outputs) {
      interpreter.tensors(port.variable);
      outputs.push_back(interpreter.content(port.variable));
    }
  }
  window.close();
  return outputs;
}

}  // namespace proa
