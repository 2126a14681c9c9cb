#include "run/dispatch.h"

#include "device/cpu/threads.h"
#include "device/plugin.h"
#include "graph/primitives.h"
#include "ops/signature.h"
#include "run/binding.h"
#include "run/cache.h"
#include "run/call_log.h"
#include "run/footprints.h"
#include "run/history.h"
#include "run/lock.h"
#include "run/number_check.h"
#include "run/parameter_weight.h"
#include "run/tape.h"
#include "run/transfer.h"
#include "run/window.h"

namespace proa {
namespace {

using Kind = Binding::Output::Kind;

constexpr size_t kExactCalls = 8192;

// A pointer that is never freed, since other threads may still run while the process exits.
Cache<Ref<Binding>>* const exact_calls = new Cache<Ref<Binding>>(kExactCalls);

bool wants_gradient(const TensorState& x) { return !x.stop_gradient && grad_enabled(); }

bool takes_hints(const TensorState& x) {
  return x.persistable && !x.storage->settled && !x.storage->pinned && x.covers_storage();
}

bool is_whole(const TensorState& x) {
  return x.offset == 0 && x.geometry.bytes() == x.storage->bytes() && x.storage->is_shareable();
}

void add_geometry(OpCall& call, const Geometry& geometry, int64_t flags) {
  int64_t* word = call.words.extend(1 + 2 * geometry.rank);
  *word++ = static_cast<int64_t>(geometry.dtype) | geometry.rank << 8 | flags << 16;
  for (int axis = 0; axis < geometry.rank; ++axis) {
    *word++ = geometry.size[axis];
    *word++ = geometry.stride[axis];
  }
}

void leave_footprints(const TensorState& parameter) {
  if (grad_enabled()) return;
  Footprints::leave(parameter.host_object, 1);
  Footprints::leave(&parameter);
  Footprints::leave(parameter.storage.get());
}

/// A call that has a weight shares its binding with no other layer's.
void leave_footprints(const ParameterWeight& weight, const Binding& binding) {
  Footprints::leave(&weight);
  Footprints::leave(&binding);
  Footprints::leave(binding.inputs.data());
  Footprints::leave(binding.outputs.data());
  Footprints::leave(binding.instance.get());
  Footprints::leave(binding.planned.get());
  if (binding.executable) binding.executable->leave_footprints();
}

/// Appends all that `facts_of` depends on, which makes the words the key of an exact call.
void add_input_words(OpCall& call, const Device& device) {
  call.words.emplace_back(static_cast<int64_t>(ops::default_dtype()) | device.number() << 8 |
                          call.inputs.size() << 16);
  for (const CallInput& input : call.inputs) {
    if (!input.tensor) {
      call.words.emplace_back(~static_cast<int64_t>(input.number_dtype));
      continue;
    }
    const TensorState& x = *input.tensor;
    if (x.persistable || x.storage->weight) leave_footprints(x);
    const Ref<Permutation>& permutation = x.storage->permutation();
    add_geometry(call, x.geometry,
                 (wants_gradient(x) ? 1 : 0) | (takes_hints(x) ? 2 : 0) | (permutation ? 4 : 0) |
                     ((x.persistable || x.dtype() == DType::Int8) && may_be_weight(x) ? 8 : 0) |
                     (is_whole(x) ? 16 : 0) | (x.storage->has_grown ? 32 : 0));
    if (permutation) {
      call.words.emplace_back(x.offset);
      add_geometry(call, permutation->axes, 0);
    }
  }
}

InputFacts facts_of(const CallInput& input) {
  if (!input.tensor) {
    return {.placement = {Geometry::row_major(input.number_dtype, {})}, .is_number = true};
  }
  const TensorState& x = *input.tensor;
  return {{x.geometry, x.offset}, x.storage->permutation(), false,
          wants_gradient(x),      takes_hints(x),           is_whole(x),
          x.storage->has_grown};
}

std::vector<InputFacts> facts_of(const OpCall& call) {
  std::vector<InputFacts> facts;
  for (const CallInput& input : call.inputs) facts.push_back(facts_of(input));
  return facts;
}

/// Null if some tensor is elsewhere.
Device* device_of(const OpCall& call) {
  Device* device = call.device;
  for (const CallInput& input : call.inputs) {
    if (!input.tensor) continue;
    if (device && device != &input.tensor->device()) return nullptr;
    device = &input.tensor->device();
  }
  return device ? device : &default_device();
}

/// Copies the tensors to one device: where the call writes, or is told to run, or else has an
/// accelerator. It never picks one of two accelerators.
[[gnu::noinline]] void bring_together(OpCall& call) {
  const auto choose = [](Device*& chosen, const Tensor& x, const char* fault) {
    if (chosen && chosen != &x->device())
      fail(ErrorKind::Value, fault, chosen->name(), x->device().name());
    chosen = &x->device();
  };
  const Ref<Instance> instance = instance_for(call, call.words, facts_of(call));
  Device* accelerator = nullptr;
  for (const CallInput& input : call.inputs) {
    if (call.device || !input.tensor || input.tensor->device().is_cpu()) continue;
    choose(accelerator, input.tensor,
           "its tensors are on {} and on {}; move one of them with to()");
  }
  for (const int target : instance->trace->targets) {
    if (target >= 0)
      choose(call.device, call.inputs[target].tensor, "it cannot write both on {} and on {}");
  }
  if (!call.device) call.device = accelerator;
  for (CallInput& input : call.inputs) {
    if (call.device && input.tensor && &input.tensor->device() != call.device)
      input.tensor = moved_to(input.tensor, *call.device);
  }
}

[[gnu::noinline]] void add_binding(const OpCall& call, Device& device, size_t argument_words,
                                   int weight_input) {
  std::vector<InputFacts> facts = facts_of(call);
  Ints candidates;
  for (int index = 0; index < std::ssize(facts); ++index) {
    const Tensor& x = call.inputs[index].tensor;
    if (x && may_be_weight(*x) && !x->storage->repeats()) candidates.push_back(index);
  }
  if (weight_input >= 0) {
    const auto& weight = call.inputs[weight_input].tensor->storage->weight;
    if (weight->is_packed()) facts[weight_input].weight = weight;
  }
  Ref<Instance> instance = instance_for(call, {call.words.data(), argument_words}, facts);
  if (weight_input < 0 && !candidates.empty()) {
    const auto first = make_ref<Binding>();
    first->weight_input = weight_input_of(*instance->trace);
    if (lists(candidates, first->weight_input)) return void(exact_calls->insert(call.words, first));
  }
  exact_calls->insert(call.words, bind_instance(std::move(instance), facts, device));
}

[[gnu::noinline]] void reorder_inputs(const OpCall& call, const Binding& binding) {
  for (const auto& [input, order] : binding.reorders) {
    const Tensor& x = call.inputs[input].tensor;
    if (order.empty()) {
      make_plain(x->storage);
    } else if ((takes_hints(*x) || (x->storage->has_grown && x->covers_storage())) &&
               x->geometry.rank == order.size()) {
      settle_order(x, order);
    }
  }
}

bool may_overlap(const TensorState& a, const TensorState& b) {
  Storage& first = *a.storage;
  Storage& second = *b.storage;
  if (&first != &second && !(first.pinned && second.pinned)) return false;
  if (first.permutation()) return true;
  const auto [a_begin, a_end] = a.geometry.extent();
  const auto [b_begin, b_end] = b.geometry.extent();
  const int64_t gap = reinterpret_cast<intptr_t>(second.data()) + b.offset -
                      (reinterpret_cast<intptr_t>(first.data()) + a.offset);
  return a_begin < gap + b_end && gap + b_begin < a_end;
}

/// Replaces one input that overlaps a written one with a copy. Returns whether there was one.
bool copy_overlapping_input(OpCall& call, const Binding& binding) {
  for (size_t target = 0; target < call.inputs.size(); ++target) {
    if (!binding.inputs[target].written) continue;
    for (size_t other = 0; other < call.inputs.size(); ++other) {
      Tensor& x = call.inputs[other].tensor;
      if (other == target || !x || !binding.inputs[other].used) continue;
      if (!may_overlap(*call.inputs[target].tensor, *x)) continue;
      if (binding.inputs[other].written) {
        fail(ErrorKind::Value, "two of the tensors that it updates share memory");
      }
      x = whole_copy(x);
      return true;
    }
  }
  return false;
}

/// The binding for the inputs as they are now. Each step that may let other threads in, or that
/// changes an input, starts the search again.
Ref<Binding> find_binding(OpCall& call) {
  for (const CallInput& input : call.inputs) {
    if (input.tensor) refresh_history(input.tensor);
  }
  for (const size_t argument_words = call.words.size();; call.words.truncate(argument_words)) {
    Device* device = device_of(call);
    if (!device) [[unlikely]] {
      bring_together(call);
      continue;
    }
    add_input_words(call, *device);
    const Ref<Binding>* found = exact_calls->find(call.words);
    const int weight_input = found ? (*found)->weight_input : -1;
    if (weight_input >= 0) [[unlikely]] {
      const TensorState& weight = *call.inputs[weight_input].tensor;
      const Storage& storage = *weight.storage;
      call.weight_lease = ParameterWeight::lease(weight);
      if (!call.weight_lease) continue;
      call.words.emplace_back(storage.weight->is_packed() ? storage.weight->id() : 0);
      found = exact_calls->find<true>(call.words);
      if (found) leave_footprints(*storage.weight, **found);
    }
    if (!found) {
      add_binding(call, *device, argument_words, weight_input);
      continue;
    }
    Ref<Binding> binding = *found;
    if (!binding->reorders.empty()) {
      reorder_inputs(call, *binding);
    } else if (!settle_one_input(call, *binding) &&
               (!binding->writes || !copy_overlapping_input(call, *binding))) {
      return binding;
    }
  }
}

/// Keeps the inputs' buffers while their kernels run without the lock.
class InputsInUse {
 public:
  InputsInUse(const OpCall& call, const Binding& binding) {
    for (size_t index = 0; index < call.inputs.size(); ++index) {
      const Tensor& x = call.inputs[index].tensor;
      if (!x) continue;
      const auto& [storage, writes] = uses_.emplace_back(x->storage, binding.inputs[index].written);
      storage->begin_use(writes);
    }
  }
  ~InputsInUse() {
    for (const auto& [storage, writes] : uses_) storage->end_use(writes);
  }

