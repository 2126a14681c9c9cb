// Winograd's forward pass and input gradient: transforms the filters, and then blocks of tiles.
#include <atomic>

#include "device/cpu/contraction/pack.h"
#include "device/cpu/contraction/tasks.h"
#include "device/cpu/contraction/winograd/tiling.h"
#include "device/cpu/threads.h"

namespace proa::cpu::winograd {
namespace {

class ImagePass final : public Pass {
 public:
  ImagePass(const Arrays& arrays, const Tiling& tiling);

  bool run(std::byte* const* buffers) const override;

 private:
  bool run_task(std::byte* const* buffers, Interval tiles, Interval panels) const;
  /// The filters become [point, panel, depth, the panel's columns].
  void transform_filters(const std::byte* w, Interval panels, std::byte* filters,
                         int64_t point_stride) const;

  Arrays arrays_;
  Tiling tiling_;
  int64_t depth_, columns_;
  Transform input_, filter_, output_;
  Tiles tiles_;
  Packer packer_;
  int64_t tile_stride_;
  TaskSplit split_;
  /// One for each tile of a block.
  std::vector<Offsets> rows_;
};

ImagePass::ImagePass(const Arrays& arrays, const Tiling& tiling)
    : arrays_(arrays),
      tiling_(tiling),
      depth_(tiling.input.channels),
      columns_(tiling.output.channels),
      input_(Transform::Kind::Input, tiling.m),
      filter_(Transform::Kind::Filter, tiling.m),
      output_(Transform::Kind::Output, tiling.m),
      tiles_(kDType, columns_),
      packer_(kDType, tiling.reversed ? 1 : columns_, tiling.reversed ? depth_ : 1),
      tile_stride_(round_up(std::max(depth_, columns_), kGap)) {
  // Each task transforms its own filters, which is faster than fetching another core's. So a thread
  // gets several tasks only if they have many tiles.
  constexpr int64_t kAmpleTiles = 384;
  const Workload work{kDType,
                      1,
                      tiling.tiles,
                      depth_ * tiling.points,
                      most_panel_parts(tiles_),
                      tiles_.panel_stride()};
  const int64_t rounds = std::max<int64_t>(tiling.tiles / kAmpleTiles / thread_count(), 1);
  split_ = split_tasks(work, std::min(task_count(work.cycles()), rounds * thread_count()));

  // A block of tiles stays in cache, unless the filters do not, and need more tiles to repay them.
  const int64_t block = (depth_ * columns_ > 128 * 128 ? 16 : 8) * kTileHeight;
  for (int64_t tile = 0; tile < block; ++tile) {
    rows_.push_back({tile * tile_stride_, tile * tile_stride_});
  }
}

bool ImagePass::run(std::byte* const* buffers) const {
  std::atomic<bool> all_finite = true;
  parallel_for(split_.count(), [&](int64_t task) {
    const TaskSplit::Part part = split_[task];
    if (!run_task(buffers, share(tiling_.tiles, split_.rows, part.rows),
                  share(tiles_.panel_count(), split_.panels, part.panels))) {
      all_finite = false;
    }
  });
  return all_finite;
}

void ImagePass::transform_filters(const std::byte* w, Interval panels, std::byte* filters,
                                  int64_t point_stride) const {
  constexpr int64_t kRows = 16;
  const int64_t stride = tiles_.panel_stride(), tap_size = kRows * stride + kGap;
  const Scratch taps(kTaps * tap_size * kSize);
  std::array<int64_t, kTaps> places;
  for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
    for (int64_t first = 0; first < depth_; first += kRows) {
      const int64_t rows = std::min(kRows, depth_ - first), column = panel * stride;
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        const int64_t start = tiling_.reversed
                                  ? ((kTaps - 1 - tap) * columns_ + column) * depth_ + first
                                  : (tap * depth_ + first) * columns_ + column;
        places[tap] = tap * tap_size;
        packer_.run(w + start * kSize, rows, tiles_.width(panel), taps.data() + places[tap] * kSize,
                    stride);
      }
      filter_.run({.image = taps.data(),
                   .places = places.data(),
                   .points = filters,
                   .point_stride = point_stride,
                   .channels = rows * stride});
      filters += rows * stride * kSize;
    }
  }
}

bool ImagePass::run_task(std::byte* const* buffers, Interval tiles, Interval panels) const {
  const int64_t stride = tiles_.panel_stride(), column = panels.begin * stride;
  const int64_t filter_stride = panels.size() * depth_ * stride + kGap;
  const Scratch filters(tiling_.points * filter_stride * kSize);
  transform_filters(arrays_.b.in(buffers), panels, filters.data(), filter_stride);

  const std::byte* const bias = arrays_.bias_in(buffers);
  TileMover reader(tiling_, tiling_.input, input_, arrays_.a.in(buffers), depth_);
  TileMover writer(tiling_, tiling_.output, output_, arrays_.c.in(buffers) + column * kSize,
                   std::min(columns_, panels.end * stride) - column,
                   bias ? bias + column * kSize : nullptr);

  // Each point's sums take the place of the inputs of the point before it.
  const int64_t point_stride = std::min(tiles.size(), std::ssize(rows_)) * tile_stride_ + kGap;
  const Scratch points((tiling_.points + 1) * point_stride * kSize);
  std::byte *const sums = points.data(), *const inputs = sums + point_stride * kSize;

  const int64_t blocks = divide_up(tiles.size(), std::ssize(rows_));
  for (int64_t index = 0; index < blocks; ++index) {
    const Interval block = share(tiles.size(), blocks, index, kTileHeight) + tiles.begin;
    reader.move(block, inputs, point_stride, tile_stride_);
    TileCall call{
        .rows = rows_.data(), .row_count = block.size(), .depth = depth_, .step = {1, stride}};
    for (int64_t point = 0; point < tiling_.points; ++point) {
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const int64_t skipped = panel * stride - column;
        call.a = inputs + point * point_stride * kSize;
        call.b = filters.data() + (point * filter_stride + skipped * depth_) * kSize;
        call.c = sums + (point * point_stride + skipped) * kSize;
        tiles_.run(panel, call);
      }
    }
    writer.move(block, sums, point_stride, tile_stride_);
  }
  return writer.all_finite();
}

}  // namespace

std::unique_ptr<Pass> bind_image_pass(const Arrays& arrays, const Tiling& tiling) {
  return std::make_unique<ImagePass>(arrays, tiling);
}

}  // namespace proa::cpu::winograd
