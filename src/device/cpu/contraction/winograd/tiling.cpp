// Finds tiles in an image, and moves them to and from Winograd's domain.
#include "device/cpu/contraction/winograd/tiling.h"

#include <cstring>

#include "device/cpu/contraction/vectors.h"

namespace proa::cpu::winograd {

Tiling::Tiling(const ConvShape& shape, ConvPass pass, int m)
    : m(m), reversed(pass == ConvPass::InputGrad), points((m + 2) * (m + 2)) {
  const ConvShape::Axis &down = shape.space[1], &across = shape.space[2];
  const Image x{down.inputs, across.inputs, shape.channels, 0, 0, m};
  const Image y{down.outputs, across.outputs, shape.features, 0, 0, m};
  input = reversed ? y : x;
  output = reversed ? x : y;
  input.top = reversed ? down.padding - 2 : -down.padding;
  input.left = reversed ? across.padding - 2 : -across.padding;
  input.side = m + 2;
  tiles_down = divide_up(output.height, m);
  tiles_across = divide_up(output.width, m);
  tiles = shape.batch * tiles_down * tiles_across;
}

TileMover::TileMover(const Tiling& tiling, const Tiling::Image& image, const Transform& transform,
                     const std::byte* pixels, int64_t channels, const std::byte* bias)
    : tiling_(tiling),
      image_(image),
      transform_(transform),
      outside_(channels * kSize),
      call_{.image = pixels, .channels = channels, .bias = bias, .not_finite = &not_finite_} {
  std::memset(outside_.data(), 0, channels * kSize);
}

void TileMover::move(Interval tiles, const std::byte* points, int64_t point_stride,
                     int64_t tile_stride) {
  const auto [height, width, channels, first_top, first_left, side] = image_;
  const int64_t outside =
      (reinterpret_cast<intptr_t>(outside_.data()) - reinterpret_cast<intptr_t>(call_.image)) /
      kSize;
  std::array<int64_t, 36> places;
  call_.places = places.data();
  call_.point_stride = point_stride;
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
    const int64_t line = tile / tiling_.tiles_across, sample = line / tiling_.tiles_down;
    const int64_t top = first_top + line % tiling_.tiles_down * tiling_.m;
    const int64_t left = first_left + tile % tiling_.tiles_across * tiling_.m;
    auto place = places.begin();
    for (int64_t y = top; y < top + side; ++y) {
      for (int64_t x = left; x < left + side; ++x) {
        const bool inside = y >= 0 && y < height && x >= 0 && x < width;
        *place++ = inside ? ((sample * height + y) * width + x) * channels : outside;
      }
    }
    call_.points = points + (tile - tiles.begin) * tile_stride * kSize;
    transform_.run(call_);
  }
}

int64_t most_panel_parts(const Tiles& tiles) {
  const int64_t last = tiles.panel_count() - 1;
  return last + (tiles.width(last) >= contraction_lanes(kDType));
}

}  // namespace proa::cpu::winograd
