#include "program/program.h"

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

}  // namespace

void for_each_variable(const Argument& argument, const std::function<void(Variable)>& visit) {
  if (const auto* variable = std::get_if<Variable>(&argument.content)) {
    visit(*variable);
  } else if (const auto* list = std::get_if<Argument::List>(&argument.content)) {
    for (const Argument& item : *list) for_each_variable(item, visit);
  }
}

std::string to_text(const Program& program) {
  return describe("input", program.inputs) + describe("parameter", program.parameters) +
         describe(program.body, "") + describe("output", program.outputs);
}

std::string to_text(Variable variable) {
  return variable == kUnused ? "_" : format("%{}", static_cast<int>(variable));
}

}  // namespace proa::program
