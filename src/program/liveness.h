// How long each of a program's variables is needed.
#pragma once

#include <unordered_map>

#include "program/program.h"

namespace proa::program {

/// It refers to the program, which must outlive it.
class Liveness {
 public:
  explicit Liveness(const Program& program);

  /// Whether anything may read the variable once the instruction, with its blocks, has run.
  bool is_needed_after(Variable variable, const Instruction& instruction) const;
  /// The call that makes the variable from nothing, if only calls and assignments read it. Each
  /// plan then makes it anew, so a constant stays one across control flow.
  const Instruction* maker(Variable variable) const { return facts(variable).maker; }
  /// Whether the instruction is a `maker`, and so need not run where it stands.
  bool is_deferred(const Instruction& instruction) const;

 private:
  struct Facts {
    int last_read = -1;
    int assignments = 0;
    /// Of the latest assignment that has surely run by the instruction in hand.
    int assigned_at = -1;
    bool is_read_by_executor = false;
    const Instruction* maker = nullptr;
  };
  struct Loop {
    int start;
    /// Those that one turn may leave for the next.
    Variables carried;
  };

  Facts& facts(Variable variable) { return facts_.at(static_cast<size_t>(variable)); }
  const Facts& facts(Variable variable) const { return facts_.at(static_cast<size_t>(variable)); }
  void walk(const Block& block, const std::optional<Variable>& read_at_end = {});
  void read(Variable variable, bool by_executor);

  std::vector<Facts> facts_;
  std::unordered_map<const Instruction*, int> ends_;
  std::vector<Loop> loops_;
  int position_ = 0;
};

}  // namespace proa::program