 private:
  SmallVector<std::pair<Ref<Storage>, bool>, 8> uses_;
};

void launch(OpCall& call, const Binding& binding, std::span<Buffer> buffers, Ints* symbols) {
  SmallVector<std::byte*, 8> addresses;
  std::byte** address = addresses.extend(call.inputs.size());
  for (size_t index = 0; index < call.inputs.size(); ++index) {
    const Binding::Input& use = binding.inputs[index];
    CallInput& input = call.inputs[index];
    if (!input.tensor || !use.used) {
      address[index] = input.number.data();
    } else {
      Storage& storage = *input.tensor->storage;
      address[index] = (use.written ? storage.writable_data() : storage.data()) +
                       (input.tensor->offset + use.shift);
    }
  }
  const BoundExecutable& executable = *binding.executable;
  if (executable.work() < kWorkWorthUnlocking || call.atomic) {
    return executable.run(addresses, buffers, symbols);
  }
  const InputsInUse in_use(call, binding);
  const Unlocked unlocked;
  executable.run(addresses, buffers, symbols);
}

Tensor computed_tensor(Device& device, const Binding::Output& output, Buffer& buffer) {
  auto storage = make_ref<Storage>(device, output.bytes, std::move(buffer), output.permutation);
  storage->has_grown = output.has_grown;
  return make_ref<TensorState>(output.geometry, std::move(storage));
}

[[gnu::noinline]] Tensor shared_tensor(OpCall& call, const Binding& binding) {
  const Binding::Output& output = binding.outputs[0];
  Storage& first = *call.inputs[0].tensor->storage;
  Buffer buffer;
  if (output.kind == Kind::Repeated) {
    return computed_tensor(*binding.device, output, buffer = first.buffer());
  }
  const int64_t start = first.bytes();
  Ref<Storage> longer = first.extended(output.bytes, output.permutation);
  launch(call, binding, {&buffer, 1}, nullptr);
  copy_bytes(*binding.device, longer->data() + start, buffer.data(), output.bytes - start);
  return make_ref<TensorState>(output.geometry, std::move(longer));
}

/// Fills in one tensor for each of the trace's outputs. `instance` receives the sizes from data.
void compute(OpCall& call, const Ref<Binding>& bound, Tensors& outputs, Ref<Instance>& instance) {
  const Binding& binding = *bound;
  const Trace& trace = *instance->trace;
  if (binding.shares_buffer()) [[unlikely]]
    return void(outputs.emplace_back(shared_tensor(call, binding)));
  // Views come first, while the inputs are sure to be as the binding saw them.
  for (const Binding::Output& output : binding.outputs) {
    Tensor& tensor = outputs.emplace_back();
    if (output.kind == Kind::Computed) continue;
    const Tensor& x = call.inputs[output.source].tensor;
    tensor = output.kind != Kind::View
                 ? x
                 : make_ref<TensorState>(output.geometry, x->storage, x->offset + output.offset);
  }
  SmallVector<Buffer, 4> buffers(binding.executable_outputs);
  Ints symbols;
  if (binding.executable && !defer(call, bound, buffers))
    launch(call, binding, buffers, trace.has_data_sizes ? &symbols : nullptr);
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Binding::Output& output = binding.outputs[index];
    if (output.kind == Kind::Copy) outputs[index] = whole_copy(outputs[index]);
    if (output.kind != Kind::Computed) continue;
    if (trace.has_data_sizes) {
      Binding::Output sized;
      sized.describe(binding.executable->executable().plan().outputs[output.source], symbols);
      outputs[index] = computed_tensor(*binding.device, sized, buffers[output.source]);
    } else {
      outputs[index] = computed_tensor(*binding.device, output, buffers[output.source]);
    }
  }
  if (!symbols.empty()) {
    symbols.resize(trace.symbol_count);
    instance = make_ref<Instance>(instance->trace, std::move(symbols));
  }
}

/// Gives each updated argument its new value, and ties each view to its base.
void publish(const OpCall& call, const Binding& binding, Tensors& outputs) {
  const Trace& trace = *binding.instance->trace;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Binding::Output& output = binding.outputs[index];
    if (output.kind == Kind::InPlace || output.kind == Kind::Unchanged) {
      ++outputs[index]->storage->version;
    } else if (trace.targets[index] >= 0) {
      const Tensor& target = call.inputs[trace.targets[index]].tensor;
      // An op detaches what it writes on the side, such as a running mean.
      const GradMode mode(grad_enabled() &&
                          (call.twin || !trace.graph.outputs[index].as<Detach>()));
      trace.gives_views ? rebind_in_place(target, outputs[index])
                        : update_in_place(target, outputs[index]);
      outputs[index] = target;
    } else if (output.kind == Kind::View) {
      tie_to_base(outputs[index], call.inputs[output.source].tensor);
    }
  }
}

