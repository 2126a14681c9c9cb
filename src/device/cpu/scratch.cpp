#include "device/cpu/scratch.h"

#include <array>
#include <bit>

namespace proa::cpu {
namespace {

/// The most that a thread keeps between uses.
constexpr int64_t kKeptBytes = 128 << 20;
/// Unused room at the end, so that one core's prefetcher stays out of another's scratch.
constexpr int64_t kGapBytes = 64 << 10;

struct Kept {
  /// By how many scopes were open around the one that used them.
  std::array<Pages, 8> pages;
  size_t open_scopes = 0;
};
thread_local Kept kept;

}  // namespace

Scratch::Scratch(int64_t bytes) {
  if (kept.open_scopes < kept.pages.size()) pages_ = std::move(kept.pages[kept.open_scopes]);
  if (bytes > pages_.bytes() - kGapBytes) {
    pages_ = {};
    // Sizes that creep upwards are remapped only each time they double.
    const bool will_keep = bytes < kKeptBytes / 2;
    pages_ = Pages(will_keep ? static_cast<int64_t>(std::bit_ceil<uint64_t>(bytes + kGapBytes))
                             : bytes + kGapBytes);
  }
  ++kept.open_scopes;
}

Scratch::~Scratch() {
  const size_t depth = --kept.open_scopes;
  int64_t total = pages_.bytes();
  for (const Pages& pages : kept.pages) total += pages.bytes();
  if (depth < kept.pages.size() && total <= kKeptBytes) kept.pages[depth] = std::move(pages_);
}

}  // namespace proa::cpu
