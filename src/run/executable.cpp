#include "run/executable.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "core/short_array.h"
#include "device/cpu/threads.h"
#include "run/arena.h"
#include "run/derived_weight.h"
#include "run/footprints.h"
#include "run/host_steps.h"
#include "run/nested.h"
#include "run/recording.h"

namespace proa {
namespace {

constexpr int64_t kDoubtfulBytes = int64_t{1} << 30;
/// One op's few kernels are mostly in the cache, and do not repay waking the threads.
constexpr size_t kStepsWorthThreads = 8;
/// Fewer are launched as soon as their recording would be.
constexpr size_t kKernelsWorthReplaying = 4;

thread_local int64_t steps_so_far = 0;
/// Where this thread adds up the times of the steps that it runs, if it does.
thread_local double* timings = nullptr;

class TimingScope {
 public:
  explicit TimingScope(double* seconds) : outer_(std::exchange(timings, seconds)) {}
  ~TimingScope() { timings = outer_; }
  TimingScope(const TimingScope&) = delete;
  TimingScope& operator=(const TimingScope&) = delete;

 private:
  double* outer_;
};

std::set<int> buffers_of(const Step& step) {
  if (const auto* nest = std::get_if<LoopNest>(&step)) {
    return {nest->buffers.begin(), nest->buffers.end()};
  }
  std::set<int> buffers;
  if (const auto* nested = std::get_if<Nested>(&step)) {
    for (const Nested::Link& link : nested->links) {
      if (link.repacked_bytes > 0) buffers.insert(link.buffer);
    }
    for (const Step& inner : nested->body->steps) {
      for (const int buffer : buffers_of(inner)) {
        if (buffer < std::ssize(nested->links)) buffers.insert(nested->links[buffer].buffer);
      }
    }
    return buffers;
  }
  const auto& call = std::get<Call>(step);
  for (size_t index = 0; index < call.operands.size(); ++index) {
    if (index != 1 || !call.has_weight) buffers.insert(call.operands[index].buffer);
  }
  for (const View& operand : call.epilogue_operands) buffers.insert(operand.buffer);
  if (call.result) buffers.insert(call.result->buffer);
  return buffers;
}

/// The step's room, or -1 if its launch uses none.
int room_of(const Step& step, const Launch& launch) {
  if (const auto* nested = std::get_if<Nested>(&step)) return nested->room;
  return launch.room_bytes() > 0 ? std::get<Call>(step).room : -1;
}

void for_each_step(size_t count, const std::function<void(int64_t)>& visit) {
  if (count >= kStepsWorthThreads) return cpu::parallel_for(static_cast<int64_t>(count), visit);
  for (size_t index = 0; index < count; ++index) visit(static_cast<int64_t>(index));
}

}  // namespace

Executable::Executable(Plan plan, Device& device, std::vector<std::shared_ptr<Weight>> weights)
    : plan_(std::move(plan)),
      device_(device),
      weights_(std::move(weights)),
      kernels_(plan_.steps.size()),
      lifetimes_(plan_.steps.size() + 1),
      has_data_sizes_(std::ranges::any_of(plan_.steps, size_read_by)) {
  for_each_step(plan_.steps.size(), [&](int64_t index) {
    const Step& step = plan_.steps[index];
    if (const auto* nest = std::get_if<LoopNest>(&step)) {
      kernels_[index] = device.compile(*nest);
    } else if (const auto* nested = std::get_if<Nested>(&step)) {
      kernels_[index] = std::make_unique<NestedKernel>(*nested, device, weights_);
    } else if (!is_host_step(step)) {
      const Call& call = std::get<Call>(step);
      Weight* weight = call.has_weight ? weights_.at(call.operands[1].buffer).get() : nullptr;
      kernels_[index] =
          call.recipe ? compile_with_recipe(call, *weight, device) : device.compile(call, weight);
    }
  });

  for (const auto& kernel : kernels_) {
    const auto* nested = dynamic_cast<const NestedKernel*>(kernel.get());
    first_leaves_.push_back(leaf_count() + (nested ? nested->body().leaf_count() : 1));
  }

  const auto input_count = static_cast<int>(plan_.better_orders.size());
  std::vector<int> first(plan_.buffer_bytes.size(), -1);
  std::vector<int> last = first;
  for (int index = 0; index < std::ssize(plan_.steps); ++index) {
    for (const int buffer : buffers_of(plan_.steps[index])) {
      if (first[buffer] < 0) first[buffer] = index;
      last[buffer] = index;
    }
  }
  for (int input = 0; input < input_count; ++input) inputs_read_.push_back(first[input] >= 0);
  // An empty output, which no step touches, is made after them.
  for (const View& output : plan_.outputs) {
    if (output.buffer < input_count) continue;
    const int born = std::exchange(first[output.buffer], -1);
    (born < 0 ? lifetimes_.back() : lifetimes_[born]).outputs.push_back(output.buffer);
  }
  for (int buffer = input_count; buffer < std::ssize(first); ++buffer) {
    if (first[buffer] < 0) continue;
    lifetimes_[first[buffer]].born.push_back(buffer);
    lifetimes_[last[buffer]].dead.push_back(buffer);
  }
}

void Executable::prepare(const Ints& symbols) const {
  const size_t known = std::ranges::find_if(plan_.steps, size_read_by) - plan_.steps.begin();
  for (const Dim& bytes : plan_.buffer_bytes) {
    if (bytes.evaluate(symbols) >= kDoubtfulBytes) return;
  }
  for_each_step(known, [&](int64_t index) {
    if (const auto* nested = dynamic_cast<const NestedKernel*>(kernels_[index].get())) {
      nested->prepare(symbols);
    } else if (kernels_[index]) {
      kernels_[index]->bind(symbols);
    }
  });
}

BoundExecutable::BoundExecutable(std::shared_ptr<const Executable> executable, Ints symbols,
                                 bool is_nested)
    : executable_(std::move(executable)),
      symbols_(std::move(symbols)),
      first_(bind_stage(0, symbols_)),
      last_stages_(executable_->has_data_sizes_ ? executable_->plan_.steps.size() + 1 : 0) {
  for (const auto& launch : first_.launches) work_ += launch ? launch->work() : 0;
  if (!is_nested) join_launches();
}

bool BoundExecutable::only_queues() const {
  return std::ranges::all_of(first_.launches,
                             [](const auto& launch) { return !launch || launch->only_queues(); });
}

void BoundExecutable::leave_footprints() const {
  // About as large as a product's is.
  constexpr size_t kLaunchBytes = 1280;
  Footprints::leave(this);
  Footprints::leave(executable_.get());
  Footprints::leave(executable_->plan_.outputs.data(), 1);
  Footprints::leave(first_.outputs.data());
  Footprints::leave(first_.launches.data());
  for (const auto& launch : first_.launches) Footprints::leave(launch.get(), kLaunchBytes);
}

void BoundExecutable::join_launches() {
  const Executable& whole = *executable_;
  const Accelerator* accelerator = Accelerator::of(whole.device_);
  if (!accelerator || !accelerator->plugin().replay) return;
  auto& launches = first_.launches;
  for (size_t begin = 0, end = 0; begin < launches.size(); begin = ++end) {
    std::set<int> buffers;
    size_t kernels = 0;
    for (; end < launches.size() && (!launches[end] || launches[end]->only_queues()); ++end) {
      if (!launches[end]) continue;
      const Step& step = whole.plan_.steps[end];
      buffers.merge(buffers_of(step));
      if (const int room = room_of(step, *launches[end]); room >= 0) buffers.insert(room);
      kernels += std::holds_alternative<Nested>(step) ? kKernelsWorthReplaying : 1;
    }
    if (kernels < kKernelsWorthReplaying) continue;
    const std::map<int, int64_t>& numbers = whole.plan_.numbers;
    std::vector<UsedBuffer> used;
    for (const int buffer : buffers)
      used.push_back({buffer, numbers.contains(buffer) ? numbers.at(buffer) : 0});
    std::vector<std::unique_ptr<Launch>> joined;
    for (auto& launch : std::span(launches).subspan(begin, end - begin)) {
      if (launch) joined.push_back(std::move(launch));
    }
    launches[begin] = replayed(*accelerator, std::move(joined), std::move(used));
  }
}

BoundExecutable::~BoundExecutable() = default;

BoundExecutable::Stage BoundExecutable::bind_stage(size_t begin, const Ints& symbols) const {
  const Executable& whole = *executable_;
  const std::vector<Step>& steps = whole.plan_.steps;
  const auto bytes_of = [&](int buffer) {
    const int64_t bytes = whole.plan_.buffer_bytes[buffer].evaluate(symbols);
    // Binding can take time in proportion to the result, so one that cannot exist fails first.
    if (bytes >= kDoubtfulBytes) Buffer::allocate(whole.device_, bytes);
    return bytes;
  };
  Stage stage{begin, begin};
  ArenaLayout arena;
  std::vector<int> slots(whole.plan_.buffer_bytes.size(), -1);
  for (bool reads_size = false; !reads_size && stage.end <= steps.size(); ++stage.end) {
    const Executable::Lifetimes& lifetimes = whole.lifetimes_[stage.end];
    for (const int buffer : lifetimes.outputs) stage.outputs.push_back({buffer, bytes_of(buffer)});
    for (const int buffer : lifetimes.born) {
      const int64_t bytes = bytes_of(buffer);
      slots[buffer] = arena.take(bytes);
      stage.intermediates.push_back({buffer, bytes});
    }
    if (stage.end == steps.size()) continue;
    const Kernel* kernel = whole.kernels_[stage.end].get();
    stage.launches.push_back(
        kernel ? kernel->bind(symbols)
               : bind_host_step(std::get<Call>(steps[stage.end]), symbols, whole.device_));
    if (const Launch* launch = stage.launches.back().get(); kernel && launch) {
      stage.kernel_count += whole.first_leaves_[stage.end + 1] - whole.first_leaves_[stage.end];
      if (const int room = room_of(steps[stage.end], *launch); room >= 0) {
        arena.release(slots[room] = arena.take(launch->room_bytes()));
        stage.intermediates.push_back({room, launch->room_bytes()});
      }
      stage.scratch_bytes = std::max(stage.scratch_bytes, scratch_bytes_of(*launch));
    }
    for (const int buffer : lifetimes.dead) {
      // One that an earlier stage made is in that stage's arena.
      if (slots[buffer] >= 0) arena.release(slots[buffer]);
    }
    reads_size = size_read_by(steps[stage.end]) != nullptr;
  }
  stage.arena_bytes = arena.close();
  for (auto& [buffer, bytes] : stage.intermediates) bytes = arena.offset(slots[buffer], bytes);
  return stage;
}

std::shared_ptr<const BoundExecutable::Stage> BoundExecutable::later_stage(
    size_t begin, const Ints& symbols) const {
  auto last = last_stages_[begin].load();
  if (!last || last->first != symbols) {
    last = std::make_shared<const std::pair<Ints, Stage>>(symbols, bind_stage(begin, symbols));
    last_stages_[begin] = last;
  }
  return {last, &last->second};
}

void BoundExecutable::run(std::span<std::byte* const> inputs, std::span<Buffer> outputs,
                          Ints* symbols, double* seconds) const {
  const Plan& plan = executable_->plan_;
  Device& device = executable_->device_;
  ShortArray<std::byte*> address_room(plan.buffer_bytes.size());
  std::byte** addresses = address_room.data();
  std::ranges::copy(inputs, addresses);

  const TimingScope timing(seconds);
  // Returns the arena.
  const auto allocate_and_run = [&](const Stage& stage) {
    for (const auto& [buffer, bytes] : stage.outputs) {
      Buffer& output =
          outputs[std::ranges::find(plan.outputs, buffer, &View::buffer) - plan.outputs.begin()];
      output = Buffer::allocate(device, bytes);
      addresses[buffer] = output.data();
    }
    Buffer arena =
        stage.intermediates.empty() ? Buffer() : Buffer::allocate(device, stage.arena_bytes, true);
    run_stage(stage, arena ? arena.data() : nullptr, addresses);
    steps_so_far += stage.kernel_count;
    return arena;
  };
  const Buffer first_arena = allocate_and_run(first_);
  if (!executable_->has_data_sizes_) return;

  Ints known = symbols_;
  std::vector<Buffer> arenas;
  for (size_t end = first_.end; end <= plan.steps.size();) {
    const Step& read = plan.steps[end - 1];
    const View& count = std::get<Call>(read).operands[0];
    known[size_read_by(read)->size.as_symbol().value()] =
        read_element(device, DType::Int64,
                     proa::bind(count, std::span<const int64_t>(known)).data(addresses))
            .integer();
    const std::shared_ptr<const Stage> stage = later_stage(end, known);
    arenas.push_back(allocate_and_run(*stage));
    end = stage->end;
  }
  if (symbols) *symbols = std::move(known);
}

void BoundExecutable::run_stage(const Stage& stage, std::byte* arena, std::byte** addresses) const {
  for (const auto& [buffer, offset] : stage.intermediates) addresses[buffer] = arena + offset;
  double* const seconds = timings;
  for (size_t step = stage.begin; const auto& launch : stage.launches) {
    if (launch && seconds) {
      double* const own = seconds + executable_->first_leaves_[step];
      const TimingScope timing(own);
      const auto start = std::chrono::steady_clock::now();
      launch->run(addresses);
      if (!std::holds_alternative<Nested>(executable_->plan_.steps[step])) {
        *own += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      }
    } else if (launch) {
      launch->run(addresses);
    }
    ++step;
  }
}

int64_t steps_run() { return steps_so_far; }

}  // namespace proa
