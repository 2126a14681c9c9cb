// Capturing: op calls become the instructions of a program, in place of being run.
//
// A symbolic tensor stands for a variable, and has a type but no elements. Any other tensor that a
// capture meets becomes one of the program's parameters.
#pragma once

#include "run/dispatch.h"
#include "run/replay.h"

namespace proa {

/// Its elements raise when read.
Tensor symbolic_tensor(const VariableType& type, int capture, program::Variable variable);
/// Of any tensor.
VariableType type_of(const Tensor& x);

/// A copy has instructions of its own, and shares the variables.
class Capture {
 public:
  Capture();

  /// A variable that is yet to be assigned, or else fed.
  Tensor declare(const VariableType& type);
  void retype(const Tensor& x, const VariableType& type);

  // Each of these adds instructions to the innermost open block.

  CallResults apply(const OpCall& call, std::string label);
  void assign(const std::vector<Tensor>& to, const std::vector<Tensor>& from);
  void access(program::ArrayAccess::Kind kind, const std::vector<Tensor>& operands,
              const Tensor& result, std::string label);
  void call_host(program::HostFunction function, const std::vector<Tensor>& operands,
                 const std::vector<Tensor>& results, std::string label);
  void branch(const Tensor& condition, program::Block then, program::Block otherwise,
              std::string label);
  void loop(const Tensor& condition, program::Block body, std::string label);
  /// Those of a whole program. Returns its outputs.
  std::vector<Tensor> include(const Captured& other, const std::vector<Tensor>& inputs);

  /// Instructions go to the end of `block`, until it is closed.
  void open(program::Block block);
  program::Block close();

  /// Makes dropout and the norms act as outside training, and drops what computes no result.
  void leave_training();

  using Named = std::vector<std::pair<std::string, Tensor>>;
  /// The program that computes `outputs` from `inputs`, which may be any variables. With `effects`,
  /// it also keeps every write in place and every call of the host. It may have fewer inputs than
  /// it reads, which `replay` reports.
  Captured extract(const Named& inputs, const Named& outputs, bool effects);
  const program::Block& body() const { return blocks_.front(); }

 private:
  struct Shared;

  program::Variable add_variable(const VariableType& type);
  /// For a write in place. The tensor moves on to a new variable, so that each keeps one type,
  /// unless the write may not happen or may happen again.
  void change_type(const Tensor& x, const VariableType& type);
  program::Variable variable_of(const Tensor& x);
  program::Variables variables_of(const std::vector<Tensor>& tensors);
  program::Variables read(const std::vector<Tensor>& tensors, const std::string& label);
  void find_types(const program::Block& block);

  std::shared_ptr<Shared> shared_;
  std::vector<program::Block> blocks_;
};

}  // namespace proa
