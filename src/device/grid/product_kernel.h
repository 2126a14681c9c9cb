// Chooses, writes and launches the kernels of a Product.
#pragma once

#include "device/accelerator.h"
#include "device/grid/product.h"

namespace proa::grid {

/// `room` is the buffer that takes partial sums.
std::unique_ptr<Launch> bind_products(const Accelerator& device, std::vector<Product> products,
                                      int room);

}  // namespace proa::grid
