#include "device/accelerator.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/error.h"
#include "device/disk_cache.h"
#include "device/grid/kernels.h"
#include "device/kernel_cache.h"
#include "device/shared_cache.h"

namespace proa {
namespace {

using LoadedKernels = SharedCache<Accelerator::Code, 512 << 20>;
/// A driver does not say what a kernel costs it. This is about what PoCL keeps.
constexpr int64_t kKernelBytes = 192 << 10;

/// A thread records for one device at a time, and does nothing else meanwhile.
constinit thread_local ProaStream* recording_stream = nullptr;

}  // namespace

Accelerator::Accelerator(int number, const std::string& kind, int index, const ProaPlugin& plugin)
    : Device(number, kind, index), plugin_(plugin) {
  check("be opened", plugin.open(index, &handle_, &info_));
  for (char* last : {std::end(info_.name), std::end(info_.target), std::end(info_.compiler)})
    last[-1] = 0;
  info_.compute_units = std::max(info_.compute_units, 1);
}

void Accelerator::refuse(const char* what) const {
  if (is_forked_) {
    fail(ErrorKind::Runtime, "{} cannot {} in a forked child; use the 'spawn' start method", name(),
         what);
  }
  fail(ErrorKind::NotImplemented, "{} cannot {}: its plugin has no function for that", name(),
       what);
}

bool Accelerator::check(const char* what, ProaStatus status) const {
  if (status == PROA_OK) return true;
  if (status == PROA_DECLINED || status == PROA_NOT_READY) return false;
  fail(status == PROA_OUT_OF_MEMORY ? ErrorKind::Memory : ErrorKind::Runtime, "{} cannot {}: {}",
       name(), what, plugin_.last_error());
}

std::unique_ptr<Kernel> Accelerator::compile(const LoopNest& nest) {
  return grid::compile_nest(*this, nest);
}

std::unique_ptr<Kernel> Accelerator::compile(const Call& call, Weight* weight) {
  PROA_INVARIANT(!weight && call.epilogue.empty(), "a plan for the CPU was given to {}", name());
  return grid::compile_call(*this, call);
}

Accelerator::Code Accelerator::code_for(const std::string& source) const {
  const std::string key = name() + source;
  if (std::optional<Code> found = LoadedKernels::find(key)) return *std::move(found);
  if (is_forked_) refuse("compile a kernel");
  const auto compile = [&](const std::string& /*dump_path*/) {
    std::string whole = plugin_.prelude + source;
    if (!plugin_.compile) return whole;
    std::string code;
    const auto write = [](void* sink, const char* bytes, size_t count) {
      static_cast<std::string*>(sink)->assign(bytes, count);
    };
    check("compile a kernel", plugin_.compile(info_.target, whole.c_str(), write, &code));
    return code;
  };
  Code loaded;
  const auto load = [&](const std::string& code) {
    ProaKernel* kernel = nullptr;
    call("load a kernel", plugin_.load, code.c_str(), code.size(), &kernel);
    loaded = own(kernel, plugin_.unload);
  };
  const std::string circumstances = format("{} {} {} {}\n", kind(), std::string(info_.target),
                                           std::string(info_.compiler), digest(plugin_.prelude));
  load_kernel({source, circumstances, ".kernel", compile, load});
  LoadedKernels::insert(key, loaded, kKernelBytes);
  return loaded;
}

std::shared_ptr<ProaRecording> Accelerator::record(const std::function<void()>& work) const {
  ProaStream* stream = nullptr;
  call("record its work", plugin_.begin_recording, &stream);
  std::exception_ptr failure;
  recording_stream = stream;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  recording_stream = nullptr;
  ProaRecording* made = nullptr;
  const ProaStatus status = plugin_.end_recording(handle_, stream, &made);
  const auto recording = status == PROA_OK ? own(made, plugin_.destroy_recording) : nullptr;
  if (failure) std::rethrow_exception(failure);
  check("record its work", status);
  return recording;
}

std::byte* Accelerator::allocate(int64_t bytes) const {
  if (is_forked_) refuse("allocate memory");
  ProaAddress address = 0;
  const ProaStatus status = plugin_.allocate(handle_, stream(), bytes, &address);
  if (status == PROA_OUT_OF_MEMORY) {
    fail(ErrorKind::Memory, "out of memory on {}: cannot allocate {} bytes, of {} in all", name(),
         bytes, info_.memory_bytes);
  }
  check("allocate memory", status);
  return std::bit_cast<std::byte*>(address);
}

void Accelerator::release(const std::byte* memory) const {
  if (!is_forked_) plugin_.release(handle_, address_of(memory));
}

std::shared_ptr<void> Accelerator::allocate_host(int64_t bytes) const {
  void* memory = nullptr;
  call("lock pages of the host's", plugin_.allocate_host, std::max<int64_t>(bytes, 1), &memory);
  return own(memory, plugin_.release_host);
}

void Accelerator::upload(std::byte* to, const void* from, int64_t bytes) const {
  if (bytes > 0) call("copy from the host", plugin_.upload, stream(), address_of(to), from, bytes);
}

void Accelerator::download(void* to, const std::byte* from, int64_t bytes) const {
  if (bytes > 0) call("copy to the host", plugin_.download, stream(), to, address_of(from), bytes);
}

void Accelerator::copy(std::byte* to, const std::byte* from, int64_t bytes) const {
  if (bytes > 0) call("copy", plugin_.copy, stream(), address_of(to), address_of(from), bytes);
}

void Accelerator::zero(std::byte* to, int64_t bytes) const {
  if (bytes > 0) call("fill memory", plugin_.zero, stream(), address_of(to), bytes);
}

ProaStream* Accelerator::stream() const {
  return recording_stream ? recording_stream : stream_.load(std::memory_order_relaxed);
}

std::shared_ptr<ProaStream> Accelerator::create_stream(bool is_urgent) {
  if (is_forked_) refuse("make a stream");
  const std::lock_guard guard(mutex_);
  const auto fits = [&](const Made& made) { return made.is_spare && made.is_urgent == is_urgent; };
  const size_t place = std::ranges::find_if(streams_, fits) - streams_.begin();
  if (place == streams_.size()) {
    ProaStream* stream = nullptr;
    call("make a stream", plugin_.create_stream, is_urgent ? 1 : 0, &stream);
    streams_.push_back({stream, is_urgent});
  }
  streams_[place].is_spare = false;
  return {streams_[place].stream, [this, place](ProaStream*) {
            if (is_forked_) return;
            const std::lock_guard leaving(mutex_);
            streams_[place].is_spare = true;
          }};
}

void Accelerator::set_stream(ProaStream* stream) {
  // While there was one stream, even a copy that blocks was only queued.
  if (stream && !has_streams_.exchange(true)) synchronize();
  stream_ = stream;
}

void Accelerator::synchronize() const {
  call("finish its work", plugin_.synchronize, nullptr);
  // It may be another library's.
  if (ProaStream* current = stream_) call("finish its work", plugin_.synchronize, current);
  std::unique_lock guard(mutex_);
  const std::vector<Made> streams = streams_;
  guard.unlock();
  for (const Made& made : streams) call("finish its work", plugin_.synchronize, made.stream);
}

void read_memory(const Device& device, void* to, const std::byte* from, int64_t bytes) {
  if (!device.is_cpu()) return static_cast<const Accelerator&>(device).download(to, from, bytes);
  if (bytes > 0) std::memcpy(to, from, bytes);
}

Scalar read_element(const Device& device, DType dtype, const std::byte* element) {
  alignas(8) std::array<std::byte, 16> copy{};
  read_memory(device, copy.data(), element, size_of(dtype));
  return Scalar::load(dtype, copy.data());
}

}  // namespace proa
