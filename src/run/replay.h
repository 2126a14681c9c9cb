// Runs a program on tensors, as the op calls that it lists: with the tape, views and writes in
// place.
#pragma once

#include "program/liveness.h"
#include "run/op_call.h"

namespace proa {

/// What is known of a variable before the program runs. For an array, that of its items.
struct VariableType {
  DType dtype{};
  /// With -1 for a size that is known only when the program runs.
  Ints shape;
  bool is_array = false;

  bool operator==(const VariableType&) const = default;
};

/// A program, with the tensors that are its parameters.
struct Captured {
  program::Program program;
  std::vector<Tensor> parameters;
  /// For each variable; empty if the program came from a file.
  std::vector<VariableType> types;
  /// The label of an instruction that sees a write made through another view of the same elements,
  /// if there is one. Only a replay gives such a program its meaning.
  std::string aliased_read;
};

struct program::HostFunction::Body {
  std::function<std::vector<Tensor>(const std::vector<Tensor>&)> call;
};

class Replay {
 public:
  /// A tensor, or an array of them.
  using Content = std::variant<Tensor, std::vector<Tensor>>;

  explicit Replay(Captured captured)
      : captured_(std::move(captured)), liveness_(captured_.program) {}
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;

  const Captured& captured() const { return captured_; }
  /// It computes on `device`, or else on the first accelerator that has an input or a parameter. An
  /// error starts with the label of the instruction that raised it.
  std::vector<Content> run(const std::vector<Tensor>& inputs, Device* device = nullptr) const;

 private:
  Captured captured_;
  program::Liveness liveness_;
};

/// What the variables hold, for the arguments of a call.
class CallSource {
 public:
  /// One tensor, or the items of an array.
  virtual std::span<const Tensor> tensors(program::Variable variable) = 0;
  /// An element of one of those, for a parameter of this kind.
  virtual Scalar element(const Tensor& x, int64_t position, ops::ParameterKind kind) = 0;

 protected:
  ~CallSource() = default;
};

/// Adds the instruction's arguments to a new call of its op.
void add_arguments(OpCall& call, const program::Apply& apply, CallSource& source);

}  // namespace proa
