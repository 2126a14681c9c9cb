// Covers a result with the register-tile kernel, which matmul and the convolutions are made of.
#pragma once

#include <span>

#include "device/cpu/contraction/epilogue.h"
#include "device/cpu/contraction/indices.h"
#include "device/cpu/contraction/panels.h"
#include "device/cpu/contraction/tile_kernel.h"

namespace proa::cpu {

/// The most terms that are summed in registers before they join the rest of their sum.
inline constexpr int64_t kDepthBlock = 576;
/// That of the widest tile, on every target.
inline constexpr int64_t kTileHeight = 6;
inline constexpr Offsets kOnlySegment;

/// One call of the kernel. For each row r and each column j of one panel, it computes
///
///   c[r.other + j] = the sum over segments s and 0 <= k < depth of
///                    a[r.a + s.a + k * step.a] * b[s.other + k * step.other + j]
///
/// in that order. It then adds what c held, if it accumulates, and last applies the epilogue.
/// With a packed weight, `s.other` and `depth` count the panel's steps, and `step` is implied.
struct TileCall {
  const std::byte* a;
  const std::byte* b;
  std::byte* c;
  const Offsets* rows;
  int64_t row_count;
  const Offsets* segments = &kOnlySegment;
  int64_t segment_count = 1;
  int64_t depth;
  Offsets step;
  bool accumulate;
  /// How far ahead of each read of `b` to prefetch. By default, some steps along the depth.
  int64_t lookahead;
  int64_t column_stride;
  /// Null unless the sums are then complete.
  const EpilogueTable* epilogue;
  /// What the epilogue knows the first panel's first column as.
  int64_t first_column;
  /// The rows are evenly spaced in c within runs of this many, and begin this far into the first.
  int64_t run_length = INT64_MAX, run_start;
  /// Bytes that are soon due. They are fetched bit by bit, so that memory works while the
  /// multipliers do.
  std::span<const std::byte> errand;
  /// If the encoding has scales: the first segment's, and how many elements on the next one's are.
  const std::byte* scales;
  int64_t scale_stride;
};

/// The kernels for a result of some number of columns, which they cover in panels.
class Tiles {
 public:
  /// With no epilogue.
  Tiles(DType dtype, int64_t columns, Lanes along = Lanes::Columns)
      : Tiles(nullptr, Panels::uniform(dtype, columns), along) {}
  /// If the sums are known to have several blocks, `are_long` spares code that could not run.
  Tiles(const Site* site, const Panels& panels, Lanes along, bool are_long = false);

  const Panels& panels() const { return panels_; }
  int64_t panel_count() const { return panels_.count(); }
  int64_t panel_stride() const { return panels_.stride(); }
  int64_t width(int64_t panel) const { return panels_.columns(panel).size(); }
  /// How many rows to take across all panels before the next rows, for sums of this many terms.
  int64_t rows_per_pass(int64_t terms) const;
  /// How often the EpilogueTable must repeat the columns.
  int64_t column_repeats() const { return joined_rows_; }

  /// The call's pointers are already at the panel's first column.
  void run(int64_t panel, const TileCall& call) const;

 private:
  struct Variant {
    int64_t width = 0, height = 0, errand_step = 0;
    bool is_flat = false;
    Code plain, fused;
  };

  void multiply(const TileCall& call, Interval columns, const Variant& variant, bool fuses) const;
  /// Applies the epilogue to the call's rows from `first` on.
  void finish(const TileCall& call, Interval columns, int64_t first) const;

  Panels panels_;
  Lanes along_;
  /// Panels have at most three widths.
  std::array<Variant, 3> variants_;
  std::optional<EpiloguePass> pass_;
  /// How many narrow rows an epilogue takes as one, where they lie end to end.
  int64_t joined_rows_ = 1;
};

/// Writes out what the kernel would load of a narrow weight, for many rows to read.
class Widener {
 public:
  Widener(const Site& site, const Panels& panels);

  /// From the call's `b`, segments and scales.
  void run(int64_t width, const TileCall& call, std::byte* to) const;

 private:
  std::array<int64_t, 3> widths_;
  std::array<Code, 3> codes_;
};

}  // namespace proa::cpu
