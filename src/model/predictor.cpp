#include "model/predictor.h"

#include "core/error.h"
#include "device/cpu/threads.h"
#include "device/device.h"
#include "model/predictor_engine.h"
#include "model/predictor_slot.h"
#include "run/lock.h"

namespace proa::model {
namespace {

namespace fs = std::filesystem;

/// An output this large is given away rather than copied.
constexpr int64_t kGivenBytes = 256 << 10;

struct Held {
  Batch batch;
  /// For an output that may be given away: the inputs that would make it again.
  std::shared_ptr<const std::vector<Batch>> recipe;
};

ModelFiles with_prefix(const std::string& prefix) {
  for (const char* suffix : {".json", ".pdmodel"}) {
    std::error_code ignored;
    if (fs::exists(prefix + suffix, ignored)) return {prefix + suffix, prefix + ".pdiparams"};
  }
  fail(ErrorKind::Runtime, "there is no model file '{}.json' or '{}.pdmodel'", prefix, prefix);
}

}  // namespace

Tensor tensor_of(Batch batch) {
  const Geometry geometry = Geometry::row_major(batch.array.dtype, batch.array.shape);
  Tensor x = make_ref<TensorState>(
      geometry,
      make_ref<Storage>(*batch.array.device, geometry.bytes(), std::move(batch.array.buffer)));
  if (!batch.lod.empty()) x->lod = std::make_shared<const Lod>(std::move(batch.lod));
  return x;
}

ModelFiles find_model(const fs::path& first, const fs::path& second) {
  if (first.empty()) fail(ErrorKind::Value, "no model was named");
  std::error_code ignored;
  if (!fs::is_directory(first, ignored)) {
    if (fs::exists(first, ignored)) return {first, second};
    fail(ErrorKind::Runtime, "there is no model file '{}'", first.string());
  }
  if (!second.empty()) return with_prefix((first / second).string());
  for (const char* oldest : {"__model__", "__model__.json"}) {
    // Without __params__, the folder has a file for each parameter.
    const bool combined = fs::exists(first / "__params__", ignored);
    if (fs::exists(first / oldest, ignored)) {
      return {first / oldest, combined ? first / "__params__" : first};
    }
  }
  std::vector<std::string> prefixes;
  for (const fs::path& file : fs::directory_iterator(first, ignored)) {
    if (file.extension() == ".pdiparams") prefixes.push_back((first / file.stem()).string());
  }
  if (prefixes.size() != 1) {
    fail(ErrorKind::Runtime, "the folder '{}' must hold one .pdiparams file, and holds {}",
         first.string(), prefixes.size());
  }
  return with_prefix(prefixes[0]);
}

Batch batch_of(const Tensor& x, bool shared) {
  Batch batch{{.dtype = x->dtype(), .shape = x->geometry.shape_list(), .device = &x->device()},
              x->lod ? *x->lod : Lod(),
              shared};
  const Tensor source = shared ? alias(x) : whole_copy(x);
  if (!source->geometry.is_row_major()) {
    fail(ErrorKind::Value, "a tensor that a predictor shares must be contiguous");
  }
  make_plain(source->storage);
  std::byte* first = shared ? pin(source) : source->storage->data();
  const Buffer& buffer = source->storage->buffer();
  batch.array.buffer = shared ? Buffer::borrow(first, batch.array.bytes(), [buffer] {}) : buffer;
  return batch;
}

struct Predictor::Ports {
  /// Holds the lock, and frees what the slots drop only after it.
  struct Access {
    Slot<Held>::Entries dropped;
    std::lock_guard<std::mutex> guard{predictor_mutex()};
  };

  explicit Ports(size_t count) : slots(count) {}

