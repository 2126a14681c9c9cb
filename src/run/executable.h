// Plans, compiled for a device and run.
#pragma once

#include "device/device.h"
#include "run/buffer.h"

namespace proa {

/// A plan with its kernels, for all sizes.
class Executable {
 public:
  Executable(Plan plan, Device& device);

  const Plan& plan() const { return plan_; }
  /// Whether some size is known only once kernels have run.
  bool has_data_sizes() const { return has_data_sizes_; }

 private:
  friend class BoundExecutable;

  /// The buffers that a step is the first or the last to use.
  struct Lifetimes {
    std::vector<int> born, dead;
  };

  Plan plan_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
  std::vector<Lifetimes> lifetimes_;
  bool has_data_sizes_ = false;
};

/// An executable with its sizes filled in, ready to run again and again, from any thread.
class BoundExecutable {
 public:
  /// Raises a ValueError if a size overflows.
  BoundExecutable(std::shared_ptr<const Executable> executable, Ints symbols);
  ~BoundExecutable();

  /// `inputs` holds the address of each input's first element; any, for one that is not read.
  /// Each output that is not written over an input gets its new buffer in `outputs`.
  /// With data sizes, `symbols` receives the value of every symbol, for Plan::outputs.
  void run(std::span<std::byte* const> inputs, std::span<Buffer> outputs,
           Ints* symbols = nullptr) const;

  const Executable& executable() const { return *executable_; }
  /// A rough count of the operations on single elements.
  int64_t work() const { return work_; }

 private:
  struct BoundStep;
  BoundStep bind_step(size_t index, const Ints& symbols) const;

  std::shared_ptr<const Executable> executable_;
  Ints symbols_;
  /// Up to the first that reads a size from data; the rest are bound as they run.
  std::vector<BoundStep> steps_;
  int64_t work_ = 0;
};

/// How many steps this thread has run, for tests that count kernels.
int64_t steps_run();

}  // namespace proa
