// Plans, compiled for a device and run.
#pragma once

#include <atomic>

#include "device/device.h"
#include "run/buffer.h"

namespace proa {

/// A plan with its kernels, for all sizes.
class Executable {
 public:
  /// `weights` has one for each input that a call takes as its weight.
  Executable(Plan plan, Device& device, std::vector<std::shared_ptr<Weight>> weights = {});

  const Plan& plan() const { return plan_; }
  Device& device() const { return device_; }
  /// Whether some size is known only once kernels have run.
  bool has_data_sizes() const { return has_data_sizes_; }
  /// Whether a kernel reads the input where the caller has it.
  bool reads(int input) const { return inputs_read_[input]; }

  /// How many steps there are, with those of a nested plan in place of the step that holds it.
  size_t leaf_count() const { return first_leaves_.back(); }

  /// Does on all threads what the first binding would do on one: compiling and packing weights.
  void prepare(const Ints& symbols) const;

 private:
  friend class BoundExecutable;

  /// The intermediate buffers that a step is the first or the last to use, and the outputs that it
  /// is the first to write.
  struct Lifetimes {
    std::vector<int> born, dead, outputs;
  };

  Plan plan_;
  Device& device_;
  std::vector<std::shared_ptr<Weight>> weights_;
  /// Null for a step that the host carries out.
  std::vector<std::unique_ptr<Kernel>> kernels_;
  std::vector<Lifetimes> lifetimes_;
  std::vector<bool> inputs_read_;
  /// For each step, and for the end.
  std::vector<size_t> first_leaves_{0};
  bool has_data_sizes_ = false;
};

/// An executable with its sizes filled in, ready to run again and again, from any thread.
class BoundExecutable {
 public:
  /// Raises a ValueError if a size overflows.
  BoundExecutable(std::shared_ptr<const Executable> executable, Ints symbols,
                  bool is_nested = false);
  ~BoundExecutable();

  /// `inputs` holds the address of each input's first element; any, for one that is not read.
  /// Each output that is not written over an input gets its new buffer in `outputs`.
  /// With data sizes, `symbols` receives the value of every symbol, for Plan::outputs.
  /// `seconds`, if given, has the time of each leaf added to it: in a band, this thread's part.
  void run(std::span<std::byte* const> inputs, std::span<Buffer> outputs, Ints* symbols = nullptr,
           double* seconds = nullptr) const;

  /// For the body of a nested step. `addresses` has room for all buffers, and holds the inputs'.
  void run_in(std::byte* arena, std::byte** addresses) const {
    run_stage(first_, arena, addresses);
  }

  const Executable& executable() const { return *executable_; }
  const Ints& symbols() const { return symbols_; }
  /// These three count up to the first size that is read from data.
  int64_t arena_bytes() const { return first_.arena_bytes; }
  /// The arena's bytes, and the most that the arenas of nested plans take at one time.
  int64_t working_bytes() const { return first_.arena_bytes + first_.scratch_bytes; }
  /// A rough count of the operations on single elements.
  int64_t work() const { return work_; }
  /// See Launch.
  bool only_queues() const;
  /// For what a run reads besides its arrays: see run/footprints.h.
  void leave_footprints() const;

 private:
  /// A run of steps whose sizes are all known as it starts. Their intermediates share one arena.
  struct Stage {
    struct Placed {
      int buffer;
      int64_t bytes_or_offset;
    };
    size_t begin = 0, end = 0;
    std::vector<Placed> outputs, intermediates;
    int64_t arena_bytes = 0, scratch_bytes = 0, kernel_count = 0;
    /// For each step. Null if there is nothing to do.
    std::vector<std::unique_ptr<Launch>> launches;
  };

  Stage bind_stage(size_t begin, const Ints& symbols) const;
  /// The same, or the one from the last run, if the data gave that the same sizes.
  std::shared_ptr<const Stage> later_stage(size_t begin, const Ints& symbols) const;
  void run_stage(const Stage& stage, std::byte* arena, std::byte** addresses) const;
  /// Puts one launch in the place of each long run of those that an accelerator can replay.
  void join_launches();

  std::shared_ptr<const Executable> executable_;
  Ints symbols_;
  /// The later ones are bound as they run.
  Stage first_;
  /// By the step that each begins with.
  mutable std::vector<std::atomic<std::shared_ptr<const std::pair<Ints, Stage>>>> last_stages_;
  int64_t work_ = 0;
};

/// How many kernels this thread has run, for tests that count them. Each of a nested plan's counts
/// once.
int64_t steps_run();

}  // namespace proa
