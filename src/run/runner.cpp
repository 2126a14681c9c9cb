#include "run/runner.h"

#include <malloc.h>

#include <algorithm>
#include <chrono>

#include "device/kernel_cache.h"
#include "program/hoisting.h"
#include "run/frame.h"
#include "run/generator.h"
#include "run/segment_plan.h"

namespace proa {
namespace {

using program::Block;
using program::Instruction;
using program::Variable;
using Observer = std::function<void(const PlanReport&)>;
using Plans = std::vector<std::shared_ptr<const SegmentPlan>>;

/// For one place in a program. The oldest gives way.
constexpr size_t kMostPlans = 32;
/// A tensor that a loop carries may grow at each turn. One this small is more likely a shape.
constexpr int64_t kMostShapeElements = 8;
constexpr std::chrono::milliseconds kBetweenPolls{50};

struct Watchers {
  void end_turn() {
    const auto now = std::chrono::steady_clock::now();
    if (now - polled < kBetweenPolls) return;
    polled = now;
    poll();
  }

  const Observer& observer;
  const std::function<void()>& poll;
  std::chrono::steady_clock::time_point polled = std::chrono::steady_clock::now();
};

}  // namespace

class Runner::State {
 public:
  State(program::Program given, std::vector<Packed> parameters, Device& device,
        bool allows_bfloat16)
      : program(std::move(given)),
        liveness(program),
        device(device),
        initial(program.variable_count),
        constants{device, allows_bfloat16} {
    PROA_INVARIANT(parameters.size() == program.parameters.size(), "a parameter has no value");
    for (size_t index = 0; index < parameters.size(); ++index) {
      Packed& value = parameters[index];
      constants.parameters.push_back(std::make_shared<StoredWeight>(value.buffer, device));
      const bool is_small = value.numel() <= program::kMostHostElements;
      const Held parameter = held(std::move(value));
      parameter->parameter = static_cast<int>(index);
      if (!is_small) parameter->buffer = {}, parameter->elements = nullptr;
      initial.at(static_cast<size_t>(program.parameters[index].variable)) = parameter;
    }
    for (const program::Port& output : program.outputs) outputs.push_back(output.variable);
  }

  void run(const Block& block, Frame& frame, bool in_loop, Watchers& watchers) {
    for (size_t next = 0; next < block.size();) {
      const Instruction& instruction = block[next];
      if (program::is_traceable(instruction)) {
        next = run_segment(block, next, frame, in_loop, watchers.observer);
        continue;
      }
      const auto labelled = [&](const auto& action) {
        try {
          return action();
        } catch (const Error& error) {
          fail(error.kind(), "{}: {}", instruction.label, error.what());
        }
      };
      const auto holds = [&](Variable test) {
        return labelled([&] { return frame.number(test).truth(); });
      };
      if (const auto* branch = std::get_if<program::If>(&instruction.action)) {
        run(holds(branch->condition) ? branch->then : branch->otherwise, frame, in_loop, watchers);
      } else if (const auto* loop = std::get_if<program::While>(&instruction.action)) {
        while (holds(loop->condition)) {
          run(loop->body, frame, true, watchers);
          watchers.end_turn();
        }
      } else {
        labelled([&] { frame.access(std::get<program::ArrayAccess>(instruction.action)); });
      }
      ++next;
    }
  }

  Packed output(const program::Port& port, const Frame& frame) {
    const Holding* tensor = frame.tensor(port.variable, -1);
    require(tensor != nullptr, "the output '{}' is given no tensor", port.name);
    Packed value{tensor->dtype, tensor->shape, tensor->buffer, tensor->order, &device};
    if (tensor->parameter >= 0) {
      value.buffer = constants.parameters[tensor->parameter]->elements();
      value.device = &cpu_device();
    }
    // One that went through control flow may have come in another order.
    return reordered(value.on(device), {});
  }

  const program::Program program;
  const program::Liveness liveness;
  Device& device;
  std::vector<Held> initial;

 private:
  using Fitted = std::pair<std::shared_ptr<const SegmentPlan>, Ints>;

  std::optional<Fitted> find_plan(const Instruction& first, const Frame& frame) {
    std::shared_ptr<const Plans> known;
    {
      const std::lock_guard guard(plans_mutex);
      known = plans[&first];
    }
    for (size_t index = 0; known && index < known->size(); ++index) {
      const auto& plan = (*known)[index];
      if (auto symbols = plan->segment().symbols_for(frame))
        return Fitted{plan, *std::move(symbols)};
    }
    return std::nullopt;
  }

