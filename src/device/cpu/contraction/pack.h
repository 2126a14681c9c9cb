// Copies a strided block into one whose rows are contiguous and close together.
#pragma once

#include "device/cpu/contraction/encoding.h"
#include "device/cpu/contraction/run_code.h"
#include "device/cpu/contraction/site.h"

namespace proa::cpu {

/// The tile kernel can read few rows' right operand in place faster than this could copy it.
inline constexpr int64_t kRowsWorthPacking = 96;

/// What becomes of the elements as they are copied.
struct Conversion {
  /// The axis whose neighbours become one element. An odd one at the end is paired with zero.
  /// Columns must be contiguous for that, and then make a single panel.
  enum class Pairs : uint8_t { None, OfRows, OfColumns };

  Conversion(DType dtype) : from{dtype}, to(dtype) {}
  Conversion(Factor from, DType to, Pairs pairs = Pairs::None) : from(from), to(to), pairs(pairs) {}

  bool changes_nothing() const { return from.is(to) && pairs == Pairs::None; }

  Factor from;
  DType to;
  Pairs pairs = Pairs::None;
};

class Packer {
 public:
  /// For a source with these strides.
  Packer(const Conversion& conversion, int64_t row_stride, int64_t column_stride,
         const Site* site = nullptr);

  /// The copy is cut into panels of `width` columns, a multiple of the vector's lanes. Each is
  /// row-major, and they are `panel_size` elements apart. Unused columns hold no particular values.
  /// A conversion of contiguous columns leaves them alone, and so takes any width.
  void run(const std::byte* from, int64_t rows, int64_t columns, std::byte* to, int64_t width,
           int64_t panel_size = 0) const {
    run_code(code_, {from, to}, {rows, columns, row_stride_, column_stride_, width, panel_size});
  }

 private:
  int64_t row_stride_, column_stride_;
  Code code_;
};

}  // namespace proa::cpu
