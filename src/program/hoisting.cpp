#include "program/hoisting.h"

#include <algorithm>
#include <map>
#include <set>

#include "ops/signature.h"

namespace proa::program {
namespace {

using Counts = std::map<Variable, int>;

void count_assignments(const Block& block, Counts& counts) {
  for (const auto& [action, label] : block) {
    if (const auto* apply = std::get_if<Apply>(&action)) {
      for (const Variable result : apply->results) ++counts[result];
      for (size_t index = 0; index < apply->arguments.size(); ++index) {
        if (!apply->op->parameters[index].updated) continue;
        for_each_variable(apply->arguments[index], [&](Variable target) { ++counts[target]; });
      }
    } else if (const auto* assign = std::get_if<Assign>(&action)) {
      for (const Variable target : assign->to) ++counts[target];
    } else if (const auto* access = std::get_if<ArrayAccess>(&action)) {
      ++counts[access->result];
    } else if (const auto* call = std::get_if<HostCall>(&action)) {
      for (const Variable result : call->results) ++counts[result];
    } else if (const auto* branch = std::get_if<If>(&action)) {
      count_assignments(branch->then, counts);
      count_assignments(branch->otherwise, counts);
    } else {
      count_assignments(std::get<While>(action).body, counts);
    }
  }
}

bool is_product(const ops::Op& op) {
  return std::ranges::any_of(ops::paths_of(op), [](std::string_view path) {
    return path == "_C_ops.matmul" || path == "_C_ops.linear_v2" || path == "_C_ops.conv2d";
  });
}

bool is_pure(const ops::Op& op) {
  return std::ranges::none_of(op.parameters, [](const ops::ParameterType& type) {
    return type.updated || type.kind == ops::ParameterKind::Seed;
  });
}

void rename(Argument& argument, const std::map<Variable, Variable>& names) {
  if (auto* list = std::get_if<Argument::List>(&argument.content)) {
    for (Argument& item : *list) rename(item, names);
  } else if (auto* variable = std::get_if<Variable>(&argument.content)) {
    if (names.contains(*variable)) *variable = names.at(*variable);
  }
}

/// Returns what must run before the first turn, and leaves assignments in the products' places.
Block take_products(Block& body, Program& program) {
  Counts assignments;
  count_assignments(body, assignments);
  // Each call whose operands never change is copied, with new variables for its results.
  std::map<Variable, Variable> twins;
  Block copies;
  std::set<Variable> wanted;
  for (Instruction& instruction : body) {
    const auto* apply = std::get_if<Apply>(&instruction.action);
    if (!apply || !is_pure(*apply->op)) continue;
    bool is_invariant = std::ranges::all_of(apply->results, [&](Variable result) {
      return result == kUnused || assignments.at(result) == 1;
    });
    for_each_variable({apply->arguments}, [&](Variable operand) {
      is_invariant &= twins.contains(operand) || !assignments.contains(operand);
    });
    if (!is_invariant) continue;
    Apply copy = *apply;
    for (Argument& argument : copy.arguments) rename(argument, twins);
    for (Variable& result : copy.results) {
      if (result != kUnused) result = twins[result] = program.add_variable();
    }
    copies.push_back({copy, instruction.label});
    if (!is_product(*copy.op) || copy.results.size() != 1 || copy.results[0] == kUnused) continue;
    wanted.insert(copy.results[0]);
    instruction.action = Assign{apply->results, copy.results};
  }
  Block needed;
  for (; !copies.empty(); copies.pop_back()) {
    const Apply& copy = std::get<Apply>(copies.back().action);
    if (std::ranges::none_of(copy.results, [&](Variable x) { return wanted.contains(x); }))
      continue;
    for_each_variable({copy.arguments}, [&](Variable operand) { wanted.insert(operand); });
    needed.push_back(std::move(copies.back()));
  }
  std::ranges::reverse(needed);
  return needed;
}

void hoist(Block& block, Program& program) {
  for (Instruction& instruction : block) {
    if (auto* branch = std::get_if<If>(&instruction.action)) {
      hoist(branch->then, program);
      hoist(branch->otherwise, program);
    } else if (auto* loop = std::get_if<While>(&instruction.action)) {
      hoist(loop->body, program);
      If guarded{loop->condition, take_products(loop->body, program)};
      if (guarded.then.empty()) continue;
      guarded.then.push_back({std::move(*loop), instruction.label});
      instruction.action = std::move(guarded);
    }
  }
}

}  // namespace

Program hoist_invariant_products(Program program) {
  hoist(program.body, program);
  return program;
}

}  // namespace proa::program
