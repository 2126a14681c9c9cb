// The three passes of a convolution.
#pragma once

#include "device/cpu/contraction/arrays.h"
#include "device/cpu/contraction/conv_shape.h"
#include "device/cpu/contraction/room.h"
#include "graph/primitives.h"

namespace proa::cpu {

ConvShape shape_of(const ConvGeometry& geometry, std::span<const int64_t> symbols,
                   const BoundView& x, const BoundView& w, const BoundView& y);

/// By whichever method suits the sizes.
std::unique_ptr<Launch> bind_conv(Arrays arrays, const ConvShape& shape, ConvPass pass, Room& room);

}  // namespace proa::cpu
