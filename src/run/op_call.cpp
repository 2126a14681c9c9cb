#include "run/op_call.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "run/generator.h"
#include "run/trace.h"

namespace proa {
namespace {

using Token = OpCall::Token;
using ops::ParameterKind;

class Decoder {
 public:
  Decoder(IntSpan words, const Values& inputs, const std::function<Dim(int64_t)>& dim)
      : words_(words), inputs_(inputs), dim_(dim) {
    take(Token::Op);
  }

  int next_input() const { return next_input_; }

  ops::Argument argument(const ops::ParameterType& type) {
    if (type.optional && skip(Token::None)) return {};
    switch (type.kind) {
      case ParameterKind::Tensor: return input();
      case ParameterKind::Tensors: return list([&] { return input(); });
      case ParameterKind::Operand:
        if (skip(Token::Number)) return ops::Operand(inputs_[next_input_++], true);
        return ops::Operand(input());
      case ParameterKind::Seed: return ops::Seed{input(), input()};
      case ParameterKind::Size: return size();
      case ParameterKind::Sizes: return list([&] { return size(); });
      case ParameterKind::Index: return list([&] { return index_item(); });
      case ParameterKind::Bool: return scalar().truth();
      case ParameterKind::Int: return scalar().integer();
      case ParameterKind::Ints: return list([&] { return scalar().integer(); });
      case ParameterKind::Float: return scalar().real();
      case ParameterKind::Scalar: return scalar();
      case ParameterKind::String: return text();
      case ParameterKind::DType: return static_cast<DType>(take(Token::DType));
      case ParameterKind::Attribute: return attribute();
    }
    PROA_UNREACHABLE("an unknown kind of parameter");
  }

 private:
  bool at(Token token) const { return !words_.empty() && words_[0] == static_cast<int64_t>(token); }

  int64_t take(Token token) {
    PROA_INVARIANT(at(token), "an argument does not fit its parameter");
    return std::exchange(words_, words_.subspan(2))[1];
  }

  bool skip(Token token) {
    const bool found = at(token);
    if (found) take(token);
    return found;
  }

  template <class Read>
  std::vector<std::invoke_result_t<Read>> list(const Read& read) {
    std::vector<std::invoke_result_t<Read>> items;
    for (int64_t count = take(Token::List); count > 0; --count) items.push_back(read());
    return items;
  }

  Value input() {
    take(Token::Input);
    return inputs_[next_input_++];
  }

  Dim size() { return dim_(take(Token::Size)); }

  Scalar scalar() {
    if (at(Token::Bool)) return take(Token::Bool) != 0;
    if (at(Token::Integer)) return take(Token::Integer);
    if (at(Token::Real)) return std::bit_cast<double>(take(Token::Real));
    const auto real = std::bit_cast<double>(take(Token::Complex));
    return {real, std::bit_cast<double>(take(Token::More))};
  }

  std::string text() {
    const int64_t length = take(Token::Text);
    std::string letters;
    while (std::ssize(letters) < length) {
      letters.append(std::bit_cast<std::array<char, 8>>(take(Token::More)).data(), 8);
    }
    return letters.substr(0, length);
  }

  ops::IndexItem index_item() {
    using Item = ops::IndexItem;
    if (skip(Token::NewAxis)) return {Item::NewAxis{}};
    if (skip(Token::Ellipsis)) return {Item::Ellipsis{}};
    if (at(Token::Size)) return {size()};
    if (!skip(Token::Slice)) return {input()};
    const auto bound = [&] { return skip(Token::None) ? std::nullopt : std::optional(size()); };
    return {Item::Slice{bound(), bound(), bound()}};
  }

  ops::Attribute attribute() {
    if (skip(Token::None)) return {};
    if (at(Token::Text)) return {text()};
    if (at(Token::List)) return {list([&] { return attribute(); })};
    return {scalar()};
  }

  IntSpan words_;
  const Values& inputs_;
  const std::function<Dim(int64_t)>& dim_;
  int next_input_ = 0;
};

}  // namespace

OpCall::OpCall(const Instance& forward) : forward(&forward) {
  add(Token::Backward, forward.trace->id);
}

OpCall& OpCall::seed() {
  const GeneratorState state = draw_seed();
  for (const uint64_t word : {state.key, state.calls}) {
    inputs.emplace_back(Scalar(word)).number_dtype = DType::UInt64;
  }
  return add(Token::Input).add(Token::Input);
}

OpCall& OpCall::sizes(IntSpan values) {
  list(std::ssize(values));
  for (const int64_t value : values) size(value);
  return *this;
}

OpCall& OpCall::constant(const Scalar& value) {
  switch (value.kind()) {
    case NumberKind::Bool: return add(Token::Bool, value.truth() ? 1 : 0);
    case NumberKind::Integer: return add(Token::Integer, value.integer());
    case NumberKind::Float: return add(Token::Real, std::bit_cast<int64_t>(value.real()));
    case NumberKind::Complex: break;
  }
  add(Token::Complex, std::bit_cast<int64_t>(value.real()));
  return add(Token::More, std::bit_cast<int64_t>(value.imag()));
}

OpCall& OpCall::text(std::string_view value) {
  add(Token::Text, std::ssize(value));
  for (size_t start = 0; start < value.size(); start += 8) {
    std::array<char, 8> letters{};
    value.copy(letters.data(), 8, start);
    add(Token::More, std::bit_cast<int64_t>(letters));
  }
  return *this;
}

DecodedArguments decode_arguments(const ops::Op& op, IntSpan words, const Values& inputs,
                                  const std::function<Dim(int64_t)>& dim) {
  Decoder decoder(words, inputs, dim);
  DecodedArguments decoded;
  for (const ops::ParameterType& type : op.parameters) {
    decoded.first_inputs.push_back(decoder.next_input());
    decoded.arguments.push_back(decoder.argument(type));
  }
  return decoded;
}

}  // namespace proa
