// The register-tile kernel that matmul and the convolutions are made of.
#pragma once

#include "core/dtype.h"
#include "device/cpu/contraction/indices.h"
#include "device/cpu/contraction/run_code.h"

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
/// in that order. It then adds what c held, if it accumulates, and last bias[j], if there is one.
struct TileCall {
  const std::byte* a;
  const std::byte* b;
  std::byte* c;
  const std::byte* bias;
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
};

/// What the lanes of the kernel's vectors run along.
enum class Lanes : uint8_t {
  Columns,
  /// Columns that each read their own element of `a`: column j's is j further on.
  Channels,
  /// For at most four columns. Each k stands for a whole vector of terms, which are contiguous in
  /// `a`, and in each column of `b`. Those are the call's `column_stride` apart.
  Terms,
  /// The same, but `b` has the first term's columns together, then the second's, and so on.
  InterleavedTerms,
};

/// The kernels for a result of some number of columns, which they cover in panels.
class Tiles {
 public:
  Tiles(DType dtype, int64_t columns, Lanes along = Lanes::Columns);

  int64_t panel_count() const { return panel_count_; }
  /// The distance between panels, which is a whole number of vectors.
  int64_t panel_stride() const { return panel_stride_; }
  int64_t width(int64_t panel) const {
    return std::min(panel_stride_, columns_ - panel * panel_stride_);
  }
  /// How many rows to take across all panels before the next rows, for sums of this many terms.
  int64_t rows_per_pass(int64_t terms) const {
    // Short sums go at the speed of their stores, which is highest along a few whole rows.
    const bool stores_bind = terms <= 16 && panel_count_ > 2 && along_ == Lanes::Columns;
    return stores_bind ? kTileHeight : 16 * kTileHeight;
  }

  /// The call's pointers are already at the panel's first column.
  void run(int64_t panel, const TileCall& call) const {
    const int64_t lookahead = call.lookahead != 0 ? call.lookahead : 12 * call.step.other;
    run_code(panel + 1 < panel_count_ ? full_ : last_,
             {call.a, call.b, call.c, call.bias, call.rows, call.segments},
             {call.row_count, call.segment_count, call.depth, call.step.a, call.step.other,
              width(panel), call.accumulate, call.bias != nullptr, lookahead, call.column_stride});
  }

 private:
  Lanes along_;
  int64_t columns_, panel_stride_, panel_count_;
  Code full_, last_;
};

}  // namespace proa::cpu
