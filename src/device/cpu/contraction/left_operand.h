// The left operand of a matrix product, as the tile kernel reads it.
#pragma once

#include "device/cpu/contraction/pack.h"
#include "device/cpu/contraction/product.h"
#include "device/cpu/scratch.h"

namespace proa::cpu {

/// It is read in place, unless it must be widened, rounded or paired. Each block is then copied.
class LeftOperand {
 public:
  /// For blocks of up to this many rows and this depth.
  LeftOperand(const Site& site, const Product& product, int64_t rows, int64_t depth);

  bool is_copied() const { return packer_.has_value(); }
  /// Within a block.
  const Product::Strides& strides() const { return strides_; }

  /// One thread's way to the blocks of one matrix.
  class Blocks {
   public:
    Blocks(const LeftOperand& operand, const std::byte* a);
    /// It lasts until the next call.
    const std::byte* at(Interval rows, Interval depth);

   private:
    const LeftOperand& operand_;
    const std::byte* a_;
    std::optional<Scratch> copy_;
    Interval copied_rows_, copied_depth_;
  };

 private:
  Product product_;
  Product::Strides strides_;
  std::optional<Packer> packer_;
  /// From one line of the copy to the next, and of all of it.
  int64_t pitch_ = 0, bytes_ = 0;
};

}  // namespace proa::cpu
