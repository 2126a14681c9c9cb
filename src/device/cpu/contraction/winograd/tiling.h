// How Winograd's convolution cuts a pass into tiles, and what its passes share.
#pragma once

#include <memory>

#include "device/cpu/contraction/arrays.h"
#include "device/cpu/contraction/conv_shape.h"
#include "device/cpu/contraction/tile.h"
#include "device/cpu/contraction/winograd/transforms.h"
#include "device/cpu/scratch.h"

namespace proa::cpu::winograd {

inline constexpr DType kDType = DType::Float32;
inline constexpr int64_t kSize = size_of(kDType), kTaps = 9;
/// Elements between the arrays of two points, which keep those out of each other's cache sets.
inline constexpr int64_t kGap = 16;
/// The widest vector.
inline constexpr int64_t kLeastChannels = 16;

/// The pass as a forward convolution. An input gradient is one with the filter reversed.
struct Tiling {
  /// The input or the output, with a square for each tile.
  struct Image {
    int64_t height, width, channels;
    /// Where the first square starts.
    int64_t top, left;
    int side;
  };

  Tiling(const ConvShape& shape, ConvPass pass, int m);

  /// The side of an output tile.
  int m;
  bool reversed;
  Image input, output;
  int64_t tiles_down, tiles_across, tiles, points;
};

/// Transforms tiles between one of the images and an array of [point, tile, channel].
class TileMover {
 public:
  /// For the `channels` that start at `pixels`. Outside the image it reads zeros, or writes to
  /// nowhere.
  TileMover(const Tiling& tiling, const Tiling::Image& image, const Transform& transform,
            const std::byte* pixels, int64_t channels, const std::byte* bias = nullptr);

  void move(Interval tiles, const std::byte* points, int64_t point_stride, int64_t tile_stride);
  /// Of all that it has written to the image.
  bool all_finite() const { return !not_finite_; }

 private:
  const Tiling& tiling_;
  const Tiling::Image& image_;
  const Transform& transform_;
  Scratch outside_;
  bool not_finite_ = false;
  Transform::Call call_;
};

/// Into how many parts the panels can be cut. A transform needs a whole vector of channels, so a
/// narrower last panel is never alone.
int64_t most_panel_parts(const Tiles& tiles);

class Pass {
 public:
  virtual ~Pass() = default;
  /// Returns whether all sums were finite.
  virtual bool run(std::byte* const* buffers) const = 0;
};

/// A forward convolution or an input gradient.
std::unique_ptr<Pass> bind_image_pass(const Arrays& arrays, const Tiling& tiling);
std::unique_ptr<Pass> bind_weight_pass(const Arrays& arrays, const Tiling& tiling);

}  // namespace proa::cpu::winograd
