#include "program/literals.h"

#include <algorithm>
#include <map>
#include <set>

#include "ops/signature.h"

namespace proa::program {
namespace {

using Kind = ops::ParameterKind;

bool is_number(const Argument& argument) {
  return std::holds_alternative<Scalar>(argument.content);
}

/// The elements of its result, if it makes a few integers out of nothing.
std::optional<Argument::List> integers_of(const Apply& apply) {
  const std::string_view path = paths_of(*apply.op)[0];
  if (path != "_C_ops.full_int_array" && path != "_C_ops.full") return std::nullopt;
  const auto* list = std::get_if<Argument::List>(&apply.arguments[0].content);
  if (!list || !std::ranges::all_of(*list, is_number)) return std::nullopt;
  if (path == "_C_ops.full_int_array") return *list;
  const auto is_one = [](const Argument& size) {
    return std::get<Scalar>(size.content).real() == 1;
  };
  const auto* value = std::get_if<Scalar>(&apply.arguments[1].content);
  const auto* dtype = std::get_if<DType>(&apply.arguments[2].content);
  if (!value || !dtype || !is_integer(*dtype) || !std::ranges::all_of(*list, is_one))
    return std::nullopt;
  return Argument::List{{value->to(*dtype)}};
}

using Constants = std::map<Variable, Argument::List>;

void append(const Argument& argument, const Constants& constants, Argument::List& to) {
  const auto* variable = std::get_if<Variable>(&argument.content);
  if (const auto* items = std::get_if<Argument::List>(&argument.content)) {
    for (const Argument& item : *items) append(item, constants, to);
  } else if (variable && constants.contains(*variable)) {
    std::ranges::copy(constants.at(*variable), std::back_inserter(to));
  } else {
    to.push_back(argument);
  }
}

void spell_out(Argument& argument, Kind kind, const Constants& constants) {
  const bool is_list = kind == Kind::Sizes || kind == Kind::Ints;
  if (!is_list && kind != Kind::Size && kind != Kind::Int) return;
  bool names_constant = false;
  for_each_variable(argument, [&](Variable each) { names_constant |= constants.contains(each); });
  if (!names_constant) return;
  Argument::List items;
  append(argument, constants, items);
  if (is_list || items.size() == 1) argument = is_list ? Argument{items} : items[0];
}

}  // namespace

void spell_out_constants(Program& program) {
  std::map<Variable, int> assignments;
  for (const auto* ports : {&program.inputs, &program.parameters}) {
    for (const Port& port : *ports) ++assignments[port.variable];
  }
  for_each_instruction(program.body, [&](const Instruction& instruction) {
    for_each_own_variable(
        instruction, [&](Variable variable, bool assigned) { assignments[variable] += assigned; });
  });

  Constants constants;
  std::set<Variable> read;
  for (const Port& port : program.outputs) read.insert(port.variable);
  for_each_instruction(program.body, [&](Instruction& instruction) {
    if (auto* apply = std::get_if<Apply>(&instruction.action)) {
      for (size_t index = 0; index < apply->arguments.size(); ++index)
        spell_out(apply->arguments[index], apply->op->parameters[index].kind, constants);
      if (apply->results.size() == 1 && assignments[apply->results[0]] == 1) {
        if (auto integers = integers_of(*apply))
          constants[apply->results[0]] = *std::move(integers);
      }
    }
    for_each_own_variable(instruction, [&](Variable variable, bool assigned) {
      if (!assigned) read.insert(variable);
    });
  });

  const auto is_unread = [&](const Instruction& instruction) {
    const auto* apply = std::get_if<Apply>(&instruction.action);
    return apply && apply->results.size() == 1 && constants.contains(apply->results[0]) &&
           !read.contains(apply->results[0]);
  };
  std::erase_if(program.body, is_unread);
  for_each_instruction(program.body, [&](Instruction& instruction) {
    for (Block* block : blocks_of(instruction)) std::erase_if(*block, is_unread);
  });
}

}  // namespace proa::program
