#include "ops/casting.h"

#include <algorithm>
#include <map>

#include "graph/prim.h"

namespace proa::ops {
namespace {

struct CastingOp : Op {
  const Op* plain;
  DType dtype;
  bool first_only;
};

void cast_tensors(Argument& argument, DType dtype) {
  const auto cast = [&](Value& x) {
    if (is_castable(x.dtype())) x = prim::cast(x, dtype);
  };
  if (auto* x = std::get_if<Value>(&argument)) cast(*x);
  if (auto* list = std::get_if<Values>(&argument)) std::ranges::for_each(*list, cast);
  if (auto* operand = std::get_if<Operand>(&argument)) cast(operand->value);
}

}  // namespace

const Op& casting(const Op& op, DType dtype, bool first_only) {
  static auto& made = *new std::map<std::tuple<const Op*, DType, bool>, CastingOp>;
  const CastingOp wanted{
      {op.declaration, op.doc, op.traits, op.parameters, nullptr}, &op, dtype, first_only};
  return made.try_emplace({&op, dtype, first_only}, wanted).first->second;
}

Results run_body(const Op& op, std::span<Argument> arguments) {
  if (!is_casting(op)) return op.body(arguments);
  const auto& self = static_cast<const CastingOp&>(op);
  const size_t count = self.first_only ? 1 : arguments.size();
  std::vector<Argument> cast(arguments.begin(), arguments.end());
  for (size_t index = 0; index < count; ++index) cast_tensors(cast[index], self.dtype);
  const std::vector<Argument> given = cast;
  Results results = self.plain->body(cast);
  for (size_t index = 0; index < cast.size(); ++index) {
    const auto* x = std::get_if<Value>(&cast[index]);
    if (!x || x->is(std::get<Value>(given[index]))) continue;
    if (index < count) return self.plain->body(arguments);
    arguments[index] = *x;
  }
  return results;
}

}  // namespace proa::ops
