// Generates the loads of narrow operands, and the arithmetic on pairs.
#include "device/cpu/contraction/encoding.h"

#include "core/text.h"
#include "device/cpu/contraction/vectors.h"
#include "device/cpu/instructions.h"

namespace proa::cpu {
namespace {

Reg load_fields(const Pointer& from, int lanes) {
  const Pointer words{from.value, lanes < 8 ? DType::UInt16 : DType::Int32};
  const Reg repeated = cast(load_repeated(words, (lanes + 7) / 8, lanes), DType::Int32);
  std::vector<Scalar> to_top;
  for (int lane = 0; lane < lanes; ++lane) {
    to_top.emplace_back(28 - field_of_lane(lane, lanes) % 8 * 4);
  }
  return instruction(ElementOp::ShiftLeft, {repeated, constants(to_top, DType::Int32)}) >> 28;
}

}  // namespace

std::string to_text(Factor factor) { return format("{} as {}", factor.stored, factor.rounded); }

Reg load_factor(const Pointer& from, Factor factor, DType dtype, int lanes, const Reg& mask) {
  return cast(cast(load(from, lanes, mask), factor.rounded), dtype);
}

bool can_pair(Factor left, Factor right) {
  return target().has_bfloat16 && left.rounded == DType::BFloat16 &&
         right.rounded == DType::BFloat16;
}

Reg paired(const Reg& terms) {
  const int half = terms.lanes() / 2;
  if (terms.dtype() == DType::BFloat16 || half != contraction_lanes(DType::Float32)) {
    return reinterpreted(cast(terms, DType::BFloat16), DType::Float32);
  }
  return bfloat16_instruction("cvtne2ps2bf16", {strided_lanes(terms, {}, half, 1, half),
                                                strided_lanes(terms, {}, 0, 1, half)});
}

Reg multiply_add_pairs(const Reg& a, const Reg& b, const Reg& sum) {
  return bfloat16_instruction("dpbf16ps", {sum, b, a});
}

Reg load_widened(const Pointer& from, Encoding::Kind kind, int lanes) {
  const DType stored = kind == Encoding::BFloat16  ? DType::BFloat16
                       : kind == Encoding::Float16 ? DType::Float16
                                                   : DType::Int8;
  return cast(kind == Encoding::Int4 ? load_fields(from, lanes) : load({from.value, stored}, lanes),
              DType::Float32);
}

}  // namespace proa::cpu
