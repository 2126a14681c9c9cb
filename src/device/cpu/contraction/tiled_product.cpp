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

Conversion conversion_of(const Product& product) {
  const bool has_pairs = product.encoding.kind == Encoding::Pairs;
  return {product.right, product.dtype,
          has_pairs ? Conversion::Pairs::OfRows : Conversion::Pairs::None};
}

bool streams(const Product& product, int64_t panels) {
  return product.all_rows <= kFewRows && product.b.column == 1 && panels > 2 &&
         conversion_of(product).changes_nothing();
}

}  // namespace

TiledProduct::TiledProduct(const Site& site, const Product& product)
    : product_(product),
      tiles_(&site, Panels::uniform(product.dtype, product.n, product.encoding), Lanes::Columns),
      depth_block_(streams(product, panel_count())
                       ? kStreams
                       : round_up(block_size(product.k, kDepthBlock), kDepthUnit)),
      row_block_(std::min(product.m, tiles_.rows_per_pass(product.k))),
      left_(site, product, row_block_, depth_block_) {
  const DType dtype = product.dtype;
  const Product::Strides& b = product.b;
  const int64_t panel_bytes = depth_block_ * panel_stride() * size_of(dtype);
  panel_block_ = std::clamp<int64_t>(target().l2_bytes / 2 / panel_bytes, 1, panel_count());
  rows_.resize(row_block_);
  for (int64_t row = 0; row < row_block_; ++row)
    rows_[row] = {row * left_.strides().row, row * product.c_row};

  const Conversion conversion = conversion_of(product);
  const bool packs = b.column != 1 || !conversion.changes_nothing() ||
                     (product.m >= kRowsWorthPacking && b.row > panel_stride());
  if (packs || site.sizes_vary()) {
    const Packer packer(conversion, b.row, b.column, &site);
    if (packs) packer_ = packer;
  }

  if (streams(product, panel_count())) {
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
  LeftOperand::Blocks left(left_, whole.a);
  ProductBlock block = whole;
  for (int64_t panel = whole.panels.begin; panel < whole.panels.end; panel += panels) {
    block.panels = {panel, std::min(panel + panels, whole.panels.end)};
    block.depth.end = whole.depth.begin;
    do {
      block.depth = {block.depth.end, std::min(block.depth.end + depth_block_, whole.depth.end)};
      block.epilogue = block.depth.end == whole.depth.end ? whole.epilogue : nullptr;
      multiply(block, left, block.depth.begin > whole.depth.begin,
               packed ? packed->data() : nullptr);
    } while (block.depth.end < whole.depth.end);
  }
}

void TiledProduct::multiply(const ProductBlock& block, LeftOperand::Blocks& left, bool accumulate,
                            std::byte* packed) const {
  const Product::Strides& b = product_.b;
  const Interval terms = product_.terms_in(block.depth);
  const int64_t size = size_of(product_.dtype), width = panel_stride(), depth = block.depth.size();
  const int64_t first_column = block.panels.begin * width;

  const std::byte* right =
      block.b + (terms.begin * b.row + first_column * b.column) * size_of(product_.right.stored);
  const int64_t panel_size = packer_ ? depth * width : width;
  if (packer_) {
    const int64_t columns = std::min(product_.n, block.panels.end * width) - first_column;
    packer_->run(right, terms.size(), columns, packed, width, panel_size);
    right = packed;
  }

  TileCall call{.rows = rows_.data(),
                .depth = depth,
                .step = {left_.strides().column, packer_ ? width : b.row},
                .accumulate = accumulate,
                .lookahead = lookahead_,
                .epilogue = block.epilogue};
  for (int64_t row = block.rows.begin; row < block.rows.end; row += row_block_) {
    call.row_count = std::min(row_block_, block.rows.end - row);
    call.a = left.at({row, row + call.row_count}, block.depth);
    for (int64_t panel = block.panels.begin; panel < block.panels.end; ++panel) {
      call.b = right + (panel - block.panels.begin) * panel_size * size;
      call.c = block.c + (row * product_.c_row + panel * width) * size;
      tiles_.run(panel, call);
    }
  }
}

}  // namespace proa::cpu
