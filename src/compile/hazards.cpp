#include "compile/hazards.h"

#include <algorithm>

namespace proa {

void Hazards::write(int buffer) {
  if (buffer < input_count_) overwritten_.insert(buffer);
}

void Hazards::read(int buffer) {
  if (!first_hazard_ && overwritten_.contains(buffer)) first_hazard_ = buffer;
}

void Hazards::add(const LoopNest& nest, bool accumulates) {
  const auto is_stored_over = [&](const Expr& load) {
    return std::ranges::any_of(nest.stores, [&](const Store& store) {
      return store.slot == load.slot && store.index == load.operands[0];
    });
  };
  const auto read_all = [&](bool stored_over) {
    for (const Expr& expr : nest.exprs) {
      if (expr.kind == Expr::Kind::Load && is_stored_over(expr) == stored_over) {
        read(nest.buffers[expr.slot]);
      }
    }
  };
  // An element that is loaded only by the iteration that stores it is loaded in time.
  if (!accumulates) read_all(true);
  for (const Store& store : nest.stores) write(nest.buffers[store.slot]);
  read_all(false);
}

void Hazards::add(const Call& call) {
  if (call.result) write(call.result->buffer);
  for (const View& operand : call.operands) read(operand.buffer);
  for (const View& operand : call.epilogue_operands) read(operand.buffer);
}

}  // namespace proa
