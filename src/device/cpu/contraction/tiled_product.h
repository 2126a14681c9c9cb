// Products of any sizes and strides, by the tile kernel.
#pragma once

#include <optional>
#include <vector>

#include "device/cpu/contraction/left_operand.h"
#include "device/cpu/contraction/tile.h"

namespace proa::cpu {

/// Keeps a block of `b` in the second-level cache while the rows of `a` pass by.
class TiledProduct {
 public:
  TiledProduct(const Site& site, const Product& product);

  int64_t panel_count() const { return tiles_.panel_count(); }
  int64_t panel_stride() const { return tiles_.panel_stride(); }
  int64_t column_repeats() const { return tiles_.column_repeats(); }
  void run(const ProductBlock& block) const;

 private:
  /// Runs a block that has at most `panel_block_` panels and `depth_block_` terms.
  void multiply(const ProductBlock& block, LeftOperand::Blocks& left, bool accumulate,
                std::byte* packed) const;

  Product product_;
  Tiles tiles_;
  int64_t depth_block_, row_block_, panel_block_, lookahead_ = 0;
  LeftOperand left_;
  /// Only if `b` is packed.
  std::optional<Packer> packer_;
  /// Of any block, from its first row.
  std::vector<Offsets> rows_;
};

}  // namespace proa::cpu
