// The convolutions that read an image in whichever order of axes it has.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace proa {

/// Whether a Conv is like a network's first layer: it has so few channels that nothing is gained by
/// putting them last, and small windows that overlap along the last axis.
inline bool is_stem(int64_t groups, int64_t channels, std::span<const int64_t> taps,
                    int64_t last_stride) {
  const auto [least, most] = std::ranges::minmax(taps);
  return groups == 1 && 0 < channels && channels <= 4 && 0 < least && most <= 16 &&
         last_stride < taps.back();
}

}  // namespace proa
