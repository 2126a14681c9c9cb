#include "device.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "compiler.h"

namespace proa_cuda {
namespace {

constexpr int kDlpackCuda = 2;
/// The driver takes its copy of this many pageable bytes before it returns.
constexpr int64_t kStagedUploadBytes = 64 << 10;

bool is_pageable(const void* memory) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;
  void* answer = &type;
  check(driver().cuPointerGetAttributes(1, &attribute, &answer,
                                        reinterpret_cast<CUdeviceptr>(memory)));
  return type == 0;
}

}  // namespace

void fail(CUresult result) {
  const char* text = nullptr;
  driver().cuGetErrorString(result, &text);
  throw Error("CUDA error " + std::to_string(result) + (text ? std::string(": ") + text : ""),
              result == CUDA_ERROR_OUT_OF_MEMORY ? PROA_OUT_OF_MEMORY : PROA_FAILED);
}

bool allows_tf32() {
  const char* found = std::getenv("PROA_CUDA_TF32");
  const std::string setting = found && *found ? found : "0";
  if (setting != "0" && setting != "1")
    throw Error("PROA_CUDA_TF32 must be 0 or 1, got '" + setting + "'");
  return setting == "1";
}

int count_devices() {
  allows_tf32();  // A bad setting is reported now: later it would only be a reason to decline.
  try {
    driver();
  } catch (const Error& error) {
    throw Error(std::string("a driver for CUDA 13 is needed, and ") + error.what());
  }
  check(driver().cuInit(0));
  int version = 0;
  check(driver().cuDriverGetVersion(&version));
  if (version < 13000) {
    throw Error("a driver for CUDA 13 is needed, and this one is for CUDA " +
                std::to_string(version / 1000));
  }
  int count = 0;
  check(driver().cuDeviceGetCount(&count));
  if (count == 0) fail(CUDA_ERROR_NO_DEVICE);
  return count;
}

CUstream make_stream(bool is_urgent) {
  CUstream stream = nullptr;
  check(driver().cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, is_urgent ? -1 : 0));
  return stream;
}

Device::Device(int index, ProaDeviceInfo& info) : index_(index) {
  count_devices();
  const Driver& api = driver();
  CUdevice device = 0;
  check(api.cuDeviceGet(&device, index));
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(api.cuDeviceGetAttribute(&value, which, device));
    return value;
  };
  if (!attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED))
    throw Error("its driver has no stream-ordered memory pools");
  check(api.cuDeviceGetName(info.name, sizeof info.name, device));
  check(api.cuDeviceTotalMem(&memory_bytes_, device));
  info.memory_bytes = memory_bytes_;
  info.compute_units = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  info.major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  info.minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  info.dlpack_type = kDlpackCuda;
  std::snprintf(info.target, sizeof info.target, "sm_%d%d", info.major, info.minor);
  std::snprintf(info.compiler, sizeof info.compiler, "%s", describe_compiler().c_str());

  // The primary context is the one that CUDA's runtime uses, and so every other library.
  check(api.cuDevicePrimaryCtxRetain(&context_, device));
  const Current current(*this);
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = device;
  check(api.cuMemPoolCreate(&pool_, &properties));
  // By default a pool gives its spare memory back whenever the host waits for anything.
  cuuint64_t kept_bytes = UINT64_MAX;
  check(api.cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes));
  chores_ = make_stream();
  check(api.cuEventCreate(&progress_, CU_EVENT_DISABLE_TIMING));
}

CUdeviceptr Device::allocate(CUstream stream, int64_t bytes) {
  if (static_cast<size_t>(bytes) > memory_bytes_) fail(CUDA_ERROR_OUT_OF_MEMORY);
  CUdeviceptr address = 0;
  const auto attempt = [&] {
    const CUresult result = driver().cuMemAllocFromPoolAsync(&address, bytes, pool_, stream);
    // This finishes the releases that are queued, and returns what the attempt itself took.
    if (result == CUDA_ERROR_OUT_OF_MEMORY) trim();
    return result;
  };
  const CUresult first = attempt();
  check(first == CUDA_ERROR_OUT_OF_MEMORY ? attempt() : first);
  return address;
}

CUdeviceptr Device::allocate_now(int64_t bytes) {
  const CUdeviceptr address = allocate(chores_, bytes);
  check(driver().cuStreamSynchronize(chores_));
  return address;
}

void Device::release(CUdeviceptr address) {
  const std::lock_guard guard(mutex_);
  if (!has_streams_) return check(driver().cuMemFreeAsync(address, nullptr));
  for (CUstream stream : streams_) follow(stream);
  check(driver().cuMemFreeAsync(address, chores_));
}

void Device::follow(CUstream stream) {
  check(driver().cuEventRecord(progress_, stream));
  check(driver().cuStreamWaitEvent(chores_, progress_, CU_EVENT_WAIT_DEFAULT));
}

void Device::note_work(CUstream stream) {
  const std::lock_guard guard(mutex_);
  if (std::ranges::count(streams_, stream) > 0) return;
  CUstreamCaptureStatus status{};
  check(driver().cuStreamIsCapturing(stream, &status));
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) return;
  has_streams_ = true;
  follow(stream);
}

void Device::trim() {
  drain();
  check(driver().cuMemPoolTrimTo(pool_, 0));
}

void* Device::allocate_host(int64_t bytes) {
  void* memory = nullptr;
  check(driver().cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_PORTABLE));
  const std::lock_guard guard(mutex_);
  host_blocks_[memory] = static_cast<char*>(memory) + bytes;
  return memory;
}

void Device::release_host(void* memory) {
  drain();
  {
    const std::lock_guard guard(mutex_);
    host_blocks_.erase(memory);
  }
  check(driver().cuMemFreeHost(memory));
}

void Device::upload(CUstream stream, CUdeviceptr to, const void* from, int64_t bytes) {
  check(driver().cuMemcpyHtoDAsync(to, from, bytes, stream));
  {
    const std::lock_guard guard(mutex_);
    const auto next = host_blocks_.upper_bound(from);
    if (next != host_blocks_.begin() && std::less{}(from, std::prev(next)->second)) return;
    // Programs take a tensor that was made from host data to be ready for every stream.
    if (!stream && !has_streams_ && bytes <= kStagedUploadBytes && is_pageable(from)) return;
  }
  check(driver().cuStreamSynchronize(stream));
}

CUstream Device::add_stream(bool is_urgent) {
  const std::lock_guard guard(mutex_);
  // For the uploads that did not wait.
  if (!std::exchange(has_streams_, true)) check(driver().cuStreamSynchronize(nullptr));
  return streams_.emplace_back(make_stream(is_urgent));
}

void Device::drain() {
  std::unique_lock guard(mutex_);
  const std::vector<CUstream> streams = streams_;
  guard.unlock();
  for (CUstream stream : streams) check(driver().cuStreamSynchronize(stream));
  check(driver().cuStreamSynchronize(chores_));
}

}  // namespace proa_cuda
