// Copies a strided block into one whose rows are contiguous and close together.
#pragma once

#include "core/dtype.h"
#include "device/cpu/contraction/run_code.h"

namespace proa::cpu {

/// The tile kernel can read few rows' right operand in place faster than this could copy it.
inline constexpr int64_t kRowsWorthPacking = 96;

class Packer {
 public:
  /// For a source with these strides.
  Packer(DType dtype, int64_t row_stride, int64_t column_stride);

  /// `to_stride` is a multiple of the vector's lanes. The rest of each row's last vector, in `to`,
  /// may be overwritten with no particular values.
  void run(const std::byte* from, int64_t rows, int64_t columns, std::byte* to,
           int64_t to_stride) const {
    run_code(code_, {from, to}, {rows, columns, row_stride_, column_stride_, to_stride});
  }

 private:
  int64_t row_stride_, column_stride_;
  Code code_;
};

}  // namespace proa::cpu
