// Bare instructions, from which device/cpu/arithmetic.cpp, cast.cpp and math.cpp make total
// functions.
#pragma once

#include "device/cpu/builder.h"

namespace llvm {
class Function;
}

namespace proa::cpu {

/// Fills an empty function with what `generate` writes.
void write_body(llvm::Function& function, const std::function<void()>& generate);

/// The value in every lane of a constant.
std::optional<Scalar> uniform_value(const Reg& x);

/// `op` on operands of one dtype and one width. Integer Div truncates, and is undefined if it
/// overflows or divides by zero; so is a shift past the width. Max and Min take only integers, and
/// there is no Mod.
Reg instruction(ElementOp op, const Regs& operands);
/// Undefined for a float that an integer `dtype` cannot hold. It makes no bool, and float16 only
/// goes to and from float32, on targets that have the instruction.
Reg converted(const Reg& x, DType dtype);

/// Calls an intrinsic of LLVM's that has one signature. The result is like the first operand.
Reg intrinsic(std::string_view name, const Regs& operands);
/// The same bits, in as many lanes of `dtype` as they fill.
Reg reinterpreted(const Reg& x, DType dtype);
/// One of AVX512-BF16's, on whole vectors that are taken as bits. So is the result, a float32.
Reg bfloat16_instruction(std::string_view name, const Regs& operands);
/// Applies `function`, which takes registers of exactly the target's width, to operands of any.
Reg by_whole_vectors(const Regs& operands, const std::function<Reg(const Regs&)>& function);

}  // namespace proa::cpu
