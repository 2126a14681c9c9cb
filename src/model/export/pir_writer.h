// Writes the text of a PIR program, op by op. Each variable here is one of its values.
#pragma once

#include "model/saved_op.h"
#include "run/replay.h"

namespace proa::model {

/// Whatever a saved op takes.
struct Item : Argument {
  Item() = default;
  Item(Argument argument) : Argument(std::move(argument)) {}
  template <class T>
    requires std::constructible_from<decltype(content), T>
  Item(T value) : Argument{std::move(value)} {}
  Item(const Ints& numbers) : Argument(list_of(numbers)) {}
  Item(const Variables& variables);
};
using Items = std::vector<Item>;
/// None stands for a result that nothing reads.
using MaybeTypes = std::vector<std::optional<VariableType>>;

/// An op as Paddle declares it. See the table in signatures.cpp.
struct SavedSignature {
  /// Which dtypes Paddle's kernels take. Those narrower than 32 bits are widened for the first two.
  enum class Takes : uint8_t { Floats, Numbers, Anything };
  struct Parameter {
    std::string_view name, type;
    bool is_operand;
  };

  Takes takes;
  std::vector<Parameter> parameters;
  std::vector<std::string_view> other_results;
  bool stands_for_its_op = true;

  /// Null for an op that is never written.
  static const SavedSignature* find(std::string_view name);
};

/// What the op table gives a saved op's parameter by default, or None.
Argument default_argument(std::string_view op, std::string_view name);

/// With at least 32 bits.
DType widened(DType dtype);

class PirWriter {
 public:
  using Body = std::function<Variables()>;

  const std::vector<VariableType>& types() const { return types_; }
  VariableType type(Variable value) const { return types_[static_cast<size_t>(value)]; }

  /// Arguments past the end of the list take the defaults of the op table.
  Variables call_for_all(std::string_view name, Items arguments, const MaybeTypes& results);
  Variable call(std::string_view name, Items arguments, const VariableType& result) {
    return call_for_all(name, std::move(arguments), {result})[0];
  }
  Variable cast(Variable x, DType dtype);
  /// At most one size is -1.
  Variable reshape(Variable x, const Ints& shape);
  Variable number(Scalar number, DType dtype, const Ints& shape = {});
  Variable parameter(const program::Port& port);

  /// Raises unless both bodies give as many values, of the same dtypes and ranks.
  Variables branch(Variable condition, const Body& then, const Body& otherwise);
  /// `body` gives the next condition, and then the next value of each thing carried.
  Variables loop(Variable condition, const Variables& first, const std::vector<VariableType>& types,
                 const std::function<Variables(const Variables&)>& body);
  /// The whole file.
  std::string finish(const std::function<std::vector<program::Port>()>& body);

  /// Whether gradients pass through the ops that are written next.
  bool tracked = true;

 private:
  /// A value or a list of them, as the file names it.
  struct Use {
    int id = 0;
    std::string type;
    bool wants_gradient = false;
  };
  using Uses = std::vector<Use>;

  Variable add_value(const VariableType& type, bool is_argument = false);
  Use& use(Variable value) { return uses_[static_cast<size_t>(value)]; }
  Uses uses(const Variables& values);
  Use list(const Variables& values);
  Use operand(const Argument& given, std::string_view type, DType dtype);
  Variable integer(const Argument& given);
  void write(std::string_view kind, const Uses& operands, const std::string& attributes,
             const Uses& results, const std::string& regions = {});
  Variables yielded(const Body& body);
  std::string region(const Variables& arguments, const std::function<void()>& write_ops);

  std::vector<VariableType> types_;
  Uses uses_;
  /// Those of the innermost block.
  std::vector<std::string> ops_;
  int last_id_ = 0;
  int region_count_ = 0;
};

}  // namespace proa::model
