// The CPU's skeletons and externs. Their operands are laid out as Call, in compile/plan.h, says.
#pragma once

#include "device/device.h"
#include "graph/primitives.h"

namespace proa::cpu {

/// For Matmul and the three passes of a convolution; null for any other call.
std::unique_ptr<Kernel> compile_contraction(const Call& call, Weight* weight);

using Operands = std::span<const BoundView>;

std::unique_ptr<Launch> bind(const Fft& fft, Operands operands, const BoundView& result);
std::unique_ptr<Launch> bind(const ArgSort& sort, Operands operands, const BoundView& result);
std::unique_ptr<Launch> bind(const TruePositions& positions, Operands operands,
                             const BoundView& result);

}  // namespace proa::cpu
