// Estimates Winograd's forward pass and input gradient, and shares them between threads.
#include "device/cpu/contraction/winograd/image_pass.h"

#include <atomic>
#include <limits>

#include "device/cpu/contraction/tasks.h"
#include "device/cpu/contraction/vectors.h"
#include "device/cpu/threads.h"

namespace proa::cpu::winograd {
namespace {

/// At how many places columns can be cut. A last panel of less than a vector is never alone.
int64_t whole_panels(int64_t columns, int64_t panel_width) {
  return (columns - contraction_lanes(kDType)) / panel_width + 1;
}

}  // namespace

double cycles_of(Method method, double depth, double tiles, double columns) {
  // For a vector of a tile: its transform, and its product with one term.
  constexpr double kTransform = 130, kPointProduct = 19;
  const double tap_product = target().vector_registers >= 32 ? 23 : 29;
  // For a vector of one term's filters.
  constexpr double kFilterTransform = 216, kMixing = 12;
  const double lanes = contraction_lanes(kDType);
  const double fetch = kWeightLineCycles * lanes * kSize / kCacheLine;
  double per_term = tiles * kPointProduct + kFilterTransform;
  if (method == Method::KeptPoints) per_term = std::max(tiles * kPointProduct, kPoints * fetch);
  if (method == Method::Taps) per_term = std::max(tiles * tap_product + kMixing, kTaps * fetch);
  return (per_term * depth * columns + kTransform * tiles * (depth + columns)) / lanes;
}

ImagePass::ImagePass(const Arrays& arrays, const Tiling& tiling, Method method, int64_t panel_width)
    : arrays_(arrays),
      tiling_(tiling),
      depth_(tiling.input.channels),
      columns_(tiling.output.channels),
      panel_width_(panel_width),
      input_(Transform::Kind::Input, *arrays.site),
      output_(Transform::Kind::Output, *arrays.site) {
  // Each task starts on its filters anew, so a thread gets several only if they have many tiles.
  const int64_t ample_tiles = method == Method::Points ? 384 : 96, threads = thread_count();
  const int64_t rounds = std::max<int64_t>(tiling.tiles / ample_tiles / threads, 1);
  const int64_t tasks =
      std::min(task_count(cycles_of(method, depth_, tiling.tiles, columns_)), rounds * threads);
  const int64_t panels = whole_panels(columns_, panel_width);
  double least = std::numeric_limits<double>::infinity();
  for (int64_t parts = 1; parts <= std::min(tasks, panels); ++parts) {
    const int64_t tile_parts = std::min(tasks / parts, tiling.tiles);
    const int64_t columns = std::min(divide_up(panels, parts) * panel_width, columns_);
    const double cost = divide_up(tile_parts * parts, threads) *
                        cycles_of(method, depth_, divide_up(tiling.tiles, tile_parts), columns);
    if (cost < least) least = cost, tile_parts_ = tile_parts, column_parts_ = parts;
  }
}

Interval ImagePass::share_columns(Interval columns, int64_t parts, int64_t index) const {
  const Interval panels = share(whole_panels(columns.size(), panel_width_), parts, index);
  return {columns.begin + panels.begin * panel_width_,
          index + 1 < parts ? columns.begin + panels.end * panel_width_ : columns.end};
}

bool ImagePass::run(std::byte* const* buffers) const {
  const EpilogueTable epilogue(arrays_, buffers);
  std::atomic<bool> all_finite = true;
  parallel_for(tile_parts_ * column_parts_, [&](int64_t task) {
    if (!run_task(buffers, epilogue, share(tiling_.tiles, tile_parts_, task / column_parts_),
                  share_columns({0, columns_}, column_parts_, task % column_parts_))) {
      all_finite = false;
    }
  });
  return all_finite;
}

}  // namespace proa::cpu::winograd
