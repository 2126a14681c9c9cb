#include "run/arena.h"

#include <algorithm>

#include "core/dim.h"

namespace proa {

int64_t ArenaLayout::place(int64_t bytes) {
  constexpr int64_t kAlignment = 64;
  bytes = ((Dim(std::max<int64_t>(bytes, 1)) + (kAlignment - 1)).offset() / kAlignment) * kAlignment;
  // The lowest gap that fits, so that a run of steps keeps to the same cached memory.
  int64_t start = 0;
  for (const auto& [begin, end] : live_) {
    if (begin - start >= bytes) break;
    start = end;
  }
  bytes_ = std::max(bytes_, live_[start] = (Dim(start) + bytes).offset());
  return start;
}

void ArenaLayout::release(int64_t offset) { live_.erase(offset); }

}  // namespace proa
