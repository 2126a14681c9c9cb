#include "run/capture.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/size_scope.h"
#include "ops/signature.h"
#include "program/prune.h"
#include "run/generator.h"
#include "run/history.h"
#include "run/result_types.h"

namespace proa {
namespace {

using program::Argument;
using program::Block;
using program::Variable;
using program::Variables;
using Token = OpCall::Token;

size_t place(Variable variable) { return static_cast<size_t>(variable); }

/// The next argument in the words of a call. `inputs` has what stands for each of its inputs.
Argument next_argument(IntSpan& words, std::span<const Argument>& inputs) {
  const auto token = static_cast<Token>(words[0]);
  const int64_t value = words[1];
  const auto take = [&] { return std::exchange(words, words.subspan(2))[1]; };
  take();
  switch (token) {
    case Token::Input:
    case Token::Number: return std::exchange(inputs, inputs.subspan(1))[0];
    case Token::Size:
    case Token::Integer: return {Scalar(value)};
    case Token::Bool: return {Scalar(value != 0)};
    case Token::Real: return {Scalar(std::bit_cast<double>(value))};
    case Token::Complex:
      return {Scalar(std::bit_cast<double>(value), std::bit_cast<double>(take()))};
    case Token::DType: return {static_cast<DType>(value)};
    case Token::Ellipsis: return {std::string("...")};
    case Token::Text: {
      std::string text;
      while (std::ssize(text) < value)
        text.append(std::bit_cast<std::array<char, 8>>(take()).data(), 8);
      return {text.substr(0, value)};
    }
    case Token::List:
    case Token::Slice: {
      Argument::List items(token == Token::List ? value : 3);
      for (Argument& item : items) item = next_argument(words, inputs);
      return {std::move(items)};
    }
    default: return {};
  }
}

}  // namespace

struct Capture::Shared {
  /// The variables that are views of one tensor have the same `root`.
  struct Aliasing {
    Variable root;
    /// How many writes to the root's elements the variable has taken part in.
    int writes_seen = 0;
    /// For a root: how many there have been.
    int writes = 0;
  };

  int id;
  std::vector<VariableType> types;
  std::vector<Aliasing> aliasing;
  std::vector<std::pair<Variable, Tensor>> parameters;
  std::unordered_map<const TensorState*, Variable> parameter_variables;
  /// For each tensor that has moved on to another variable: the one that is fed, if it is an input.
  std::unordered_map<const TensorState*, std::pair<Variable, Tensor>> first_variables;
  std::string aliased_read;
};

Tensor symbolic_tensor(const VariableType& type, int capture, Variable variable) {
  Ints shape = type.shape;
  TensorState::Symbol symbol{capture, static_cast<int>(variable), 0, type.is_array};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] >= 0) continue;
    // It may be 1, so it can stand for a number. The call checks that when it runs.
    shape[axis] = 1;
    symbol.free_axes |= 1 << axis;
  }
  const Geometry geometry = Geometry::row_major(type.dtype, shape);
  const int64_t bytes = geometry.bytes();
  Tensor x = make_ref<TensorState>(
      geometry, make_ref<Storage>(cpu_device(), bytes, Buffer::promise(bytes, nullptr)));
  x->symbol = symbol;
  return x;
}

VariableType type_of(const Tensor& x) {
  VariableType type{x->dtype(), x->geometry.shape_list(), x->symbol.is_array};
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    if ((x->symbol.free_axes >> axis & 1) != 0) type.shape[axis] = -1;
  }
  return type;
}

Capture::Capture() : shared_(std::make_shared<Shared>()), blocks_(1) {
  static int made = 0;
  shared_->id = ++made;
}

Variable Capture::add_variable(const VariableType& type) {
  const auto variable = static_cast<Variable>(shared_->types.size());
  shared_->types.push_back(type);
  shared_->aliasing.push_back({variable});
  return variable;
}

