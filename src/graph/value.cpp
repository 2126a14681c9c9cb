#include "graph/value.h"

#include "graph/graph.h"
#include "graph/prim.h"

namespace proa {

struct Node {
  std::shared_ptr<const Primitive> primitive;
  Values inputs;
  Type type;
  int origin = GraphScope::current_origin();

  /// Takes the chain apart link by link: a graph may be deeper than the stack.
  ~Node() {
    Values pending = std::move(inputs);
    while (!pending.empty()) {
      const Value last = std::move(pending.back());
      pending.pop_back();
      if (last.node_.use_count() != 1) continue;
      for (Value& input : last.node_->inputs) pending.push_back(std::move(input));
      last.node_->inputs.clear();
    }
  }
};

Value::Value(std::shared_ptr<const Primitive> primitive, Values inputs)
    : node_(std::make_shared<Node>()) {
  node_->type = primitive->infer(inputs);
  node_->primitive = std::move(primitive);
  node_->inputs = std::move(inputs);
}

const Type& Value::type() const {
  PROA_INVARIANT(defined(), "an undefined value is used");
  return node_->type;
}

const Dim& Value::dim(int64_t axis) const {
  PROA_INVARIANT(axis >= -rank() && axis < rank(), "axis {} of shape {}", axis, shape());
  return shape()[axis < 0 ? axis + rank() : axis];
}

const Primitive& Value::primitive() const { return *node_->primitive; }
const std::shared_ptr<const Primitive>& Value::shared_primitive() const { return node_->primitive; }
int Value::origin() const { return node_->origin; }
const Values& Value::inputs() const { return node_->inputs; }

Value Literal::with_dtype(DType dtype) const {
  if (const auto* number = std::get_if<Scalar>(&content)) return prim::constant(*number, dtype);
  if (const auto* size = std::get_if<Dim>(&content)) return prim::size_value(*size, dtype);
  const auto& value = std::get<Value>(content);
  PROA_INVARIANT(value.dtype() == dtype, "{} meets {}", value.dtype(), dtype);
  return value;
}

}  // namespace proa
