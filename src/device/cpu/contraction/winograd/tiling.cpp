// Finds tiles in an image, and moves them to and from Winograd's domain.
#include "device/cpu/contraction/winograd/tiling.h"

namespace proa::cpu::winograd {

Tiling::Tiling(const ConvShape& shape, ConvPass pass) {
  const ConvShape::Axis &down = shape.space[1], &across = shape.space[2];
  const Image x{down.inputs, across.inputs, shape.channels, shape.x_pitch};
  const Image y{down.outputs, across.outputs, shape.features, shape.y_pitch};
  const bool reversed = pass == ConvPass::InputGrad;
  input = reversed ? y : x;
  output = reversed ? x : y;
  tiles_down = divide_up(output.height, kTileSide);
  tiles_across = divide_up(output.width, kTileSide);
  tiles = shape.batch * tiles_down * tiles_across;

  output.top = tiles_down * kTileSide - output.height > 1 ? -1 : 0;
  output.left = tiles_across * kTileSide - output.width > 1 ? -1 : 0;
  input.top = output.top + (reversed ? down.padding - 2 : -down.padding);
  input.left = output.left + (reversed ? across.padding - 2 : -across.padding);
  input.side = kSide;

  const auto& [taps, channel, feature] = shape.w;
  filter = reversed ? Filter{2 * (taps[1] + taps[2]), -taps[1], -taps[2], feature, channel}
                    : Filter{0, taps[1], taps[2], channel, feature};
}

Interval Tiling::needed(int64_t line, Interval block) const {
  const auto in_strips = [&](int64_t row) {
    const auto before = [&](int64_t tile) {
      const int64_t each = tiles_down * tiles_across;
      return tile / each * tiles_across +
             std::clamp<int64_t>(tile % each - row * tiles_across, 0, tiles_across);
    };
    return before(block.end) - before(block.begin);
  };
  const bool above = line == 0 && output.top < 0;
  const bool below = line == kSide - 1 && output.top + tiles_down * kTileSide > output.height;
  return {above ? in_strips(0) : 0, block.size() - (below ? in_strips(tiles_down - 1) : 0)};
}

TileMover::TileMover(const Tiling& tiling, const Tiling::Image& image, const Transform& transform,
                     const std::byte* pixels, Interval channels)
    : tiling_(tiling),
      image_(image),
      transform_(transform),
      pixels_(pixels + channels.begin * kSize),
      channels_(channels) {
  auto place = whole_.begin();
  for (int y = 0; y < image.side; ++y) {
    for (int x = 0; x < image.side; ++x) *place++ = (y * image.width + x) * image.pitch;
  }
}

TileMover::TileMover(const Tiling& tiling, const Transform& transform, std::byte* pixels,
                     Interval channels, const EpilogueTable& epilogue)
    : TileMover(tiling, tiling.output, transform, pixels, channels) {
  epilogue_ = &epilogue;
}

void TileMover::clip(int64_t top, int64_t left, const std::byte* corner, Places& places) const {
  alignas(64) static constexpr float kZeros[kMostChannels] = {};
  // Outputs that are not in the image go where another will overwrite them.
  const int64_t outside =
      epilogue_ ? whole_[Transform::kLastPlace]
                : (reinterpret_cast<intptr_t>(kZeros) - reinterpret_cast<intptr_t>(corner)) / kSize;
  const int64_t side = image_.side;
  const int64_t rows = std::min(side, image_.height - top);
  const int64_t columns = std::min(side, image_.width - left);
  places.fill(outside);
  for (int64_t y = std::max<int64_t>(-top, 0); y < rows; ++y) {
    for (int64_t x = std::max<int64_t>(-left, 0); x < columns; ++x) {
      places[y * side + x] = whole_[y * side + x];
    }
  }
}

std::array<Ahead, kTileSide> TileMover::new_pixels(Interval tiles) const {
  const auto [height, width, channels, pitch, first_top, first_left, side] = image_;
  const int64_t strip = tiles.begin / tiling_.tiles_across, shared = side - kTileSide;
  const int64_t top = first_top + strip % tiling_.tiles_down * kTileSide + shared;
  const int64_t left = first_left + tiles.begin % tiling_.tiles_across * kTileSide + shared / 2;
  const int64_t first = (strip / tiling_.tiles_down * height + top) * width + left;
  const int64_t count = 2 * channels_.size() > pitch ? tiles.size() * kTileSide : 0;
  std::array<Ahead, kTileSide> rows;
  for (int row = 0; row < kTileSide; ++row) {
    rows[row] = Ahead(pixels_ + (first + row * width) * pitch * kSize, count * pitch * kSize);
  }
  return rows;
}

Pixels TileMover::rows_of(Interval tiles) const {
  const auto pixels_above = [&](int64_t tile, int64_t rows) {
    const int64_t strip = tile / tiling_.tiles_across;
    const int64_t row = image_.top + strip % tiling_.tiles_down * kTileSide + rows;
    return (strip / tiling_.tiles_down * image_.height +
            std::clamp<int64_t>(row, 0, image_.height)) *
           image_.width;
  };
  const int64_t first = pixels_above(tiles.begin, 0), pitch = image_.pitch * kSize;
  return {pixels_ + first * pitch, pixels_above(tiles.end - 1, image_.side) - first, pitch,
          channels_.size() * kSize};
}

void TileMover::move(Interval tiles, const std::byte* points, PointStrides strides,
                     int64_t tile_stride) {
  Transform::Call call{.points = points,
                       .strides = strides,
                       .channels = channels_.size(),
                       .not_finite = &not_finite_,
                       .epilogue = epilogue_,
                       .column = channels_.begin};
  const int64_t across = tiling_.tiles_across, down = tiling_.tiles_down;
  const Interval strips{tiles.begin / across, divide_up(tiles.end, across)};
  enum Level { kTop, kMiddle, kBottom };
  for (const Level level : {kTop, kMiddle, kBottom}) {
    for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
      const int64_t row = strip % down;
      if (level != (row == 0 ? kTop : row + 1 < down ? kMiddle : kBottom)) continue;
      const Interval within = tiles + -strip * across;
      move_strip(strip, {std::max<int64_t>(within.begin, 0), std::min(within.end, across)}, call,
                 tile_stride);
    }
  }
}

void TileMover::move_strip(int64_t strip, Interval tiles, Transform::Call& call,
                           int64_t tile_stride) const {
  const auto [height, width, channels, pitch, first_top, first_left, side] = image_;
  const int64_t top = first_top + strip % tiling_.tiles_down * kTileSide;
  const int64_t first = (strip / tiling_.tiles_down * height + top) * width;
  Places clipped;
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, call.points += tile_stride * kSize) {
    const int64_t left = first_left + tile * kTileSide;
    const bool inside = top >= 0 && top + side <= height && left >= 0 && left + side <= width;
    call.image = pixels_ + (first + left) * pitch * kSize;
    call.places = inside ? whole_.data() : clipped.data();
    if (!inside) clip(top, left, call.image, clipped);
    transform_.run(call);
  }
}

}  // namespace proa::cpu::winograd
