// Walks a program, whose variables may be assigned again, and gives each assignment a new value.
#include "model/export/export.h"

#include <algorithm>
#include <set>

#include "model/export/routes.h"
#include "ops/casting.h"
#include "ops/signature.h"
#include "run/host.h"

namespace proa::model {
namespace {

using List = Argument::List;
using program::Instruction;
using program::kUnused;
using program::Port;

class Exporter {
 public:
  explicit Exporter(const Captured& captured) : captured_(captured), liveness_(captured.program) {}

  std::string write(const std::vector<std::string>& names) {
    const program::Program& program = captured_.program;
    return pir_.finish([&] {
      for (size_t index = 0; index < names.size(); ++index) {
        Port port = program.parameters.at(index);
        port.name = names[index];
        values_[port.variable] =
            port.name.empty() ? literal(captured_.parameters[index]) : pir_.parameter(port);
      }
      for (const auto& [name, variable, dtype, shape, trainable] : program.inputs) {
        pir_.tracked = trainable;
        values_[variable] = pir_.call("data", {name, shape.value(), dtype}, {dtype, *shape});
      }
      // Paddle gives a value one name and merges equal copies, so each is a copy of the last.
      std::map<Variable, Variable> last_named;
      const auto given = values_;
      for (const auto& [variable, x] : given) last_named[x] = x;
      write(program.body);
      std::vector<Port> outputs = program.outputs;
      for (Port& port : outputs) {
        const Variable x = value(port.variable);
        if (pir_.type(x).is_array) fail(ErrorKind::NotImplemented, "an output is a tensor array");
        const auto [last, is_new] = last_named.try_emplace(x, x);
        if (!is_new) last->second = pir_.call("assign", {last->second}, pir_.type(x));
        port.variable = last->second;
        port.name = format("fetch_name_{}", &port - outputs.data());
      }
      for (size_t index = 0; index < names.size(); ++index) {
        const Variable state = program.parameters[index].variable;
        if (names[index].empty() || value(state) == given.at(state)) continue;
        pir_.call("assign_out_", {value(state), given.at(state)}, pir_.type(value(state)));
      }
      return outputs;
    });
  }

 private:
  Variable literal(const Tensor& x) {
    List elements;
    for (int64_t place = 0; place < x->geometry.numel; ++place)
      elements.push_back({element_at(x, place)});
    const Ints shape = x->geometry.shape_list();
    const DType dtype = widened(x->dtype());
    const Variable value =
        pir_.cast(pir_.call("assign_value", {shape, dtype, elements}, {dtype, shape}), x->dtype());
    constants_[value] = shape.empty() ? elements[0] : Argument{elements};
    return value;
  }

  const VariableType& declared(Variable variable) const {
    return captured_.types.at(static_cast<size_t>(variable));
  }

  Variable value(Variable variable) const {
    const auto found = values_.find(variable);
    require(found != values_.end(), "it depends on a variable that is not among the inputs");
    return found->second;
  }

  /// Paddle wants a value also on the paths that do not assign a variable.
  Variables values_or_blanks(const Variables& variables) {
    Variables values;
    for (const Variable variable : variables) {
      VariableType type = declared(variable);
      if (values_.contains(variable)) {
        values.push_back(values_[variable]);
      } else if (type.is_array) {
        values.push_back(pir_.call("create_array", {type.dtype}, type));
      } else {
        std::ranges::replace(type.shape, -1, 1);
        values.push_back(pir_.number(0, type.dtype, type.shape));
      }
    }
    return values;
  }

  void set(const Variables& variables, const Variables& values) {
    for (size_t index = 0; index < std::min(variables.size(), values.size()); ++index) {
      if (variables[index] != kUnused && values[index] != kUnused)
        values_[variables[index]] = values[index];
    }
  }

  void write(const program::Block& block) {
    for (const Instruction& instruction : block) {
      try {
        pir_.tracked = true;
        std::visit([&](const auto& action) { write(action, instruction); }, instruction.action);
      } catch (const Error& error) {
        fail(error.kind(), "{}: {}", instruction.label, error.what());
      }
    }
  }