  Fitted plan_for(const Block& block, size_t begin, const Frame& frame) {
    if (auto found = find_plan(block[begin], frame)) return *std::move(found);
    const std::lock_guard planning(planning_mutex);
    if (auto found = find_plan(block[begin], frame)) return *std::move(found);
    program::Segment segment = program::trace_segment(block, begin, liveness, frame);
    std::optional<Ints> symbols = segment.symbols_for(frame);
    if (!symbols)
      PROA_UNREACHABLE("the trace from {} does not fit its own inputs", block[begin].label);
    const int64_t compiled = kernel_counts().compiled;
    const auto plan =
        std::make_shared<const SegmentPlan>(std::move(segment), *symbols, outputs, constants);
    // What LLVM has freed is as much as a small model needs, and the heap would keep it.
    if (kernel_counts().compiled > compiled) malloc_trim(0);

    const std::lock_guard guard(plans_mutex);
    std::shared_ptr<const Plans>& known = plans[&block[begin]];
    Plans more = known ? *known : Plans();
    if (more.size() == kMostPlans) more.erase(more.begin());
    more.push_back(plan);
    known = std::make_shared<const Plans>(std::move(more));
    return {plan, *std::move(symbols)};
  }

  /// Returns the place of the first instruction that it has not run.
  size_t run_segment(const Block& block, size_t begin, Frame& frame, bool in_loop,
                     const Observer& observer) {
    auto [plan, symbols] = plan_for(block, begin, frame);
    const program::Segment& segment = plan->segment();
    const std::shared_ptr<const BoundExecutable> bound = plan->bind(symbols);
    const Plan& steps = bound->executable().plan();

    std::vector<std::byte*> addresses = plan->fixed_addresses();
    auto address = addresses.begin();
    for (const auto& [variable, item, facts] : segment.sources) {
      if (facts.parameter < 0) *address = frame.tensor(variable, item)->buffer.data();
      ++address;
    }
    std::vector<GeneratorState> seeds(segment.draws);
    for (GeneratorState& seed : seeds) {
      seed = draw_seed();
      *address++ = reinterpret_cast<std::byte*>(&seed.key);
      *address++ = reinterpret_cast<std::byte*>(&seed.calls);
    }
    std::vector<Buffer> buffers(segment.results.size());
    std::vector<double> seconds(observer ? bound->executable().leaf_count() : 0);
    bound->run(addresses, buffers, &symbols, observer ? seconds.data() : nullptr);
    if (observer) {
      observer({block, begin, segment.end, plan->graph(), segment.generated_shapes,
                segment.sizes.meanings(names_of(segment)), steps, symbols, bound->working_bytes(),
                seconds});
    }

    frame.assign(segment.copies);
    for (size_t index = 0; index < buffers.size(); ++index) {
      const View& view = steps.outputs[index];
      Packed result{view.dtype, evaluate(view.shape, symbols), std::move(buffers[index]),
                    plan->output_orders()[index], &device};
      Ints expected;
      if (!in_loop || result.numel() <= kMostShapeElements) {
        for (const Dim& size : view.shape) expected.push_back(size.constant().value_or(-1));
      }
      frame.set(segment.results[index], held(std::move(result), std::move(expected)));
    }
    for (const auto& [variable, item, facts] : segment.sources) {
      if (facts.parameter < 0 && !liveness.is_needed_after(variable, block[segment.end - 1])) {
        frame.set(variable, nullptr);
      }
    }
    return segment.end;
  }

  std::vector<std::string> names_of(const program::Segment& segment) const {
    std::vector<std::string> names;
    for (const auto& source : segment.sources) {
      const auto port =
          std::ranges::find(program.inputs, source.variable, &program::Port::variable);
      names.push_back(port == program.inputs.end() ? to_text(source.variable) : port->name);
    }
    return names;
  }

  program::Variables outputs;
  /// One thread plans at a time, and it alone changes the constants.
  std::mutex planning_mutex;
  Constants constants;
  std::mutex plans_mutex;
  std::unordered_map<const Instruction*, std::shared_ptr<const Plans>> plans;
};

Runner::Runner(program::Program program, std::vector<Packed> parameters, Device& device,
               bool allows_bfloat16)
    : state_(std::make_unique<State>(hoist_invariant_products(std::move(program)),
                                     std::move(parameters), device, allows_bfloat16)) {}

Runner::~Runner() = default;

const program::Program& Runner::program() const { return state_->program; }

std::vector<Packed> Runner::run(std::vector<Packed> inputs, const Observer& observer,
                                const std::function<void()>& poll) const {
  const program::Program& program = state_->program;
  require(inputs.size() == program.inputs.size(), "the program takes {} inputs, got {}",
          program.inputs.size(), inputs.size());
  Frame frame(state_->initial, state_->device);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const program::Port& port = program.inputs[index];
    frame.set(port.variable, held(std::exchange(inputs[index], {}).on(state_->device),
                                  port.shape.value_or(Ints())));
  }
  Watchers watchers{observer, poll};
  state_->run(program.body, frame, false, watchers);
  std::vector<Packed> outputs;
  for (const program::Port& port : program.outputs) outputs.push_back(state_->output(port, frame));
  return outputs;
}

void shrink_idle_memory() { trim_pool(); }

}  // namespace proa
