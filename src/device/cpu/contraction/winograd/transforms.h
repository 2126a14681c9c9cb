// The transforms of Winograd's F(m x m, 3 x 3), for m of 2 and 4 (Lavin and Gray, 2016).
#pragma once

#include "device/cpu/contraction/run_code.h"

namespace proa::cpu::winograd {

/// Moves `channels` float32 channels, at least a vector of them, between a square of places in an
/// image or a filter and the (m + 2)^2 points of Winograd's domain.
class Transform {
 public:
  /// Input, Filter and OutputGrad go to the points. Output and FilterGrad, which are the adjoints
  /// of the last two, come from them.
  enum class Kind : uint8_t { Input, Filter, OutputGrad, Output, FilterGrad };

  struct Call {
    /// The channels of the square's places start at these offsets from `image`, row by row.
    const std::byte* image;
    const int64_t* places;
    const std::byte* points;
    int64_t point_stride;
    int64_t channels;
    /// Coming from the points, the bias is added, if there is one, and `not_finite` is set if a
    /// sum is so.
    const std::byte* bias;
    bool* not_finite;
  };

  Transform(Kind kind, int m);

  void run(const Call& call) const {
    run_code(code_, {call.image, call.places, call.points, call.bias, call.not_finite},
             {call.channels, call.point_stride});
  }

 private:
  Code code_;
};

}  // namespace proa::cpu::winograd
