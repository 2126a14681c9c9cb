// The kernel for convolutions in which each result reads few channels. It keeps a strip of
// neighbouring outputs in registers, so that one load of an input serves all the taps that meet it.
#pragma once

#include "device/cpu/contraction/epilogue.h"
#include "device/cpu/contraction/indices.h"

namespace proa::cpu {

/// All that the kernel's code depends on, the epilogue aside.
struct StripForm {
  enum class Input : uint8_t {
    Vector,  ///< Each column reads its own channel.
    Scalar,  ///< All columns read the same.
    Planar,  ///< The same, and `step_a` is 1.
  };

  DType dtype;
  Input input;
  /// The columns of a strip: one vector, two, or all of a result that has fewer.
  int64_t width;
  /// Output i reads, for each k below `taps`, the input i * stride + k * dilation.
  int64_t taps, stride, dilation;
  /// Of the inputs. Vectors may have a half dtype.
  DType stored = dtype;

  /// From an output's first input to its last.
  int64_t reach() const { return (taps - 1) * dilation; }
};

/// How many outputs a strip has.
int strip_length(DType dtype, int64_t width);

/// Offsets in elements: of a row of the filter in `b`, and of the row in `a` that it meets.
struct StripSegment {
  int64_t a, b;
};

/// Offsets in elements of a row's first input and output, and the segments that its sums have.
struct StripRow {
  int64_t a, c, first_segment, end_segment;
};

/// One call of the kernel. For each row r, output i and column j, it computes the epilogue of
///
///   c[r.c + i * step_c + j] = the sum over r's segments s and over the taps k of
///                             a[r.a + s.a + input * step_a] * b[s.b + k * step_b + j]
///
/// in that order, where input = first_input + i * stride + k * dilation. Terms whose input is not
/// from 0 to `inputs` are left out. A Vector input is j further on.
struct StripCall {
  /// The `inputs` of a call whose sums have no terms. In any other, no output's last input is
  /// below 0.
  static constexpr int64_t kNoInputs = INT64_MIN / 2;

  const std::byte *a, *b;
  std::byte* c;
  const EpilogueTable* epilogue;
  const StripSegment* segments;
  const StripRow* rows;
  int64_t row_count;
  Interval outputs;
  /// They start at a multiple of the width. A last, partial strip computes some columns again.
  Interval columns;
  int64_t first_input, inputs;
  int64_t step_a, step_b, step_c;
  /// For each output of each strip, `pace` more elements of `a` are prefetched, from `ahead` on.
  int64_t ahead, pace;
  /// The weights of the next columns are prefetched at each multiple of `pitch_b` below `end_b`.
  int64_t pitch_b, end_b;
  /// The epilogue's arrays are prefetched this far after each output.
  int64_t results_ahead;
};

class Strips {
 public:
  Strips(const Site& site, const StripForm& form);

  void run(const StripCall& call) const;

 private:
  const Code* code_;
};

}  // namespace proa::cpu
