// Generates the register-tile kernel.
#include "device/cpu/contraction/tile_kernel.h"

#include <bit>

#include "core/rounding.h"
#include "core/text.h"
#include "device/cpu/contraction/epilogue.h"
#include "device/cpu/contraction/vectors.h"

namespace proa::cpu {
namespace {

constexpr int64_t kRowsAheadBytes = 2048;
constexpr int64_t kWeightsAheadBytes = 6 << 10;

bool along_terms(Lanes along) { return along == Lanes::Terms || along == Lanes::InterleavedTerms; }

class TileGenerator : TileKernel {
 public:
  TileGenerator(const TileKernel& kernel, const Epilogue* epilogue)
      : TileKernel(kernel), lanes_(contraction_lanes(dtype)) {
    if (epilogue) epilogue_.emplace(*epilogue, dtype, kEpilogue);
    if (along != Lanes::Packed && !along_terms(along)) last_mask_ = last_mask(vectors, lanes_);
  }

  /// Covers the rows with the tallest tiles, and what is left with the lowest that holds it.
  void generate() const {
    const Pointer table = pointer_argument(kRows, DType::Int64);
    const Reg count = integer_argument(kRowCount);
    const bool only_tallest = epilogue_ && along == Lanes::Packed;
    // The first row that is left, and how much of the errand is done.
    Regs progress(2, constant(0, DType::Int64));
    for (int tall = height(); tall > 0; tall = only_tallest ? 0 : next_height(tall)) {
      const int lower = only_tallest ? tall - 1 : next_height(tall);
      progress =
          loop(progress[0], count - lower, tall, progress, [&](const Reg& first, Regs& after) {
            // Past the last row, that one is computed and stored again.
            Entries rows;
            for (int i = 0; i < tall; ++i) {
              rows.push_back(i <= lower ? table + first * 2 + 2 * i
                                        : table + smaller(first + i, count - 1) * 2);
            }
            if (tall == height()) prefetch_results(rows);
            finish(rows, sum(rows, after[1]));
            after[0] = first + tall;
          });
    }
  }

  void generate_widener() const {
    const Pointer segments = pointer_argument(kSegments, DType::Int64);
    loop(0, integer_argument(kSegmentCount) * 2, 2, [&](const Reg& entry) {
      const Reg first = load(segments + entry + 1);
      const Regs scales = load_scales(entry);
      loop(first, first + integer_argument(kDepth), 1, [&](const Reg& step) {
        const Regs right = load_weights(step, scales);
        const Pointer to = pointer_argument(kC, dtype) + step * (vectors * lanes_);
        for (int v = 0; v < vectors; ++v) store(to + v * lanes_, right[v]);
      });
    });
  }

 private:
  /// The addresses of a tile's rows in the table.
  using Entries = std::vector<Pointer>;

  bool joins_rows() const { return is_flat && epilogue_; }

  int next_height(int tall) const {
    if (along != Lanes::Packed) return static_cast<int>(std::bit_floor(tall - 1u));
    // A wide weight often meets so few rows that one too many would count.
    return std::min(tall - 1, bundle == 1 && vectors > 1 ? 6 : 2);
  }

  /// For the last of `count` vectors that hold a row's columns.
  Reg last_mask(int count, int lanes) const {
    if (width == count * lanes) return {};
    return first_lanes((width > 0 ? Reg(width) : integer_argument(kWidth)) - (count - 1) * lanes,
                       lanes);
  }

  Regs load_row(const Pointer& row) const {
    Regs loaded;
    for (int v = 0; v < vectors; ++v) {
      loaded.push_back(load(row + v * lanes_, lanes_, v + 1 == vectors ? last_mask_ : Reg()));
    }
    return loaded;
  }

  // The factors of one step, for each sum of a row.
  Regs load_left(const Pointer& a) const {
    if (along == Lanes::Channels) return load_row(a);
    return Regs(vectors, load_repeated(a, along_terms(along) ? lanes_ : bundle, lanes_));
  }
  Regs load_right(const Pointer& b) const {
    if (!along_terms(along)) return load_row(b);
    const Reg all = along == Lanes::InterleavedTerms ? load(b, lanes_ * vectors) : Reg();
    Regs columns;
    for (int column = 0; column < vectors; ++column) {
      columns.push_back(all.defined() ? strided_lanes(all, {}, column, vectors, lanes_)
                                      : load(b + integer_argument(kColumnStride) * column, lanes_));
    }
    return columns;
  }

