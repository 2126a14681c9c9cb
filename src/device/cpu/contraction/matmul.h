// Batches of matrix products.
#pragma once

#include "device/cpu/contraction/arrays.h"
#include "device/cpu/contraction/product.h"
#include "device/device.h"

namespace proa::cpu {

/// `batch` has the loops over the products, outermost first, with their steps in a and b.
std::unique_ptr<Launch> bind_products(Arrays arrays, Product product,
                                      std::vector<Box::Loop> batch = {});

}  // namespace proa::cpu
