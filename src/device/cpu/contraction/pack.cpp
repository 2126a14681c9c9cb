// Generates the copying, transposing and gathering packers.
#include "device/cpu/contraction/pack.h"

#include "core/text.h"
#include "device/cpu/contraction/vectors.h"

namespace proa::cpu {
namespace {

class PackGenerator {
 public:
  explicit PackGenerator(DType dtype)
      : lanes_(contraction_lanes(dtype)),
        from_(pointer_argument(0, dtype)),
        to_(pointer_argument(1, dtype)) {}

  void copy() const {
    loop(0, rows_, 1, [&](const Reg& row) {
      const Pointer from = from_ + row * row_stride_, to = to_ + row * to_stride_;
      each_vector(columns_, lanes_, [&](const Reg& column, const Reg& mask) {
        store(to + column, load(from + column, lanes_, mask));
      });
    });
  }

  /// Whole squares go through registers. Past the last column, that one is read again.
  void transpose() const {
    const Reg whole = rows_ & -lanes_;
    loop(0, columns_, lanes_, [&](const Reg& column) {
      std::vector<Pointer> sources;
      for (int i = 0; i < lanes_; ++i) {
        sources.push_back(from_ + smaller(column + i, columns_ - 1) * column_stride_);
      }
      loop(0, whole, lanes_, [&](const Reg& row) {
        Regs square;
        for (const Pointer& source : sources) square.push_back(load(source + row, lanes_));
        Pointer to = to_ + (row * to_stride_ + column);
        for (const Reg& vector : transposed(square)) {
          store(to, vector);
          to = to + to_stride_;
        }
      });
    });
    copy_elements(whole);
  }

  void copy_elements(const Reg& first_row) const {
    loop(first_row, rows_, 1, [&](const Reg& row) {
      const Pointer from = from_ + row * row_stride_, to = to_ + row * to_stride_;
      loop(0, columns_, 1,
           [&](const Reg& column) { store(to + column, load(from + column * column_stride_)); });
    });
  }

 private:
  int lanes_;
  Pointer from_, to_;
  Reg rows_ = integer_argument(0), columns_ = integer_argument(1);
  Reg row_stride_ = integer_argument(2), column_stride_ = integer_argument(3);
  Reg to_stride_ = integer_argument(4);
};

}  // namespace

Packer::Packer(DType dtype, int64_t row_stride, int64_t column_stride)
    : row_stride_(row_stride), column_stride_(column_stride) {
  if (column_stride == 1) {
    code_ = code_for(format("pack rows {}", dtype), [&] { PackGenerator(dtype).copy(); });
  } else if (row_stride == 1) {
    code_ = code_for(format("pack columns {}", dtype), [&] { PackGenerator(dtype).transpose(); });
  } else {
    code_ =
        code_for(format("pack elements {}", dtype), [&] { PackGenerator(dtype).copy_elements(0); });
  }
}

}  // namespace proa::cpu
