// The variants of the register-tile kernel, and the arguments that they take.
#pragma once

#include "device/cpu/contraction/encoding.h"
#include "device/cpu/contraction/site.h"
#include "device/cpu/jit.h"

namespace proa::cpu {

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
  /// Columns of a packed weight: see Panels.
  Packed,
};

struct TileKernel {
  enum PointerSlot { kA, kB, kC, kEpilogue, kRows, kSegments, kErrand, kScales };
  enum IntegerSlot {
    kRowCount,
    kSegmentCount,
    kDepth,
    kStepA,
    kStepB,
    kColumn,
    kWidth,
    kAccumulate,
    kLookahead,
    kColumnStride,
    kResultsAhead,
    kErrandStep,
    kScaleStride,
  };

  /// Each row's address takes a general register, and x86-64 has no more to spare.
  static constexpr int kMostRows = 8;
  /// A packed tile with so few waits for its own weights, and fetches those in place of an errand.
  static constexpr int kMostStreamingRows = 2;

  /// The kernel for a panel of `width` columns. Packed ones take `bundle` terms at each step.
  TileKernel(DType dtype, Lanes along, int64_t width, int bundle, Encoding encoding);

  /// The most vectors in a row of a tile that is tall enough to run at full speed.
  static int most_vectors();
  /// That of the tallest tile.
  int height() const;
  /// The most bytes of its errand that a packed kernel can fetch at each step.
  int64_t errand_bytes() const;

  /// It takes any number of rows, and can accumulate.
  Code plain(const Site* site) const;
  /// It applies the site's epilogue in registers. A model has many epilogues, so with a weight this
  /// takes only whole tiles of the greatest height.
  Code fused(const Site& site) const;
  /// It multiplies nothing, but stores the weight's segments, widened and scaled, as its result.
  Code widener(const Site& site) const;

  DType dtype;
  Lanes along;
  int bundle;
  Encoding encoding;
  /// Whether bundles fill the vectors exactly. The fused kernel then takes only rows that lie end
  /// to end in the result, and finishes and stores them as one, with the Column operands repeated.
  bool is_flat;
  /// The sums of one row.
  int vectors;
  /// The columns that the code is made for, or 0 if it takes their number from the call.
  int width;
};

}  // namespace proa::cpu
