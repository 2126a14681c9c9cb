// Batches of matrix products.
#pragma once

#include "device/cpu/contraction/product.h"
#include "device/device.h"

namespace proa::cpu {

/// A loop over products, and its steps in the three arrays.
struct BatchLoop {
  int64_t count, a, b, c;
};

/// `batch` has the outermost loop first.
std::unique_ptr<Launch> bind_products(Arrays arrays, Product product,
                                      std::vector<BatchLoop> batch = {});

std::unique_ptr<Launch> bind_matmul(Arrays arrays, const BoundView& a, const BoundView& b,
                                    const BoundView& result);

}  // namespace proa::cpu
