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
  kLookahead
};

/// Each row's address takes a general register, and x86-64 has no more to spare.
constexpr int kMostRows = 8;

int most_vectors() { return target().vector_registers / 8; }

class TileGenerator {
 public:
  /// The last vector has `last_lanes` columns; 0 leaves that to the call.
  TileGenerator(DType dtype, Tiles::Left left, int vectors, int last_lanes)
      : dtype_(dtype), left_(left), lanes_(contraction_lanes(dtype)), masks_(vectors) {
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
        finish(rows, sum(rows));
        after[0] = first + height;
      })[0];
    }
  }

 private:
  /// The addresses of a tile's rows in the table.
  using Entries = std::vector<Pointer>;

  int vectors() const { return static_cast<int>(masks_.size()); }
  Reg load_vector(const Pointer& row, int vector) const {
    return load(row + vector * lanes_, lanes_, masks_[vector]);
  }

  Regs sum(const Entries& rows) const {
    const int height = static_cast<int>(rows.size());
    const Pointer a = pointer_argument(kA, dtype_), b = pointer_argument(kB, dtype_);
    const Pointer segments = pointer_argument(kSegments, DType::Int64);
    const Reg depth = integer_argument(kDepth);
    const Reg step_a = integer_argument(kStepA), step_b = integer_argument(kStepB);
    const Pointer ahead = b + integer_argument(kLookahead);
    std::vector<Pointer> a_rows;
    for (const Pointer& entry : rows) a_rows.push_back(a + load(entry));

    // The two offsets are carried after the sums.
    const size_t count = height * vectors();
    const auto add_term = [&](const Reg& /*k*/, Regs& carried) {
      Reg &at_a = carried[count], &at_b = carried[count + 1];
      Regs right;
      for (int v = 0; v < vectors(); ++v) right.push_back(load_vector(b + at_b, v));
      // Narrower tiles are short of load slots as it is.
      if (vectors() == most_vectors() && left_ == Tiles::Left::Shared) {
        for (int64_t at = 0; at < vectors() * lanes_; at += kCacheLine / size_of(dtype_)) {
          prefetch(ahead + at_b + at);
        }
        // Where `a` is transposed, this is the next tiles' line.
        prefetch(a_rows.back() + kCacheLine / size_of(dtype_) + at_a);
      }
      for (int row = 0; row < height; ++row) {
        const Pointer left = a_rows[row] + at_a;
        const Reg shared = left_ == Tiles::Left::Shared ? splat(load(left), lanes_) : Reg();
        for (int v = 0; v < vectors(); ++v) {
          Reg& total = carried[row * vectors() + v];
          total = multiply_add(shared.defined() ? shared : load_vector(left, v), right[v], total);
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

    const auto add_if = [&](IntegerSlot flag, const std::function<Regs()>& terms) {
      const auto added = [&] {
        const Regs more = terms();
        Regs totals = sums;
        for (size_t i = 0; i < totals.size(); ++i) totals[i] = totals[i] + more[i % more.size()];
        return totals;
      };
      sums = branch(integer_argument(flag) != 0, added, [&] { return sums; });
    };
    const auto load_rows = [&](const std::vector<Pointer>& starts) {
      Regs loaded;
      for (const Pointer& start : starts) {
        for (int v = 0; v < vectors(); ++v) loaded.push_back(load_vector(start, v));
      }
      return loaded;
    };
    add_if(kAccumulate, [&] { return load_rows(c_rows); });
    add_if(kHasBias, [&] { return load_rows({pointer_argument(kBias, dtype_)}); });
    for (size_t row = 0; row < rows.size(); ++row) {
      for (int v = 0; v < vectors(); ++v) {
        store(c_rows[row] + v * lanes_, sums[row * vectors() + v], masks_[v]);
      }
    }
  }

  DType dtype_;
  Tiles::Left left_;
  int lanes_;
  /// One for each vector of a row. Only the last may be defined.
  Regs masks_;
};

Code tile_code(DType dtype, Tiles::Left left, int64_t width) {
  const int lanes = contraction_lanes(dtype);
  const int vectors = static_cast<int>(divide_up(width, lanes));
  // Without cheap masks, a constant one at least needs no branch for each lane.
  const int last_lanes = target().has_masks ? 0 : static_cast<int>(width) - (vectors - 1) * lanes;
  return code_for(format("tile {} {} {} {}", dtype, static_cast<int>(left), vectors, last_lanes),
                  [&] { TileGenerator(dtype, left, vectors, last_lanes).generate(); });
}

}  // namespace

Tiles::Tiles(DType dtype, int64_t columns, Left left) : columns_(columns) {
  const int64_t lanes = contraction_lanes(dtype);
  panel_stride_ = std::min(most_vectors() * lanes, round_up(columns, lanes));
  panel_count_ = divide_up(columns, panel_stride_);
  if (panel_count_ > 1) full_ = tile_code(dtype, left, panel_stride_);
  last_ = tile_code(dtype, left, width(panel_count_ - 1));
}

}  // namespace proa::cpu
