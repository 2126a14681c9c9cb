// The transforms of Winograd's F(m x m, 3 x 3), for m of 2 and 4 (Lavin and Gray, 2016).
#pragma once

#include "device/cpu/contraction/run_code.h"

namespace proa::cpu {

/// Moves `channels` float32 channels, at least a vector of them, between a square of places in an
/// image or a filter and the (m + 2)^2 points of Winograd's domain.
class WinogradTransform {
 public:
  /// Input and Filter go to the points. Output comes from them.
  enum class Kind : uint8_t { Input, Filter, Output };

  struct Call {
    /// The channels of the square's places start at these offsets from `image`, row by row.
    const std::byte* image;
    const int64_t* places;
    const std::byte* points;
    int64_t point_stride;
    int64_t channels;
    /// Output adds the bias, if there is one, and sets `not_finite` if a sum is so.
    const std::byte* bias;
    bool* not_finite;
  };

  WinogradTransform(Kind kind, int m);

  /// The side of the square of places.
  int side() const { return side_; }
  void run(const Call& call) const {
    run_code(code_, {call.image, call.places, call.points, call.bias, call.not_finite},
             {call.channels, call.point_stride});
  }

 private:
  int side_;
  Code code_;
};

}  // namespace proa::cpu
