// Any pass of any convolution, by the tile kernel, reading the image in place.
#pragma once

#include "device/cpu/contraction/arrays.h"
#include "device/cpu/contraction/conv_shape.h"
#include "device/device.h"

namespace proa::cpu {

std::unique_ptr<Launch> bind_direct_conv(const Arrays& arrays, const ConvShape& shape,
                                         ConvPass pass);

}  // namespace proa::cpu
