#include "ops/argument.h"

#include "graph/prim.h"

namespace proa::ops {

Operand Operand::number(Scalar scalar) { return {prim::constant(scalar, scalar.dtype()), true}; }

std::string to_text(const Attribute& attribute) {
  if (const auto* number = std::get_if<Scalar>(&attribute.content)) return to_text(*number);
  if (const auto* word = std::get_if<std::string>(&attribute.content)) return "'" + *word + "'";
  const auto* list = std::get_if<Attribute::List>(&attribute.content);
  return list ? proa::to_text(*list) : "None";
}

}  // namespace proa::ops
