// Programs: lists of op calls over variables, with regions for `if` and `while`.
#pragma once

#include <optional>

#include "ops/op.h"

namespace proa::program {

/// Holds a tensor or an array of tensors. It may be assigned any number of times, in any block.
enum class Variable : int {};
using Variables = std::vector<Variable>;

/// Stands for a result that nothing reads.
inline constexpr Variable kUnused{-1};

/// What a call passes for one parameter. A variable may stand wherever a tensor, a number or a list
/// of either is due, and inside a list for one item. An Index is a list: of integers, None for a
/// new axis, "...", lists of three for slices, and variables, of which a 0-d integer is an integer.
struct Argument {
  using List = std::vector<Argument>;
  std::variant<std::monostate, Scalar, std::string, DType, Variable, List> content;
};

struct Apply {
  const ops::Op* op;
  /// One for each C++ parameter; nothing for a Seed. An op that updates one assigns its variable.
  std::vector<Argument> arguments;
  /// For the op's results in order. Those past the end of either list are left out.
  Variables results;
  /// It calls the op's twin. Its first result is the first argument, with its new value.
  bool in_place = false;
  /// Whether gradients may pass through it.
  bool tracked = true;
};

/// Assigns all at once.
struct Assign {
  Variables to, from;
};

struct ArrayAccess {
  enum class Kind : uint8_t {
    Create,  ///< (tensors...) to an array of them.
    Write,   ///< (array, index, tensor) to the array with that item. An index at the end appends.
    Read,    ///< (array, index) to the item.
    Length,  ///< (array) to an int64 of shape [1].
    Slice,   ///< (array, start, end) to an array, as in Python.
    Remove,  ///< (array, index) to the array without that item.
  };
  Kind kind;
  /// An index is a tensor of one integer. A negative one counts from the end.
  Variables operands;
  Variable result;

  /// The items that it concerns in an array of `count`: from one place up to another. `number`
  /// reads an index. Raises if that is outside the array.
  std::pair<int64_t, int64_t> places(int64_t count,
                                     const std::function<int64_t(Variable)>& number) const;
};

/// A function of the embedding program, which no file can hold and no Runner calls.
struct HostFunction {
  /// See run/replay.h.
  struct Body;
  std::shared_ptr<const Body> body;
  /// It computes gradients, or applies them.
  bool trains = false;
};

/// One whose results are its operands changes only how gradients pass through them.
struct HostCall {
  HostFunction function;
  Variables operands, results;
};

struct Instruction;
using Block = std::vector<Instruction>;

/// A condition is a tensor of one element.
struct If {
  Variable condition;
  Block then, otherwise;
};

/// Tests the condition before each turn, so the body assigns it anew.
struct While {
  Variable condition;
  Block body;
};

struct Instruction {
  std::variant<Apply, Assign, ArrayAccess, HostCall, If, While> action;
  /// What errors and reports call it: the op's name in the file, and where it stands there.
  std::string label;
};

/// An input, an output or a parameter.
struct Port {
  std::string name;
  Variable variable;
  DType dtype;
  /// As declared, with -1 for any size; none if even the rank is unknown. Nothing enforces it.
  std::optional<Ints> shape;
  bool trainable = false;
};

struct Program {
  int variable_count = 0;
  std::vector<Port> inputs, outputs;
  /// Tensors that come with the program: its weights, and literals, which have no name.
  std::vector<Port> parameters;
  Block body;

  Variable add_variable() { return Variable{variable_count++}; }
};

/// Calls `visit` with each variable that the argument names, in order.
void for_each_variable(const Argument& argument, const std::function<void(Variable)>& visit);

/// Calls `visit` with each variable that the instruction reads, and then each that it assigns,
/// leaving out its blocks.
void for_each_own_variable(const Instruction& instruction,
                           const std::function<void(Variable, bool assigned)>& visit);
/// With each variable replaced.
Block renumbered(Block block, const std::function<Variable(Variable)>& replacement);

/// Pointers to the blocks of an instruction, which may be const.
template <class AnyInstruction>
auto blocks_of(AnyInstruction& instruction) {
  std::vector<decltype(&std::get_if<While>(&instruction.action)->body)> blocks;
  if (auto* branch = std::get_if<If>(&instruction.action))
    blocks = {&branch->then, &branch->otherwise};
  if (auto* loop = std::get_if<While>(&instruction.action)) blocks = {&loop->body};
  return blocks;
}

/// Visits each instruction, and then those of its blocks.
template <class AnyBlock, class Visit>
void for_each_instruction(AnyBlock& block, const Visit& visit) {
  for (auto& instruction : block) {
    visit(instruction);
    for (auto* inner : blocks_of(instruction)) for_each_instruction(*inner, visit);
  }
}

/// One line for each instruction, indented by block.
std::string to_text(const Program& program);
std::string to_text(Variable variable);

}  // namespace proa::program
