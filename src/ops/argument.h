// What an op's parameters can hold, and the C++ type that stands for each kind.
//
// Each number is one of three things:
//   structural  bool, int64_t, double, Scalar, Ints, Attribute. Part of the signature: a new value
//               is traced again, and may compile a kernel. For axes, flags, exponents, epsilons.
//   a size      Dim, Dims, Index. Symbolic, except for -1, 0 and 1.
//   data        Operand, Seed. A kernel argument: for rates, bounds, fill values, seeds.
#pragma once

#include "graph/value.h"

namespace proa::ops {

/// A tensor, or a Python or NumPy number. A number is a 0-d bool, int64, float64 or complex128
/// value, and yields to the dtype of a tensor beside it.
struct Operand {
  Operand(Value tensor) : value(std::move(tensor)) {}
  Operand(Value value, bool is_number) : value(std::move(value)), is_number(is_number) {}
  /// A fixed number, for one op that calls another.
  static Operand number(Scalar scalar);

  Value value;
  bool is_number = false;
};

/// Two 0-d uint64 values from the caller's generator: its seed, and a count that differs on each
/// call. A parameter of this type is in no signature; the caller supplies it.
struct Seed {
  Value key;
  Value call;
};

/// A structural argument of no fixed type, such as a padding that is a word, a number or a list.
struct Attribute {
  using List = std::vector<Attribute>;
  std::variant<std::monostate, Scalar, std::string, List> content;
};
std::string to_text(const Attribute& attribute);

/// What stands between the brackets of x[...]. Lists, arrays and Python bools arrive as tensors,
/// and a 0-d integer tensor as a Dim.
struct IndexItem {
  struct NewAxis {};
  struct Ellipsis {};
  struct Slice {
    std::optional<Dim> start, stop, step;
  };
  std::variant<NewAxis, Ellipsis, Dim, Slice, Value> content;
};
using Index = std::vector<IndexItem>;

/// The alternatives are in the order of ParameterKind, after None.
using Argument = std::variant<std::monostate, Value, Values, Operand, Seed, Dim, Dims, Index, bool,
                              int64_t, Ints, double, Scalar, std::string, DType, Attribute>;

/// Where an integer or a number is due, a tensor of one element is read. Where a list of them is
/// due, a single one, a tuple, an array or a 1-d tensor will do.
enum class ParameterKind : uint8_t {
  Tensor = 1,
  Tensors,
  Operand,
  Seed,
  Size,
  Sizes,
  Index,
  Bool,
  Int,
  Ints,
  Float,
  Scalar,
  String,
  DType,
  Attribute,
};

/// What an op returns to Python. An undefined value is None.
struct Results {
  enum class Form : uint8_t { Single, List, Tuple };

  /// Nothing, for an op that only updates its arguments.
  Results() : Results(Value()) {}
  Results(Value value) : values{std::move(value)}, form(Form::Single) {}
  Results(Values list, Form form = Form::List) : values(std::move(list)), form(form) {}
  static Results tuple(Values values) { return {std::move(values), Form::Tuple}; }

  Values values;
  Form form;
};

}  // namespace proa::ops
