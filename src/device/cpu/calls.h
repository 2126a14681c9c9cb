// The CPU's skeletons and externs. Their operands are laid out as Call, in compile/plan.h, says.
#pragma once

#include "device/device.h"
#include "graph/primitives.h"

namespace proa::cpu {

using Operands = std::span<const BoundView>;

std::unique_ptr<Launch> bind(const Matmul& matmul, Operands operands, const BoundView& result);
std::unique_ptr<Launch> bind(const Conv& conv, Operands operands, const BoundView& result);
std::unique_ptr<Launch> bind(const ConvInputGrad& conv, Operands operands, const BoundView& result);
std::unique_ptr<Launch> bind(const ConvWeightGrad& conv, Operands operands,
                             const BoundView& result);
std::unique_ptr<Launch> bind(const Fft& fft, Operands operands, const BoundView& result);
std::unique_ptr<Launch> bind(const ArgSort& sort, Operands operands, const BoundView& result);
std::unique_ptr<Launch> bind(const TruePositions& positions, Operands operands,
                             const BoundView& result);

}  // namespace proa::cpu