Tensor Capture::declare(const VariableType& type) {
  return symbolic_tensor(type, shared_->id, add_variable(type));
}

void Capture::retype(const Tensor& x, const VariableType& type) {
  const Variable variable = variable_of(x);
  shared_->types[place(variable)] = type;
  if (!x->symbol) return;
  const Tensor like = symbolic_tensor(type, shared_->id, variable);
  x->geometry = like->geometry;
  x->storage = like->storage;
  x->symbol = like->symbol;
}

void Capture::change_type(const Tensor& x, const VariableType& type) {
  const Variable old = variable_of(x);
  const VariableType before = shared_->types[place(old)];
  if (type == before) return;
  if (blocks_.size() > 1 || !x->symbol) return retype(x, either(type, before));
  const Variable now = add_variable(type);
  shared_->first_variables.try_emplace(x.get(), old, x);
  x->symbol.variable = static_cast<int>(now);
  retype(x, type);
}

Variable Capture::variable_of(const Tensor& x) {
  if (x->symbol) {
    require(x->symbol.capture == shared_->id, "a variable of another program cannot be used here");
    return static_cast<Variable>(x->symbol.variable);
  }
  const auto [found, is_new] = shared_->parameter_variables.try_emplace(x.get());
  if (is_new) {
    found->second = add_variable(type_of(x));
    shared_->parameters.emplace_back(found->second, x);
  }
  return found->second;
}

Variables Capture::variables_of(const std::vector<Tensor>& tensors) {
  Variables variables;
  for (const Tensor& x : tensors) variables.push_back(variable_of(x));
  return variables;
}

Variables Capture::read(const std::vector<Tensor>& tensors, const std::string& label) {
  Variables variables = variables_of(tensors);
  for (const Variable variable : variables) {
    const Shared::Aliasing& own = shared_->aliasing[place(variable)];
    if (own.writes_seen != shared_->aliasing[place(own.root)].writes) shared_->aliased_read = label;
  }
  return variables;
}

CallResults Capture::apply(const OpCall& call, std::string label) {
  std::vector<Argument> given;
  bool wants_gradient = false;
  for (const CallInput& input : call.inputs) {
    if (input.tensor) {
      given.push_back({read({input.tensor}, label)[0]});
      wants_gradient |= grad_enabled() && !input.tensor->stop_gradient;
    } else {
      given.push_back({Scalar::load(input.number_dtype, input.number.data())});
    }
  }
  program::Apply apply{.op = call.op, .in_place = call.twin, .tracked = grad_enabled()};
  IntSpan words = IntSpan(call.words).subspan(2);
  std::span<const Argument> inputs = given;
  std::vector<size_t> first_inputs;
  for (const ops::ParameterType& type : call.op->parameters) {
    first_inputs.push_back(given.size() - inputs.size());
    apply.arguments.push_back(next_argument(words, inputs));
    if (type.kind != ops::ParameterKind::Seed) continue;
    // The program draws when it runs.
    next_argument(words, inputs);
    apply.arguments.back() = {};
    --generator_state().calls;
  }

  const ResultTypes types = result_types(apply, shared_->types);
  const auto inherit_gradient = [&](const Tensor& x) {
    if (x->symbol && wants_gradient && kind_of(x->dtype()) >= NumberKind::Float) {
      x->stop_gradient = false;
    }
  };
  const auto note_write = [&](const Tensor& x) {
    Shared::Aliasing& own = shared_->aliasing[place(variable_of(x))];
    own.writes_seen = ++shared_->aliasing[place(own.root)].writes;
    inherit_gradient(x);
  };
  for (const auto& [type, argument] : types.updates) {
    const Tensor& target = call.inputs[first_inputs[argument]].tensor;
    const Variable old = variable_of(target);
    change_type(target, *type);
    if (const Variable now = variable_of(target); now != old) {
      blocks_.back().push_back({program::Assign{{now}, {old}}, "assign"});
      apply.arguments[argument] = {now};
    }
    note_write(target);
  }
  const bool gives_views = (call.op->traits & ops::kView) != 0;
  CallResults results{.form = types.form};
  for (const auto& [type, argument] : types.results) {
    const bool is_target = call.twin && apply.results.empty();
    Tensor& result = results.tensors.emplace_back();
    Variable& variable = apply.results.emplace_back(program::kUnused);
    if (argument >= 0) result = call.inputs[first_inputs[argument]].tensor;
    if (argument >= 0 || !type) continue;
    const Tensor& first = call.inputs.empty() ? result : call.inputs[0].tensor;
    if (is_target) change_type(first, *type);
    result = is_target ? first : declare(*type);
    variable = variable_of(result);
    inherit_gradient(result);
    if (is_target && !gives_views) note_write(result);
    if (gives_views) {
      shared_->aliasing[place(variable)] =
          shared_->aliasing[place(std::get<Variable>(given[0].content))];
    }
  }
  blocks_.back().push_back({std::move(apply), std::move(label)});
  return results;
}

