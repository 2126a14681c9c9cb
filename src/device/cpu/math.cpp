#include "device/cpu/math.h"

#include <array>

namespace proa::cpu {

Reg transcendental(ElementOp op, const Regs& operands) {
  constexpr std::array names{"exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf"};
  const std::string name = op == ElementOp::Pow     ? "pow"
                           : op == ElementOp::Atan2 ? "atan2"
                                                    : names[int(op) - int(ElementOp::Exp)];
  return call_libm(operands[0].dtype() == DType::Float32 ? name + "f" : name, operands);
}

}  // namespace proa::cpu
