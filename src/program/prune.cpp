#include "program/prune.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace proa::program {
namespace {

bool writes_in_place(const Apply& apply) {
  for (size_t index = 0; index < apply.arguments.size(); ++index) {
    if (apply.op->parameters[index].updated && apply.arguments[index].content.index() > 0)
      return true;
  }
  return apply.in_place;
}

class Pruner {
 public:
  Pruner(const Program& program, bool effects)
      : needed(program.variable_count), given_(program.variable_count), effects_(effects) {
    for (const Port& port : program.inputs) given_[static_cast<size_t>(port.variable)] = true;
    for (const Port& port : program.outputs) needed[static_cast<size_t>(port.variable)] = true;
  }

  /// Returns whether it keeps any instruction of the block.
  bool mark(const Block& block) {
    bool keeps_any = false;
    for (const Instruction& instruction : std::views::reverse(block)) {
      if (!is_wanted(instruction)) continue;
      keeps_any = true;
      kept.insert(&instruction);
      for_each_own_variable(instruction, [&](Variable variable, bool assigned) {
        if (!assigned) needed[static_cast<size_t>(variable)] = true;
      });
    }
    return keeps_any;
  }

  void sweep(Block& block) const {
    Block left;
    for (Instruction& instruction : block) {
      if (!kept.contains(&instruction)) continue;
      for (Block* inner : blocks_of(instruction)) sweep(*inner);
      left.push_back(std::move(instruction));
    }
    block = std::move(left);
  }

  std::vector<bool> needed;
  std::unordered_set<const Instruction*> kept;

 private:
  bool is_wanted(const Instruction& instruction) {
    const auto* apply = std::get_if<Apply>(&instruction.action);
    const auto* call = std::get_if<HostCall>(&instruction.action);
    const bool writes = apply && writes_in_place(*apply);
    const bool hands_back = call && call->results == call->operands;
    if (call && (call->results.empty() || (hands_back && !effects_))) return effects_;
    bool wanted = writes && effects_;
    for_each_own_variable(instruction, [&](Variable variable, bool assigned) {
      const auto index = static_cast<size_t>(variable);
      wanted |= assigned && needed[index] && (!given_[index] || writes || hands_back);
    });
    for (const Block* inner : blocks_of(instruction)) wanted |= mark(*inner);
    return wanted;
  }

  std::vector<bool> given_;
  bool effects_;
};

}  // namespace

std::vector<bool> prune(Program& program, bool effects) {
  Pruner pruner(program, effects);
  // A loop's body may need what only its later instructions assign.
  for (size_t before = SIZE_MAX; before != pruner.kept.size(); pruner.mark(program.body)) {
    before = pruner.kept.size();
  }
  pruner.sweep(program.body);
  return std::move(pruner.needed);
}

}  // namespace proa::program
