// Blocks a product with a packed weight for the tile kernel.
#include "device/cpu/contraction/packed_product.h"

#include "device/cpu/contraction/tile_kernel.h"
#include "device/cpu/target.h"

namespace proa::cpu {
namespace {

/// So few rows take less time over a weight than memory does to deliver it.
constexpr int64_t kFewRows = 16;
/// Up to so many rows widen a narrow weight in registers, again for each tile.
constexpr int64_t kMostRowsThatWiden = 24;

Panels panels_of(const Product& product) {
  return Panels::packed(product.dtype, product.n, product.k, product.k, product.encoding);
}

Tiles tiles_of(const Site& site, const Product& product, bool is_widened) {
  const Panels panels = is_widened ? panels_of(product).widened() : panels_of(product);
  // So few rows would seldom fill a tile that has the epilogue.
  return {&site, panels, Lanes::Packed, product.k > kDepthBlock || panels.encoding().widens()};
}

std::optional<Widener> widener_of(const Site& site, const Product& product) {
  if (!product.encoding.widens()) return std::nullopt;
  const bool has_many_rows = product.m > kMostRowsThatWiden;
  if (!has_many_rows && !site.sizes_vary()) return std::nullopt;
  if (site.sizes_vary())
    site.kept({}, [&] { return tiles_of(site, product, !has_many_rows).panel_count(); });
  const Widener widener(site, panels_of(product));
  return has_many_rows ? std::optional(widener) : std::nullopt;
}

}  // namespace

Start PackedProduct::pack(const Arrays& arrays, const Product& product) {
  const Product::Strides& b = product.b;
  return arrays.site->kept({product.n, product.k, b.row, b.column, arrays.b.bytes()}, [&] {
    return panels_of(product).pack(arrays, {{product.k, b.row, 0}},
                                   {{{1, 0, 0}, {product.n, b.column, 0}}});
  });
}

PackedProduct::PackedProduct(const Site& site, const Product& product)
    : product_(product),
      widener_(widener_of(site, product)),
      tiles_(tiles_of(site, product, widener_.has_value())),
      depth_block_(round_up(block_size(product.k, kDepthBlock), product.depth_unit)),
      rows_(std::min(product.m, tiles_.rows_per_pass(product.k))),
      left_(site, product, std::ssize(rows_), depth_block_) {
  const int64_t panel_bytes = depth_block_ * panel_stride() * size_of(product.dtype);
  panel_block_ = std::max<int64_t>(target().l2_bytes / 2 / panel_bytes, 1);
  for (int64_t row = 0; row < std::ssize(rows_); ++row) {
    rows_[row] = {row * left_.strides().row, row * product.c_row};
  }
  const int64_t segment = product.encoding.scales ? product.depth_unit : depth_block_;
  for (int64_t term = 0; term < depth_block_; term += segment) segments_.push_back({term, term});
}

std::span<const std::byte> PackedProduct::weights(const std::byte* form, int64_t panel,
                                                  Interval depth) const {
  const Interval room = tiles_.panels().room(panel);
  const auto bytes = [&](int64_t count) { return product_.encoding.bytes(count, product_.dtype); };
  return {form + bytes(room.begin * product_.k + depth.begin * room.size()),
          static_cast<size_t>(bytes(depth.size() * room.size()))};
}

void PackedProduct::run(const ProductBlock& whole) const {
  const int64_t size = size_of(product_.dtype), row_block = std::ssize(rows_);
  // Rows that make one pass have no use for a panel after it, unless to share their own copy.
  const bool has_one_pass =
      whole.rows.size() <= (left_.is_copied() ? std::min(row_block, kFewRows) : row_block);
  const int64_t panel_block = has_one_pass ? 1 : block_size(whole.panels.size(), panel_block_);
  const auto depth_from = [&](int64_t begin) {
    return Interval{begin, std::min(begin + depth_block_, whole.depth.end)};
  };
  const std::span<const std::byte> start =
      weights(whole.b, whole.panels.begin, depth_from(whole.depth.begin));
  // Few rows cannot hide the fetching of their weights, so the task before should do all it can.
  const int64_t all_bytes =
      product_.encoding.bytes(whole.panels.size() * panel_stride() * product_.k, product_.dtype);
  const size_t wanted =
      whole.rows.size() > kFewRows ? start.size() : std::min(all_bytes, target().l2_bytes / 2);
  const std::span<const std::byte> next_task = product_.m <= TileKernel::kMostStreamingRows
                                                   ? start
                                                   : weights_that_followed({start.data(), wanted});
  LeftOperand::Blocks left(left_, whole.a);
  const int64_t widened_bytes = depth_block_ * panel_stride() * size;
  std::optional<Scratch> widened;
  if (widener_) widened.emplace(panel_block * widened_bytes);
  TileCall call{.rows = rows_.data(), .segments = segments_.data(), .scale_stride = product_.n};
  for (int64_t first = whole.panels.begin; first < whole.panels.end; first += panel_block) {
    const int64_t end = std::min(first + panel_block, whole.panels.end);
    for (int64_t term = whole.depth.begin; term < whole.depth.end; term += depth_block_) {
      const Interval depth = depth_from(term);
      const bool is_last = depth.end == whole.depth.end;
      const auto weights_after = [&](int64_t panel) -> std::span<const std::byte> {
        if (panel + 1 < end) return weights(whole.b, panel + 1, depth);
        if (!is_last) return weights(whole.b, first, depth_from(depth.end));
        if (end < whole.panels.end) return weights(whole.b, end, depth_from(whole.depth.begin));
        return {};
      };
      const std::optional<DType> scales = product_.encoding.scales;
      call.segment_count = scales ? depth.size() / product_.depth_unit : 1;
      call.depth = scales ? product_.depth_unit : depth.size() / tiles_.panels().bundle();
      call.accumulate = term > whole.depth.begin;
      call.epilogue = is_last ? whole.epilogue : nullptr;
      for (int64_t row = whole.rows.begin; row < whole.rows.end; row += row_block) {
        call.row_count = std::min(row_block, whole.rows.end - row);
        call.a = left.at({row, row + call.row_count}, depth);
        for (int64_t panel = first; panel < end; ++panel) {
          call.b = weights(whole.b, panel, depth).data();
          const Interval columns = tiles_.panels().columns(panel);
          call.c = whole.c + (row * product_.c_row + columns.begin) * size;
          if (scales) {
            call.scales =
                whole.scales + (term / call.depth * product_.n + columns.begin) * size_of(*scales);
          }
          if (widener_) {
            std::byte* const copy = widened->data() + (panel - first) * widened_bytes;
            if (row == whole.rows.begin) widener_->run(columns.size(), call, copy);
            call.b = copy;
          }
          call.errand = {};
          if (row == whole.rows.begin) call.errand = weights_after(panel);
          const bool ends = panel + 1 == whole.panels.end && row + row_block >= whole.rows.end;
          if (is_last && ends) call.errand = next_task;
          tiles_.run(panel, call);
        }
      }
    }
  }
}

}  // namespace proa::cpu
