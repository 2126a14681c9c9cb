// Depthwise convolutions and stems, by the strip kernel.
#pragma once

#include "device/cpu/contraction/arrays.h"
#include "device/cpu/contraction/conv_shape.h"
#include "device/device.h"

namespace proa::cpu {

bool suits_strips(const ConvShape& shape, ConvPass pass);

std::unique_ptr<Launch> bind_strip_conv(const Arrays& arrays, const ConvShape& shape,
                                        ConvPass pass);

}  // namespace proa::cpu
