#include "program/liveness.h"

#include <algorithm>
#include <climits>
#include <ranges>

namespace proa::program {
namespace {

bool draws_numbers(const ops::Op& op) {
  return std::ranges::count(op.parameters, ops::ParameterKind::Seed, &ops::ParameterType::kind) > 0;
}

}  // namespace

Liveness::Liveness(const Program& program) : facts_(program.variable_count) {
  for (const auto* ports : {&program.inputs, &program.parameters}) {
    for (const Port& port : *ports) ++facts(port.variable).assignments;
  }
  walk(program.body);
  position_ = INT_MAX;
  for (const Port& port : program.outputs) read(port.variable, true);
  for (Facts& each : facts_) {
    if (each.assignments > 1 || each.is_read_by_executor) each.maker = nullptr;
  }
}

bool Liveness::is_needed_after(Variable variable, const Instruction& instruction) const {
  return facts(variable).last_read > ends_.at(&instruction);
}

bool Liveness::is_deferred(const Instruction& instruction) const {
  const auto* apply = std::get_if<Apply>(&instruction.action);
  return apply && apply->results.size() == 1 && apply->results[0] != kUnused &&
         maker(apply->results[0]) == &instruction;
}

void Liveness::read(Variable variable, bool by_executor) {
  Facts& known = facts(variable);
  known.last_read = position_;
  known.is_read_by_executor |= by_executor;
  const auto outermost = std::ranges::find_if(
      loops_, [&](const Loop& loop) { return loop.start > known.assigned_at; });
  if (outermost != loops_.end()) outermost->carried.push_back(variable);
}

void Liveness::walk(const Block& block, const std::optional<Variable>& read_at_end) {
  std::vector<std::pair<Variable, int>> outer_assignments;
  const auto assign = [&](Variable variable) {
    if (variable == kUnused) return;
    ++facts(variable).assignments;
    outer_assignments.emplace_back(variable, facts(variable).assigned_at);
    facts(variable).assigned_at = position_;
  };
  for (const Instruction& instruction : block) {
    ++position_;
    if (const auto* apply = std::get_if<Apply>(&instruction.action)) {
      bool has_operands = draws_numbers(*apply->op);
      for (size_t index = 0; index < apply->arguments.size(); ++index) {
        for_each_variable(apply->arguments[index], [&](Variable variable) {
          read(variable, false);
          if (apply->op->parameters[index].updated) ++facts(variable).assignments;
          has_operands = true;
        });
      }
      std::ranges::for_each(apply->results, assign);
      if (!has_operands && apply->results.size() == 1 && apply->results[0] != kUnused) {
        facts(apply->results[0]).maker = &instruction;
      }
    } else if (const auto* copies = std::get_if<Assign>(&instruction.action)) {
      for (const Variable variable : copies->from) read(variable, false);
      std::ranges::for_each(copies->to, assign);
    } else if (const auto* access = std::get_if<ArrayAccess>(&instruction.action)) {
      for (const Variable variable : access->operands) read(variable, true);
      assign(access->result);
    } else if (const auto* call = std::get_if<HostCall>(&instruction.action)) {
      for (const Variable variable : call->operands) read(variable, true);
      std::ranges::for_each(call->results, assign);
    } else if (const auto* branch = std::get_if<If>(&instruction.action)) {
      read(branch->condition, true);
      walk(branch->then);
      walk(branch->otherwise);
    } else {
      const auto& loop = std::get<While>(instruction.action);
      read(loop.condition, true);
      loops_.push_back({++position_});
      walk(loop.body, loop.condition);
      for (const Variable variable : loops_.back().carried) facts(variable).last_read = position_;
      loops_.pop_back();
    }
    ends_[&instruction] = position_;
  }
  ++position_;
  if (read_at_end) read(*read_at_end, true);
  for (const auto& [variable, position] : std::views::reverse(outer_assignments)) {
    facts(variable).assigned_at = position;
  }
}

}  // namespace proa::program
