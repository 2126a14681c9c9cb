#include "run/arena.h"

#include <algorithm>
#include <tuple>

#include "core/dim.h"

namespace proa {
namespace {

constexpr int64_t kAlignment = 64;

}  // namespace

int ArenaLayout::take(int64_t bytes) {
  // The smallest free slot that is large enough, or else the largest, which grows.
  const auto rank = [&](const Slot& slot) {
    const bool grows = slot.bytes < bytes;
    return std::tuple(!slot.is_free, grows, grows ? -slot.bytes : slot.bytes);
  };
  auto best = std::ranges::min_element(slots_, {}, rank);
  if (best == slots_.end() || !best->is_free) best = slots_.emplace(slots_.end());
  *best = {.bytes = std::max(best->bytes, bytes), .is_free = false};
  return static_cast<int>(best - slots_.begin());
}

int64_t ArenaLayout::close() {
  int64_t end = 0;
  for (Slot& slot : slots_) {
    slot.start = end;
    end = (Dim(end) + std::max<int64_t>(slot.bytes, 1) + (kAlignment - 1)).offset() / kAlignment *
          kAlignment;
  }
  return end;
}

int64_t ArenaLayout::offset(int slot, int64_t bytes) const {
  return slots_[slot].start + (slots_[slot].bytes - bytes) / 2 / kAlignment * kAlignment;
}

}  // namespace proa
