// Calling an op with the arguments that it takes in Python.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "proa/tensor.h"

#pragma GCC visibility push(default)

namespace proa::api {

/// Python's None, ... and start:stop:step.
inline constexpr std::nullopt_t none = std::nullopt;
inline constexpr struct Ellipsis {
} ellipsis;
struct Slice {
  std::optional<int64_t> start{}, stop{}, step{};
};

/// A tensor, a number, a string, a dtype, a part of an index, or a list of those in braces.
class Argument {
 public:
  using List = std::vector<Argument>;

  /// Not given.
  Argument() = default;
  Argument(std::nullopt_t nothing) : value(nothing) {}
  Argument(const Tensor& tensor) : value(tensor.defined() ? Value(tensor) : Value(none)) {}
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Argument(T number) {
    using Real = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    value = static_cast<std::conditional_t<std::is_same_v<T, bool>, bool, Real>>(number);
  }
  template <class T>
  Argument(std::complex<T> number) : value(std::complex<double>(number)) {}
  Argument(const char* text) : value(std::string(text)) {}
  Argument(std::string text) : value(std::move(text)) {}
  Argument(DType dtype) : value(dtype) {}
  Argument(Slice slice) : value(slice) {}
  Argument(Ellipsis dots) : value(dots) {}
  Argument(std::initializer_list<Argument> items) : value(List(items)) {}
  template <class T>
  Argument(const std::vector<T>& items) : value(List(items.begin(), items.end())) {}

  using Value = std::variant<std::monostate, std::nullopt_t, Tensor, bool, int64_t, double,
                             std::complex<double>, std::string, DType, Slice, Ellipsis, List>;
  Value value;
  /// Empty if it is passed by position.
  std::string keyword;
};

/// Python's keyword=value.
inline Argument arg(std::string keyword, Argument value) {
  value.keyword = std::move(keyword);
  return value;
}

/// An op's result; or, if it has several, the first of them.
class Results : public Tensor {
 public:
  Results(const Tensor& only) : Tensor(only) {}
  explicit Results(std::vector<Tensor> list)
      : Tensor(list.empty() ? Tensor() : list[0]), list_(std::move(list)) {}

  std::vector<Tensor> all() const { return list_ ? *list_ : std::vector<Tensor>(1, *this); }

 private:
  std::optional<std::vector<Tensor>> list_;
};

/// Calls any op by its path under `paddle`: "nn.functional.relu", "add_", "_C_ops.scale".
Results call(std::string_view path, std::initializer_list<Argument> arguments);

/// A tensor, if either is one: the operators must leave other types' alone.
template <class A, class B>
using TensorIfAny =
    std::enable_if_t<std::is_base_of_v<Tensor, A> || std::is_base_of_v<Tensor, B>, Tensor>;

#define PROA_OPERATOR(sign, path)                             \
  template <class A, class B>                                 \
  TensorIfAny<A, B> operator sign(const A & a, const B & b) { \
    return call(path, {a, b});                                \
  }
PROA_OPERATOR(+, "add")
PROA_OPERATOR(-, "subtract")
PROA_OPERATOR(*, "multiply")
PROA_OPERATOR(/, "divide")
PROA_OPERATOR(%, "remainder")
PROA_OPERATOR(&, "bitwise_and")
PROA_OPERATOR(|, "bitwise_or")
PROA_OPERATOR(^, "bitwise_xor")
PROA_OPERATOR(==, "equal")
PROA_OPERATOR(!=, "not_equal")
PROA_OPERATOR(<, "less_than")
PROA_OPERATOR(<=, "less_equal")
PROA_OPERATOR(>, "greater_than")
PROA_OPERATOR(>=, "greater_equal")
#undef PROA_OPERATOR

inline Tensor operator-(const Tensor& x) { return call("neg", {x}); }
inline Tensor operator~(const Tensor& x) { return call("bitwise_not", {x}); }

}  // namespace proa::api

#pragma GCC visibility pop
