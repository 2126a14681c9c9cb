// The kernels that Fourier transforms are made of. A vector holds `lanes` complex numbers, as
// memory does. None needs a mask: the last vector of a range steps back over the one before, so a
// range is at least `lanes` long, and no kernel works in place.
#pragma once

#include "core/dtype.h"
#include "device/cpu/jit.h"

namespace proa::cpu {

/// One pass of Stockham's algorithm, which for j < groups and k < run computes
///   to[j][p][k] = twiddle(j, p) * (the transform of from[..][j][k] at p).
/// Pointers: from, to, the twiddles for p > 0, and as many bytes as `to` has to prefetch.
/// Integers: groups, run, and then the begin and end of j and of k.
struct FftPass {
  enum class Kind : uint8_t {
    First,   ///< The run is 1. Lanes take neighbouring j, and the twiddles are [p - 1][j].
    Middle,  ///< Lanes take neighbouring k, and the twiddles are [j][p - 1].
    Last,    ///< There is one group, and so no twiddles.
  };
  Kind kind;
  int radix;
  int lanes;
};
Code pass_kernel(const FftPass& pass, DType dtype, bool inverse);

/// Moves numbers between rows[row_count][length] and columns[length][width], in either direction.
/// The columns past the last row repeat it.
/// Pointers: from, to. Integers: row_count, length, width (a multiple of `lanes`).
Code transpose_kernel(bool to_columns, int lanes, DType dtype);

/// to[i] = from[i] * factors[i], with `from` conjugated first if asked.
/// Pointers: from, to, factors. Integers: the begin and end of i.
Code product_kernel(bool conjugate, int lanes, DType dtype);

}  // namespace proa::cpu
