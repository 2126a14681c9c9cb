// One matrix product, as the methods that compute blocks of it see it.
#pragma once

#include "core/dtype.h"
#include "device/cpu/contraction/indices.h"

namespace proa::cpu {

/// Sums are cut at multiples of this, which are whole vectors.
inline constexpr int64_t kDepthUnit = 16;

/// c[m, n] = a[m, k] b[k, n], where c is row-major.
struct Product {
  struct Strides {
    int64_t row, column;
  };

  DType dtype;
  int64_t m, n, k;
  Strides a, b;
};

/// A task's part of a product. The pointers are to the first elements of the whole matrices.
struct ProductBlock {
  const std::byte* a;
  const std::byte* b;
  std::byte* c;
  /// Null if there is none.
  const std::byte* bias;
  Interval rows, panels, depth;
};

}  // namespace proa::cpu
