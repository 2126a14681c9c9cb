// Generates the register-tile kernel.
#include "device/cpu/contraction/tile.h"

#include <bit>

#include "core/text.h"
#include "device/cpu/contraction/vectors.h"

namespace proa::cpu {
namespace {

// The slots of the arguments, as Tiles::run passes them.
enum PointerSlot { kA, kB, kC, kBias, kRows, kSegments };
enum IntegerSlot {
  kRowCount,
  kSegmentCount,
  kDepth,
  kStepA,
  kStepB,
  kWidth,
  kAccumulate,
  kHasBias,
  kLookahead,
  kColumnStride,
};

/// Each row's address takes a general register, and x86-64 has no more to spare.
constexpr int kMostRows = 8;

int most_vectors() { return target().vector_registers / 8; }

bool along_terms(Lanes along) { return along == Lanes::Terms || along == Lanes::InterleavedTerms; }

class TileGenerator {
 public:
  /// A row has `vectors` sums. The last has `last_lanes` in use; 0 leaves that to the call.
  TileGenerator(DType dtype, Lanes along, int vectors, int last_lanes)
      : dtype_(dtype), along_(along), lanes_(contraction_lanes(dtype)), masks_(vectors) {
    if (last_lanes == 0) {
      masks_.back() = first_lanes(integer_argument(kWidth) - (vectors - 1) * lanes_, lanes_);
    } else if (last_lanes < lanes_) {
      masks_.back() = first_lanes(last_lanes, lanes_);
    }
  }

  /// Covers the rows with the tallest tiles, and what is left with the lowest that holds it.
  void generate() const {
    const Pointer table = pointer_argument(kRows, DType::Int64);
    const Reg count = integer_argument(kRowCount);
    const int spare = target().vector_registers - vectors() - 2;
    Reg next = constant(0, DType::Int64);
    for (int height = std::min(kMostRows, spare / vectors()), lower; height > 0; height = lower) {
      lower = static_cast<int>(std::bit_floor(height - 1u));
      next = loop(next, count - lower, height, {next}, [&](const Reg& first, Regs& after) {
        // Past the last row, that one is computed and stored again.
        Entries rows;
        for (int i = 0; i < height; ++i) {
          rows.push_back(i <= lower ? table + first * 2 + 2 * i
                                    : table + smaller(first + i, count - 1) * 2);
        }
        if (streams()) prefetch_results(rows);
        finish(rows, sum(rows));
        after[0] = first + height;
      })[0];
    }
  }

 private:
  /// The addresses of a tile's rows in the table.
  using Entries = std::vector<Pointer>;

  int vectors() const { return static_cast<int>(masks_.size()); }
  Regs load_row(const Pointer& row) const {
    Regs loaded;
    for (int v = 0; v < vectors(); ++v) loaded.push_back(load(row + v * lanes_, lanes_, masks_[v]));
    return loaded;
  }

  // The factors of one term, for each sum of a row.
  Regs load_left(const Pointer& a) const {
    if (along_ == Lanes::Channels) return load_row(a);
    return Regs(vectors(), along_terms(along_) ? load(a, lanes_) : splat(load(a), lanes_));
  }
  Regs load_right(const Pointer& b) const {
    if (!along_terms(along_)) return load_row(b);
    const Reg all = along_ == Lanes::InterleavedTerms ? load(b, lanes_ * vectors()) : Reg();
    Regs columns;
    for (int column = 0; column < vectors(); ++column) {
      columns.push_back(all.defined() ? strided_lanes(all, {}, column, vectors(), lanes_)
                                      : load(b + integer_argument(kColumnStride) * column, lanes_));
    }
    return columns;
  }

  /// Whether the tile computes so little per element that it goes at the speed of memory.
  bool streams() const {
    return along_ == Lanes::Channels || (along_ == Lanes::Columns && vectors() < most_vectors());
  }
  int64_t elements(int64_t bytes) const { return bytes / size_of(dtype_); }
  void prefetch_row(const Pointer& row, int vectors) const {
    for (int64_t at = 0; at < vectors * lanes_; at += elements(kCacheLine)) prefetch(row + at);
  }
  void prefetch_results(const Entries& rows) const {
    const Pointer ahead = pointer_argument(kC, dtype_) + elements(kStreamAheadBytes);
    for (const Pointer& entry : rows) prefetch_row(ahead + load(entry + 1), vectors());
  }
  void prefetch_term(const Pointer& last_a, const Pointer& b) const {
    if (streams()) {
      const int64_t ahead = elements(kStreamAheadBytes);
      prefetch_row(last_a + ahead, along_ == Lanes::Channels ? vectors() : 1);
      prefetch_row(b + ahead, vectors());
    } else if (along_ == Lanes::Columns) {
      // Where `a` is transposed, the next tiles read this line.
      prefetch(last_a + elements(kCacheLine));
      prefetch_row(b + integer_argument(kLookahead), vectors());
    }
  }

