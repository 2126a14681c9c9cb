// How Winograd's convolution cuts a pass into tiles, and what its passes share.
#pragma once

#include <memory>
#include <span>

#include "device/cpu/contraction/conv_shape.h"
#include "device/cpu/contraction/epilogue.h"
#include "device/cpu/contraction/indices.h"
#include "device/cpu/contraction/winograd/transforms.h"

namespace proa::cpu::winograd {

/// Elements between the arrays of two points, which keep those out of each other's cache sets.
inline constexpr int64_t kGap = 16;
/// The widest vector.
inline constexpr int64_t kLeastChannels = 16;
/// That one transform reads at a time.
inline constexpr int64_t kMostChannels = 1024;

/// Memory that will be needed soon. It need not all exist.
using Ahead = std::span<const std::byte>;

/// The same, for some bytes of each of a run of pixels.
struct Pixels {
  const std::byte* first;
  int64_t count, pitch, bytes;
};

/// The pass as a forward convolution. An input gradient is one with the filter reversed.
struct Tiling {
  /// The input or the output, with a square for each tile.
  struct Image {
    int64_t height, width, channels, pitch;
    /// Where the first square starts. An output's squares hang over both ends where they can, and
    /// each has its Transform::kLastPlace inside.
    int64_t top = 0, left = 0;
    int side = kTileSide;
  };
  /// Offsets in the weights.
  struct Filter {
    int64_t first, down, across, term, column;

    int64_t tap(int64_t index) const { return first + index / 3 * down + index % 3 * across; }
  };

  Tiling(const ConvShape& shape, ConvPass pass);

  /// The points of a block have the tiles at the top of an image first, and those at the bottom
  /// last. These are the positions whose sums on this line reach an output: the first line reaches
  /// only a tile's first row, and the last line its last.
  Interval needed(int64_t line, Interval block) const;

  Image input, output;
  Filter filter;
  int64_t tiles_down, tiles_across, tiles;
};

/// Transforms tiles between some channels of an image and their points.
class TileMover {
 public:
  /// Outside the image, it reads zeros.
  TileMover(const Tiling& tiling, const Tiling::Image& image, const Transform& transform,
            const std::byte* pixels, Interval channels);
  /// Writes to the output.
  TileMover(const Tiling& tiling, const Transform& transform, std::byte* pixels, Interval channels,
            const EpilogueTable& epilogue);

  void move(Interval tiles, const std::byte* points, PointStrides strides, int64_t tile_stride);
  /// The rows of pixels that these tiles are the first to reach, if they lie side by side. They are
  /// empty if most of that memory holds other channels.
  std::array<Ahead, kTileSide> new_pixels(Interval tiles) const;
  /// All the pixels from the first row that these tiles reach to the last, with the mover's
  /// channels.
  Pixels rows_of(Interval tiles) const;
  /// Of the sums that it has written.
  bool all_finite() const { return !not_finite_; }

 private:
  using Places = std::array<int64_t, kPoints>;

  void move_strip(int64_t strip, Interval tiles, Transform::Call& call, int64_t tile_stride) const;
  /// For a square that is partly outside the image, and whose corner would be at `corner`.
  void clip(int64_t top, int64_t left, const std::byte* corner, Places& places) const;

  const Tiling& tiling_;
  const Tiling::Image& image_;
  const Transform& transform_;
  const std::byte* pixels_;
  Interval channels_;
  const EpilogueTable* epilogue_ = nullptr;
  Places whole_;
  bool not_finite_ = false;
};

class Pass {
 public:
  virtual ~Pass() = default;
  /// Returns whether all sums were finite.
  virtual bool run(std::byte* const* buffers) const = 0;
};

std::unique_ptr<Pass> bind_weight_pass(const Arrays& arrays, const Tiling& tiling);

}  // namespace proa::cpu::winograd