void Capture::assign(const std::vector<Tensor>& to, const std::vector<Tensor>& from) {
  blocks_.back().push_back({program::Assign{variables_of(to), read(from, "assign")}, "assign"});
}

void Capture::access(program::ArrayAccess::Kind kind, const std::vector<Tensor>& operands,
                     const Tensor& result, std::string label) {
  program::ArrayAccess access{kind, read(operands, label), variable_of(result)};
  blocks_.back().push_back({std::move(access), std::move(label)});
}

void Capture::call_host(program::HostFunction function, const std::vector<Tensor>& operands,
                        const std::vector<Tensor>& results, std::string label) {
  program::HostCall call{std::move(function), variables_of(operands), variables_of(results)};
  blocks_.back().push_back({std::move(call), std::move(label)});
}

void Capture::branch(const Tensor& condition, Block then, Block otherwise, std::string label) {
  program::If action{variable_of(condition), std::move(then), std::move(otherwise)};
  blocks_.back().push_back({std::move(action), std::move(label)});
}

void Capture::loop(const Tensor& condition, Block body, std::string label) {
  blocks_.back().push_back(
      {program::While{variable_of(condition), std::move(body)}, std::move(label)});
}

void Capture::open(Block block) { blocks_.push_back(std::move(block)); }

Block Capture::close() {
  require(blocks_.size() > 1, "no block is open");
  Block block = std::move(blocks_.back());
  blocks_.pop_back();
  return block;
}

void Capture::find_types(const Block& block) {
  std::vector<VariableType>& types = shared_->types;
  std::set<Variable> typed;
  const auto set = [&](Variable variable, const VariableType& type) {
    if (variable == program::kUnused) return;
    VariableType& known = types[place(variable)];
    // An array that is still empty says nothing of its items.
    const bool is_first = typed.insert(variable).second || (known.is_array && known.shape.empty());
    known = is_first ? type : either(type, known);
  };
  program::for_each_instruction(block, [&](const program::Instruction& instruction) {
    if (const auto* apply = std::get_if<program::Apply>(&instruction.action)) {
      const auto results = result_types(*apply, types).results;
      for (size_t index = 0; index < std::min(results.size(), apply->results.size()); ++index) {
        if (results[index].type) set(apply->results[index], *results[index].type);
      }
    } else if (const auto* assign = std::get_if<program::Assign>(&instruction.action)) {
      for (size_t index = 0; index < assign->to.size(); ++index) {
        set(assign->to[index], VariableType(types[place(assign->from[index])]));
      }
    } else if (const auto* access = std::get_if<program::ArrayAccess>(&instruction.action)) {
      using enum program::ArrayAccess::Kind;
      const auto& [kind, operands, result] = *access;
      VariableType type;
      if (!operands.empty()) type = types[place(operands.at(kind == Write ? 2 : 0))];
      type.is_array = kind != Read;
      set(result, kind == Length ? VariableType{DType::Int64, {1}} : type);
    }
  });
}

