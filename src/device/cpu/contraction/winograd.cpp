// Runs Winograd's convolution: the filters are transformed, and then blocks of tiles.
#include "device/cpu/contraction/winograd.h"

#include <atomic>
#include <cstring>

#include "device/cpu/contraction/pack.h"
#include "device/cpu/contraction/spans.h"
#include "device/cpu/contraction/tasks.h"
#include "device/cpu/contraction/tile.h"
#include "device/cpu/contraction/vectors.h"
#include "device/cpu/contraction/winograd_transforms.h"
#include "device/cpu/scratch.h"
#include "device/cpu/threads.h"

namespace proa::cpu {
namespace {

using Kind = WinogradTransform::Kind;

constexpr DType kDType = DType::Float32;
constexpr int64_t kSize = size_of(kDType);
/// Elements between the arrays of two points, which keep those out of each other's cache sets.
constexpr int64_t kGap = 16;
constexpr int kMostPoints = 36;

int64_t elements_between(const std::byte* from, const std::byte* to) {
  return (reinterpret_cast<intptr_t>(to) - reinterpret_cast<intptr_t>(from)) / kSize;
}

/// The pass as a forward convolution in tiles. An input gradient is one with the filter reversed.
struct Tiling {
  struct Axis {
    int64_t inputs, outputs, padding, tiles;
  };

  Tiling(const ConvShape& shape, ConvPass pass, int m)
      : m(m),
        reversed(pass == ConvPass::InputGrad),
        depth(reversed ? shape.features : shape.channels),
        columns(reversed ? shape.channels : shape.features),
        down(axis_of(shape.space[1])),
        across(axis_of(shape.space[2])),
        tiles(shape.batch * down.tiles * across.tiles),
        points((m + 2) * (m + 2)) {}

  Axis axis_of(const ConvShape::Axis& axis) const {
    if (reversed) return {axis.outputs, axis.inputs, 2 - axis.padding, divide_up(axis.inputs, m)};
    return {axis.inputs, axis.outputs, axis.padding, divide_up(axis.outputs, m)};
  }

  int m;
  bool reversed;
  int64_t depth, columns;
  Axis down, across;
  int64_t tiles, points;
};

class Winograd final : public Launch {
 public:
  Winograd(const Arrays& arrays, const Tiling& tiling, std::unique_ptr<Launch> direct);

  void run(std::byte* const* buffers) const override;
  int64_t work() const override { return direct_->work(); }

 private:
  /// The filters become [point, panel, depth, the panel's columns].
  void transform_filters(const std::byte* w, std::byte* filters) const;
  /// Returns whether all sums were finite.
  bool run_tiles(std::byte* const* buffers, const std::byte* filters, Interval tiles,
                 Interval panels) const;
  /// Finds a tile's places in the input or the output. Those outside it get `elsewhere`.
  void locate(int64_t tile, bool in_input, int64_t elsewhere, int64_t* places) const;

