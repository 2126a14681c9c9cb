// The transcendental functions, as vector code.
#pragma once

#include "device/cpu/builder.h"

namespace proa::cpu {

/// `op` of float32 or float64 operands with equal lanes. A lane's result does not depend on how
/// many lanes there are, or on what the others hold.
Reg transcendental(ElementOp op, const Regs& operands);

}  // namespace proa::cpu
