// The kernels that multiply tiles by filters in Winograd's domain.
//
// Each is told of some memory that will be needed next, and fetches it evenly as it computes.
#pragma once

#include "device/cpu/contraction/winograd/tiling.h"

namespace proa::cpu::winograd {

/// At one point: sums[tile, column] = inputs[tile, term] times filters[term, column].
class PointProduct {
 public:
  struct Call {
    const std::byte *inputs, *filters;
    std::byte* sums;
    int64_t tiles, depth;
    /// From tile to tile, and from term to term.
    int64_t input_stride, sum_stride, filter_stride;
    Ahead next_filters, next_pixels;
  };

  /// The widest that the kernel takes.
  static int64_t most_columns();
  /// How many tiles it takes at a time.
  static int height(int64_t columns, bool paired);

  /// It reads and writes whole vectors. If `paired`, the filters are [term / 2, column, term % 2],
  /// so that half a vector of columns leaves no lane idle.
  PointProduct(const Site& site, int64_t columns, bool paired);

  void run(const Call& call) const;

 private:
  const Code& code_;
};

/// At all points, for a block of terms and one vector of columns. It reads the nine taps and makes
/// the points from them in registers, so the filters take a quarter of the memory.
class TapProduct {
 public:
  static constexpr int64_t kTerms = 32;

  struct Call {
    /// [line, tile, point, term]
    const std::byte* inputs;
    /// [row, term, tap of the row, column]
    const std::byte* taps;
    /// The products are added to these, which are [line, tile, point, column].
    std::byte* sums;
    int64_t sum_stride;
    /// How many tiles the arrays hold, and which of them each line takes.
    int64_t tiles;
    std::array<Interval, kSide> needed;
    /// Terms before this one are left out.
    int64_t first_term;
    Ahead next_taps;
    Pixels next_pixels;
  };

  /// How many tiles it takes at a time.
  static int height();

  explicit TapProduct(const Site& site);

  void run(const Call& call) const;

 private:
  const Code& code_;
};

}  // namespace proa::cpu::winograd