  Arrays arrays_;
  Tiling tiling_;
  std::unique_ptr<Launch> direct_;
  WinogradTransform input_, filter_, output_;
  Tiles tiles_;
  Packer packer_;
  int64_t filter_stride_, block_tiles_;
  TaskSplit split_;
  std::vector<Offsets> rows_;
};

Winograd::Winograd(const Arrays& arrays, const Tiling& tiling, std::unique_ptr<Launch> direct)
    : arrays_(arrays),
      tiling_(tiling),
      direct_(std::move(direct)),
      input_(Kind::Input, tiling.m),
      filter_(Kind::Filter, tiling.m),
      output_(Kind::Output, tiling.m),
      tiles_(kDType, tiling.columns),
      packer_(tiling.reversed ? Packer(kDType, 1, tiling.depth)
                              : Packer(kDType, tiling.columns, 1)),
      filter_stride_(tiles_.panel_count() * tiling.depth * tiles_.panel_stride() + kGap) {
  const int64_t row = round_up(std::max(tiling.depth, tiling.columns), kGap);
  block_tiles_ = 2 * kRowUnit;
  for (int64_t tile = 0; tile < block_tiles_; ++tile) rows_.push_back({tile * row, tile * row});
  // A task's outputs must span a whole vector, so a narrower last panel is never alone.
  const int64_t last = tiles_.panel_count() - 1;
  const int64_t panels = last + (tiles_.width(last) >= contraction_lanes(kDType));
  split_ = split_tasks(
      {kDType, 1, tiling.tiles, tiling.depth * tiling.points, panels, tiles_.panel_stride()});
}

void Winograd::run(std::byte* const* buffers) const {
  std::atomic<bool> all_finite = true;
  const Scratch filters(tiling_.points * filter_stride_ * kSize);
  transform_filters(arrays_.b.in(buffers), filters.data());
  parallel_for(split_.count(), [&](int64_t task) {
    const TaskSplit::Part part = split_[task];
    if (!run_tiles(buffers, filters.data(), share(tiling_.tiles, split_.rows, part.rows),
                   share(tiles_.panel_count(), split_.panels, part.panels))) {
      all_finite = false;
    }
  });
  if (!all_finite) direct_->run(buffers);
}

void Winograd::transform_filters(const std::byte* w, std::byte* filters) const {
  constexpr int64_t kTaps = 9, kRows = 16;
  const int64_t depth = tiling_.depth, columns = tiling_.columns, stride = tiles_.panel_stride();
  const int64_t blocks = divide_up(depth, kRows), items = tiles_.panel_count() * blocks;
  const int64_t tasks = std::min(items, task_count(tiling_.points * filter_stride_ / 4.0));
  parallel_for(tasks, [&](int64_t task) {
    const int64_t tap_size = kRows * stride + kGap;
    const Scratch taps(kTaps * tap_size * kSize);
    std::array<int64_t, kTaps> places;
    for (int64_t tap = 0; tap < kTaps; ++tap) places[tap] = tap * tap_size;
    const Interval part = share(items, tasks, task);
    for (int64_t item = part.begin; item < part.end; ++item) {
      const int64_t panel = item / blocks, first = item % blocks * kRows, column = panel * stride;
      const int64_t rows = std::min(kRows, depth - first), width = tiles_.width(panel);
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        const int64_t start = tiling_.reversed
                                  ? ((kTaps - 1 - tap) * columns + column) * depth + first
                                  : (tap * depth + first) * columns + column;
        packer_.run(w + start * kSize, rows, width, taps.data() + places[tap] * kSize, stride);
      }
      filter_.run({.image = taps.data(),
                   .places = places.data(),
                   .points = filters + (panel * depth + first) * stride * kSize,
                   .point_stride = filter_stride_,
                   .channels = rows * stride});
    }
  });
}

bool Winograd::run_tiles(std::byte* const* buffers, const std::byte* filters, Interval tiles,
                         Interval panels) const {
  static constexpr Offsets kOneSegment;
  const int64_t depth = tiling_.depth, stride = tiles_.panel_stride(), row = rows_[1].a;
  const int64_t column = panels.begin * stride;
  const int64_t columns = std::min(tiling_.columns, panels.end * stride) - column;
  const int64_t blocks = divide_up(tiles.size(), block_tiles_);
  const int64_t point_stride = std::min(tiles.size(), block_tiles_) * row + kGap;

  // Each point's sums take the place of the inputs of the point before it.
  const Scratch points((tiling_.points + 1) * point_stride * kSize);
  const Scratch zeros(depth * kSize), discarded(columns * kSize);
  std::byte *const sums = points.data(), *const inputs = sums + point_stride * kSize;
  std::memset(zeros.data(), 0, depth * kSize);

  const std::byte *const x = arrays_.a.in(buffers), *const bias = arrays_.bias_in(buffers);
  std::byte* const y = arrays_.c.in(buffers) + column * kSize;
  int64_t places[kMostPoints];
  bool not_finite = false;
  for (int64_t index = 0; index < blocks; ++index) {
    const Interval block = share(tiles.size(), blocks, index, 6);
    const int64_t first = tiles.begin + block.begin;
    for (int64_t tile = 0; tile < block.size(); ++tile) {
      locate(first + tile, true, elements_between(x, zeros.data()), places);
      input_.run({x, places, inputs + tile * row * kSize, point_stride, depth});
    }
    for (int64_t point = 0; point < tiling_.points; ++point) {
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        tiles_.run(panel, {.a = inputs + point * point_stride * kSize,
                           .b = filters + (point * filter_stride_ + panel * depth * stride) * kSize,
                           .c = sums + (point * point_stride + panel * stride - column) * kSize,
                           .rows = rows_.data(),
                           .row_count = block.size(),
                           .segments = &kOneSegment,
                           .segment_count = 1,
                           .depth = depth,
                           .step = {1, stride}});
      }
    }
    for (int64_t tile = 0; tile < block.size(); ++tile) {
      locate(first + tile, false, elements_between(y, discarded.data()), places);
      output_.run({y, places, sums + tile * row * kSize, point_stride, columns,
                   bias ? bias + column * kSize : nullptr, &not_finite});
    }
  }
  return !not_finite;
}

