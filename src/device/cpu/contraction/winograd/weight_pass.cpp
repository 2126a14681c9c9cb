// Winograd's weight gradient: sums over the tiles at each point, and transforms the sums back.
#include <atomic>

#include "device/cpu/contraction/chunks.h"
#include "device/cpu/contraction/tasks.h"
#include "device/cpu/contraction/tile.h"
#include "device/cpu/contraction/vectors.h"
#include "device/cpu/contraction/winograd/tiling.h"
#include "device/cpu/scratch.h"
#include "device/cpu/threads.h"

namespace proa::cpu::winograd {
namespace {

/// The most channels and features of a task. Wider ones transform less in all, but their sums
/// leave the caches.
constexpr int64_t kMostTaskWidth = 128;
constexpr int64_t kBlockTiles = 64;

/// Into how many parts the panels can be cut. A transform needs a whole vector of channels, so a
/// narrower last panel is never alone.
int64_t most_panel_parts(const Tiles& tiles) {
  const int64_t last = tiles.panel_count() - 1;
  return last + (tiles.width(last) >= contraction_lanes(kDType));
}

class WeightPass final : public Pass {
 public:
  WeightPass(const Arrays& arrays, const Tiling& tiling);

  bool run(std::byte* const* buffers) const override;

 private:
  bool run_task(std::byte* const* buffers, std::byte* result, Interval tiles, Interval channels,
                Interval panels) const;

  Arrays arrays_;
  Tiling tiling_;
  int64_t channels_, features_;
  Transform input_, output_, filter_;
  Tiles tiles_;
  Chunks chunks_;
  TaskSplit split_;
};

WeightPass::WeightPass(const Arrays& arrays, const Tiling& tiling)
    : arrays_(arrays),
      tiling_(tiling),
      channels_(tiling.input.channels),
      features_(tiling.output.channels),
      input_(Transform::Kind::Input, *arrays.site),
      output_(Transform::Kind::OutputGrad, *arrays.site),
      filter_(Transform::Kind::FilterGrad, *arrays.site),
      tiles_(kDType, features_),
      // A tile counts for half its positions, since each chunk must also transform its sums back.
      chunks_(kDType, kTaps * channels_, features_, 8 * tiling.tiles),
      split_{chunks_.count(), divide_up(channels_, kMostTaskWidth),
             std::min(divide_up(features_, kMostTaskWidth), most_panel_parts(tiles_))} {
  // Narrower tasks transform y more often, so there are only as many as keep the threads busy.
  const Workload work{
      kDType, kPoints, channels_, tiling.tiles, tiles_.panel_count(), tiles_.panel_stride()};
  const int64_t threads = std::min<int64_t>(task_count(work.cycles()), thread_count());
  const int64_t enough = divide_up(threads, split_.count());
  split_.rows = std::min(split_.rows * enough, channels_ / kLeastChannels);
}

bool WeightPass::run(std::byte* const* buffers) const {
  std::atomic<bool> all_finite = true;
  chunks_.run(arrays_.c.in(buffers), nullptr,
              [&](std::byte* results, const EpilogueTable* /*epilogue*/) {
                parallel_for(split_.count(), [&](int64_t task) {
                  const TaskSplit::Part part = split_[task];
                  if (!run_task(buffers, results + part.products * chunks_.stride(),
                                share(tiling_.tiles, split_.products, part.products),
                                share(channels_, split_.rows, part.rows),
                                share(tiles_.panel_count(), split_.panels, part.panels))) {
                    all_finite = false;
                  }
                });
              });
  return all_finite;
}

bool WeightPass::run_task(std::byte* const* buffers, std::byte* result, Interval tiles,
                          Interval channels, Interval panels) const {
  const int64_t column = panels.begin * tiles_.panel_stride();
  const int64_t columns = std::min(features_, panels.end * tiles_.panel_stride()) - column;
  TileMover x_reader(tiling_, tiling_.input, input_, arrays_.a.in(buffers), channels);
  TileMover y_reader(tiling_, tiling_.output, output_, arrays_.b.in(buffers),
                     {column, column + columns});

  // Each point has a block of x, then one of y, and then the sums.
  const int64_t x_stride = round_up(channels.size(), kGap), y_stride = round_up(columns, kGap);
  const int64_t y_start = kBlockTiles * x_stride, sums_start = y_start + kBlockTiles * y_stride;
  const int64_t point_stride = (sums_start + channels.size() * y_stride) | kGap;
  const PointStrides strides = PointStrides::even(point_stride);
  const Scratch points(kPoints * point_stride * kSize);
  const Scratch rows(channels.size() * sizeof(Offsets));
  for (int64_t row = 0; row < channels.size(); ++row) {
    rows.data<Offsets>()[row] = {row, sums_start + row * y_stride};
  }

  const int64_t blocks = divide_up(tiles.size(), kBlockTiles);
  for (int64_t index = 0; index < blocks; ++index) {
    const Interval block = share(tiles.size(), blocks, index) + tiles.begin;
    x_reader.move(block, points.data(), strides, x_stride);
    y_reader.move(block, points.data() + y_start * kSize, strides, y_stride);
    TileCall call{.rows = rows.data<Offsets>(),
                  .row_count = channels.size(),
                  .depth = block.size(),
                  .step = {x_stride, y_stride},
                  .accumulate = index > 0};
    for (int64_t point = 0; point < kPoints; ++point) {
      std::byte* const start = points.data() + point * point_stride * kSize;
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        call.a = start;
        call.c = start + (panel * tiles_.panel_stride() - column) * kSize;
        call.b = call.c + y_start * kSize;
        tiles_.run(panel, call);
      }
    }
  }

  std::array<int64_t, kTaps> places;
  for (int64_t tap = 0; tap < kTaps; ++tap) places[tap] = tap * channels_ * features_;
  bool not_finite = false;
  for (int64_t row = 0; row < channels.size(); ++row) {
    filter_.run({.image = result + ((channels.begin + row) * features_ + column) * kSize,
                 .places = places.data(),
                 .points = points.data() + (sums_start + row * y_stride) * kSize,
                 .strides = strides,
                 .channels = columns,
                 .not_finite = &not_finite});
  }
  return !not_finite;
}

}  // namespace

std::unique_ptr<Pass> bind_weight_pass(const Arrays& arrays, const Tiling& tiling) {
  return std::make_unique<WeightPass>(arrays, tiling);
}

}  // namespace proa::cpu::winograd
