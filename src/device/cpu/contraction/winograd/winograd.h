// Stride-1 3x3 convolutions of float32 with up to four times fewer multiplications.
#pragma once

#include "device/cpu/contraction/arrays.h"
#include "device/cpu/contraction/conv_shape.h"
#include "device/device.h"

namespace proa::cpu::winograd {

/// How the filters reach Winograd's domain.
enum class Method : uint8_t {
  Direct,      ///< They do not: another kind of convolution is better.
  Points,      ///< Each call transforms them, or for a weight gradient, transforms them back.
  KeptPoints,  ///< A weight is transformed once, which makes it four times as large.
  Taps,        ///< A weight is only rearranged, and the product transforms it in registers.
};

/// `direct_speed` is that of the direct convolution, against its speed in float32.
Method best_method(const Site& site, const ConvShape& shape, ConvPass pass,
                   double direct_speed = 1);

/// Null if the best method is Direct. The launch applies the site's epilogue.
std::unique_ptr<Launch> bind_conv(const Arrays& arrays, const ConvShape& shape, ConvPass pass);

}  // namespace proa::cpu::winograd
