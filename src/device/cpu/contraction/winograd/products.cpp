// Generates the kernels that multiply tiles by filters in Winograd's domain.
#include "device/cpu/contraction/winograd/products.h"

#include <bit>

#include "core/text.h"
#include "device/cpu/contraction/vectors.h"

namespace proa::cpu::winograd {
namespace {

// The slots of the arguments, as the `run` functions pass them.
enum PointerSlot { kInputs, kFilters, kSums, kNextFilters, kNextPixels, kNeeded };
enum IntegerSlot {
  kFilterPace,
  kPixelPace,
  kTiles,
  kFirstTerm,
  kDepth,
  kInputStride,
  kSumStride,
  kFilterStride,
  kPixelPitch,
  kPixelBytes
};

/// The pace is the bytes to fetch for each input that is read, with this many bits of fraction.
constexpr int kPaceBits = 8;

int64_t pace_of(Ahead ahead, int64_t inputs) {
  return divide_up(std::ssize(ahead) << kPaceBits, std::max<int64_t>(inputs, 1));
}

int lanes() { return contraction_lanes(kDType); }
bool has_many_registers() { return target().vector_registers >= 32; }

/// Calls `body(first, height)` for groups that cover the tiles: the tallest, and then lower ones.
void each_group(Reg next, const Reg& end, int tallest,
                const std::function<void(const Reg&, int)>& body) {
  for (int height = tallest; height > 0; height = std::bit_floor(height - 1u)) {
    next = loop(next, end - (height - 1), height, {next}, [&](const Reg& first, Regs& after) {
      body(first, height);
      after[0] = first + height;
    })[0];
  }
}

/// A loop over the terms, which keeps its sums in registers.
struct TermLoop {
  Reg begin, end;
  /// How many neighbouring terms share the lanes of a vector.
  int step = 1;
  /// For each row of sums, by tile and then by point, the input of term 0.
  std::vector<Pointer> inputs;
  size_t points = 1;
  int vectors = 1;
  /// How many inputs the kernel has read before, for each term.
  Reg rows_before;

  /// Where the fetching of the memory in `slot` has got to at each term.
  std::function<Pointer(const Reg&)> fetching(PointerSlot slot, IntegerSlot pace_slot) const {
    const Reg pace = integer_argument(pace_slot);
    const Reg each = ((pace * std::ssize(inputs)) >> kPaceBits) + 1;
    const Pointer first = pointer_argument(slot, DType::UInt8) +
                          (((rows_before * (end - begin) * pace) >> kPaceBits) - begin * each);
    return [=](const Reg& term) { return first + term * each; };
  }

