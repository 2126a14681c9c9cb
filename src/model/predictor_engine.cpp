#include "model/predictor_engine.h"

#include <pthread.h>

#include <algorithm>

#include "core/error.h"
#include "device/cpu/fork_gate.h"
#include "ops/signature.h"

namespace proa::model {
namespace {

using program::Variable;

constinit std::mutex mutex;
[[maybe_unused]] const int fork_handlers =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });

bool draws_numbers(const program::Apply& apply) {
  const auto types = apply.op->parameters;
  if (std::ranges::count(types, ops::ParameterKind::Seed, &ops::ParameterType::kind) == 0) {
    return false;
  }
  return std::ranges::none_of(ops::parameters_of(*apply.op), [&](const ops::Parameter& parameter) {
    if (parameter.name() != "is_test") return false;
    const auto* flag = std::get_if<Scalar>(&apply.arguments[parameter.position].content);
    return flag && flag->truth();
  });
}

/// What a program does to each of its variables.
struct Effects {
  explicit Effects(const program::Program& program)
      : assigned(program.variable_count), lod_source(program.variable_count, -1) {
    for (int index = 0; const program::Port& input : program.inputs) {
      lod_source[static_cast<int>(input.variable)] = index++;
    }
    add(program.body);
  }

  void add(const program::Block& block) {
    for (const program::Instruction& instruction : block) {
      std::visit([&](const auto& action) { add(action); }, instruction.action);
    }
  }
  void add(const program::Apply& apply) {
    draws |= draws_numbers(apply);
    std::optional<int> first_source;
    for (size_t index = 0; const ops::ParameterType& type : apply.op->parameters) {
      for_each_variable(apply.arguments[index++], [&](Variable variable) {
        first_source = first_source.value_or(source_of(variable));
        if (type.updated) assign(variable, source_of(variable));
      });
    }
    int source = (apply.op->traits & ops::kKeepsLod) != 0 ? first_source.value_or(-1) : -1;
    for (const Variable result : apply.results) assign(result, std::exchange(source, -1));
  }
  void add(const program::Assign& all) {
    for (size_t index = 0; index < all.to.size(); ++index) {
      assign(all.to[index], source_of(all.from[index]));
    }
  }
  void add(const program::ArrayAccess& access) { assign(access.result, -1); }
  void add(const program::HostCall& /*call*/) {}
  void add(const program::While& loop) { add(loop.body); }
  void add(const program::If& branch) {
    add(branch.then);
    add(branch.otherwise);
  }

  int source_of(Variable variable) const { return lod_source[static_cast<int>(variable)]; }
  void assign(Variable variable, int source) {
    if (variable == program::kUnused) return;
    assigned[static_cast<int>(variable)] = true;
    lod_source[static_cast<int>(variable)] = source;
  }

  std::vector<bool> assigned;
  /// The input whose rows it follows, or -1.
  std::vector<int> lod_source;
  bool draws = false;
};

}  // namespace

std::mutex& predictor_mutex() { return mutex; }

Predictor::Engine::Engine(Model model, State& state, Device& device, bool allows_bfloat16)
    : device_(device) {
  program::Program& program = model.program;
  ports_ = program.inputs;
  input_count_ = ports_.size();
  const Effects effects(program);
  for (const program::Port& output : program.outputs) {
    ports_.push_back(output);
    lod_sources_.push_back(effects.source_of(output.variable));
  }

  // A parameter that the program assigns goes in and out of each run, after the user's arrays.
  std::vector<Packed> constants;
  for (size_t index = 0; const program::Port& parameter : std::exchange(program.parameters, {})) {
    const bool changes = effects.assigned[static_cast<int>(parameter.variable)];
    (changes ? state.values : constants).push_back(std::move(model.parameters[index++]));
    (changes ? program.inputs : program.parameters).push_back(parameter);
    if (changes) program.outputs.push_back(parameter);
  }
  repeatable_ = state.values.empty() && !effects.draws;
  runner_ =
      std::make_unique<Runner>(std::move(program), std::move(constants), device, allows_bfloat16);
}

std::string Predictor::Engine::describe(size_t port) const {
  return format("the {} '{}'", port < input_count_ ? "input" : "output", ports_[port].name);
}

void Predictor::Engine::check(size_t port, const Batch& input) const {
  const program::Port& declared = ports_[port];
  const Packed& array = input.array;
  if (!array.buffer) {
    fail(ErrorKind::Value, "{} has no data: copy an array into its handle before the run",
         describe(port));
  }
  // Ops take either as an index, and programs written for Paddle rely on that.
  const auto is_index = [](DType dtype) { return dtype == DType::Int32 || dtype == DType::Int64; };
  if (array.dtype != declared.dtype && !(is_index(array.dtype) && is_index(declared.dtype))) {
    fail(ErrorKind::Value, "{} must have the dtype {}, got {}", describe(port), declared.dtype,
         array.dtype);
  }
  if (!declared.shape || declared.shape->size() == array.shape.size()) return;
  // Older files declare a number as [1].
  if (declared.shape->size() + array.shape.size() == 1 && array.numel() == 1) return;
  fail(ErrorKind::Value, "{} must have rank {}, as in {}, got the shape {}", describe(port),
       declared.shape->size(), *declared.shape, array.shape);
}

std::vector<Packed> Predictor::Engine::run_with_state(std::vector<Packed> arrays, State& state,
                                                      bool any_shared) const {
  // A child must find no plan half made. This comes after all handlers that are set at start-up.
  [[maybe_unused]] static const int installed = cpu::ForkGate<Runner>::install();
  auto inside = cpu::ForkGate<Runner>::enter();
  std::unique_lock turn(state.turn, std::defer_lock);
  if (!state.values.empty()) turn.lock();
  arrays.insert(arrays.end(), state.values.begin(), state.values.end());
  arrays = runner_->run(std::move(arrays), {}, [&] {
    // A thread that forks holds the host's lock, and waits for this run and those queued behind it.
    if (turn) return;
    inside.unlock();
    poll_host();
    inside = cpu::ForkGate<Runner>::enter();
  });
  for (Packed& array : arrays) {
    if (any_shared && !array.buffer.unique()) array = array.copied_to(device_);
  }
  // The caller may change what is shared as soon as the run returns.
  if (any_shared) finish_work(device_);
  const std::lock_guard guard(mutex);
  std::swap_ranges(state.values.begin(), state.values.end(), arrays.end() - state.values.size());
  return arrays;
}

std::vector<Batch> Predictor::Engine::run(const std::vector<Batch>& inputs, State& state) const {
  std::vector<Packed> arrays;
  for (const Batch& input : inputs) {
    check(arrays.size(), input);
    arrays.push_back(input.array);
  }
  try {
    arrays = run_with_state(std::move(arrays), state, std::ranges::any_of(inputs, &Batch::shared));
  } catch (const Error& error) {
    std::string given;
    for (size_t port = 0; const auto& [array, lod, shared] : inputs) {
      given += format("; {} is {}{}", describe(port++), array.dtype, array.shape);
    }
    raise_error(error.kind(), error.what() + given);
  }
  std::vector<Batch> outputs;
  for (const int source : lod_sources_) {
    Batch& output = outputs.emplace_back(Batch{std::move(arrays[outputs.size()])});
    if (source < 0) continue;
    const Ints& from = inputs[source].array.shape;
    const Ints& to = output.array.shape;
    if (!from.empty() && !to.empty() && from[0] == to[0]) output.lod = inputs[source].lod;
  }
  return outputs;
}

}  // namespace proa::model