  /// With values for variables. With `as_numbers`, a constant is put in as its numbers.
  Argument translated(Argument argument, bool as_numbers) const {
    if (auto* list = std::get_if<List>(&argument.content)) {
      for (Argument& item : *list) {
        const bool was_variable = std::holds_alternative<Variable>(item.content);
        item = translated(item, as_numbers);
        const auto* inner = std::get_if<List>(&item.content);
        if (was_variable && inner && inner->size() == 1) item = Argument(inner->front());
      }
    } else if (auto* variable = std::get_if<Variable>(&argument.content)) {
      *variable = value(*variable);
      if (as_numbers && constants_.contains(*variable)) return constants_.at(*variable);
    }
    return argument;
  }

  void write(const program::Apply& given, const Instruction& /*instruction*/) {
    using enum ops::ParameterKind;
    program::Apply apply = given;
    for (size_t index = 0; index < apply.arguments.size(); ++index) {
      const ops::ParameterKind kind = apply.op->parameters[index].kind;
      Argument& argument = apply.arguments[index];
      argument = translated(argument,
                            kind != Tensor && kind != Tensors && kind != Operand && kind != Index);
      const auto* list = std::get_if<List>(&argument.content);
      if (list && list->size() == 1 && (kind == Size || kind == Int || kind == Float))
        argument = Argument(list->front());
    }
    pir_.tracked = apply.tracked;
    const ResultTypes types = result_types(apply, pir_.types());
    if (const std::optional<Variable> joined = join_array(apply, types))
      return set(given.results, {*joined});
    const std::optional<Variables> saved =
        is_casting(*apply.op) ? std::nullopt : write_saved(pir_, apply, types);
    const Variables values = saved ? *saved : write_traced(pir_, apply, types);
    for (size_t index = types.results.size(); const auto& update : types.updates) {
      set({std::get<Variable>(given.arguments[update.argument].content)}, {values.at(index++)});
    }
    set(given.results, values);
    note_constant(apply, values);
  }

  /// Files hold many options as tensors, which a model that is saved again has as options.
  void note_constant(const program::Apply& apply, const Variables& values) {
    const std::string_view path = paths_of(*apply.op)[0];
    if (path == "_C_ops.full_int_array") constants_[values[0]] = apply.arguments[0];
    if (path == "_C_ops.full" && std::holds_alternative<Scalar>(apply.arguments[1].content)) {
      const VariableType type = pir_.type(values[0]);
      if (type.shape.empty() || type.shape == Ints{1}) {
        constants_[values[0]] = {std::get<Scalar>(apply.arguments[1].content).to(type.dtype)};
      }
    }
  }

  std::optional<Variable> join_array(const program::Apply& apply, const ResultTypes& types) {
    const std::string_view name = name_of(*apply.op);
    if (name != "concat" && name != "stack") return std::nullopt;
    Variables operands;
    for_each_variable(apply.arguments[0], [&](Variable x) { operands.push_back(x); });
    if (operands.size() != 1 || !pir_.type(operands[0]).is_array) return std::nullopt;
    return pir_.call_for_all("array_to_tensor", {operands[0], apply.arguments[1], name == "stack"},
                             {types.results[0].type, VariableType{DType::Int32, {-1}}})[0];
  }

  void write(const program::Assign& assign, const Instruction& /*instruction*/) {
    // One that has no value is an error only where it is read.
    Variables values;
    for (const Variable from : assign.from)
      values.push_back(values_.contains(from) ? values_[from] : kUnused);
    set(assign.to, values);
  }

