// The facts that `proa inspect` and `proa bench` print.
#pragma once

#include "model/report_machine.h"
#include "run/runner.h"

namespace proa::model {

/// The figures are totals for one run of the model, in which a plan may run many times.
struct StepFacts {
  std::string kind;
  /// The other steps only check values, or move sizes between symbols and tensors.
  bool is_kernel = true;
  /// What it reads and writes: in symbols, and at the sizes of its first run.
  std::string shapes, sizes;
  /// The labels of the instructions that it computes.
  std::vector<std::string> ops;
  /// The earlier steps whose results it reads.
  Ints sources;
  /// Over how many runs, turns and blocks the bytes are spread: a cache need hold only one part.
  double passes = 0;
  /// A convolution's are those of the direct algorithm. Winograd's needs as few as `least_flops`.
  double flops = 0, least_flops = 0;
  /// Each element that it reads or writes counts once.
  double bytes = 0;
  /// Both are set by `time_steps`.
  double seconds = 0;
  Limit limit;
};

struct PlanFacts {
  struct Symbol {
    std::string name, meaning;
    int64_t value;
  };
  struct GeneratedShape {
    std::string op, sizes;
  };

  const Plan* identity;
  int64_t instructions;
  int64_t runs = 0;
  int64_t arena_bytes = 0;
  std::vector<Symbol> symbols;
  std::vector<GeneratedShape> generated_shapes;
  std::vector<StepFacts> steps;
};

/// The label of each op that the model's file holds, in all blocks.
std::vector<std::string> op_labels(const program::Program& program);

struct RunFacts {
  /// In the order in which they first ran.
  std::vector<PlanFacts> plans;
  std::vector<Ints> output_shapes;
  /// Of the first run, which plans and compiles, and of each that `time_steps` made.
  double first_seconds = 0;
  std::vector<double> seconds;
};

RunFacts describe_run(const Runner& runner, const std::vector<Packed>& inputs);

/// For about `seconds`, alternates plain runs with runs that time each step in its place. A step
/// is given its least time.
void time_steps(const Runner& runner, const std::vector<Packed>& inputs, double seconds,
                const Machine& machine, RunFacts& facts);

}  // namespace proa::model
