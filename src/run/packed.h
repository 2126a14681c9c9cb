// Arrays that fill a buffer of their own: what programs take and give.
#pragma once

#include "core/dim.h"
#include "core/dtype.h"
#include "run/buffer.h"

namespace proa {

/// Unlike a tensor, it needs no lock. Copies share the elements, which nothing may then write.
struct Packed {
  DType dtype{};
  Ints shape;
  Buffer buffer;
  /// The axes in memory, outermost first. Empty stands for row-major.
  Ints order;
  /// Whose memory the buffer is.
  Device* device = &cpu_device();

  /// Row-major, and not yet filled in. Raises a ValueError for a size that is negative or too
  /// large. What is `lasting`, such as a weight, takes no more than it needs, and is not pooled.
  static Packed empty(DType dtype, Ints shape, bool lasting = false);
  static Packed empty(DType dtype, Ints shape, Device& device);

  /// These two copy from and to the host's memory, on several threads if there is much.
  void write(const void* elements) const;
  void read(void* elements) const;
  Packed copied_to(Device& target) const;
  /// A copy only if it is elsewhere.
  Packed on(Device& target) const { return device == &target ? *this : copied_to(target); }

  std::byte* data() const { return buffer.data(); }
  int64_t numel() const;
  int64_t bytes() const { return numel() * size_of(dtype); }
};

/// Waits for all that is queued on the device. The CPU queues nothing.
void finish_work(Device& device);

}  // namespace proa
