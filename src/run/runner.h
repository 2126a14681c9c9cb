// Runs a program: straight-line plans, with the control flow between them.
#pragma once

#include <memory>

#include "compile/plan.h"
#include "program/program.h"
#include "run/lock.h"
#include "run/packed.h"

namespace proa {

/// One plan, as it has just run.
struct PlanReport {
  /// The origins of the plan's steps and the graph's values are places in this block.
  const program::Block& block;
  /// The instructions that the plan stands for.
  size_t begin, end;
  /// As it was planned.
  const Graph& graph;
  /// Each shape subgraph: the place of its last instruction, and what it collapsed into.
  const std::vector<std::pair<int, Dims>>& generated_shapes;
  /// What each symbol stands for: an axis of an input, or an expression of other symbols.
  std::vector<std::string> symbol_meanings;
  const Plan& plan;
  const Ints& symbols;
  int64_t arena_bytes;
  /// For each step, with those of a nested plan in place of the step that holds it.
  std::vector<double> seconds;
};

/// It keeps the plans, the code and the packed weights. Any number of threads may run it at once,
/// and none needs the runtime's lock.
class Runner {
 public:
  /// `parameters` has the value of each of the program's. They are folded into the plans, and
  /// nothing else should keep their buffers, which are the host's, and are freed once packed.
  /// If it `allows_bfloat16`, a CPU multiplies in that where it is faster than float32.
  Runner(program::Program program, std::vector<Packed> parameters, Device& device = cpu_device(),
         bool allows_bfloat16 = false);
  ~Runner();

  const program::Program& program() const;

  /// The inputs may be on any device. The outputs are on the runner's, and row-major.
  /// An error starts with the label of the instruction that raised it.
  /// A long loop calls `poll` now and then, between turns, and ends if it throws.
  std::vector<Packed> run(std::vector<Packed> inputs,
                          const std::function<void(const PlanReport&)>& observer = {},
                          const std::function<void()>& poll = poll_host) const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Gives back the memory that recent runs have not needed. It is quick, and keeps all plans.
void shrink_idle_memory();

}  // namespace proa