void pass_lod(const OpCall& call, const Tensor& result) {
  for (const CallInput& input : call.inputs) {
    if (!input.tensor) continue;
    const Geometry& from = input.tensor->geometry;
    const Geometry& to = result->geometry;
    if (from.rank > 0 && to.rank > 0 && from.size[0] == to.size[0]) result->lod = input.tensor->lod;
    return;
  }
}

void run(OpCall& call, CallResults& results) {
  std::optional<NumberCheck> numbers;
  if (checks_numbers() && !call.atomic) [[unlikely]]
    numbers.emplace(call);
  const Ref<Binding> binding = find_binding(call);
  Ref<Instance> instance = binding->instance;
  const Trace& trace = *instance->trace;
  Tensors outputs;
  compute(call, binding, outputs, instance);
  if (numbers) {
    instance = make_ref<Instance>(instance->trace, instance->symbols);
    instance->line = numbers->line();
  }
  if (trace.any_differentiable) record(call, instance, outputs);
  if (call.op) publish(call, *binding, outputs);
  if (numbers) numbers->check(*binding, outputs);
  results.form = trace.form;
  for (const int output : trace.results) {
    results.tensors.emplace_back(output < 0 ? Tensor() : outputs[output]);
  }
  if (trace.keeps_lod) pass_lod(call, results.tensors[0]);
}

[[gnu::noinline]] void run_logged(OpCall& call, CallResults& results) {
  CallTimer timer(call);
  run(call, results);
  timer.log();
}

[[noreturn]] void fail_in(const OpCall& call, ErrorKind kind, std::string_view message) {
  if (call.op) fail(kind, "{}{}: {}", name_of(*call.op), call.twin ? "_" : "", message);
  fail(kind, "the gradient of {}: {}", call.forward->trace->name, message);
}

}  // namespace

void set_thread_count(int count) {
  cpu::set_thread_count(count);
  *exact_calls = Cache<Ref<Binding>>(kExactCalls);
}

CallResults dispatch(OpCall& call) {
  CallResults results;
  try {
    logs_calls ? run_logged(call, results) : run(call, results);
  } catch (const Error& error) {
    fail_in(call, error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    fail_in(call, ErrorKind::Memory, "out of memory");
  } catch (const std::length_error&) {
    fail_in(call, ErrorKind::Memory, "out of memory");
  }
  if (call_watcher && !call.atomic) [[unlikely]]
    call_watcher(call, results.tensors);
  return results;
}

}  // namespace proa
