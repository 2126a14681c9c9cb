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
  virtual ~Device() = default;
  /// The nest must outlive the kernel.
  virtual std::unique_ptr<Kernel> compile(const LoopNest& nest) = 0;
  /// The call must outlive the kernel, and so must `weight`, which is given if the call has one.
  virtual std::unique_ptr<Kernel> compile(const Call& call, Weight* weight) = 0;
};

Device& cpu_device();

}  // namespace proa