void Winograd::locate(int64_t tile, bool in_input, int64_t elsewhere, int64_t* places) const {
  const Tiling::Axis &down = tiling_.down, &across = tiling_.across;
  const int64_t line = tile / across.tiles, sample = line / down.tiles;
  const int64_t top = line % down.tiles * tiling_.m - (in_input ? down.padding : 0);
  const int64_t left = tile % across.tiles * tiling_.m - (in_input ? across.padding : 0);
  const int64_t height = in_input ? down.inputs : down.outputs;
  const int64_t width = in_input ? across.inputs : across.outputs;
  const int64_t pixel = in_input ? tiling_.depth : tiling_.columns;
  const int side = (in_input ? input_ : output_).side();
  for (int64_t y = top; y < top + side; ++y) {
    for (int64_t x = left; x < left + side; ++x) {
      const bool inside = y >= 0 && y < height && x >= 0 && x < width;
      *places++ = inside ? ((sample * height + y) * width + x) * pixel : elsewhere;
    }
  }
}

/// How many taps of all outputs lie inside the image, along one axis.
int64_t terms_along(const ConvShape::Axis& axis) {
  int64_t terms = 0;
  for (const Span& span : spans_of(axis, ConvPass::Forward)) {
    terms += span.rows.count * span.depth.count;
  }
  return terms;
}

}  // namespace

int winograd_tile(const ConvShape& shape, ConvPass pass) {
  constexpr int64_t kLeastChannels = 16, kMostChannels = 1024;
  const auto suits = [](const ConvShape::Axis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const auto [least, most] = std::minmax(shape.channels, shape.features);
  if (shape.dtype != kDType || pass == ConvPass::WeightGrad || shape.groups != 1 ||
      shape.space[0] != ConvShape::Axis{} || !suits(shape.space[1]) || !suits(shape.space[2]) ||
      least < kLeastChannels || most > kMostChannels) {
    return 0;
  }
  // The costs are in multiplications. Rounding is worse, so a small gain is not taken.
  constexpr double kPerImagePoint = 6, kPerFilterPoint = 12, kLeastGain = 1.2;
  const double filters = shape.channels * shape.features;
  double least_cost = filters * shape.batch * terms_along(shape.space[1]) *
                      terms_along(shape.space[2]) / kLeastGain;
  int best = 0;
  for (int m : {2, 4}) {
    const Tiling tiling(shape, pass, m);
    const double per_tile = filters + kPerImagePoint * (shape.channels + shape.features);
    const double cost = tiling.points * (tiling.tiles * per_tile + kPerFilterPoint * filters);
    if (cost < least_cost) best = m, least_cost = cost;
  }
  return best;
}

std::unique_ptr<Launch> bind_winograd(const Arrays& arrays, const ConvShape& shape, ConvPass pass,
                                      int tile, std::unique_ptr<Launch> direct) {
  return std::make_unique<Winograd>(arrays, Tiling(shape, pass, tile), std::move(direct));
}

}  // namespace proa::cpu