  std::vector<Slot<Held>> slots;
  int running = 0;
  /// Threads have been seen to feed or run it at the same time.
  bool racing = false;
  /// An output that was given away has been asked for again, so from then on they are copied.
  bool rereads = false;
};

Predictor::Predictor(Model model, int threads, Device& device, bool allows_bfloat16)
    : engine_(std::make_shared<Engine>(std::move(model), state_, device, allows_bfloat16)),
      threads_(std::clamp(threads, 0, cpu::usable_threads())),
      ports_(std::make_unique<Ports>(engine_->ports().size())) {}

Predictor::Predictor(const Predictor& original)
    : engine_(original.engine_),
      threads_(original.threads_),
      ports_(std::make_unique<Ports>(engine_->ports().size())) {
  const Ports::Access access;
  state_.values = original.state_.values;
}

Predictor::~Predictor() = default;

std::shared_ptr<Predictor> Predictor::clone() const {
  return std::shared_ptr<Predictor>(new Predictor(*this));
}

Device& Predictor::device() const { return engine_->device(); }

std::span<const program::Port> Predictor::declared(bool outputs) const {
  const std::span all(engine_->ports());
  return outputs ? all.subspan(engine_->input_count()) : all.first(engine_->input_count());
}

std::vector<std::string> Predictor::names(bool outputs) const {
  std::vector<std::string> found;
  for (const program::Port& port : declared(outputs)) found.push_back(port.name);
  return found;
}

size_t Predictor::find_port(std::string_view name, bool output) const {
  const size_t count = engine_->ports().size();
  for (size_t step = 0; step < count; ++step) {
    const size_t port = (step + (output ? engine_->input_count() : 0)) % count;
    if (engine_->ports()[port].name == name) return port;
  }
  fail(ErrorKind::Runtime, "the model has no {} named '{}'; it has {}", output ? "output" : "input",
       name, names(output));
}

Batch Predictor::look(size_t port) const {
  const Ports::Access access;
  if (const auto* entry = ports_->slots[port].find(ports_->racing)) return entry->value.batch;
  return {{engine_->ports()[port].dtype, {0}}};
}

void Predictor::change_input(size_t port, const std::function<void(Batch&)>& change) {
  if (port >= engine_->input_count()) {
    fail(ErrorKind::Value, "{} cannot be changed, only read", engine_->describe(port));
  }
  Batch batch = look(port);
  change(batch);
  Ports::Access access;
  ports_->slots[port].put({{this_thread()}, {std::move(batch)}}, access.dropped);
}

void Predictor::reshape(size_t port, Ints shape) {
  change_input(port, [&](Batch& batch) {
    Packed& array = batch.array;
    try {
      if (Geometry::row_major(array.dtype, shape).numel != array.numel()) array.buffer = {};
    } catch (const Error& error) {
      fail(error.kind(), "{}: {}", engine_->describe(port), error.what());
    }
    array.shape = std::move(shape);
  });
}

void Predictor::set_lod(size_t port, Lod lod) {
  change_input(port, [&](Batch& batch) { batch.lod = std::move(lod); });
}

void Predictor::feed(size_t port, Batch batch) {
  change_input(port, [&](Batch& held) {
    if (batch.lod.empty()) batch.lod = std::move(held.lod);
    held = std::move(batch);
    const Ports::Access access;
    ports_->racing |= ports_->running > 0 || ports_->slots[port].is_claimed();
  });
}

void Predictor::copy_in(size_t port, DType dtype, Ints shape, const void* elements) {
  const cpu::ThreadLimit limit(threads_);
  Packed array = Packed::empty(dtype, std::move(shape), device());
  array.write(elements);
  feed(port, {std::move(array)});
}

void Predictor::run() {
  std::vector<Batch> inputs(engine_->input_count());
  // A thread that fed this run may be the one that reads it.
  std::vector<ThreadToken> readers;
  {
    const Ports::Access access;
    for (size_t port = 0; port < inputs.size(); ++port) {
      auto* entry = ports_->slots[port].find(ports_->racing);
      if (!entry) continue;
      inputs[port] = entry->value.batch;
      if (!std::exchange(entry->used, true)) readers.push_back(entry->threads[0]);
    }
  }
  readers.push_back(this_thread());
  run_fed(std::move(inputs), readers);
}

std::vector<Tensor> Predictor::run(const std::vector<Tensor>& inputs) {
  if (inputs.size() != engine_->input_count()) {
    fail(ErrorKind::Value, "the model takes the inputs {}, got {} tensors", names(false),
         inputs.size());
  }
  std::vector<Batch> batches;
  for (const Tensor& x : inputs) batches.push_back(batch_of(x, false));
  {
    const Unlocked unlocked;
    for (size_t port = 0; port < inputs.size(); ++port) {
      Ports::Access access;
      ports_->slots[port].put({{this_thread()}, {batches[port]}, true}, access.dropped);
    }
    batches = run_fed(std::move(batches), {this_thread()});
  }
  std::vector<Tensor> outputs;
  for (Batch& batch : batches) outputs.push_back(tensor_of(std::move(batch)));
  return outputs;
}

std::vector<Batch> Predictor::run_fed(std::vector<Batch> inputs,
                                      const std::vector<ThreadToken>& readers) {
  std::shared_ptr<const std::vector<Batch>> recipe;
  const auto publish = [&](const std::vector<Batch>& outputs, int starting) {
    Ports::Access access;
    ports_->running += starting;
    ports_->racing |= ports_->running > 1;
    for (size_t port = engine_->input_count(), index = 0; port < ports_->slots.size(); ++port) {
      const Held held = outputs.empty() ? Held{{{engine_->ports()[port].dtype, {0}}}}
                                        : Held{outputs[index++], recipe};
      ports_->slots[port].put({readers, held, outputs.empty()}, access.dropped);
    }
  };
  // The last outputs go first: this run can use their memory, and if it fails they are not its own.
  publish({}, 1);
  std::vector<Batch> outputs;
  try {
    const cpu::ThreadLimit limit(threads_);
    outputs = engine_->run(inputs, state_);
  } catch (...) {
    publish({}, -1);
    throw;
  }
  if (engine_->is_repeatable() && std::ranges::none_of(inputs, &Batch::shared)) {
    recipe = std::make_shared<const std::vector<Batch>>(std::move(inputs));
  }
  publish(outputs, -1);
  return outputs;
}

Packed Predictor::read(size_t port) {
  Held held;
  {
    const Ports::Access access;
    if (auto* entry = ports_->slots[port].find(ports_->racing)) {
      entry->used |= port >= engine_->input_count();
      held = entry->value;
    }
  }
  if (held.batch.array.buffer) return held.batch.array;
  if (!held.recipe) {
    fail(ErrorKind::Runtime, "{} has no data until {}", engine_->describe(port),
         port < engine_->input_count() ? "it is fed" : "a run succeeds");
  }
  const cpu::ThreadLimit limit(threads_);
  held.batch = engine_->run(*held.recipe, state_)[port - engine_->input_count()];
  Ports::Access access;
  ports_->rereads = true;
  ports_->slots[port].put({{this_thread()}, held, true}, access.dropped);
  return held.batch.array;
}

Packed Predictor::read(size_t port, DType dtype) {
  Packed array = read(port);
  if (array.dtype != dtype) {
    fail(ErrorKind::Value, "{} has the dtype {}, and was read as {}", engine_->describe(port),
         array.dtype, dtype);
  }
  return array;
}

void Predictor::copy_out(size_t port, DType dtype, void* elements) {
  const Packed array = read(port, dtype);
  const cpu::ThreadLimit limit(threads_);
  array.read(elements);
}

Packed Predictor::take(size_t port) {
  {
    const Ports::Access access;
    auto* entry = ports_->slots[port].find(ports_->racing);
    if (entry && entry->value.recipe && !ports_->rereads) {
      Packed& array = entry->value.batch.array;
      if (array.buffer && array.device->is_cpu() && array.buffer.unique() &&
          array.bytes() >= kGivenBytes) {
        entry->used = true;
        return {array.dtype, array.shape, std::move(array.buffer)};
      }
    }
  }
  const cpu::ThreadLimit limit(threads_);
  return read(port).copied_to(cpu_device());
}

void Predictor::shrink_memory() {
  {
    Ports::Access access;
    for (Slot<Held>& slot : ports_->slots) slot.prune(access.dropped);
  }
  shrink_idle_memory();
}

}  // namespace proa::model