std::vector<Tensor> Capture::include(const Captured& other, const std::vector<Tensor>& inputs) {
  const program::Program& program = other.program;
  require(inputs.size() == program.inputs.size(), "the program takes {} inputs, got {}",
          program.inputs.size(), inputs.size());
  const auto first = static_cast<int>(shared_->types.size());
  for (int count = 0; count < program.variable_count; ++count) add_variable({});
  const auto moved = [&](Variable variable) {
    return Variable{first + static_cast<int>(variable)};
  };

  program::Assign entry{{}, read(inputs, "call")};
  for (const Tensor& parameter : other.parameters) entry.from.push_back(variable_of(parameter));
  for (const auto* ports : {&program.inputs, &program.parameters}) {
    for (const program::Port& port : *ports) entry.to.push_back(moved(port.variable));
  }
  Block body = program::renumbered(program.body, moved);
  program::for_each_instruction(body, [](program::Instruction& instruction) {
    if (auto* apply = std::get_if<program::Apply>(&instruction.action))
      apply->tracked &= grad_enabled();
  });
  body.insert(body.begin(), {std::move(entry), "call"});
  find_types(body);
  std::ranges::move(body, std::back_inserter(blocks_.back()));

  const bool wants_gradient =
      grad_enabled() && (std::ranges::any_of(inputs, needs_gradient) ||
                         std::ranges::any_of(other.parameters, needs_gradient));
  std::vector<Tensor> outputs;
  for (const program::Port& port : program.outputs) {
    const Variable variable = moved(port.variable);
    outputs.push_back(symbolic_tensor(shared_->types[place(variable)], shared_->id, variable));
    outputs.back()->stop_gradient = !wants_gradient || kind_of(port.dtype) < NumberKind::Float;
  }
  return outputs;
}

void Capture::leave_training() {
  std::erase_if(blocks_.front(), [](const program::Instruction& instruction) {
    const auto* call = std::get_if<program::HostCall>(&instruction.action);
    return call && call->function.trains;
  });
  program::for_each_instruction(blocks_.front(), [](program::Instruction& instruction) {
    auto* apply = std::get_if<program::Apply>(&instruction.action);
    if (!apply) return;
    for (const ops::Parameter& parameter : ops::parameters_of(*apply->op)) {
      const bool is_test = parameter.name() == "is_test";
      if (is_test || parameter.name() == "training") {
        apply->arguments[parameter.position] = {Scalar(is_test)};
      }
    }
  });
}

Captured Capture::extract(const Named& inputs, const Named& outputs, bool effects) {
  const auto port = [&](const std::string& name, Variable variable, const Tensor& x) {
    const VariableType& type = shared_->types[place(variable)];
    return program::Port{name, variable, type.dtype, type.shape, !x->stop_gradient};
  };
  Captured captured;
  program::Program& program = captured.program;
  for (const auto& [name, x] : outputs) {
    program.outputs.push_back(port(name, read({x}, "the output " + name)[0], x));
  }
  for (const auto& [name, x] : inputs) {
    const auto moved = shared_->first_variables.find(x.get());
    const bool has_moved = moved != shared_->first_variables.end();
    program.inputs.push_back(port(name, has_moved ? moved->second.first : variable_of(x), x));
  }
  program.body = blocks_.front();
  program.variable_count = static_cast<int>(shared_->types.size());
  const std::vector<bool> needed = program::prune(program, effects);
  for (const auto& [variable, x] : shared_->parameters) {
    if (!needed[place(variable)]) continue;
    program.parameters.push_back(port("", variable, x));
    captured.parameters.push_back(x);
  }
  captured.aliased_read = shared_->aliased_read;
  captured.types = shared_->types;
  return captured;
}

}  // namespace proa
