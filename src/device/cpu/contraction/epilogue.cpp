// Generates an Epilogue's expressions, and the pass that applies them in place.
#include "device/cpu/contraction/epilogue.h"

#include "core/error.h"
#include "device/cpu/contraction/vectors.h"
#include "device/cpu/math.h"

namespace proa::cpu {
namespace {

constexpr Epilogue::Access kColumn = Epilogue::Access::Column, kElement = Epilogue::Access::Element;

Reg applied(const Expr& expr, Regs operands, int lanes) {
  if (expr.op == ElementOp::Cast) return cast(operands[0], expr.dtype);
  if (expr.op == ElementOp::Bitcast) return bitcast(operands[0], expr.dtype);
  if (expr.op != ElementOp::Select && is_half(operands.back().dtype())) {
    for (Reg& operand : operands) operand = cast(operand, DType::Float32);
    return cast(applied(expr, std::move(operands), lanes), expr.dtype);
  }
  if (!is_transcendental(expr.op)) return apply(expr.op, std::move(operands));
  for (Reg& operand : operands) operand = splat(operand, lanes);
  return transcendental(expr.op, operands);
}

/// Of an operand, or after those of the result.
DType dtype_of(const Epilogue& epilogue, size_t index) {
  const auto load = std::ranges::find_if(epilogue.exprs, [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && std::cmp_equal(expr.slot, index + 1);
  });
  return (load != epilogue.exprs.end() ? *load : epilogue.exprs.back()).dtype;
}

void generate_pass(const Epilogue& epilogue, DType dtype) {
  const EpilogueEmitter emitter(epilogue, dtype, 0);
  const Reg column = integer_argument(0), rows = integer_argument(1), columns = integer_argument(2);
  const int lanes = contraction_lanes(dtype);
  loop(0, rows, 1, [&](const Reg& row) {
    const Pointer first = pointer_argument(1, dtype) + row * integer_argument(3);
    each_vector(columns, lanes, [&](const Reg& at, const Reg& mask) {
      const Regs shared = emitter.load_columns(column + at, lanes, mask);
      const Pointer place = first + at;
      store(emitter.result_at(place),
            emitter.finished(load(place, lanes, mask), shared, place, mask), mask);
    });
  });
}

}  // namespace

EpilogueTable::EpilogueTable(const Arrays& arrays, std::byte* const* buffers, int64_t columns,
                             int64_t repeats) {
  const auto number = [](const void* address) { return reinterpret_cast<intptr_t>(address); };
  const size_t count = arrays.epilogue_operands.size();
  const Epilogue& epilogue = arrays.site->epilogue();
  const intptr_t c = number(arrays.c.in(buffers)), half_c = number(this) + c / 2;
  const int64_t room = repeats * columns * sizeof(int64_t);
  if (repeats > 1) repeated_.resize(count * room);
  for (size_t i = 0; i < count; ++i) {
    const Epilogue::Access access = epilogue.operands[i];
    const DType dtype = dtype_of(epilogue, i);
    const std::byte* first = arrays.epilogue_operands[i].in(buffers);
    if (access == kColumn && repeats > 1) {
      std::byte* const copies = repeated_.data() + i * room;
      const int64_t row_bytes = columns * size_of(dtype);
      for (int64_t j = 0; j < repeats; ++j) std::copy_n(first, row_bytes, copies + j * row_bytes);
      first = copies;
    }
    distances_[i] = number(first) - (access != kElement ? number(this)
                                     : is_half(dtype)   ? half_c
                                                        : c);
  }
  if (arrays.half_result) distances_[count] = number(arrays.half_result->in(buffers)) - half_c;
}

Pointer EpilogueEmitter::operand(size_t index, const Pointer& origin) const {
  const Reg distance = load(pointer_argument(table_slot_, DType::Int64) + index);
  return {(Pointer{origin.value, DType::UInt8} + distance).value, dtype_of(epilogue_, index)};
}

Pointer EpilogueEmitter::element(size_t index, const Pointer& place) const {
  if (!is_half(dtype_of(epilogue_, index))) return operand(index, place);
  return operand(index, pointer_argument(table_slot_, DType::UInt8) + (address_of(place) >> 1));
}

Pointer EpilogueEmitter::result_at(const Pointer& place) const {
  const bool narrows = !epilogue_.empty() && is_half(epilogue_.exprs.back().dtype);
  return narrows ? element(epilogue_.operands.size(), place) : place;
}

Regs EpilogueEmitter::load_columns(const Reg& column, int lanes, const Reg& mask) const {
  Regs loaded(epilogue_.operands.size());
  for (size_t i = 0; i < loaded.size(); ++i) {
    if (epilogue_.operands[i] == kElement) continue;
    const Pointer first = operand(i, pointer_argument(table_slot_, dtype_));
    loaded[i] = epilogue_.operands[i] == kColumn ? load(first + column, lanes, mask) : load(first);
  }
  return loaded;
}

std::vector<Pointer> EpilogueEmitter::elements_at(const Pointer& place) const {
  std::vector<Pointer> elements;
  for (size_t i = 0; i < epilogue_.operands.size(); ++i) {
    if (epilogue_.operands[i] == kElement) elements.push_back(element(i, place));
  }
  return elements;
}

Reg EpilogueEmitter::finished(const Reg& sum, const Regs& columns, const Pointer& place,
                              const Reg& mask) const {
  const auto loaded = [&](int slot) {
    if (slot == 0) return sum;
    if (epilogue_.operands[slot - 1] != kElement) return columns[slot - 1];
    return load(element(slot - 1, place), sum.lanes(), mask);
  };
  Regs values;
  for (const Expr& expr : epilogue_.exprs) {
    Regs operands;
    for (const ExprId id : expr.operands) operands.push_back(values[id]);
    switch (expr.kind) {
      case Expr::Kind::Constant: values.push_back(constant(expr.number, expr.dtype)); break;
      case Expr::Kind::Load: values.push_back(loaded(expr.slot)); break;
      case Expr::Kind::Apply: values.push_back(applied(expr, operands, sum.lanes())); break;
      default: PROA_UNREACHABLE("an epilogue is not elementwise: {}", to_text(epilogue_));
    }
  }
  return values.empty() ? sum : splat(values.back(), sum.lanes());
}

int instruction_count(const Epilogue& epilogue) {
  constexpr int kPerFunction = 24, kPerRounding = 6;
  int count = 0;
  for (const Expr& expr : epilogue.exprs) {
    if (expr.kind != Expr::Kind::Apply) continue;
    count +=
        (is_transcendental(expr.op) ? kPerFunction : 1) + (is_half(expr.dtype) ? kPerRounding : 0);
  }
  return count;
}

EpiloguePass::EpiloguePass(const Site& site, DType dtype) {
  const Epilogue& epilogue = site.epilogue();
  if (epilogue.empty()) return;
  code_ = &site.kept({}, [&] {
    return code_for(format("epilogue {}\n{}", dtype, to_text(epilogue)),
                    [&] { generate_pass(epilogue, dtype); });
  });
}

}  // namespace proa::cpu