  void write(const program::ArrayAccess& access, const Instruction& /*instruction*/) {
    using enum program::ArrayAccess::Kind;
    const VariableType& type = declared(access.result);
    Variables x;
    for (const Variable operand : access.operands) x.push_back(value(operand));
    const auto length = [&] { return pir_.call("array_length", {x[0]}, {DType::Int64, {1}}); };
    const auto place = [&] {
      const Variable index = pir_.reshape(pir_.cast(x[1], DType::Int64), {1});
      const VariableType number = pir_.type(index);
      const Variable from_end =
          pir_.cast(pir_.call("less_than", {index, 0}, {DType::Bool, {1}}), DType::Int64);
      return pir_.call("add", {index, pir_.call("multiply", {from_end, length()}, number)}, number);
    };
    Variable& result = values_[access.result];
    if (access.kind == Create) {
      result = pir_.call("create_array", {type.dtype}, type);
      for (size_t index = 0; index < x.size(); ++index) {
        result = pir_.call("array_write_",
                           {result, x[index], pir_.number(index, DType::Int64, {1})}, type);
      }
    } else if (access.kind == Write) {
      result = pir_.call("array_write_", {x[0], x[2], place()}, type);
    } else if (access.kind == Remove) {
      const auto index = constants_.find(x[1]);
      if (index == constants_.end()) fail(ErrorKind::NotImplemented, "the index must be fixed");
      VariableType item = type;
      item.is_array = false;
      result = pir_.call_for_all("array_pop", {x[0], index->second}, {type, item})[0];
    } else {
      result = access.kind == Length ? length()
               : access.kind == Read ? pir_.call("array_read", {x[0], place()}, type)
                                     : pir_.call("slice_array", {x[0], x[1], x[2]}, type);
    }
  }

  void write(const program::HostCall& /*call*/, const Instruction& /*instruction*/) {
    fail(ErrorKind::NotImplemented, "it calls Python, which a file cannot");
  }

  /// Those that its blocks assign, and that are read after it or hold a value before.
  Variables changed_by(const Instruction& instruction, bool is_loop) const {
    std::set<Variable> changed;
    for (const program::Block* block : blocks_of(instruction)) {
      for_each_instruction(*block, [&](const Instruction& inner) {
        for_each_own_variable(inner, [&](Variable variable, bool assigned) {
          if (assigned && (liveness_.is_needed_after(variable, instruction) ||
                           (is_loop && values_.contains(variable)))) {
            changed.insert(variable);
          }
        });
      });
    }
    return {changed.begin(), changed.end()};
  }

  void write(const program::If& branch, const Instruction& instruction) {
    const Variables changed = changed_by(instruction, false);
    const auto before = values_;
    const auto write_block = [&](const program::Block& block) {
      write(block);
      const Variables results = values_or_blanks(changed);
      values_ = before;
      return results;
    };
    set(changed, pir_.branch(
                     value(branch.condition), [&] { return write_block(branch.then); },
                     [&] { return write_block(branch.otherwise); }));
  }

  void write(const program::While& loop, const Instruction& instruction) {
    const Variables carried = changed_by(instruction, true);
    std::vector<VariableType> types;
    for (const Variable variable : carried) types.push_back(declared(variable));
    const auto before = values_;
    const auto turn = [&](const Variables& arguments) {
      set(carried, arguments);
      write(loop.body);
      Variables next = values_or_blanks(carried);
      next.insert(next.begin(), pir_.cast(value(loop.condition), DType::Bool));
      values_ = before;
      return next;
    };
    set(carried, pir_.loop(value(loop.condition), values_or_blanks(carried), types, turn));
  }

  const Captured& captured_;
  const program::Liveness liveness_;
  PirWriter pir_;
  /// What each of the program's variables holds now.
  std::map<Variable, Variable> values_;
  /// The numbers of those of the writer's values that are small constants.
  std::map<Variable, Argument> constants_;
};

}  // namespace

std::string write_pir(const Captured& captured, const std::vector<std::string>& names) {
  if (!captured.aliased_read.empty()) {
    fail(ErrorKind::NotImplemented,
         "{}: it sees a write made through a view, and files have no views", captured.aliased_read);
  }
  return Exporter(captured).write(names);
}

}  // namespace proa::model