  /// `filters(term, multiply)` calls `multiply(point, vectors)` for each point. Making those only
  /// as they are used saves registers.
  using Multiply = std::function<void(size_t, const Regs&)>;
  Regs sum(const std::function<void(const Reg&, const Multiply&)>& filters) const {
    std::vector<int> repeated;
    for (int lane = 0; lane < lanes(); ++lane) repeated.push_back(lane % step);

    Regs carried(inputs.size() * vectors, constant(0, kDType, lanes()));
    const auto add_term = [&](const Reg& term, Regs& sums) {
      filters(term, [&](size_t point, const Regs& right) {
        for (size_t row = point; row < inputs.size(); row += points) {
          const Reg input = load(inputs[row] + term, step);
          const Reg left = step == 1 ? splat(input, lanes()) : shuffled(input, {}, repeated);
          for (int v = 0; v < vectors; ++v) {
            Reg& total = sums[row * vectors + v];
            total = multiply_add(left, right[v], total);
          }
        }
      });
    };
    return loop(begin, end, step, carried, add_term, /*hot=*/true);
  }
};

int vectors_of(int64_t columns, bool paired) {
  return static_cast<int>(divide_up(paired ? 2 * columns : columns, lanes()));
}

void generate_point_product(int vectors, int tallest, bool paired) {
  each_group(0, integer_argument(kTiles), tallest, [&](const Reg& first, int height) {
    TermLoop terms{0, integer_argument(kDepth), paired ? 2 : 1, {}, 1, vectors, first};
    for (int row = 0; row < height; ++row) {
      terms.inputs.push_back(pointer_argument(kInputs, kDType) +
                             (first + row) * integer_argument(kInputStride));
    }
    const auto next_filters = terms.fetching(kNextFilters, kFilterPace);
    const auto next_pixels = terms.fetching(kNextPixels, kPixelPace);
    const Pointer next_inputs = terms.inputs.back() + integer_argument(kInputStride);
    const Regs sums = terms.sum([&](const Reg& term, const TermLoop::Multiply& multiply) {
      prefetch(next_filters(term));
      prefetch(next_pixels(term));
      prefetch(next_inputs + term * height);
      const Pointer at =
          pointer_argument(kFilters, kDType) + term * integer_argument(kFilterStride);
      Regs filters;
      for (int v = 0; v < vectors; ++v) filters.push_back(load(at + v * lanes(), lanes()));
      multiply(0, filters);
    });
    Pointer to = pointer_argument(kSums, kDType) + first * integer_argument(kSumStride);
    for (int row = 0; row < height; ++row, to = to + integer_argument(kSumStride)) {
      const Reg* const of_row = &sums[row * vectors];
      for (int v = 0; v < vectors; v += terms.step) {
        const auto half = [&](int term) {
          return strided_lanes(of_row[v], of_row[std::min(v + 1, vectors - 1)], term, 2, lanes());
        };
        store(to + v / terms.step * lanes(), paired ? half(0) + half(1) : of_row[v]);
      }
    }
  });
}

/// A line's filters are a polynomial in the taps of one row, which is itself a polynomial in the
/// three rows. The first tiles of a pair of opposite lines mix the rows, and leave the two results
/// for the other tiles.
class TapProductGenerator {
 public:
  void generate() const {
    loop(0, kSide, 1, {Reg(0)}, [&](const Reg& line, Regs& done) {
      const Pointer needed = pointer_argument(kNeeded, DType::Int64) + line * 2;
      const Reg begin = load(needed), end = load(needed + 1);
      fetch_pixels(line);
      const Reg inner = (line > 0) & (line < kSide - 1);
      const Reg reversed = line >= kSide / 2;
      const Pointer first_row = select(reversed, taps_ + 2 * row_size_, taps_);
      const Reg opposite = (line & 1) == 0;
      const Rows rows{select(inner, select(opposite, mixed_ + row_size_, mixed_), first_row),
                      first_row, select(reversed, taps_, taps_ + 2 * row_size_)};
      each_group(begin, end, TapProduct::height(), [&](const Reg& first, int height) {
        const Group group{line * integer_argument(kTiles) + first, height,
                          (done[0] + first - begin) * kSide};
        add_group(group, rows, inner & ~opposite & (first == begin));
      });
      done[0] = done[0] + end - begin;
    });
  }

 private:
  struct Rows {
    /// The line's row, once it is mixed. The outer lines need no mixing.
    Pointer ready;
    /// The first and last coefficients of the polynomial.
    Pointer first, last;
  };
  struct Group {
    /// Counts the tiles of all lines.
    Reg first;
    int height;
    Reg rows_before;
  };

  /// Each line fetches as many pixels as the pace says.
  static void fetch_pixels(const Reg& line) {
    const Reg count = integer_argument(kPixelPace);
    loop(line * count, line * count + count, 1, [&](const Reg& index) {
      const Pointer pixel =
          pointer_argument(kNextPixels, DType::UInt8) + index * integer_argument(kPixelPitch);
      loop(0, integer_argument(kPixelBytes), kCacheLine,
           [&](const Reg& at) { prefetch(pixel + at); });
    });
  }

  void add_group(const Group& group, const Rows& rows, const Reg& mixes) const {
    // With few registers, a pass takes one pair of points, and so has room for more tiles.
    using Passes = std::vector<std::vector<int>>;
    const Passes passes =
        has_many_registers() ? Passes{{0, 5, 1, 2, 3, 4}} : Passes{{0, 5}, {1, 2}, {3, 4}};
    Reg rows_before = group.rows_before;
    for (const std::vector<int>& points : passes) {
      const auto of_each = [&](PointerSlot slot, const Reg& stride) {
        const Pointer first = pointer_argument(slot, kDType) + group.first * kSide * stride;
        std::vector<Pointer> each;
        for (int tile = 0; tile < group.height; ++tile) {
          for (int point : points) each.push_back(first + stride * (tile * kSide + point));
        }
        return each;
      };
      const TermLoop terms{.begin = integer_argument(kFirstTerm),
                           .end = TapProduct::kTerms,
                           .inputs = of_each(kInputs, TapProduct::kTerms),
                           .points = points.size(),
                           .rows_before = rows_before};
      const auto next_taps = terms.fetching(kNextFilters, kFilterPace);
      const auto sum = [&](bool mixing) {
        return terms.sum([&](const Reg& term, const TermLoop::Multiply& multiply) {
          // With few tiles, the widest vectors use up more than a cache line of taps for each term.
          for (int at = 0; at < 2 * target().vector_bytes; at += kCacheLine) {
            prefetch(next_taps(term) + at);
          }
          evaluate(mixing ? mix(rows, term) : load_row(rows.ready, term), points, multiply);
        });
      };
      const auto plain = [&] { return sum(false); };
      const Regs sums = points[0] == 0 ? branch(mixes, [&] { return sum(true); }, plain) : plain();
      const std::vector<Pointer> places = of_each(kSums, integer_argument(kSumStride));
      for (size_t i = 0; i < sums.size(); ++i) store(places[i], load(places[i], lanes()) + sums[i]);
      rows_before = rows_before + std::ssize(sums);
    }
  }

