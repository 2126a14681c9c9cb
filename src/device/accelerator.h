// A device that a plugin drives.
#pragma once

#include <atomic>
#include <mutex>

#include "device/device.h"
#include "proa/device_plugin.h"

namespace proa {

/// The runtime carries a device's addresses as pointers, and never reads through them.
inline ProaAddress address_of(const std::byte* place) { return reinterpret_cast<uintptr_t>(place); }

class Accelerator final : public Device {
 public:
  /// The threads of a group.
  static constexpr int kLargestGroup = 256;

  Accelerator(int number, const std::string& kind, int index, const ProaPlugin& plugin);

  /// Null for the CPU.
  static Accelerator* of(Device& device) {
    return device.is_cpu() ? nullptr : static_cast<Accelerator*>(&device);
  }

  const ProaPlugin& plugin() const { return plugin_; }
  const ProaDeviceInfo& info() const { return info_; }

  /// Calls one of the plugin's functions on this device. It raises if there is none, or if it
  /// fails; so false is only PROA_DECLINED or PROA_NOT_READY. `what` completes "cannot ...".
  template <class Function, class... Arguments>
  bool call(const char* what, Function function, Arguments... arguments) const {
    if (!function || is_forked_) [[unlikely]]
      refuse(what);
    const ProaStatus status = function(handle_, arguments...);
    return status == PROA_OK || check(what, status);
  }
  /// Shares a handle, which the last owner gives to `destroy`.
  template <class Handle>
  std::shared_ptr<Handle> own(Handle* handle, void (*destroy)(ProaDevice*, Handle*)) const {
    return {handle,
            [this, destroy](Handle* dead) { is_forked_ ? void() : destroy(handle_, dead); }};
  }

  // Kernels.

  std::unique_ptr<Kernel> compile(const LoopNest& nest) override;
  std::unique_ptr<Kernel> compile(const Call& call, Weight* weight) override;

  using Code = std::shared_ptr<ProaKernel>;
  /// For source without the prelude. It is cached in memory and on disk.
  Code code_for(const std::string& source) const;
  void launch(const Code& code, int64_t groups, int group_size,
              std::span<const ProaAddress> buffers, std::span<const int64_t> numbers) const {
    call("launch a kernel", plugin_.launch, stream(), code.get(), groups, group_size,
         buffers.data(), static_cast<int32_t>(buffers.size()), numbers.data(),
         static_cast<int32_t>(numbers.size()));
  }

  /// Notes the launches that `work` makes on this thread, and does none of them.
  std::shared_ptr<ProaRecording> record(const std::function<void()>& work) const;

  // Memory. The copies are queued on `stream()`, and any may be of no bytes.

  /// Raises a MemoryError if there is no room.
  std::byte* allocate(int64_t bytes) const;
  void release(const std::byte* memory) const;
  /// Host memory that it copies at full speed.
  std::shared_ptr<void> allocate_host(int64_t bytes) const;
  /// See ProaPlugin::upload.
  void upload(std::byte* to, const void* from, int64_t bytes) const;
  void download(void* to, const std::byte* from, int64_t bytes) const;
  void copy(std::byte* to, const std::byte* from, int64_t bytes) const;
  void zero(std::byte* to, int64_t bytes) const;

  // Streams. The process has one current stream for each device, as in Paddle.

  /// Where this thread's work goes now.
  ProaStream* stream() const;
  /// Its last owner leaves it for the next caller, so a stream's handle is good for ever.
  std::shared_ptr<ProaStream> create_stream(bool is_urgent);
  void set_stream(ProaStream* stream);
  /// Whether work has ever gone to a stream other than the first.
  bool has_streams() const { return has_streams_; }
  /// Waits for all streams.
  void synchronize() const;

  /// For the fork handler: no device of the parent's works in the child.
  void abandon() { is_forked_ = true; }
  bool is_abandoned() const { return is_forked_; }
  /// Raises the error for that, or else for a function that the plugin lacks.
  [[noreturn]] void refuse(const char* what) const;

 private:
  struct Made {
    ProaStream* stream;
    bool is_urgent, is_spare;
  };

  bool check(const char* what, ProaStatus status) const;

  const ProaPlugin& plugin_;
  ProaDevice* handle_ = nullptr;
  ProaDeviceInfo info_{};
  bool is_forked_ = false;
  std::atomic<ProaStream*> stream_ = nullptr;
  std::atomic<bool> has_streams_ = false;
  mutable std::mutex mutex_;
  std::vector<Made> streams_;
};

}  // namespace proa
