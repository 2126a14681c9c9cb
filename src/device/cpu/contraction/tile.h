// The register-tile kernel that matmul and the convolutions are made of.
#pragma once

#include "core/dtype.h"
#include "device/cpu/contraction/indices.h"
#include "device/cpu/contraction/run_code.h"

namespace proa::cpu {

/// The most terms that are summed in registers before they join the rest of their sum.
inline constexpr int64_t kDepthBlock = 576;
/// Every tile's height divides this.
inline constexpr int64_t kRowUnit = 24;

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
  const Offsets* segments;
  int64_t segment_count;
  int64_t depth;
  Offsets step;
  bool accumulate;
};

/// The kernels for a result of some number of columns, which they cover in panels.
class Tiles {
 public:
  /// Whether all columns share each element of `a`, or column j reads its own, j further on.
  enum class Left : uint8_t { Shared, PerColumn };

  Tiles(DType dtype, int64_t columns, Left left = Left::Shared);

  int64_t panel_count() const { return panel_count_; }
  /// The distance between panels, which is a whole number of vectors.
  int64_t panel_stride() const { return panel_stride_; }
  int64_t width(int64_t panel) const {
    return std::min(panel_stride_, columns_ - panel * panel_stride_);
  }

  /// The call's pointers are already at the panel's first column.
  void run(int64_t panel, const TileCall& call) const {
    run_code(panel + 1 < panel_count_ ? full_ : last_,
             {call.a, call.b, call.c, call.bias, call.rows, call.segments},
             {call.row_count, call.segment_count, call.depth, call.step.a, call.step.other,
              width(panel), call.accumulate, call.bias != nullptr});
  }

 private:
  int64_t columns_, panel_stride_, panel_count_;
  Code full_, last_;
};

}  // namespace proa::cpu
