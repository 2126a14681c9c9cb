// An image pass whose weight keeps its nine taps, and is transformed as it is multiplied.
#include <cstring>

#include "device/cpu/contraction/vectors.h"
#include "device/cpu/contraction/weights.h"
#include "device/cpu/contraction/winograd/image_pass.h"
#include "device/cpu/contraction/winograd/products.h"
#include "device/cpu/scratch.h"

namespace proa::cpu::winograd {
namespace {

constexpr int64_t kTerms = TapProduct::kTerms;

/// The weight as [block of terms, vector of columns, what one TapProduct reads]. The last block
/// ends at the last term, and so may overlap the one before it, where it holds zeros.
Start packed_taps(const Arrays& arrays, const Tiling& tiling) {
  const int64_t depth = tiling.input.channels, columns = tiling.output.channels;
  const int64_t lanes = contraction_lanes(kDType), term_size = 3 * lanes;
  const int64_t unit = kTaps * kTerms * lanes, block = divide_up(columns, lanes) * unit;
  const Tiling::Filter& filter = tiling.filter;

  std::vector<Move> moves;
  for (const bool last_block : {false, true}) {
    const int64_t term = last_block ? depth / kTerms * kTerms : 0;
    const int64_t terms = last_block ? depth - term : kTerms;
    for (const bool last_vector : {false, true}) {
      const int64_t column = last_vector ? columns / lanes * lanes : 0;
      moves.push_back(
          {.from = filter.first + term * filter.term + column * filter.column,
           .to = term / kTerms * block + column / lanes * unit + (kTerms - terms) * term_size,
           .loops = {{last_block ? 1 : depth / kTerms, kTerms * filter.term, block},
                     {last_vector ? 1 : columns / lanes, lanes * filter.column, unit},
                     {3, filter.down, kTerms * term_size},
                     {terms, filter.term, term_size},
                     {3, filter.across, lanes},
                     {last_vector ? columns - column : lanes, filter.column, 1}}});
    }
  }
  return rearranged(arrays, kDType, divide_up(depth, kTerms) * block, moves);
}

class TapPass final : public ImagePass {
 public:
  TapPass(const Arrays& arrays, const Tiling& tiling)
      : ImagePass(arrays, tiling, Method::Taps, contraction_lanes(kDType)), product_(*arrays.site) {
    arrays_.b = arrays.site->kept({}, [&] { return packed_taps(arrays, tiling); });
  }

 private:
  bool run_task(std::byte* const* buffers, const EpilogueTable& epilogue, Interval tiles,
                Interval columns) const override;
  bool run_block(std::byte* const* buffers, const EpilogueTable& epilogue, Interval tiles,
                 Interval columns) const;

  TapProduct product_;
};

bool TapPass::run_task(std::byte* const* buffers, const EpilogueTable& epilogue, Interval tiles,
                       Interval columns) const {
  // The sums of a block stay in the second-level cache. Wider blocks transform less in all.
  constexpr int64_t kMostTiles = 24, kMostSums = kMostTiles * 128;
  const int64_t tile_blocks = divide_up(tiles.size(), kMostTiles);
  const int64_t column_blocks =
      divide_up(columns.size(), kMostSums / divide_up(tiles.size(), tile_blocks));
  bool all_finite = true;
  for (int64_t across = 0; across < column_blocks; ++across) {
    for (int64_t down = 0; down < tile_blocks; ++down) {
      const Interval block = share(tiles.size(), tile_blocks, down, TapProduct::height());
      all_finite &= run_block(buffers, epilogue, block + tiles.begin,
                              share_columns(columns, column_blocks, across));
    }
  }
  return all_finite;
}

bool TapPass::run_block(std::byte* const* buffers, const EpilogueTable& epilogue, Interval tiles,
                        Interval columns) const {
  const auto strides = [&](int64_t point) {
    return PointStrides{tiles.size() * kSide * point, point};
  };
  const int64_t sum_stride = round_up(columns.size(), kGap) | kGap;
  const int64_t sum_bytes = kPoints * tiles.size() * sum_stride * kSize;
  const Scratch scratch(sum_bytes + kPoints * tiles.size() * kTerms * kSize);
  std::byte *const sums = scratch.data(), *const inputs = sums + sum_bytes;
  std::memset(sums, 0, sum_bytes);

  TapProduct::Call call{.inputs = inputs, .sum_stride = sum_stride, .tiles = tiles.size()};
  for (int line = 0; line < kSide; ++line) call.needed[line] = tiling_.needed(line, tiles);

  const auto taps_at = [&](int64_t term, int64_t column) {
    const int64_t before = term * round_up(columns_, panel_width_) + column * kTerms;
    return Ahead(arrays_.b.in(buffers) + before * kTaps * kSize,
                 kTaps * kTerms * panel_width_ * kSize);
  };
  const auto reader = [&](int64_t term) {
    const int64_t first = std::min(term, depth_ - kTerms);
    return TileMover(tiling_, tiling_.input, input_, arrays_.a.in(buffers),
                     {first, first + kTerms});
  };
  TileMover writer(tiling_, output_, arrays_.c.in(buffers), columns, epilogue);
  const int64_t panels = divide_up(columns.size(), panel_width_);
  for (int64_t term = 0; term < depth_; term += kTerms) {
    reader(term).move(tiles, inputs, strides(kTerms), kSide * kTerms);
    call.first_term = std::max<int64_t>(term + kTerms - depth_, 0);
    call.next_pixels =
        term + kTerms < depth_ ? reader(term + kTerms).rows_of(tiles) : writer.rows_of(tiles);
    call.next_pixels.count = divide_up(call.next_pixels.count, panels);

    for (int64_t column = columns.begin; column < columns.end; column += panel_width_) {
      const int64_t next = column + panel_width_;
      call.taps = taps_at(term, column).data();
      call.sums = sums + (column - columns.begin) * kSize;
      call.next_taps = next < columns.end       ? taps_at(term, next)
                       : term + kTerms < depth_ ? taps_at(term + kTerms, columns.begin)
                                                : taps_at(0, next);
      product_.run(call);
      call.next_pixels.first += call.next_pixels.count * call.next_pixels.pitch;
    }
  }
  writer.move(tiles, sums, strides(sum_stride), kSide * sum_stride);
  return writer.all_finite();
}

}  // namespace

std::unique_ptr<Pass> bind_tap_pass(const Arrays& arrays, const Tiling& tiling) {
  return std::make_unique<TapPass>(arrays, tiling);
}

}  // namespace proa::cpu::winograd
