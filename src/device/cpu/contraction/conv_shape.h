// The sizes of a convolution.
#pragma once

#include <array>

#include "core/dtype.h"

namespace proa::cpu {

/// Which of x, w and y a pass computes from the other two.
enum class ConvPass : uint8_t { Forward, InputGrad, WeightGrad };

/// x is [batch, inputs..., groups * channels], w [taps..., channels, groups * features] and
/// y [batch, outputs..., groups * features]. They are packed, but for what the last members say.
struct ConvShape {
  struct Axis {
    int64_t inputs = 1, outputs = 1, taps = 1;
    int64_t stride = 1, dilation = 1, padding = 0;

    bool operator==(const Axis&) const = default;
  };

  DType dtype;
  int64_t batch = 0, groups = 0, channels = 0, features = 0;
  /// A convolution of fewer axes leaves the first as they are.
  std::array<Axis, 3> space;

  /// From one pixel to the next. An image may be some of the channels of a wider one.
  int64_t x_pitch = groups * channels, y_pitch = groups * features;
  /// Of w in its own buffer. Only a Weight may be other than packed.
  struct Strides {
    std::array<int64_t, 3> taps{};
    int64_t channel = 0, feature = 0;
  } w;
  /// Of x. Only that of a stem may have other than its channels last: see compile/stem.h.
  struct ImageStrides {
    std::array<int64_t, 3> space{};
    int64_t channel = 0, outer = 0;
  } x;

  /// If so, the axis that the pass sums over counts pairs, and so does the pitch of what has it
  /// last: see Encoding::Pairs. The strides of a weight still count its own elements.
  bool has_pairs = false;
};

}  // namespace proa::cpu
