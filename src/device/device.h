// What the executor asks of a device.
#pragma once

#include "compile/plan.h"
#include "device/weight.h"

namespace proa {

/// One step with its sizes filled in. Any thread may run it, any number of times.
class Launch {
 public:
  virtual ~Launch() = default;
  /// `buffers` holds the address of each of the plan's buffers.
  virtual void run(std::byte* const* buffers) const = 0;
  /// A rough count of the operations on single elements.
  virtual int64_t work() const = 0;
  /// What it needs of its step's room.
  virtual int64_t room_bytes() const { return 0; }
  /// Whether all that it does is to queue work on an accelerator, and it may be recorded.
  virtual bool only_queues() const { return false; }
};

/// A step's machine code, for all sizes. Any thread may bind it.
class Kernel {
 public:
  virtual ~Kernel() = default;
  /// Null if there is nothing to do.
  virtual std::unique_ptr<Launch> bind(std::span<const int64_t> symbols) const = 0;
};

class Device {
 public:
  /// A process can open this many, with the CPU.
  static constexpr int kMostDevices = 64;

  Device(int number, std::string kind, int index)
      : number_(number), index_(index), kind_(std::move(kind)) {}
  virtual ~Device() = default;

  /// In the order in which they were opened, after 0 for the CPU.
  int number() const { return number_; }
  bool is_cpu() const { return number_ == 0; }
  Machine machine() const { return is_cpu() ? Machine::Cores : Machine::Grid; }
  /// "gpu" and 1, for the one named "gpu:1".
  const std::string& kind() const { return kind_; }
  int index() const { return index_; }
  std::string name() const { return is_cpu() ? kind_ : kind_ + ":" + std::to_string(index_); }

  /// The nest must outlive the kernel.
  virtual std::unique_ptr<Kernel> compile(const LoopNest& nest) = 0;
  /// The call must outlive the kernel, and so must `weight`, which is given if the call has one.
  virtual std::unique_ptr<Kernel> compile(const Call& call, Weight* weight) = 0;

 private:
  int number_, index_;
  std::string kind_;
};

Device& cpu_device();

/// These copy to the host, after the work that is queued.
void read_memory(const Device& device, void* to, const std::byte* from, int64_t bytes);
Scalar read_element(const Device& device, DType dtype, const std::byte* element);

}  // namespace proa
