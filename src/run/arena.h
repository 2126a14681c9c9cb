// Places buffers in one block of memory, reusing what earlier ones have left.
#pragma once

#include <cstdint>
#include <map>

namespace proa {

class ArenaLayout {
 public:
  /// An offset that is a multiple of 64. Raises a ValueError if the whole would not fit in 64 bits.
  int64_t place(int64_t bytes);
  void release(int64_t offset);
  int64_t bytes() const { return bytes_; }

 private:
  /// The end of each live buffer, by its start.
  std::map<int64_t, int64_t> live_;
  int64_t bytes_ = 0;
};

}  // namespace proa
