// Places buffers in one block of memory, reusing what earlier ones have left.
#pragma once

#include <cstdint>
#include <vector>

namespace proa {

/// The block is a row of slots, each of which holds one buffer at a time, in its middle. Threads
/// share out a buffer in order, so whatever its size, the first and the last half of them meet
/// memory that is in their own caches. To take a line from another core's costs several times more.
class ArenaLayout {
 public:
  /// The number of a slot for the buffer.
  int take(int64_t bytes);
  void release(int slot) { slots_[slot].is_free = true; }

  /// Ends the taking, and gives the block's size. Raises a ValueError if 64 bits cannot hold that.
  int64_t close();
  /// Where a buffer of this size starts, once the layout is closed: at a multiple of 64.
  int64_t offset(int slot, int64_t bytes) const;

 private:
  struct Slot {
    int64_t bytes = 0, start = 0;
    bool is_free = true;
  };

  std::vector<Slot> slots_;
};

}  // namespace proa