  static Regs load_row(const Pointer& row, const Reg& term) {
    const Pointer first = row + term * (3 * lanes());
    return {load(first, lanes()), load(first + lanes(), lanes()),
            load(first + 2 * lanes(), lanes())};
  }

  /// A quadratic at p and -p. `odd` is p times its middle coefficient.
  static Regs at_pair(const Reg& first, const Reg& odd, const Reg& last) {
    // Some processors add on units of their own, so sums beat further multiply-adds.
    const Reg even = multiply_add(last, constant(kPoint * kPoint, kDType, lanes()), first);
    return {even + odd, even - odd};
  }

  Regs mix(const Rows& rows, const Reg& term) const {
    Regs mixed;
    for (int tap = 0; tap < 3; ++tap) {
      const auto in = [&](const Pointer& row) {
        return row + term * (3 * lanes()) + tap * lanes();
      };
      const Regs pair =
          at_pair(load(in(rows.first), lanes()), load(in(taps_ + row_size_), lanes()) * kPoint,
                  load(in(rows.last), lanes()));
      store(in(mixed_), pair[0]);
      store(in(mixed_ + row_size_), pair[1]);
      mixed.push_back(pair[0]);
    }
    return mixed;
  }

  /// The points come in pairs.
  static void evaluate(const Regs& row, const std::vector<int>& points,
                       const TermLoop::Multiply& multiply) {
    const Reg odd = row[1] * kPoint;
    for (size_t i = 0; i < points.size(); i += 2) {
      const Regs pair = points[i] == 0          ? Regs{row[0], row[2]}
                        : points[i] < kSide / 2 ? at_pair(row[0], odd, row[2])
                                                : at_pair(row[2], odd, row[0]);
      multiply(i, {pair[0]});
      multiply(i + 1, {pair[1]});
    }
  }

  int64_t row_size_ = TapProduct::kTerms * 3 * lanes();
  Pointer taps_ = pointer_argument(kFilters, kDType), mixed_ = stack_array(kDType, 2 * row_size_);
};

}  // namespace

int64_t PointProduct::most_columns() { return target().vector_registers / 8 * lanes(); }

int PointProduct::height(int64_t columns, bool paired) {
  // Each row's address takes a general register, and x86-64 has no more to spare.
  constexpr int kMostRows = 8;
  return std::min(kMostRows, target().vector_registers * 3 / 4 / vectors_of(columns, paired));
}

PointProduct::PointProduct(const Site& site, int64_t columns, bool paired)
    : code_(site.kept({vectors_of(columns, paired), paired}, [&] {
        const int vectors = vectors_of(columns, paired);
        return code_for(format("winograd point {} {}", vectors, paired),
                        [&] { generate_point_product(vectors, height(columns, paired), paired); });
      })) {}

void PointProduct::run(const Call& call) const {
  run_code(
      code_,
      {call.inputs, call.filters, call.sums, call.next_filters.data(), call.next_pixels.data()},
      {pace_of(call.next_filters, call.tiles * call.depth),
       pace_of(call.next_pixels, call.tiles * call.depth), call.tiles, 0, call.depth,
       call.input_stride, call.sum_stride, call.filter_stride});
}

int TapProduct::height() { return has_many_registers() ? 4 : 6; }

TapProduct::TapProduct(const Site& site)
    : code_(site.kept(
          {}, [] { return code_for("winograd taps", [] { TapProductGenerator().generate(); }); })) {
}

void TapProduct::run(const Call& call) const {
  int64_t rows = 0;
  for (const Interval& tiles : call.needed) rows += kSide * tiles.size();
  run_code(code_,
           {call.inputs, call.taps, call.sums, call.next_taps.data(), call.next_pixels.first,
            call.needed.data()},
           {pace_of(call.next_taps, rows * (kTerms - call.first_term)),
            divide_up(call.next_pixels.count, kSide), call.tiles, call.first_term, 0, 0,
            call.sum_stride, 0, call.next_pixels.pitch, call.next_pixels.bytes});
}

}  // namespace proa::cpu::winograd
