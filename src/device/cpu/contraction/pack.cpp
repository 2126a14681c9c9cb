// Generates the copying, transposing and gathering packers.
#include "device/cpu/contraction/pack.h"

#include "core/text.h"
#include "device/cpu/contraction/vectors.h"

namespace proa::cpu {
namespace {

using Pairs = Conversion::Pairs;

class PackGenerator {
 public:
  explicit PackGenerator(const Conversion& conversion)
      : conversion_(conversion),
        lanes_(contraction_lanes(conversion.to)),
        each_(conversion.pairs == Pairs::OfRows ? 2 : 1),
        from_(pointer_argument(0, conversion.from.stored)),
        to_(pointer_argument(1, conversion.to)) {}

  /// Reads along whole rows, which memory delivers fastest.
  void copy() const {
    loop(0, rows_, 1, [&](const Reg& row) {
      each_panel([&](const Pointer& source, const Reg& columns, const Pointer& panel) {
        const Pointer from = source + row * each_ * row_stride_, to = panel + row * width_;
        each_vector(columns, lanes_, [&](const Reg& column, const Reg& mask) {
          for (int i = 8; i < 8 + each_; ++i) prefetch(from + row_stride_ * i + column);
          store(to + column, across_rows(from + column, row, lanes_, mask),
                conversion_.changes_nothing() ? Reg() : mask);
        });
      });
    });
  }

  void pair_columns() const {
    loop(0, rows_, 1, [&](const Reg& row) {
      const Pointer from = from_ + row * row_stride_, to = to_ + row * width_;
      each_vector(columns_, 2 * lanes_, [&](const Reg& column, const Reg& mask) {
        store(to + (column >> 1), paired(load(from + column, 2 * lanes_, mask)),
              mask.defined() ? first_lanes((columns_ - column + 1) >> 1, lanes_) : Reg());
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
          const Reg first = row * each_, left = source_rows_ - first;
          const int count = lanes_ * each_;
          const auto read = [&](const Reg& mask) {
            Regs square;
            for (const Pointer& from : sources) {
              square.push_back(each_ == 2 ? paired(load(from + first, count, mask))
                                          : converted(from + first, count, mask));
              for (int at = 0; at < count; at += kCacheLine / size_of(from.dtype))
                prefetch(from + (first + next_columns + at));
            }
            return square;
          };
          const auto some = [&] { return read(first_lanes(left, count)); };
          const Regs square = transposed(
              target().has_masks ? some() : branch(left < count, some, [&] { return read({}); }));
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
        const Pointer from = source + row * each_ * row_stride_, to = panel + row * width_;
        loop(0, columns, 1, [&](const Reg& column) {
          store(to + column, across_rows(from + column * column_stride_, row, 1, {}));
        });
      });
    });
  }

 private:
  Reg converted(const Pointer& from, int lanes, const Reg& mask) const {
    return load_factor(from, conversion_.from, conversion_.to, lanes, mask);
  }

  /// Neighbouring columns of `row` of the copy, whose first source is at `from`.
  Reg across_rows(const Pointer& from, const Reg& row, int lanes, const Reg& mask) const {
    if (each_ == 1) return converted(from, lanes, mask);
    const Reg second = usually(row * 2 + 1 < source_rows_,
                               [&] { return Regs{load(from + row_stride_, lanes, mask)}; },
                               {constant(0, from.dtype, lanes)})[0];
    std::vector<int> by_turns;
    for (int i = 0; i < 2 * lanes; ++i) by_turns.push_back(i / 2 + i % 2 * lanes);
    return paired(shuffled(load(from, lanes, mask), second, by_turns));
  }

  /// Calls `body(source, columns, panel)` with each panel's first column.
  void each_panel(
      const std::function<void(const Pointer&, const Reg&, const Pointer&)>& body) const {
    loop(0, columns_, width_, {Reg(0)}, [&](const Reg& column, Regs& offset) {
      body(from_ + column * column_stride_, smaller(columns_ - column, width_), to_ + offset[0]);
      offset[0] = offset[0] + panel_size_;
    });
  }

  Conversion conversion_;
  /// `each_` rows of the source make one of the copy.
  int lanes_, each_;
  Pointer from_, to_;
  Reg source_rows_ = integer_argument(0), columns_ = integer_argument(1);
  Reg rows_ = each_ == 1 ? source_rows_ : (source_rows_ + 1) >> 1;
  Reg row_stride_ = integer_argument(2), column_stride_ = integer_argument(3);
  Reg width_ = integer_argument(4), panel_size_ = integer_argument(5);
};

}  // namespace

Packer::Packer(const Conversion& conversion, int64_t row_stride, int64_t column_stride,
               const Site* site)
    : row_stride_(row_stride), column_stride_(column_stride) {
  const auto& [from, to, pairs] = conversion;
  constexpr std::array kWays{&PackGenerator::pair_columns, &PackGenerator::copy,
                             &PackGenerator::transpose, &PackGenerator::copy_elements};
  const int way = pairs == Pairs::OfColumns ? 0 : column_stride == 1 ? 1 : row_stride == 1 ? 2 : 3;
  const Site::Key key{way, static_cast<int>(conversion.pairs), static_cast<int>(from.stored),
                      static_cast<int>(from.rounded), static_cast<int>(to)};
  const auto fetch = [&] {
    return code_for(
        format("pack {} {} {} to {}", way, key[1], to_text(conversion.from), conversion.to),
        [&] { (PackGenerator(conversion).*kWays[way])(); });
  };
  code_ = site ? site->kept(key, fetch) : fetch();
}

}  // namespace proa::cpu
