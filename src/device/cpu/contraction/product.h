// One matrix product, as the methods that compute blocks of it see it.
#pragma once

#include "device/cpu/contraction/epilogue.h"
#include "device/cpu/contraction/indices.h"

namespace proa::cpu {

/// Sums are cut at multiples of this, which are whole vectors.
inline constexpr int64_t kDepthUnit = 16;

/// c[m, n] = a[m, k] b[k, n], where the columns of c are contiguous.
struct Product {
  struct Strides {
    int64_t row, column;
  };

  DType dtype;
  int64_t m, n, k;
  Strides a, b;
  int64_t c_row = n;
  /// What m would be if the result were packed, which lets a batch become more rows. The order of
  /// a sum may depend on this, but not on m.
  int64_t all_rows = m;
  /// The strides count elements as these are stored.
  Factor left{dtype}, right{dtype};
  /// With pairs, k and the depth of a block count those, and only `terms` the terms.
  Encoding encoding;
  int64_t terms = k;
  /// Sums are cut at multiples of this, which is the group of a weight that has scales.
  int64_t depth_unit = kDepthUnit;
  /// Its sums are not cut into chunks, however few they are.
  bool is_one_chunk = false;

  Interval terms_in(Interval depth) const {
    const int each = encoding.terms_per_element();
    return {depth.begin * each, std::min(depth.end * each, terms)};
  }
};

/// A task's part of a product. The pointers are to the first elements of the whole matrices.
struct ProductBlock {
  const std::byte* a;
  const std::byte* b;
  std::byte* c;
  /// Null unless the block's sums are complete.
  const EpilogueTable* epilogue;
  Interval rows, panels, depth;
  const std::byte* scales;
};

}  // namespace proa::cpu
