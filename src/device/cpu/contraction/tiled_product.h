// Products of any sizes and strides, by the tile kernel.
#pragma once

#include <optional>
#include <vector>

#include "device/cpu/contraction/pack.h"
#include "device/cpu/contraction/product.h"
#include "device/cpu/contraction/tile.h"

namespace proa::cpu {

/// Keeps a block of `a` in the second-level cache while the panels of `b` pass over it.
class TiledProduct {
 public:
  explicit TiledProduct(const Product& product);

  int64_t panel_count() const { return tiles_.panel_count(); }
  int64_t panel_stride() const { return tiles_.panel_stride(); }
  void run(const ProductBlock& block) const;

 private:
  /// Runs a block that is no larger than `row_block_` by `depth_block_`.
  void multiply(const ProductBlock& block, bool accumulate, std::byte* packed_a,
                std::byte* packed_b) const;

  Product product_;
  Tiles tiles_;
  int64_t row_block_, depth_block_;
  /// Only for an operand that is packed.
  std::optional<Packer> pack_a_, pack_b_;
  /// Of any block, from its first row.
  std::vector<Offsets> rows_;
};

}  // namespace proa::cpu
