// Stride-1 3x3 convolutions of float32 with up to four times fewer multiplications.
#pragma once

#include "device/cpu/contraction/arrays.h"
#include "device/cpu/contraction/conv_shape.h"
#include "device/device.h"

namespace proa::cpu::winograd {

/// The side of the output tiles that make this pass fastest: 2, 4, or 0 for a direct convolution.
int best_tile(const ConvShape& shape, ConvPass pass);

/// The transforms would spread a NaN or an infinity to outputs that do not depend on it. So if any
/// sum is not finite, `direct` runs after all.
std::unique_ptr<Launch> bind_conv(const Arrays& arrays, const ConvShape& shape, ConvPass pass,
                                  int tile, std::unique_ptr<Launch> direct);

}  // namespace proa::cpu::winograd
