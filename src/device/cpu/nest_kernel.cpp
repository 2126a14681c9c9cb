#include "device/cpu/nest_kernel.h"

#include <algorithm>

#include "core/rounding.h"
#include "core/short_array.h"
#include "device/cpu/jit.h"
#include "device/cpu/nest_emitter.h"
#include "device/cpu/target.h"
#include "device/cpu/threads.h"

namespace proa::cpu {
namespace {

/// The least work, in LoopNest's units, that repays handing a task to another core.
constexpr int64_t kTaskWork = 32768;
/// Spare tasks let the other threads make up for one that starts late.
constexpr int64_t kTasksPerThread = 4;

class NestLaunch final : public Launch {
 public:
  struct Slot {
    int buffer;
    int64_t offset;
  };

  NestLaunch(Code code, std::vector<Slot> slots, std::vector<Ints> tasks, int64_t work)
      : code_(std::move(code)), slots_(std::move(slots)), tasks_(std::move(tasks)), work_(work) {}

  void run(std::byte* const* buffers) const override {
    ShortArray<std::byte*> room(slots_.size());
    std::byte** pointers = room.data();
    std::ranges::transform(slots_, pointers,
                           [&](const Slot& slot) { return buffers[slot.buffer] + slot.offset; });
    parallel_for(std::ssize(tasks_),
                 [&](int64_t task) { code_.entry(pointers, tasks_[task].data()); });
  }
  int64_t work() const override { return work_; }

 private:
  Code code_;
  std::vector<Slot> slots_;
  /// The integer arguments of each.
  std::vector<Ints> tasks_;
  int64_t work_;
};

/// Cuts each task's range of `loop` into at most `parts`, at multiples of `granule`.
std::vector<Ints> split(const std::vector<Ints>& tasks, int loop, int64_t granule, int64_t parts) {
  const int64_t extent = tasks[0][NestArguments::end(loop)];
  const int64_t granules = divide_up(extent, granule);
  parts = std::min(parts, granules);
  std::vector<Ints> smaller;
  for (const Ints& task : tasks) {
    for (int64_t part = 0; part < parts; ++part) {
      Ints& piece = smaller.emplace_back(task);
      piece[NestArguments::begin(loop)] = granules * part / parts * granule;
      piece[NestArguments::end(loop)] = std::min(granules * (part + 1) / parts * granule, extent);
    }
  }
  return smaller;
}

class NestKernel final : public Kernel {
 public:
  explicit NestKernel(const LoopNest& nest) : nest_(nest) {
    const NestSchedule schedule(nest);
    code_ = code_for(to_text(nest), [&] { emit_nest(schedule); });
    bool is_in_turn = false;
    for (const int loop : schedule.order) {
      splits_.push_back({loop, schedule.granule(loop), is_in_turn});
      is_in_turn |= nest.loops[loop].ordered;
    }
  }

  std::unique_ptr<Launch> bind(std::span<const int64_t> symbols) const override {
    const Ints extents = evaluate(nest_.parallel_extents, symbols);
    if (std::ranges::any_of(extents, [](int64_t extent) { return extent <= 0; })) return nullptr;
    Ints whole(NestArguments::first_parameter(nest_.depth));
    const bool fits_cache = nest_.bytes_stored.evaluate(symbols) <= target().l3_bytes;
    whole[NestArguments::kMustCache] = fits_cache ? 1 : 0;
    for (int loop = 0; loop < nest_.depth; ++loop) whole[NestArguments::end(loop)] = extents[loop];
    for (const Dim& parameter : nest_.parameters) whole.push_back(parameter.evaluate(symbols));

    const int64_t work = nest_.work.evaluate(symbols);
    const int64_t threads = thread_count();
    int64_t wanted = threads == 1 ? 1 : std::min(work / kTaskWork, kTasksPerThread * threads);
    if (wanted > threads) wanted -= wanted % threads;
    std::vector<Ints> tasks{std::move(whole)};
    for (const auto& [loop, granule, is_in_turn] : splits_) {
      if (is_in_turn) wanted = std::min(wanted, threads);
      const int64_t count = std::ssize(tasks);
      if (count < wanted) tasks = split(tasks, loop, granule, divide_up(wanted, count));
    }

    std::vector<NestLaunch::Slot> slots;
    for (size_t slot = 0; slot < nest_.buffers.size(); ++slot) {
      slots.push_back({nest_.buffers[slot], nest_.offsets[slot].evaluate(symbols)});
    }
    return std::make_unique<NestLaunch>(code_, std::move(slots), std::move(tasks), work);
  }

 private:
  struct Split {
    int loop;
    int64_t granule;
    /// Whether it is inside an ordered loop, which each part goes through again.
    bool is_in_turn;
  };

  const LoopNest& nest_;
  Code code_;
  /// Outermost first.
  std::vector<Split> splits_;
};

}  // namespace

std::unique_ptr<Kernel> compile_nest(const LoopNest& nest) {
  return std::make_unique<NestKernel>(nest);
}

}  // namespace proa::cpu
