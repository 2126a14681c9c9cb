// What the methods for Winograd's forward pass and input gradient share: costs and tasks.
#pragma once

#include "device/cpu/contraction/winograd/tiling.h"
#include "device/cpu/contraction/winograd/winograd.h"

namespace proa::cpu::winograd {

/// What a core spends on a cache line of weights, which come from the last cache or from memory.
inline constexpr double kWeightLineCycles = 5;

/// Roughly, for one core to compute so many tiles and columns.
double cycles_of(Method method, double depth, double tiles, double columns);

class ImagePass : public Pass {
 public:
  bool run(std::byte* const* buffers) const final;

 protected:
  /// Tasks start at multiples of `panel_width` columns.
  ImagePass(const Arrays& arrays, const Tiling& tiling, Method method, int64_t panel_width);

  /// Returns whether all sums were finite.
  virtual bool run_task(std::byte* const* buffers, const EpilogueTable& epilogue, Interval tiles,
                        Interval columns) const = 0;

  /// Part `index` of `columns`, cut at whole panels. Each part has at least a vector.
  Interval share_columns(Interval columns, int64_t parts, int64_t index) const;

  Arrays arrays_;
  Tiling tiling_;
  int64_t depth_, columns_, panel_width_;
  Transform input_, output_;

 private:
  int64_t tile_parts_ = 1, column_parts_ = 1;
};

/// For Method::Points and Method::KeptPoints.
std::unique_ptr<Pass> bind_point_pass(const Arrays& arrays, const Tiling& tiling, Method method);
/// For Method::Taps.
std::unique_ptr<Pass> bind_tap_pass(const Arrays& arrays, const Tiling& tiling);
/// Gives the site the code of Method::KeptPoints, and leaves its weight as it is.
void fetch_point_code(const Site& site, const Tiling& tiling);

}  // namespace proa::cpu::winograd
