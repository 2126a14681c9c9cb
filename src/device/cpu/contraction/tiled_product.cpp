// Blocks and packs a matrix product for the tile kernel.
#include "device/cpu/contraction/tiled_product.h"

#include "device/cpu/scratch.h"
#include "device/cpu/target.h"

namespace proa::cpu {
namespace {

/// With so few rows the speed is that of memory, which is highest along a few whole rows of `b`.
constexpr int64_t kFewRows = 4, kStreams = 8;
/// Rows this far apart share one set of the first-level cache, so few can be prefetched at once.
constexpr int64_t kCacheWayBytes = 4096;

}  // namespace

TiledProduct::TiledProduct(const Site& site, const Product& product)
    : product_(product), tiles_(&site, Panels::uniform(product.dtype, product.n), Lanes::Columns) {
  const auto& [dtype, m, n, k, a, b, c_row, all_rows] = product;
  const bool streams = all_rows <= kFewRows && b.column == 1 && panel_count() > 2;
  depth_block_ = streams ? kStreams : round_up(block_size(k, kDepthBlock), kDepthUnit);
  const int64_t panel_bytes = depth_block_ * panel_stride() * size_of(dtype);
  panel_block_ = std::clamp<int64_t>(target().l2_bytes / 2 / panel_bytes, 1, panel_count());
  row_block_ = std::min(m, tiles_.rows_per_pass(k));
  rows_.resize(row_block_);
  for (int64_t row = 0; row < row_block_; ++row) rows_[row] = {row * a.row, row * c_row};

  const bool packs = b.column != 1 || (m >= kRowsWorthPacking && b.row > panel_stride());
  if (packs || site.sizes_vary()) {
    const Packer packer(dtype, b.row, b.column, &site);
    if (packs) packer_ = packer;
  }

  if (streams) {
    lookahead_ = panel_stride();
  } else if (!packer_ && b.row * size_of(dtype) % kCacheWayBytes == 0) {
    lookahead_ = 4 * b.row;
  }
}

void TiledProduct::run(const ProductBlock& whole) const {
  std::optional<Scratch> packed;
  if (packer_) {
    packed.emplace(panel_block_ * depth_block_ * panel_stride() * size_of(product_.dtype));
  }
  const int64_t panels = block_size(whole.panels.size(), panel_block_);
  ProductBlock block = whole;
  for (int64_t panel = whole.panels.begin; panel < whole.panels.end; panel += panels) {
    block.panels = {panel, std::min(panel + panels, whole.panels.end)};
    block.depth.end = whole.depth.begin;
    do {
      block.depth = {block.depth.end, std::min(block.depth.end + depth_block_, whole.depth.end)};
      block.epilogue = block.depth.end == whole.depth.end ? whole.epilogue : nullptr;
      multiply(block, block.depth.begin > whole.depth.begin, packed ? packed->data() : nullptr);
    } while (block.depth.end < whole.depth.end);
  }
}

void TiledProduct::multiply(const ProductBlock& block, bool accumulate, std::byte* packed) const {
  const auto& [dtype, m, n, k, a, b, c_row, all_rows] = product_;
  const int64_t size = size_of(dtype), width = panel_stride(), depth = block.depth.size();
  const int64_t first_column = block.panels.begin * width;

  const std::byte* right = block.b + (block.depth.begin * b.row + first_column * b.column) * size;
  const int64_t panel_size = packer_ ? depth * width : width;
  if (packer_) {
    const int64_t columns = std::min(n, block.panels.end * width) - first_column;
    packer_->run(right, depth, columns, packed, width, panel_size);
    right = packed;
  }

  TileCall call{.rows = rows_.data(),
                .depth = depth,
                .step = {a.column, packer_ ? width : b.row},
                .accumulate = accumulate,
                .lookahead = lookahead_,
                .epilogue = block.epilogue};
  for (int64_t row = block.rows.begin; row < block.rows.end; row += row_block_) {
    call.row_count = std::min(row_block_, block.rows.end - row);
    call.a = block.a + (row * a.row + block.depth.begin * a.column) * size;
    for (int64_t panel = block.panels.begin; panel < block.panels.end; ++panel) {
      call.b = right + (panel - block.panels.begin) * panel_size * size;
      call.c = block.c + (row * c_row + panel * width) * size;
      tiles_.run(panel, call);
    }
  }
}

}  // namespace proa::cpu
