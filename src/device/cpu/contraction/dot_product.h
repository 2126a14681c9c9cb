// Products with one row or a few columns, whose operands are both contiguous along the sum.
#pragma once

#include "device/cpu/contraction/product.h"
#include "device/cpu/contraction/run_code.h"

namespace proa::cpu {

/// Vectorises along the sum, so nothing is packed and no lane is idle.
class DotProduct {
 public:
  static bool suits(const Product& product);
  DotProduct(const Site& site, const Product& product);

  int64_t panel_count() const { return divide_up(product_.n, kPanel); }
  int64_t panel_stride() const { return std::min(product_.n, kPanel); }
  int64_t column_repeats() const { return 1; }
  void run(const ProductBlock& block) const;

 private:
  static constexpr int64_t kPanel = 16;

  Product product_;
  /// For a block that has more of those.
  Code for_rows_, for_columns_;
  EpiloguePass pass_;
};

}  // namespace proa::cpu
