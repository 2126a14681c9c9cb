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

  /// Reads along whole rows, which memory delivers fastest.
  void copy() const {
    loop(0, rows_, 1, [&](const Reg& row) {
      each_panel([&](const Pointer& source, const Reg& columns, const Pointer& panel) {
        const Pointer from = source + row * row_stride_, to = panel + row * width_;
        const Pointer ahead = from + row_stride_ * 8;
        each_vector(columns, lanes_, [&](const Reg& column, const Reg& mask) {
          prefetch(ahead + column);
          store(to + column, load(from + column, lanes_, mask));
        });
      });
    });
  }

  /// Squares go through registers.
  void transpose() const {
    const Reg next_columns = column_stride_ * lanes_;
    each_panel([&](const Pointer& source, const Reg& columns, const Pointer& panel) {
      loop(0, columns, lanes_, [&](const Reg& column) {
        // Past the last column, that one is read again.
        std::vector<Pointer> sources;
        for (int i = 0; i < lanes_; ++i) {
          sources.push_back(source + smaller(column + i, columns - 1) * column_stride_);
        }
        loop(0, rows_, lanes_, [&](const Reg& row) {
          const Reg left = rows_ - row;
          const auto read = [&](const Reg& mask) {
            Regs square;
            for (const Pointer& from : sources) {
              square.push_back(load(from + row, lanes_, mask));
              prefetch(from + (row + next_columns));
            }
            return square;
          };
          const auto some = [&] { return read(first_lanes(left, lanes_)); };
          const Regs square = transposed(
              target().has_masks ? some() : branch(left < lanes_, some, [&] { return read({}); }));
          // What lies past the last row is stored in that row, before the row itself is.
          for (int i = lanes_ - 1; i >= 0; --i) {
            store(panel + (smaller(row + i, rows_ - 1) * width_ + column), square[i]);
          }
        });
      });
    });
  }

  void copy_elements() const {
    loop(0, rows_, 1, [&](const Reg& row) {
      each_panel([&](const Pointer& source, const Reg& columns, const Pointer& panel) {
        const Pointer from = source + row * row_stride_, to = panel + row * width_;
        loop(0, columns, 1,
             [&](const Reg& column) { store(to + column, load(from + column * column_stride_)); });
      });
    });
  }

 private:
  /// Calls `body(source, columns, panel)` with each panel's first column.
  void each_panel(
      const std::function<void(const Pointer&, const Reg&, const Pointer&)>& body) const {
    loop(0, columns_, width_, {Reg(0)}, [&](const Reg& column, Regs& offset) {
      body(from_ + column * column_stride_, smaller(columns_ - column, width_), to_ + offset[0]);
      offset[0] = offset[0] + panel_size_;
    });
  }

  int lanes_;
  Pointer from_, to_;
  Reg rows_ = integer_argument(0), columns_ = integer_argument(1);
  Reg row_stride_ = integer_argument(2), column_stride_ = integer_argument(3);
  Reg width_ = integer_argument(4), panel_size_ = integer_argument(5);
};

}  // namespace

Packer::Packer(DType dtype, int64_t row_stride, int64_t column_stride, const Site* site)
    : row_stride_(row_stride), column_stride_(column_stride) {
  const auto fetch = [&] {
    if (column_stride == 1) {
      return code_for(format("pack rows {}", dtype), [&] { PackGenerator(dtype).copy(); });
    }
    if (row_stride == 1) {
      return code_for(format("pack columns {}", dtype), [&] { PackGenerator(dtype).transpose(); });
    }
    return code_for(format("pack elements {}", dtype),
                    [&] { PackGenerator(dtype).copy_elements(); });
  };
  code_ = site ? site->kept({column_stride == 1, row_stride == 1}, fetch) : fetch();
}

}  // namespace proa::cpu
