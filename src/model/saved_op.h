// An op as a file holds it, under the names of today's Paddle, and its binding to the op table.
#pragma once

#include <map>

#include "program/program.h"

namespace proa::model {

using program::Argument;
using program::Variable;
using program::Variables;
using Attributes = std::map<std::string, Argument, std::less<>>;

struct SavedOp {
  std::string name;
  Attributes attributes;
  Variables results;
  Argument::List operands;

  /// Removes the attribute of this name, or else the next operand.
  std::optional<Argument> take(std::string_view parameter);
  /// Raises, naming it, if an operand is left, or an attribute that could change a result.
  void expect_all_taken() const;
};

/// The call of `op` with the saved op's arguments. Raises if one is unfit.
program::Apply bind(const ops::Op& op, SavedOp saved);

/// Whether an attribute is bookkeeping or a tuning hint, so that its value never matters.
bool is_hint(std::string_view attribute);

inline bool is_none(const Argument& argument) { return argument.content.index() == 0; }
/// None, an empty list or an empty string.
bool is_empty(const Argument& argument);
Argument list_of(const Ints& numbers);
Argument argument_of(const ops::Attribute& literal);

/// These raise, naming `what`, unless the argument holds such a value.
Variable variable_in(const std::optional<Argument>& argument, std::string_view what);
Scalar number_in(const std::optional<Argument>& argument, std::string_view what);
std::string text_in(const std::optional<Argument>& argument, std::string_view what);
DType dtype_in(const std::optional<Argument>& argument, std::string_view what);
const Argument::List& list_in(const Argument& argument, std::string_view what);

/// The dtype that Paddle's protobuf files write as `code`.
std::optional<DType> dtype_coded(int64_t code);

}  // namespace proa::model