  /// For the segment at this entry of its table. Meanwhile the next panel's are fetched.
  Regs load_scales(const Reg& entry) const {
    if (!encoding.scales) return {};
    const Pointer row =
        pointer_argument(kScales, *encoding.scales) + (entry >> 1) * integer_argument(kScaleStride);
    prefetch_run(row + vectors * lanes_, (vectors + 1) * lanes_);
    Regs scales;
    for (int v = 0; v < vectors; ++v) {
      const Reg mask = v + 1 == vectors ? last_mask(vectors, lanes_) : Reg();
      scales.push_back(cast(load(row + v * lanes_, lanes_, mask), dtype));
    }
    return scales;
  }
  Regs load_weights(const Reg& step, const Regs& scales) const {
    const int64_t bytes = encoding.bytes(lanes_, dtype);
    const Pointer first = pointer_argument(kB, DType::UInt8) + step * (vectors * bytes);
    Regs weights;
    for (int v = 0; v < vectors; ++v) {
      const Reg wide = load_widened(first + v * bytes, encoding.kind, lanes_);
      weights.push_back(scales.empty() ? wide : wide * scales[v]);
    }
    return weights;
  }

  /// Whether the tile computes so little per element that it goes at the speed of memory.
  bool streams() const {
    return along == Lanes::Channels || (along == Lanes::Columns && vectors < most_vectors());
  }
  int64_t elements(int64_t bytes) const { return bytes / size_of(dtype); }
  void prefetch_run(const Pointer& first, int64_t count) const {
    for (int64_t at = 0; at < count; at += kCacheLine / size_of(first.dtype)) prefetch(first + at);
  }

  void prefetch_results(const Entries& rows) const {
    const Pointer c = pointer_argument(kC, dtype) + integer_argument(kResultsAhead);
    std::vector<Pointer> arrays = epilogue_ ? epilogue_->elements_at(c) : std::vector<Pointer>();
    if (along == Lanes::Packed || streams())
      arrays.push_back(epilogue_ ? epilogue_->result_at(c) : c);
    const size_t together = joins_rows() ? rows.size() : 1;
    for (size_t row = 0; row < rows.size(); row += together) {
      for (const Pointer& array : arrays)
        prefetch_run(array + load(rows[row] + 1), together * vectors * lanes_ / bundle);
    }
  }

  void prefetch_operands(const Pointer& last_a, const Pointer& b) const {
    if (streams()) {
      const int64_t ahead = elements(kStreamAheadBytes);
      prefetch_run(last_a + ahead, along == Lanes::Channels ? vectors * lanes_ : 1);
      prefetch_run(b + ahead, vectors * lanes_);
    } else if (along == Lanes::Columns) {
      // Where `a` is transposed, the next tiles read this line.
      prefetch(last_a + elements(kCacheLine));
      prefetch_run(b + integer_argument(kLookahead), vectors * lanes_);
    }
  }

  /// While the tile reads along its rows, this runs across the rows that follow them in memory.
  void prefetch_rows(const Pointer& last_a, const Reg& k) const {
    prefetch_run(last_a + k * (kMostRows * bundle) + elements(kRowsAheadBytes), kMostRows * bundle);
  }

