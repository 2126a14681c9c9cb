// Blocks a product with a packed weight for the tile kernel.
#include "device/cpu/contraction/packed_product.h"

#include "device/cpu/target.h"

namespace proa::cpu {
namespace {

/// So few rows take less time over a weight than memory does to deliver it.
constexpr int64_t kFewRows = 16;

Panels panels_of(const Product& product) {
  return Panels::packed(product.dtype, product.n, product.k, product.k);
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
      tiles_(&site, panels_of(product), Lanes::Packed, product.k > kDepthBlock),
      depth_block_(round_up(block_size(product.k, kDepthBlock), kDepthUnit)),
      rows_(std::min(product.m, tiles_.rows_per_pass(product.k))) {
  const int64_t panel_bytes = depth_block_ * panel_stride() * size_of(product.dtype);
  panel_block_ = std::max<int64_t>(target().l2_bytes / 2 / panel_bytes, 1);
  for (int64_t row = 0; row < std::ssize(rows_); ++row) {
    rows_[row] = {row * product.a.row, row * product.c_row};
  }
}

std::span<const std::byte> PackedProduct::weights(const std::byte* form, int64_t panel,
                                                  Interval depth) const {
  const Interval room = tiles_.panels().room(panel);
  const int64_t size = size_of(product_.dtype);
  return {form + (room.begin * product_.k + depth.begin * room.size()) * size,
          static_cast<size_t>(depth.size() * room.size() * size)};
}

void PackedProduct::run(const ProductBlock& whole) const {
  const int64_t size = size_of(product_.dtype), row_block = std::ssize(rows_);
  // Rows that make one pass have no use for a panel after it.
  const int64_t panel_block =
      whole.rows.size() <= row_block ? 1 : block_size(whole.panels.size(), panel_block_);
  const auto depth_from = [&](int64_t begin) {
    return Interval{begin, std::min(begin + depth_block_, whole.depth.end)};
  };
  const std::span<const std::byte> start =
      weights(whole.b, whole.panels.begin, depth_from(whole.depth.begin));
  // Few rows cannot hide the fetching of their weights, so the task before should do all it can.
  const int64_t all_bytes = whole.panels.size() * panel_stride() * product_.k * size;
  const size_t wanted =
      whole.rows.size() > kFewRows ? start.size() : std::min(all_bytes, target().l2_bytes / 2);
  const std::span<const std::byte> next_task = weights_that_followed({start.data(), wanted});
  TileCall call{.rows = rows_.data()};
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
      call.depth = depth.size() / tiles_.panels().bundle();
      call.accumulate = term > whole.depth.begin;
      call.epilogue = is_last ? whole.epilogue : nullptr;
      for (int64_t row = whole.rows.begin; row < whole.rows.end; row += row_block) {
        call.row_count = std::min(row_block, whole.rows.end - row);
        call.a = whole.a + (row * product_.a.row + term) * size;
        for (int64_t panel = first; panel < end; ++panel) {
          call.b = weights(whole.b, panel, depth).data();
          call.c = whole.c + (row * product_.c_row + tiles_.panels().columns(panel).begin) * size;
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
