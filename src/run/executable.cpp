#include "run/executable.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "core/short_array.h"
#include "graph/primitives.h"

namespace proa {
namespace {

constexpr int64_t kDoubtfulBytes = int64_t{1} << 30;

thread_local int64_t steps_so_far = 0;

std::set<int> buffers_of(const Step& step) {
  if (const auto* nest = std::get_if<LoopNest>(&step)) {
    return {nest->buffers.begin(), nest->buffers.end()};
  }
  const auto& call = std::get<Call>(step);
  std::set<int> buffers;
  for (const View& operand : call.operands) buffers.insert(operand.buffer);
  if (call.result) buffers.insert(call.result->buffer);
  return buffers;
}

const ReadSize* size_read_by(const Step& step) {
  const auto* call = std::get_if<Call>(&step);
  return call ? dynamic_cast<const ReadSize*>(call->primitive.get()) : nullptr;
}

/// Raises a Check's error unless its first operand is true.
class CheckLaunch final : public Launch {
 public:
  CheckLaunch(const Check& check, std::vector<BoundView> operands, const Ints& symbols)
      : check_(check), operands_(std::move(operands)), sizes_(evaluate(check.sizes, symbols)) {}

  void run(std::byte* const* buffers) const override {
    if (*operands_[0].data(buffers) != std::byte{0}) return;
    std::string message = check_.after;
    for (const int64_t size : sizes_) message = format(message, size);
    if (operands_.size() > 1) {
      const Scalar witness = Scalar::load(operands_[1].dtype, operands_[1].data(buffers));
      message = check_.before + to_text(witness) + message;
    }
    raise_error(check_.kind, message);
  }
  int64_t work() const override { return 1; }

 private:
  const Check& check_;
  std::vector<BoundView> operands_;
  Ints sizes_;
};

}  // namespace

Executable::Executable(Plan plan, Device& device)
    : plan_(std::move(plan)), lifetimes_(plan_.steps.size() + 1) {
  const auto input_count = static_cast<int>(plan_.better_orders.size());
  std::vector<int> first(plan_.buffer_bytes.size(), -1);
  std::vector<int> last = first;
  for (int index = 0; index < std::ssize(plan_.steps); ++index) {
    const Step& step = plan_.steps[index];
    const auto* nest = std::get_if<LoopNest>(&step);
    const auto* call = std::get_if<Call>(&step);
    kernels_.push_back(nest           ? device.compile(*nest)
                       : call->result ? device.compile(*call, nullptr)
                                      : nullptr);
    has_data_sizes_ = has_data_sizes_ || size_read_by(step) != nullptr;
    for (const int buffer : buffers_of(step)) {
      if (first[buffer] < 0) first[buffer] = index;
      last[buffer] = index;
    }
  }
  // Outputs outlive the steps. An empty one, which no step touches, is made after them.
  for (const View& output : plan_.outputs) {
    if (first[output.buffer] < 0) first[output.buffer] = static_cast<int>(plan_.steps.size());
    last[output.buffer] = -1;
  }
  for (int buffer = input_count; buffer < std::ssize(first); ++buffer) {
    if (first[buffer] >= 0) lifetimes_[first[buffer]].born.push_back(buffer);
    if (last[buffer] >= 0) lifetimes_[last[buffer]].dead.push_back(buffer);
  }
}

struct BoundExecutable::BoundStep {
  struct Birth {
    int buffer;
    int64_t bytes;
  };
  std::vector<Birth> born;
  std::vector<int> dead;
  std::unique_ptr<Launch> launch;
};

BoundExecutable::BoundExecutable(std::shared_ptr<const Executable> executable, Ints symbols)
    : executable_(std::move(executable)), symbols_(std::move(symbols)) {
  const std::vector<Step>& steps = executable_->plan_.steps;
  for (size_t index = 0; index <= steps.size(); ++index) {
    if (index < steps.size() && size_read_by(steps[index])) break;
    BoundStep step = bind_step(index, symbols_);
    if (step.launch) work_ += step.launch->work();
    if (index < steps.size() || !step.born.empty()) steps_.push_back(std::move(step));
  }
}

BoundExecutable::~BoundExecutable() = default;

BoundExecutable::BoundStep BoundExecutable::bind_step(size_t index, const Ints& symbols) const {
  const Executable& whole = *executable_;
  BoundStep bound{.dead = whole.lifetimes_[index].dead};
  for (const int buffer : whole.lifetimes_[index].born) {
    const int64_t bytes = whole.plan_.buffer_bytes[buffer].evaluate(symbols);
    // Binding can take time in proportion to the result, so one that cannot exist fails first.
    if (bytes >= kDoubtfulBytes) Buffer::allocate(bytes);
    bound.born.push_back({buffer, bytes});
  }
  if (index == whole.plan_.steps.size()) return bound;
  const auto* call = std::get_if<Call>(&whole.plan_.steps[index]);
  if (!call || call->result) {
    bound.launch = whole.kernels_[index]->bind(symbols);
    return bound;
  }
  std::vector<BoundView> operands;
  for (const View& operand : call->operands)
    operands.push_back(proa::bind(operand, std::span(symbols)));
  if (const auto* check = dynamic_cast<const Check*>(call->primitive.get())) {
    bound.launch = std::make_unique<CheckLaunch>(*check, std::move(operands), symbols);
  }
  return bound;
}

void BoundExecutable::run(std::span<std::byte* const> inputs, std::span<Buffer> outputs,
                          Ints* symbols) const {
  const Plan& plan = executable_->plan_;
  ShortArray<std::byte*> address_room(plan.buffer_bytes.size());
  ShortArray<Buffer> buffer_room(plan.buffer_bytes.size() - inputs.size());
  std::byte** addresses = address_room.data();
  const auto owner = [&, first = buffer_room.data()](int buffer) -> Buffer& {
    return first[buffer - std::ssize(inputs)];
  };
  std::ranges::copy(inputs, addresses);

  const auto run_step = [&](const BoundStep& step) {
    for (const auto& [buffer, bytes] : step.born) {
      owner(buffer) = Buffer::allocate(bytes);
      addresses[buffer] = owner(buffer).data();
    }
    if (step.launch) {
      step.launch->run(addresses);
      ++steps_so_far;
    }
    for (const int buffer : step.dead) owner(buffer) = {};
  };
  for (const BoundStep& step : steps_) run_step(step);

  if (executable_->has_data_sizes_) {
    Ints known = symbols_;
    for (size_t index = steps_.size(); index <= plan.steps.size(); ++index) {
      const ReadSize* read = index < plan.steps.size() ? size_read_by(plan.steps[index]) : nullptr;
      if (read) {
        const View& count = std::get<Call>(plan.steps[index]).operands[0];
        known[read->size.as_symbol().value()] =
            *proa::bind(count, std::span<const int64_t>(known)).data<int64_t>(addresses);
      }
      run_step(bind_step(index, known));
    }
    if (symbols) *symbols = std::move(known);
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    const int buffer = plan.outputs[index].buffer;
    if (buffer >= std::ssize(inputs)) outputs[index] = std::move(owner(buffer));
  }
}

int64_t steps_run() { return steps_so_far; }

}  // namespace proa
