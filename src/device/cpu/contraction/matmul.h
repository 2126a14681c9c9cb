// Batches of matrix products.
#pragma once

#include "device/cpu/contraction/arrays.h"
#include "device/cpu/contraction/product.h"
#include "device/device.h"

namespace proa::cpu {

/// `batch` has the loops over the products, outermost first, with their steps in a and b.
std::unique_ptr<Launch> bind_products(Arrays arrays, Product product,
                                      std::vector<Box::Loop> batch = {});

std::unique_ptr<Launch> bind_matmul(Arrays arrays, const BoundView& a, const BoundView& b,
                                    const BoundView& result);

/// `sums`, and then the epilogue on the packed result.
std::unique_ptr<Launch> then_epilogue(std::unique_ptr<Launch> sums, const Arrays& arrays,
                                      DType dtype, int64_t rows, int64_t columns);

}  // namespace proa::cpu
