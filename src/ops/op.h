// The op table. An op is a function from graph values to graph values, and one PROA_OP under it:
//
//     Value glu(const Value& x, int64_t axis) { ... }
//     PROA_OP(glu, "nn.functional.glu(x|input, axis|dim=-1, name=None)",
//             "Halves `x` along `axis` into a and b, and returns a * sigmoid(b).");
//
// The declaration is the Python signature, after the function's path under `proa`. It may start
// with several paths, separated by spaces: `Tensor.NAME` makes a method, and `_C_ops.NAME` an op
// of model files, or one of proa's own Python. Errors start with the last part of the first path.
//   a|b        b is another keyword for a
//   shape...   the function also takes the list's items as separate positional arguments
//   axes[]     a lone number does not stand for a list of one
//   *          what follows is keyword-only
// Defaults are Python literals: None, True, False, numbers, 'words' and lists of those.
// After a blank line, the doc may go on with an example in Python, which runs as a test.
//
// The C++ parameters match the declared ones in order, leaving out those that the caller handles
// for every op: name, out, device, requires_grad and pin_memory. Their types are those of
// ops/argument.h, or std::optional of one, which takes None. A `Value&` (or `Value*`, which takes
// None) is a tensor that the op updates in place by assigning to it; what it assigns through
// prim::detach is written as under no_grad. Ops that share a path stand in one file, and a call
// goes to the first whose parameters fit.
#pragma once

#include <span>
#include <utility>

#include "ops/argument.h"

namespace proa::ops {

enum Trait : uint8_t {
  /// Also a method of Tensor, under the last part of each path.
  kMethod = 1,
  /// Has a twin, NAME_, that writes the result into its first argument.
  kInPlace = 2,
  /// The results share the first argument's storage whenever strides can express them.
  kView = 4,
  /// Works row by row: the result takes the first argument's LoD, if it has as many rows, and a
  /// twin may not change its target's shape.
  kKeepsLod = 8,
  /// These follow from the function's type. With neither, its arguments decide what it returns.
  kGivesTensor = 16,
  kGivesList = 32,
};

struct ParameterType {
  ParameterKind kind;
  bool optional = false;
  bool updated = false;
};

struct Op {
  std::string_view declaration;
  std::string_view doc;
  unsigned traits;
  std::span<const ParameterType> parameters;
  /// Takes one argument for each C++ parameter, and leaves the new values of updated ones there.
  Results (*body)(std::span<Argument> arguments);

  /// The doc without its example.
  std::string_view summary() const { return doc.substr(0, doc.find("\n\n")); }
};

/// Every op, in no particular order.
std::span<const Op> op_table();

/// The dtype of floats that are made from nothing. It is part of every signature.
DType default_dtype();
void set_default_dtype(DType dtype);

namespace detail {

bool add_op(const Op& op);

template <class T, class... Alternatives>
constexpr ParameterKind kind_in(const std::variant<Alternatives...>* /*tag*/) {
  static_assert((std::same_as<T, Alternatives> || ...), "not a type of ops/argument.h");
  uint8_t index = 0;
  static_cast<void>(((std::same_as<T, Alternatives> || (++index, false)) || ...));
  return static_cast<ParameterKind>(index);
}

template <class T>
struct Parameter {
  static constexpr ParameterType type{kind_in<T>(static_cast<const Argument*>(nullptr))};
  static const T& from(Argument& argument) { return std::get<T>(argument); }
};
template <class T>
struct Parameter<const T&> : Parameter<T> {};
template <class T>
struct Parameter<std::optional<T>> {
  static constexpr ParameterType type{.kind = Parameter<T>::type.kind, .optional = true};
  static std::optional<T> from(Argument& argument) {
    const T* given = std::get_if<T>(&argument);
    return given ? std::optional<T>(*given) : std::nullopt;
  }
};
template <>
struct Parameter<Value&> {
  static constexpr ParameterType type{.kind = ParameterKind::Tensor, .updated = true};
  static Value& from(Argument& argument) { return std::get<Value>(argument); }
};
template <>
struct Parameter<Value*> {
  static constexpr ParameterType type{ParameterKind::Tensor, true, true};
  static Value* from(Argument& argument) { return std::get_if<Value>(&argument); }
};

template <auto kFunction, class Result, class... Parameters>
Op describe(Result (* /*function*/)(Parameters...), std::string_view declaration,
            std::string_view doc, unsigned traits = 0) {
  static constexpr std::array<ParameterType, sizeof...(Parameters)> types{
      Parameter<Parameters>::type...};
  const auto body = [](std::span<Argument> arguments) {
    return [&]<size_t... I>(std::index_sequence<I...>) -> Results {
      if constexpr (std::is_void_v<Result>) {
        kFunction(Parameter<Parameters>::from(arguments[I])...);
        return {};
      } else {
        return kFunction(Parameter<Parameters>::from(arguments[I])...);
      }
    }(std::index_sequence_for<Parameters...>{});
  };
  if constexpr (std::same_as<Result, Value>) traits |= kGivesTensor;
  if constexpr (std::same_as<Result, Values>) traits |= kGivesList;
  return {declaration, doc, traits, types, body};
}

}  // namespace detail
}  // namespace proa::ops

#define PROA_JOIN_EXPANDED(a, b) a##b
#define PROA_JOIN(a, b) PROA_JOIN_EXPANDED(a, b)

/// PROA_OP(function, declaration, doc) or PROA_OP(function, declaration, doc, traits).
#define PROA_OP(function, ...)                                     \
  [[maybe_unused]] static const bool PROA_JOIN(kOp, __COUNTER__) = \
      ::proa::ops::detail::add_op(::proa::ops::detail::describe<function>(function, __VA_ARGS__))
