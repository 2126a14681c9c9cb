// The product of one row and a wide row-major matrix.
#pragma once

#include "device/cpu/contraction/product.h"
#include "device/cpu/contraction/run_code.h"

namespace proa::cpu {

/// Reads a few whole rows of the matrix at a time, which is as fast as memory goes.
class RowProduct {
 public:
  static bool suits(const Product& product);
  RowProduct(const Site& site, const Product& product);

  int64_t panel_count() const { return divide_up(product_.n, kPanel); }
  int64_t panel_stride() const { return kPanel; }
  int64_t column_repeats() const { return 1; }
  void run(const ProductBlock& block) const;

 private:
  static constexpr int64_t kPanel = 128;

  Product product_;
  const Code& code_;
  EpiloguePass pass_;
};

}  // namespace proa::cpu
