// One GPU, through the driver's API: its context, streams and memory.
#pragma once

#include <cuda.h>

#include <map>
#include <mutex>
#include <vector>

#include "library.h"

namespace proa_cuda {

static_assert(CUDA_VERSION / 1000 == 13, "The libraries that are opened are those of CUDA 13");

struct Driver {
  Library library{"libcuda.so.1"};
  PROA_IMPORT(cuInit);
  PROA_IMPORT(cuDriverGetVersion);
  PROA_IMPORT(cuGetErrorString);
  PROA_IMPORT(cuDeviceGetCount);
  PROA_IMPORT(cuDeviceGet);
  PROA_IMPORT(cuDeviceGetName);
  PROA_IMPORT(cuDeviceGetAttribute);
  PROA_IMPORT(cuDeviceTotalMem);
  PROA_IMPORT(cuDevicePrimaryCtxRetain);
  PROA_IMPORT(cuCtxGetCurrent);
  PROA_IMPORT(cuCtxSetCurrent);
  PROA_IMPORT(cuMemPoolCreate);
  PROA_IMPORT(cuMemPoolSetAttribute);
  PROA_IMPORT(cuMemPoolTrimTo);
  PROA_IMPORT(cuMemAllocFromPoolAsync);
  PROA_IMPORT(cuMemFreeAsync);
  PROA_IMPORT(cuMemHostAlloc);
  PROA_IMPORT(cuMemFreeHost);
  PROA_IMPORT(cuPointerGetAttributes);
  PROA_IMPORT(cuMemcpyHtoDAsync);
  PROA_IMPORT(cuMemcpyDtoHAsync);
  PROA_IMPORT(cuMemcpyDtoDAsync);
  PROA_IMPORT(cuMemsetD8Async);
  PROA_IMPORT(cuModuleLoadData);
  PROA_IMPORT(cuModuleGetFunction);
  PROA_IMPORT(cuModuleUnload);
  PROA_IMPORT(cuLaunchKernel);
  PROA_IMPORT(cuStreamCreateWithPriority);
  PROA_IMPORT(cuStreamDestroy);
  PROA_IMPORT(cuStreamSynchronize);
  PROA_IMPORT(cuStreamWaitEvent);
  PROA_IMPORT(cuStreamIsCapturing);
  PROA_IMPORT(cuStreamBeginCapture);
  PROA_IMPORT(cuStreamEndCapture);
  PROA_IMPORT(cuEventCreate);
  PROA_IMPORT(cuEventDestroy);
  PROA_IMPORT(cuEventRecord);
  PROA_IMPORT(cuEventQuery);
  PROA_IMPORT(cuEventSynchronize);
  PROA_IMPORT(cuEventElapsedTime);
  PROA_IMPORT(cuGraphInstantiate);
  PROA_IMPORT(cuGraphDestroy);
  PROA_IMPORT(cuGraphLaunch);
  PROA_IMPORT(cuGraphExecDestroy);
};

inline const Driver& driver() { return loaded<Driver>(); }

[[noreturn]] void fail(CUresult result);
inline void check(CUresult result) {
  if (result != CUDA_SUCCESS) fail(result);
}

/// PROA_CUDA_TF32.
bool allows_tf32();

/// At least one.
int count_devices();

inline CUcontext current_context() {
  CUcontext context = nullptr;
  check(driver().cuCtxGetCurrent(&context));
  return context;
}

/// It never waits for the null stream, nor that for it.
CUstream make_stream(bool is_urgent = false);

/// All but the constructor need a `Current`.
class Device {
 public:
  Device(int index, ProaDeviceInfo& info);

  CUdeviceptr allocate(CUstream stream, int64_t bytes);
  /// Memory that every stream may use at once.
  CUdeviceptr allocate_now(int64_t bytes);
  /// The memory is used again once each stream has done the work that it has now.
  void release(CUdeviceptr address);
  void trim();

  void* allocate_host(int64_t bytes);
  void release_host(void* memory);
  void upload(CUstream stream, CUdeviceptr to, const void* from, int64_t bytes);

  CUstream add_stream(bool is_urgent);
  /// For a stream that has just been given work. Another library's may be gone by the next release.
  void note_work(CUstream stream);
  /// Waits for the streams one by one, since waiting for the context would end every capture.
  void drain();

 private:
  friend class Current;

  void follow(CUstream stream);

  int index_;
  CUcontext context_ = nullptr;
  CUmemoryPool pool_ = nullptr;
  size_t memory_bytes_ = 0;
  /// Waits for the other streams before it frees memory, so that none of them has to.
  CUstream chores_ = nullptr;

  std::mutex mutex_;
  CUevent progress_ = nullptr;
  std::vector<CUstream> streams_{nullptr};
  /// Whether there is any but the null one, here or in another library.
  bool has_streams_ = false;
  /// The end of each block of host memory, by its beginning.
  std::map<const void*, const void*> host_blocks_;
};

/// Makes a device's context current for a while. Other libraries take the thread's context for
/// their choice of GPU, and none for the first GPU, so that choice is put back.
class Current {
 public:
  explicit Current(const Device& device) : previous_(current_context()) {
    if (previous_ == device.context_) return;
    check(driver().cuCtxSetCurrent(device.context_));
    must_restore_ = previous_ || device.index_ != 0;
  }
  Current(const Current&) = delete;
  ~Current() {
    if (must_restore_) driver().cuCtxSetCurrent(previous_);
  }

 private:
  CUcontext previous_;
  bool must_restore_ = false;
};

}  // namespace proa_cuda