  Regs sum(const Entries& rows) const {
    const int height = static_cast<int>(rows.size());
    const Pointer a = pointer_argument(kA, dtype_), b = pointer_argument(kB, dtype_);
    const Pointer segments = pointer_argument(kSegments, DType::Int64);
    const Reg depth = integer_argument(kDepth);
    const Reg step_a = integer_argument(kStepA), step_b = integer_argument(kStepB);
    std::vector<Pointer> a_rows;
    for (const Pointer& entry : rows) a_rows.push_back(a + load(entry));

    // The two offsets are carried after the sums.
    const size_t count = height * vectors();
    const auto add_term = [&](const Reg& /*k*/, Regs& carried) {
      Reg &at_a = carried[count], &at_b = carried[count + 1];
      const Regs right = load_right(b + at_b);
      prefetch_term(a_rows.back() + at_a, b + at_b);
      for (int row = 0; row < height; ++row) {
        const Regs left = load_left(a_rows[row] + at_a);
        for (int v = 0; v < vectors(); ++v) {
          Reg& total = carried[row * vectors() + v];
          total = multiply_add(left[v], right[v], total);
        }
      }
      at_a = at_a + step_a;
      at_b = at_b + step_b;
    };
    const auto add_segment = [&](const Reg& entry, Regs& sums) {
      sums.push_back(load(segments + entry));
      sums.push_back(load(segments + entry + 1));
      sums = loop(0, depth, 1, sums, add_term, /*hot=*/true);
      sums.resize(count);
    };
    return loop(0, integer_argument(kSegmentCount) * 2, 2, Regs(count, constant(0, dtype_, lanes_)),
                add_segment);
  }

  void finish(const Entries& rows, Regs sums) const {
    const Pointer c = pointer_argument(kC, dtype_);
    std::vector<Pointer> c_rows;
    for (const Pointer& entry : rows) c_rows.push_back(c + load(entry + 1));

    if (along_terms(along_)) {
      Regs totals;
      for (auto row = sums.begin(); row != sums.end(); row += vectors()) {
        totals.push_back(sum_each({row, row + vectors()}));
      }
      sums = totals;
    }

    const size_t per_row = sums.size() / rows.size();
    const int lanes = sums[0].lanes();
    // `starts` has one address for each row, or one for all.
    const auto add_if = [&](IntegerSlot flag, const std::vector<Pointer>& starts) {
      const auto added = [&] {
        Regs terms, totals;
        for (size_t i = 0; i < starts.size() * per_row; ++i) {
          const size_t v = i % per_row;
          terms.push_back(load(starts[i / per_row] + v * lanes, lanes, masks_[v]));
        }
        for (size_t i = 0; i < sums.size(); ++i) {
          totals.push_back(sums[i] + terms[i % terms.size()]);
        }
        return totals;
      };
      sums = branch(integer_argument(flag) != 0, added, [&] { return sums; });
    };
    add_if(kAccumulate, c_rows);
    add_if(kHasBias, {pointer_argument(kBias, dtype_)});
    for (size_t i = 0; i < sums.size(); ++i) {
      const size_t v = i % per_row;
      store(c_rows[i / per_row] + v * lanes, sums[i], masks_[v]);
    }
  }

  DType dtype_;
  Lanes along_;
  int lanes_;
  /// One for each vector of a row. Only the last may be defined.
  Regs masks_;
};

Code tile_code(DType dtype, Lanes along, int64_t width) {
  const int lanes = contraction_lanes(dtype);
  const int used = static_cast<int>(along_terms(along) ? width * lanes : width);
  const int vectors = static_cast<int>(divide_up(used, lanes));
  // Without cheap masks, a constant one at least needs no branch for each lane.
  const bool any_width = target().has_masks && !along_terms(along);
  const int last_lanes = any_width ? 0 : used - (vectors - 1) * lanes;
  return code_for(format("tile {} {} {} {}", dtype, static_cast<int>(along), vectors, last_lanes),
                  [&] { TileGenerator(dtype, along, vectors, last_lanes).generate(); });
}

}  // namespace

Tiles::Tiles(DType dtype, int64_t columns, Lanes along) : along_(along), columns_(columns) {
  const int64_t lanes = contraction_lanes(dtype);
  panel_stride_ = std::min(most_vectors() * lanes, round_up(columns, lanes));
  panel_count_ = divide_up(columns, panel_stride_);
  if (panel_count_ > 1) full_ = tile_code(dtype, along, panel_stride_);
  last_ = tile_code(dtype, along, width(panel_count_ - 1));
}

}  // namespace proa::cpu
