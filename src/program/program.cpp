#include "program/program.h"

#include <algorithm>

#include "core/error.h"

namespace proa::program {
namespace {

std::string describe(const Argument& argument) {
  const auto describe_content = [](const auto& content) -> std::string {
    using T = std::decay_t<decltype(content)>;
    if constexpr (std::same_as<T, std::monostate>) {
      return "None";
    } else if constexpr (std::same_as<T, std::string>) {
      return "'" + content + "'";
    } else if constexpr (std::same_as<T, Argument::List>) {
      std::vector<std::string> items;
      for (const Argument& item : content) items.push_back(describe(item));
      return proa::to_text(items);
    } else {
      return to_text(content);
    }
  };
  return std::visit(describe_content, argument.content);
}

std::string describe(const Block& block, const std::string& indent) {
  std::string text;
  const std::string deeper = indent + "  ";
  for (const auto& [action, label] : block) {
    text += indent;
    if (const auto* apply = std::get_if<Apply>(&action)) {
      text += format("{} = {} {}\n", apply->results, label, describe(Argument{apply->arguments}));
    } else if (const auto* assign = std::get_if<Assign>(&action)) {
      text += format("{} = {}\n", assign->to, assign->from);
    } else if (const auto* access = std::get_if<ArrayAccess>(&action)) {
      text += format("{} = {} {}\n", access->result, label, access->operands);
    } else if (const auto* call = std::get_if<HostCall>(&action)) {
      text += format("{} = {} {}\n", call->results, label, call->operands);
    } else if (const auto* branch = std::get_if<If>(&action)) {
      text += format("if {}\n{}{}else\n{}", branch->condition, describe(branch->then, deeper),
                     indent, describe(branch->otherwise, deeper));
    } else {
      const auto& loop = std::get<While>(action);
      text += format("while {}\n{}", loop.condition, describe(loop.body, deeper));
    }
  }
  return text;
}

std::string describe(std::string_view role, const std::vector<Port>& ports) {
  std::string text;
  for (const Port& port : ports) {
    text += format("{} {} '{}': {}{}\n", role, port.variable, port.name, port.dtype,
                   port.shape ? proa::to_text(*port.shape) : "");
  }
  return text;
}

template <class AnyArgument, class Visit>
void visit_argument(AnyArgument& argument, const Visit& visit, bool assigned) {
  if (auto* variable = std::get_if<Variable>(&argument.content)) {
    visit(*variable, assigned);
  } else if (auto* list = std::get_if<Argument::List>(&argument.content)) {
    for (auto& item : *list) visit_argument(item, visit, assigned);
  }
}

/// Visits each place in the instruction that names a variable, once.
template <class AnyInstruction, class Visit>
void visit_places(AnyInstruction& instruction, const Visit& visit) {
  const auto all = [&](auto& variables, bool assigned) {
    for (auto& variable : variables) {
      if (variable != kUnused) visit(variable, assigned);
    }
  };
  const auto visit_action = [&](auto& action) {
    if constexpr (requires { action.arguments; }) {
      for (auto& argument : action.arguments) visit_argument(argument, visit, false);
    }
    if constexpr (requires { action.operands; }) all(action.operands, false);
    if constexpr (requires { action.condition; }) visit(action.condition, false);
    if constexpr (requires { action.from; }) all(action.from, false), all(action.to, true);
    if constexpr (requires { action.results; }) all(action.results, true);
    if constexpr (requires { action.result; }) {
      if (action.result != kUnused) visit(action.result, true);
    }
  };
  std::visit(visit_action, instruction.action);
}

}  // namespace

std::pair<int64_t, int64_t> ArrayAccess::places(
    int64_t count, const std::function<int64_t(Variable)>& number) const {
  if (kind == Kind::Length) return {0, count};
  const auto position = [&](size_t operand) {
    const int64_t given = number(operands.at(operand));
    return given < 0 ? given + count : given;
  };
  const int64_t index = position(1);
  if (kind == Kind::Slice) {
    const int64_t start = std::clamp<int64_t>(index, 0, count);
    return {start, std::clamp(position(2), start, count)};
  }
  if (index < 0 || index > count || (index == count && kind != Kind::Write)) {
    fail(ErrorKind::Index, "index {} is outside an array of {} tensors", number(operands[1]),
         count);
  }
  return {index, std::min(index + 1, count)};
}

void for_each_own_variable(const Instruction& instruction,
                           const std::function<void(Variable, bool)>& visit) {
  visit_places(instruction, visit);
  const auto* apply = std::get_if<Apply>(&instruction.action);
  for (size_t index = 0; apply && index < apply->arguments.size(); ++index) {
    if (apply->op->parameters[index].updated) visit_argument(apply->arguments[index], visit, true);
  }
}

Block renumbered(Block block, const std::function<Variable(Variable)>& replacement) {
  for_each_instruction(block, [&](Instruction& instruction) {
    visit_places(instruction, [&](Variable& variable, bool) { variable = replacement(variable); });
  });
  return block;
}

void for_each_variable(const Argument& argument, const std::function<void(Variable)>& visit) {
  visit_argument(argument, [&](Variable variable, bool) { visit(variable); }, false);
}

std::string to_text(const Program& program) {
  return describe("input", program.inputs) + describe("parameter", program.parameters) +
         describe(program.body, "") + describe("output", program.outputs);
}

std::string to_text(Variable variable) {
  return variable == kUnused ? "_" : format("%{}", static_cast<int>(variable));
}

}  // namespace proa::program
