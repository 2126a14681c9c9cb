// Values: the immutable nodes of a graph of primitives.
#pragma once

#include <memory>
#include <typeinfo>
#include <variant>

#include "core/scalar.h"
#include "core/size_scope.h"

namespace proa {

class Primitive;
class Value;
struct Literal;
struct Node;
using Values = std::vector<Value>;

struct Type {
  DType dtype;
  Shape shape;
};

/// The result of one primitive. A value keeps alive all that it was computed from.
///
/// The operators are the elementwise primitives. They broadcast, but never promote: both sides
/// have one dtype, which a number or a Dim on either side takes.
class Value {
 public:
  /// No value: an absent gradient, or None among an op's results.
  Value() = default;
  Value(std::shared_ptr<const Primitive> primitive, Values inputs);

  bool defined() const { return node_ != nullptr; }
  /// Identity, for use as a key.
  const Node* node() const { return node_.get(); }
  bool is(const Value& other) const { return node_ == other.node_; }

  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return std::ssize(shape()); }
  /// The size of an axis; a negative one counts from the end.
  const Dim& dim(int64_t axis) const;
  Dim numel() const { return product(shape()); }

  const Primitive& primitive() const;
  const std::shared_ptr<const Primitive>& shared_primitive() const;
  /// The primitive, if it is a P.
  template <class P>
  const P* as() const;
  /// GraphScope::origin as it was when the value was made, or -1.
  int origin() const;
  const Values& inputs() const;
  const Value& input(size_t index) const { return inputs()[index]; }

  friend Value operator-(const Value& x);
  /// Bitwise, so logical on bool.
  friend Value operator~(const Value& x);
  friend Value operator+(const Literal& a, const Literal& b);
  friend Value operator-(const Literal& a, const Literal& b);
  friend Value operator*(const Literal& a, const Literal& b);
  /// Rounds towards minus infinity on integers.
  friend Value operator/(const Literal& a, const Literal& b);
  /// Has the sign of `b`, as in Python.
  friend Value operator%(const Literal& a, const Literal& b);
  friend Value operator&(const Literal& a, const Literal& b);
  friend Value operator|(const Literal& a, const Literal& b);
  friend Value operator^(const Literal& a, const Literal& b);
  friend Value operator<<(const Literal& a, const Literal& b);
  friend Value operator>>(const Literal& a, const Literal& b);
  friend Value operator==(const Literal& a, const Literal& b);
  friend Value operator!=(const Literal& a, const Literal& b);
  friend Value operator<(const Literal& a, const Literal& b);
  friend Value operator<=(const Literal& a, const Literal& b);
  friend Value operator>(const Literal& a, const Literal& b);
  friend Value operator>=(const Literal& a, const Literal& b);

 private:
  friend Node;
  std::shared_ptr<Node> node_;
};

/// A value, or a number or size that takes the dtype of the value beside it.
struct Literal {
  Literal(Value value) : content(std::move(value)) {}
  Literal(Scalar number) : content(number) {}
  Literal(Dim size) : content(std::move(size)) {}
  template <class T>
    requires std::integral<T> || std::floating_point<T>
  Literal(T number) : content(Scalar(number)) {}

  Value with_dtype(DType dtype) const;

  std::variant<Value, Scalar, Dim> content;
};

/// A primitive's rules. Each subclass is in graph/primitives.h.
class Primitive {
 public:
  virtual ~Primitive() = default;
  /// The name and the attributes, for the printer.
  virtual std::string describe() const = 0;
  /// The shape rule. A misuse is an internal error: ops check their arguments first.
  virtual Type infer(const Values& inputs) const = 0;
  /// Whether a gradient can reach this input.
  virtual bool passes_gradient(size_t input) const = 0;
  /// The gradient rule: for `out`, made by this primitive, one gradient for each input that
  /// passes one. It is written in primitives, so it can be differentiated again.
  virtual Values gradient(const Value& out, const Value& grad) const = 0;
};

template <class P>
const P* Value::as() const {
  const Primitive& its = primitive();
  if constexpr (std::is_final_v<P>) {
    // Passes ask this of every value many times. All primitives are in one binary, so a type has
    // one address, which spares comparing names.
    return &typeid(its) == &typeid(P) ? static_cast<const P*>(&its) : nullptr;
  } else {
    return dynamic_cast<const P*>(&its);
  }
}

}  // namespace proa
