// Fetches what the next calls will need to know, by following the last window's trail.
//
// A large model's weights empty the caches between two calls of one layer. The few dozen objects
// that describe the call would then come from memory one by one, which takes microseconds.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace proa {

/// Under the runtime's lock. It only ever prefetches, so a trail that is out of date does no harm.
class Footprints {
 public:
  /// As an outermost window opens.
  static void restart() { next_ = 0; }

  /// Notes an object that only one layer uses, and fetches what came a little later last time.
  template <class T>
  static void leave(const T* object, size_t bytes = sizeof(T)) {
    for (size_t at = 0; at < bytes + kLine / 2; at += kLine, ++next_) {
      lines_[next_ % kLines] = reinterpret_cast<const std::byte*>(object) + at;
      __builtin_prefetch(lines_[(next_ + kAhead) % kLines]);
    }
  }

 private:
  /// `kAhead` is between one and two calls of a linear layer.
  static constexpr size_t kLine = 64, kLines = 1 << 15, kAhead = 96;

  static inline std::array<const std::byte*, kLines> lines_{};
  static inline size_t next_ = 0;
};

}  // namespace proa
