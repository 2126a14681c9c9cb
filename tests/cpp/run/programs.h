// Programs written by hand, for tests.
#pragma once

#include <random>

#include "ops/signature.h"
#include "run/runner.h"

namespace proa::testing {

using program::Variable;

/// Anything that a call can pass.
struct Arg : program::Argument {
  Arg() = default;
  template <class T>
    requires std::is_arithmetic_v<T>
  Arg(T number) : Argument{Scalar(number)} {}
  Arg(const char* word) : Argument{std::string(word)} {}
  Arg(DType dtype) : Argument{dtype} {}
  Arg(Variable variable) : Argument{variable} {}
  explicit Arg(const ops::Attribute& literal) {
    if (const auto* items = std::get_if<ops::Attribute::List>(&literal.content)) {
      content = List();
      for (const ops::Attribute& item : *items) std::get<List>(content).push_back(Arg(item));
    }
    if (const auto* number = std::get_if<Scalar>(&literal.content)) content = *number;
    if (const auto* word = std::get_if<std::string>(&literal.content)) content = *word;
  }
};

inline Arg list(const std::vector<Arg>& items) {
  Arg all;
  all.content = Arg::List(items.begin(), items.end());
  return all;
}

inline Packed random_floats(const Ints& shape, uint64_t seed, float low = -1, float high = 1) {
  const Packed tensor = Packed::empty(DType::Float32, shape);
  std::mt19937 engine(seed);
  for (float& x : std::span(reinterpret_cast<float*>(tensor.data()), tensor.numel())) {
    x = low + (high - low) * static_cast<float>(engine() % 4096) / 4096;
  }
  return tensor;
}

inline std::vector<double> numbers(const Packed& tensor) {
  std::vector<double> all;
  for (int64_t at = 0; at < tensor.bytes(); at += size_of(tensor.dtype)) {
    all.push_back(Scalar::load(tensor.dtype, tensor.data() + at).real());
  }
  return all;
}

class ProgramWriter {
 public:
  /// A program that is written `op_by_op` has a plan for each call, so nothing fuses or folds.
  explicit ProgramWriter(bool op_by_op = false) : op_by_op_(op_by_op) {}

  Variable input(Ints declared, DType dtype = DType::Float32) {
    return program_.inputs.emplace_back("x", program_.add_variable(), dtype, declared).variable;
  }
  Variable parameter(const Ints& shape, float low = -1, float high = 1) {
    parameters_.push_back(random_floats(shape, parameters_.size(), low, high));
    return program_.parameters.emplace_back("w", program_.add_variable(), DType::Float32, shape)
        .variable;
  }

  /// The first result of a saved op. The arguments that are left out take their defaults.
  Variable operator()(const std::string& name, const std::vector<Arg>& arguments) {
    const Variable result = call(name, arguments);
    if (op_by_op_) add(program::If{call("full", {list({}), 1, DType::Bool})});
    return result;
  }

  void add(decltype(program::Instruction::action) action, std::string label = "test") {
    program_.body.push_back({std::move(action), std::move(label)});
  }
  Variable variable() { return program_.add_variable(); }
  program::Block block(const std::function<void()>& write) {
    program::Block outer = std::exchange(program_.body, {});
    write();
    return std::exchange(program_.body, std::move(outer));
  }

  Runner finish(const program::Variables& outputs) {
    for (const Variable output : outputs) program_.outputs.push_back({"y", output});
    return {std::move(program_), std::move(parameters_)};
  }

 private:
  Variable call(const std::string& name, const std::vector<Arg>& given) {
    const ops::Op& op = ops::find_op("_C_ops." + name);
    program::Apply apply{&op, std::vector<program::Argument>(op.parameters.size()), {variable()}};
    size_t next = 0;
    for (const ops::Parameter& parameter : ops::parameters_of(op)) {
      if (parameter.position < 0) continue;
      apply.arguments[parameter.position] =
          next < given.size() ? given[next++] : Arg(parameter.fallback.value());
    }
    const Variable result = apply.results[0];
    add(std::move(apply), name);
    return result;
  }

  bool op_by_op_;
  program::Program program_;
  std::vector<Packed> parameters_;
};

}  // namespace proa::testing
