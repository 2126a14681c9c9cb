// Products with a weight, which is packed once.
#pragma once

#include "device/cpu/contraction/left_operand.h"
#include "device/cpu/contraction/tile.h"

namespace proa::cpu {

/// Keeps a block of the weight in the second-level cache while the rows of `a` pass by, and
/// fetches the next block meanwhile. The rows of `a` are contiguous.
class PackedProduct {
 public:
  /// The weight in the form that this method reads.
  static Start pack(const Arrays& arrays, const Product& product);
  PackedProduct(const Site& site, const Product& product);

  int64_t panel_count() const { return tiles_.panel_count(); }
  int64_t panel_stride() const { return tiles_.panel_stride(); }
  int64_t column_repeats() const { return tiles_.column_repeats(); }
  void run(const ProductBlock& block) const;

 private:
  std::span<const std::byte> weights(const std::byte* form, int64_t panel, Interval depth) const;

  Product product_;
  /// Only if the weight is narrow, and so many rows read it that each block is widened first.
  std::optional<Widener> widener_;
  Tiles tiles_;
  int64_t depth_block_, panel_block_;
  /// Of any block, from its first row and term.
  std::vector<Offsets> rows_, segments_;
  LeftOperand left_;
};

}  // namespace proa::cpu
