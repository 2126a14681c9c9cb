// Makes a model from saved ops. The readers of both formats feed it.
#pragma once

#include <set>

#include "model/model.h"
#include "model/saved_op.h"

namespace proa::model {

class Builder {
 public:
  Variable add_variable() { return model_.program.add_variable(); }
  /// Inputs and outputs are ordered by `column`.
  void add_input(int64_t column, program::Port port);
  void add_output(int64_t column, program::Port port);
  /// A parameter whose value is in the `.pdiparams`.
  void add_weight(program::Port port);
  Variable add_literal(DType dtype, Ints shape, const Argument::List& values);

  /// Runs `read`, whose instructions and errors get the label of the file's next op.
  void read_op(std::string_view name, const std::function<void()>& read);
  /// Runs `read`, which reads a block of the file into the present one.
  void read_inline(const std::function<void()>& read);
  /// What `read` adds, as a block of its own.
  program::Block read_block(const std::function<void()>& read);

  /// An op of the table, or one that stands for other instructions: copies, literals and arrays.
  void add(SavedOp op);
  /// The same, with one new result.
  Variable call(std::string name, Attributes arguments);
  /// A call of `target` with the arguments of `op`.
  void add(const ops::Op& target, SavedOp op);
  void add(decltype(program::Instruction::action) action);
  /// Remembers that the op being read is not supported, and goes on.
  void add_unknown() { unknown_.insert(op_name_); }
  /// Whether `add` takes an op of this name.
  static bool knows(const std::string& name);

  /// Runs `read`, and returns the model with no values for its weights. Raises for unknown ops.
  static Model build(const std::function<void(Builder&)>& read);

 private:
  Model model_;
  std::map<int64_t, program::Port> inputs_, outputs_;
  std::set<std::string> unknown_;
  std::string op_name_, label_;
  int op_count_ = 0;
  int depth_ = 0;
};

/// The number of elements, or nothing if a size is negative or the number is absurdly large.
std::optional<int64_t> element_count(const Ints& shape);
bool is_utf8(std::string_view text);

}  // namespace proa::model
