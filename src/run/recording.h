// Runs of launches that an accelerator replays as one, as CUDA's graphs do.
#pragma once

#include "device/accelerator.h"

namespace proa {

/// A buffer that some launches use, with the bytes of its value if it is a number.
struct UsedBuffer {
  int buffer;
  int64_t number_bytes;
};

/// Does `launches`, each of which only queues work. A recording holds addresses and numbers, so one
/// is made only for those that keep coming back, as the pool's do in a steady loop.
std::unique_ptr<Launch> replayed(const Accelerator& device,
                                 std::vector<std::unique_ptr<Launch>> launches,
                                 std::vector<UsedBuffer> used);

}  // namespace proa
