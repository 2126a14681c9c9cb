// One call of an op, written as words, so that it is its own cache key.
#pragma once

#include <bit>

#include "ops/op.h"
#include "run/tensor.h"

namespace proa {

struct Instance;

/// What a kernel reads: a tensor, or else one number.
struct CallInput {
  using Bytes = std::array<std::byte, 16>;

  explicit CallInput(const Tensor& tensor) : tensor(tensor) {}
  explicit CallInput(const Scalar& value) : number_dtype(value.dtype()) {
    number = value.kind() <= NumberKind::Integer
                 ? std::bit_cast<Bytes>(std::array<int64_t, 2>{value.integer()})
                 : std::bit_cast<Bytes>(std::array{value.real(), value.imag()});
  }

  Tensor tensor;
  DType number_dtype{};
  alignas(8) Bytes number;
};

/// Takes one argument for each of the op's C++ parameters, in order.
class OpCall {
 public:
  enum class Token : uint8_t {
    Op,
    Backward,
    None,
    Input,
    Number,
    Size,
    Bool,
    Integer,
    Real,
    Complex,
    Text,
    DType,
    List,
    NewAxis,
    Ellipsis,
    Slice,
    More,  ///< Continues the token before it.
  };

  /// `twin` makes it write its result into its first argument.
  explicit OpCall(const ops::Op& op, bool twin = false) : op(&op), twin(twin) {
    add(Token::Op, reinterpret_cast<intptr_t>(&op) + (twin ? 1 : 0));
  }
  /// The backward of `forward` (see run/trace.h), which must outlive the call.
  explicit OpCall(const Instance& forward);

  OpCall& none() { return add(Token::None); }
  OpCall& tensor(const Tensor& x) {
    inputs.emplace_back(x);
    return add(Token::Input);
  }
  /// An Operand that is a number.
  OpCall& number(const Scalar& value) {
    inputs.emplace_back(value);
    return add(Token::Number);
  }
  /// Draws from the process's generator.
  OpCall& seed();
  OpCall& size(int64_t value) { return add(Token::Size, std::max(value, -INT64_MAX)); }
  OpCall& sizes(IntSpan values);
  /// A bool, an int64_t, a double or a Scalar.
  OpCall& constant(const Scalar& value);
  OpCall& text(std::string_view value);
  OpCall& dtype(DType value) { return add(Token::DType, static_cast<int64_t>(value)); }
  /// Its items follow.
  OpCall& list(int64_t count) { return add(Token::List, count); }
  OpCall& new_axis() { return add(Token::NewAxis); }
  OpCall& ellipsis() { return add(Token::Ellipsis); }
  /// Its start, stop and step follow, each a size or none.
  OpCall& slice() { return add(Token::Slice); }

  OpCall& add(Token token, int64_t value = 0) {
    int64_t* pair = words.extend(2);
    pair[0] = static_cast<int64_t>(token);
    pair[1] = value;
    return *this;
  }

  const ops::Op* op = nullptr;
  const Instance* forward = nullptr;
  bool twin = false;
  /// Where it is to run. Otherwise that is where its tensors are, or the default device.
  Device* device = nullptr;
  /// The kernels run under the lock, so that no other thread sees their work half done.
  bool atomic = false;
  /// Pairs of a token and its value.
  SmallVector<int64_t, 128> words;
  SmallVector<CallInput, 8> inputs;
  /// Keeps the packed forms of its weight, if it has one.
  std::shared_ptr<void> weight_lease;
};

/// An op's arguments, as graph values.
struct DecodedArguments {
  std::vector<ops::Argument> arguments;
  /// For each argument, the number of the first input that it holds.
  std::vector<int> first_inputs;
};

/// Reads the words of a call of `op` back. `dim` turns each size into a Dim, in order.
DecodedArguments decode_arguments(const ops::Op& op, IntSpan words, const Values& inputs,
                                  const std::function<Dim(int64_t)>& dim);

}  // namespace proa