  Regs sum(const Entries& rows, Reg& errand_done) const {
    const int tall = static_cast<int>(rows.size());
    const bool packed = along == Lanes::Packed;
    const Pointer a = pointer_argument(kA, dtype), b = pointer_argument(kB, dtype);
    const Pointer segments = pointer_argument(kSegments, DType::Int64);
    const Reg step_a = packed ? Reg(bundle) : integer_argument(kStepA);
    const Reg step_b = packed ? Reg(vectors * lanes_) : integer_argument(kStepB);

    // The errand's progress is carried after the sums.
    const auto add_segment = [&](const Reg& entry, Regs& sums) {
      const Pointer first_a = a + load(segments + entry);
      std::vector<Pointer> a_rows;
      for (const Pointer& row : rows) a_rows.push_back(first_a + load(row));
      const Reg start_b = load(segments + entry + 1), depth = integer_argument(kDepth);
      const Pointer first_b = b + (packed ? start_b * step_b : start_b);
      const Reg done = sums.back();
      const Regs scales = load_scales(entry);
      const auto add_step = [&](const Reg& k, Regs& carried) {
        const Reg at_a = k * step_a;
        const Pointer at_b = first_b + k * step_b;
        const Regs right = encoding.widens() ? load_weights(start_b + k, scales) : load_right(at_b);
        if (packed && tall <= kMostStreamingRows) {
          const int64_t bytes = encoding.bytes(vectors * lanes_, dtype);
          prefetch_run(
              pointer_argument(kB, DType::UInt8) + ((start_b + k) * bytes + kWeightsAheadBytes),
              bytes);
        } else if (packed) {
          if (tall == height()) prefetch_rows(a_rows.back(), k);
          const Pointer errand = pointer_argument(kErrand, dtype) + done;
          prefetch_run(errand + k * integer_argument(kErrandStep), elements(errand_bytes()));
        } else {
          prefetch_operands(a_rows.back() + at_a, at_b);
        }
        for (int row = 0; row < tall; ++row) {
          const Regs left = load_left(a_rows[row] + at_a);
          for (int v = 0; v < vectors; ++v) {
            Reg& total = carried[row * vectors + v];
            total = encoding.kind == Encoding::Pairs ? multiply_add_pairs(left[v], right[v], total)
                                                     : multiply_add(left[v], right[v], total);
          }
        }
      };
      sums.pop_back();
      sums = loop(0, depth, 1, sums, add_step, /*hot=*/true);
      sums.push_back(packed ? done + depth * integer_argument(kErrandStep) : done);
    };
    Regs sums(tall * vectors, constant(0, dtype, lanes_));
    sums.push_back(errand_done);
    sums = loop(0, integer_argument(kSegmentCount) * 2, 2, sums, add_segment);
    errand_done = sums.back();
    sums.pop_back();
    return sums;
  }

  /// From the tile's sums to vectors with one lane for each column, row by row.
  Regs by_columns(const Regs& sums) const {
    const int run = along_terms(along) ? lanes_ : bundle;
    if (run == 1) return sums;
    // The rows are added up side by side, which keeps the vectors full, and then taken apart.
    const Regs joined = sum_runs(sums, run);
    const int columns = vectors * lanes_ / run;
    const int lanes = std::min<int>(lanes_, std::bit_ceil<unsigned>(columns));
    Regs totals;
    for (size_t row = 0; row < sums.size() / vectors; ++row) {
      for (int column = 0; column < columns; column += lanes) {
        const size_t first = row * columns + column,
                     next = std::min(first / lanes_ + 1, joined.size() - 1);
        totals.push_back(
            strided_lanes(joined[first / lanes_], joined[next], first % lanes_, 1, lanes));
      }
    }
    return totals;
  }

  void finish_joined(const Pointer& first, const Regs& sums) const {
    const int count = static_cast<int>(sums.size()) * lanes_ / bundle;
    int at = 0;
    for (const Reg& total : sum_runs(sums, bundle)) {
      const Reg mask = at + lanes_ > count ? first_lanes(count - at, lanes_) : Reg();
      const Regs columns = epilogue_->load_columns(at, lanes_, mask);
      store(epilogue_->result_at(first + at), epilogue_->finished(total, columns, first + at, mask),
            mask);
      at += lanes_;
    }
  }

