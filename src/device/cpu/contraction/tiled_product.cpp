// Blocks and packs a matrix product for the tile kernel.
#include "device/cpu/contraction/tiled_product.h"

#include "device/cpu/scratch.h"
#include "device/cpu/target.h"

namespace proa::cpu {
namespace {

/// A transposed `a` is packed in strips of this many rows: whole tiles, and whole vectors.
constexpr int64_t kStrip = 2 * kRowUnit;
constexpr int64_t kMostBlockRows = 22 * kStrip;

int64_t depth_block(const Product& product, const Tiles& tiles) {
  // With so few rows the speed is that of memory, which is highest along a few whole rows of b.
  constexpr int64_t kFewRows = 4, kStreams = 16;
  const bool streams = product.m <= kFewRows && product.b.column == 1 && tiles.panel_count() > 2;
  if (streams) return kStreams;
  const int64_t depth = std::max<int64_t>(product.k, 1);
  return std::min(depth, round_up(divide_up(depth, divide_up(depth, kDepthBlock)), 16));
}

}  // namespace

TiledProduct::TiledProduct(const Product& product)
    : product_(product),
      tiles_(product.dtype, product.n),
      depth_block_(depth_block(product, tiles_)) {
  const auto& [dtype, m, n, k, a, b] = product;
  const int64_t fitting = target().l2_bytes / 2 / (depth_block_ * size_of(dtype));
  row_block_ = std::min(m, std::clamp(round_up(fitting, kStrip), kStrip, kMostBlockRows));

  // The kernel is fetched whether or not it is used, so that a larger batch compiles nothing.
  const Packer pack_b(dtype, b.row, b.column);
  if (b.column != 1 || (m >= kRowsWorthPacking && b.row > panel_stride())) pack_b_ = pack_b;
  if (a.row == 1 && a.column > 2 * kStrip && panel_count() > 1) pack_a_.emplace(dtype, a.column, 1);

  rows_.resize(row_block_);
  for (int64_t row = 0; row < row_block_; ++row) {
    const int64_t packed = row / kStrip * kStrip * depth_block_ + row % kStrip;
    rows_[row] = {pack_a_ ? packed : row * a.row, row * n};
  }
}

void TiledProduct::run(const ProductBlock& whole) const {
  const int64_t depth_bytes = depth_block_ * size_of(product_.dtype);
  const int64_t b_bytes = pack_b_ ? panel_stride() * depth_bytes : 0;
  const Scratch scratch(b_bytes + (pack_a_ ? round_up(row_block_, kStrip) * depth_bytes : 0));

  const int64_t rows = whole.rows.size();
  const int64_t height =
      rows <= row_block_ ? rows : round_up(divide_up(rows, divide_up(rows, row_block_)), kRowUnit);
  ProductBlock block = whole;
  for (int64_t row = whole.rows.begin; row < whole.rows.end; row += height) {
    block.rows = {row, std::min(row + height, whole.rows.end)};
    block.depth.end = whole.depth.begin;
    do {
      block.depth = {block.depth.end, std::min(block.depth.end + depth_block_, whole.depth.end)};
      block.bias = block.depth.end == whole.depth.end ? whole.bias : nullptr;
      multiply(block, block.depth.begin > whole.depth.begin, scratch.data() + b_bytes,
               scratch.data());
    } while (block.depth.end < whole.depth.end);
  }
}

void TiledProduct::multiply(const ProductBlock& block, bool accumulate, std::byte* packed_a,
                            std::byte* packed_b) const {
  static constexpr Offsets kOneSegment;
  const auto& [dtype, m, n, k, a, b] = product_;
  const int64_t size = size_of(dtype), rows = block.rows.size(), depth = block.depth.size();
  TileCall call{.a = block.a + (block.rows.begin * a.row + block.depth.begin * a.column) * size,
                .rows = rows_.data(),
                .row_count = rows,
                .segments = &kOneSegment,
                .segment_count = 1,
                .depth = depth,
                .step = {pack_a_ ? kStrip : a.column, pack_b_ ? panel_stride() : b.row},
                .accumulate = accumulate};
  if (pack_a_) {
    for (int64_t row = 0; row < rows; row += kStrip) {
      pack_a_->run(call.a + row * size, depth, std::min(kStrip, rows - row),
                   packed_a + row * depth_block_ * size, kStrip);
    }
    call.a = packed_a;
  }
  for (int64_t panel = block.panels.begin; panel < block.panels.end; ++panel) {
    const int64_t column = panel * panel_stride();
    call.b = block.b + (block.depth.begin * b.row + column * b.column) * size;
    call.c = block.c + (block.rows.begin * n + column) * size;
    call.bias = block.bias ? block.bias + column * size : nullptr;
    if (pack_b_) {
      pack_b_->run(call.b, depth, tiles_.width(panel), packed_b, panel_stride());
      call.b = packed_b;
    }
    tiles_.run(panel, call);
  }
}

}  // namespace proa::cpu
