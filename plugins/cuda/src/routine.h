// Work that NVIDIA's libraries take over, and the memory that they do it in.
#pragma once

#include <library_types.h>

#include <array>

#include "device.h"

namespace proa_cuda {

/// The two operands, and the result.
template <class T>
using Three = std::array<T, 3>;

/// No library asks more of an address than this.
inline constexpr int64_t kAlignment = 16;

/// Leaves the call to proa's own kernel, unless the condition holds.
inline void require(bool condition, const char* what) {
  if (!condition) throw Error(std::string("the library needs ") + what, PROA_DECLINED);
}

int64_t count_elements(const ProaArray& array);
/// Whether the array has no gaps, with its axes in this order from the outermost.
bool is_packed(const ProaArray& array, const std::vector<int>& order);

class Routine {
 public:
  /// Declines all but floating-point arrays of under 2^31 elements whose strides are not negative.
  explicit Routine(const ProaCall& call);
  virtual ~Routine() = default;

  /// The addresses are multiples of kAlignment, and the workspace one of 256. One thread at a time.
  virtual void enqueue(CUstream stream, const Three<void*>& arrays, void* workspace) const = 0;

  /// From each array's first element to the end of its last.
  Three<int64_t> array_bytes{};
  size_t workspace_bytes = 0;
  /// Whether its queued runs read memory that goes when it does.
  bool has_device_memory = false;

 protected:
  /// Whether products of float32 may round their operands to TF32.
  bool uses_tf32() const;
  /// 0 or 1, as the type in which the libraries scale a result.
  const void* scale(int value) const;

  cudaDataType type_;
  int64_t element_bytes_;
};

/// These throw where they decline.
std::unique_ptr<Routine> prepare_matmul(const ProaCall& call);
std::unique_ptr<Routine> prepare_conv(const ProaCall& call);
std::unique_ptr<Routine> prepare_fft(const ProaCall& call);

/// Runs routines on one device, with a workspace for each stream.
class Runner {
 public:
  explicit Runner(Device& device) : device_(device) {}

  std::unique_ptr<Routine> prepare(const ProaCall& call);
  void run(CUstream stream, const Routine& routine, const Three<CUdeviceptr>& addresses);

  /// A recording has workspaces of its own, since it may be replayed on any stream.
  void begin_recording(CUstream stream);
  /// They are the caller's to release.
  std::vector<CUdeviceptr> end_recording(CUstream stream);
  /// Releases the other workspaces.
  void trim();

 private:
  struct Workspace {
    bool is_recorded = false;
    /// The last is the largest. Only a recording keeps those that it has outgrown.
    std::vector<CUdeviceptr> blocks;
    int64_t bytes = 0;
  };

  CUdeviceptr reserve(CUstream stream, int64_t bytes);
  void clear(Workspace& workspace);

  Device& device_;
  /// Held while a routine is queued, so that no other's kernels come between its own.
  std::mutex mutex_;
  std::map<CUstream, Workspace> workspaces_;
};

}  // namespace proa_cuda