  void finish(const Entries& rows, const Regs& sums) const {
    if (joins_rows()) return finish_joined(pointer_argument(kC, dtype) + load(rows[0] + 1), sums);
    Regs totals = by_columns(sums);
    const int per_row = static_cast<int>(totals.size() / rows.size()), lanes = totals[0].lanes();
    const Reg last = last_mask_.defined() ? last_mask_ : last_mask(per_row, lanes);
    const auto mask = [&](size_t i) { return (i + 1) % per_row == 0 ? last : Reg(); };
    std::vector<Pointer> places;
    for (const Pointer& entry : rows) {
      const Pointer row = pointer_argument(kC, dtype) + load(entry + 1);
      for (int v = 0; v < per_row; ++v) places.push_back(row + v * lanes);
    }

    if (epilogue_) {
      // Column by column, which keeps few of the epilogue's operands in registers.
      for (int v = 0; v < per_row; ++v) {
        const Regs columns =
            epilogue_->load_columns(integer_argument(kColumn) + v * lanes, lanes, mask(v));
        for (size_t i = v; i < totals.size(); i += per_row) {
          totals[i] = epilogue_->finished(totals[i], columns, places[i], mask(i));
        }
        for (size_t i = v; i < totals.size(); i += per_row)
          store(epilogue_->result_at(places[i]), totals[i], mask(i));
      }
      return;
    }
    const auto accumulated = [&] {
      Regs added;
      for (size_t i = 0; i < totals.size(); ++i) {
        added.push_back(totals[i] + load(places[i], lanes, mask(i)));
      }
      return added;
    };
    totals = branch(integer_argument(kAccumulate) != 0, accumulated, [&] { return totals; });
    for (size_t i = 0; i < totals.size(); ++i) store(places[i], totals[i], mask(i));
  }

  int lanes_;
  /// For the last vector of a row of an operand.
  Reg last_mask_;
  std::optional<EpilogueEmitter> epilogue_;
};

Code code_of(const TileKernel& kernel, const Site* site, const Epilogue* epilogue,
             bool only_widens = false) {
  const int64_t encoding = kernel.encoding.number() * 2 + only_widens;
  const auto fetch = [&] {
    const std::string key =
        format("tile {} {} {} {} {} {} {}\n{}", kernel.dtype, static_cast<int>(kernel.along),
               encoding, kernel.bundle, kernel.vectors, kernel.width, epilogue && kernel.is_flat,
               epilogue ? to_text(*epilogue) : "");
    return code_for(key, [&] {
      const TileGenerator generator(kernel, epilogue);
      only_widens ? generator.generate_widener() : generator.generate();
    });
  };
  if (!site) return fetch();
  return site->kept({static_cast<int64_t>(kernel.along), kernel.bundle, kernel.vectors,
                     kernel.width, (epilogue ? 2 : 0) + kernel.is_flat, encoding},
                    fetch);
}

}  // namespace

TileKernel::TileKernel(DType dtype, Lanes along, int64_t columns, int bundle, Encoding encoding)
    : dtype(dtype),
      along(along),
      bundle(bundle),
      encoding(encoding),
      width(static_cast<int>(columns)) {
  const int lanes = contraction_lanes(dtype);
  vectors = along_terms(along) ? width : static_cast<int>(divide_up(width * bundle, lanes));
  is_flat = bundle > 1 && width * bundle % lanes == 0;
  // Without cheap masks, a constant one at least needs no branch for each lane. AVX2's cost the
  // same whether they are constant or not.
  const bool has_slow_masks = target().name == "avx2" && size_of(dtype) >= 4 && bundle == 1;
  if (!along_terms(along) && (target().has_masks || (has_slow_masks && width % lanes != 0))) {
    width = 0;
  }
}

int TileKernel::most_vectors() { return target().vector_registers / 8; }

int TileKernel::height() const {
  const int spare =
      target().vector_registers - vectors - (along == Lanes::Packed && target().has_fma ? 1 : 2);
  return std::min(kMostRows, spare / vectors);
}

int64_t TileKernel::errand_bytes() const {
  return round_up(encoding.bytes(vectors * contraction_lanes(dtype), dtype) / 2, kCacheLine);
}

Code TileKernel::plain(const Site* site) const { return code_of(*this, site, nullptr); }
Code TileKernel::fused(const Site& site) const { return code_of(*this, &site, &site.epilogue()); }
Code TileKernel::widener(const Site& site) const { return code_of(*this, &site, nullptr, true); }

}  // namespace proa::cpu
