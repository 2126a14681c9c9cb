#include "model/builder.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "model/limits.h"
#include "model/restated_ops.h"
#include "ops/signature.h"
#include "run/geometry.h"

namespace proa::model {
namespace {

using program::ArrayAccess;
using program::Assign;
using program::Block;
using program::Port;
using Access = ArrayAccess::Kind;

Variable result_of(const SavedOp& op, size_t index = 0) {
  if (index >= op.results.size() || op.results[index] == program::kUnused) {
    fail(ErrorKind::Value, "its result is missing");
  }
  return op.results[index];
}

Variable take_variable(SavedOp& op, std::string_view name) {
  return variable_in(op.take(name), name);
}

/// An index into an array, which a file holds as a tensor, a number or a list of one of those.
Variable take_index(Builder& builder, SavedOp& op, std::string_view name) {
  Argument index = op.take(name).value_or(Argument{});
  if (const auto* list = std::get_if<Argument::List>(&index.content); list && list->size() == 1) {
    index = Argument(list->front());
  }
  if (!std::holds_alternative<Scalar>(index.content)) return variable_in(index, name);
  return builder.add_literal(DType::Int64, {}, {index});
}

void copy(Builder& builder, SavedOp& op) {
  const Variable from = take_variable(op, "x");
  if (from != result_of(op)) builder.add(Assign{{result_of(op)}, {from}});
}

/// For ops whose other arguments only order or report the work.
void copy_only(Builder& builder, SavedOp& op) {
  copy(builder, op);
  op = {};
}

void literal(Builder& builder, SavedOp& op) {
  Ints shape;
  const Argument sizes = op.take("shape").value_or(Argument{});
  for (const Argument& size : list_in(sizes, "shape")) {
    shape.push_back(number_in(size, "a size").integer());
  }
  const DType dtype = dtype_in(op.take("dtype"), "dtype");
  const Argument values = op.take("values").value_or(Argument{});
  const Variable value = builder.add_literal(dtype, shape, list_in(values, "values"));
  builder.add(Assign{{result_of(op)}, {value}});
}

void select_input(Builder& builder, SavedOp& op) {
  program::If branch{take_variable(op, "mask")};
  for (Block* block : {&branch.otherwise, &branch.then}) {
    *block = builder.read_block([&] { copy(builder, op); });
  }
  builder.add(std::move(branch));
}

void create_array(Builder& builder, SavedOp& op) {
  op.attributes.erase("dtype");  // Each item has its own.
  builder.add(ArrayAccess{Access::Create, {}, result_of(op)});
}

void array_write(Builder& builder, SavedOp& op) {
  const Variable array = take_variable(op, "array");
  const Variable item = take_variable(op, "x");
  builder.add(
      ArrayAccess{Access::Write, {array, take_index(builder, op, "i"), item}, result_of(op)});
}

void array_read(Builder& builder, SavedOp& op) {
  const std::string_view index = op.name == "array_read" ? "i" : "starts";
  builder.add(ArrayAccess{
      Access::Read, {take_variable(op, "array"), take_index(builder, op, index)}, result_of(op)});
}

void array_length(Builder& builder, SavedOp& op) {
  builder.add(ArrayAccess{Access::Length, {take_variable(op, "x")}, result_of(op)});
}

void slice_array(Builder& builder, SavedOp& op) {
  const Variables operands{take_variable(op, "array"), take_index(builder, op, "starts"),
                           take_index(builder, op, "ends")};
  builder.add(ArrayAccess{Access::Slice, operands, result_of(op)});
}

void array_pop(Builder& builder, SavedOp& op) {
  const Variables operands{take_variable(op, "array"), take_index(builder, op, "index")};
  builder.add(ArrayAccess{Access::Read, operands, result_of(op, 1)});
  builder.add(ArrayAccess{Access::Remove, operands, result_of(op)});
}

void array_to_tensor(Builder& builder, SavedOp& op) {
  const bool stacks = number_in(op.take("use_stack"), "use_stack").truth();
  op.name = stacks ? "stack" : "concat";
  builder.add(std::exchange(op, {}));
}

/// An op changes only what the file names as its results, so it updates copies of the rest. That
/// leaves a batch norm's statistics constant.
void shield_updated(Builder& builder, program::Apply& apply) {
  Assign copies;
  for (size_t index = 0; index < apply.arguments.size(); ++index) {
    auto* variable = std::get_if<Variable>(&apply.arguments[index].content);
    if (!variable || !apply.op->parameters[index].updated) continue;
    if (std::ranges::count(apply.results, *variable) > 0) continue;
    copies.from.push_back(*variable);
    copies.to.push_back(*variable = builder.add_variable());
  }
  if (!copies.to.empty()) builder.add(std::move(copies));
}

using Rule = void (*)(Builder&, SavedOp&);

/// The ops that are not in the op table.
Rule rule_for(std::string_view name) {
  static constexpr std::pair<std::string_view, Rule> kRules[] = {
      {"assign", copy},
      {"assign_out", copy},
      {"assign_array", copy},
      {"share_data", copy},
      {"memcpy", copy},
      {"memcpy_d2h", copy},
      {"memcpy_h2d", copy},
      {"memcpy_d2h_multi_io", copy},
      {"shadow_feed", copy},
      {"depend", copy_only},
      {"print", copy_only},
      {"assign_value", literal},
      {"select_input", select_input},
      {"create_array", create_array},
      {"array_write", array_write},
      {"array_read", array_read},
      {"slice_array_dense", array_read},
      {"array_length", array_length},
      {"slice_array", slice_array},
      {"array_pop", array_pop},
      {"array_to_tensor", array_to_tensor},
  };
  const auto* found = std::ranges::find(kRules, name, &std::pair<std::string_view, Rule>::first);
  return found != std::end(kRules) ? found->second : nullptr;
}

/// Files list every result of an op, also those that only its gradient would read.
void drop_unread_results(program::Program& program) {
  std::vector<bool> is_read(program.variable_count);
  const auto read = [&](Variable variable) { is_read[static_cast<int>(variable)] = true; };
  for (const Port& output : program.outputs) read(output.variable);
  for_each_instruction(program.body, [&](const program::Instruction& instruction) {
    const auto read_operands = [&](const auto& action) {
      if constexpr (requires { action.arguments; }) {
        for (const Argument& argument : action.arguments) for_each_variable(argument, read);
      } else if constexpr (requires { action.from; }) {
        std::ranges::for_each(action.from, read);
      } else if constexpr (requires { action.operands; }) {
        std::ranges::for_each(action.operands, read);
      } else {
        read(action.condition);
      }
    };
    std::visit(read_operands, instruction.action);
  });
  for_each_instruction(program.body, [&](program::Instruction& instruction) {
    auto* apply = std::get_if<program::Apply>(&instruction.action);
    if (!apply) return;
    Variables& results = apply->results;
    for (Variable& result : results) {
      if (result != program::kUnused && !is_read[static_cast<int>(result)])
        result = program::kUnused;
    }
    while (!results.empty() && results.back() == program::kUnused) results.pop_back();
  });
}

void check_rank(const Ints& shape) {
  if (shape.size() > kMaxRank) {
    fail(ErrorKind::Value, "a tensor has {} axes, and the most is {}", shape.size(), kMaxRank);
  }
}

void check(const Port& port) {
  if (port.name.empty() || !is_utf8(port.name)) {
    fail(ErrorKind::Value, "it is corrupt: '{}' is no name for a tensor", port.name);
  }
  if (port.shape) check_rank(*port.shape);
}

void place(std::map<int64_t, Port>& ports, int64_t column, Port port) {
  check(port);
  if (!ports.emplace(column, std::move(port)).second) {
    fail(ErrorKind::Value, "the column {} is taken twice", column);
  }
}

}  // namespace

void Builder::add_input(int64_t column, Port port) { place(inputs_, column, std::move(port)); }

void Builder::add_output(int64_t column, Port port) { place(outputs_, column, std::move(port)); }

void Builder::add_weight(Port port) {
  check(port);
  model_.program.parameters.push_back(std::move(port));
  model_.parameters.emplace_back();
}

Variable Builder::add_literal(DType dtype, Ints shape, const Argument::List& values) {
  check_rank(shape);
  if (element_count(shape) != std::ssize(values)) {
    fail(ErrorKind::Value, "it has {} values for the shape {}", values.size(), shape);
  }
  const Packed packed = Packed::empty(dtype, shape, true);
  for (size_t index = 0; index < values.size(); ++index) {
    number_in(values[index], "a value").store(dtype, packed.data() + index * size_of(dtype));
  }
  model_.parameters.push_back(packed);
  return model_.program.parameters.emplace_back(Port{"", add_variable(), dtype, shape}).variable;
}

void Builder::read_op(std::string_view name, const std::function<void()>& read) {
  // After an error these stay as they are, and so name the innermost op.
  std::string outer_name = std::exchange(op_name_, name);
  std::string outer_label = std::exchange(label_, format("{} (op {})", name, op_count_++));
  read();
  op_name_ = std::move(outer_name);
  label_ = std::move(outer_label);
}

void Builder::read_inline(const std::function<void()>& read) {
  if (++depth_ > kDeepestBlock) {
    fail(ErrorKind::Value, "blocks are nested more than {} deep", kDeepestBlock);
  }
  read();
  --depth_;
}

Block Builder::read_block(const std::function<void()>& read) {
  Block outer = std::exchange(model_.program.body, {});
  read_inline(read);
  return std::exchange(model_.program.body, std::move(outer));
}

void Builder::add(SavedOp op) {
  if (const Rule rule = rule_for(op.name)) {
    rule(*this, op);
    op.expect_all_taken();
  } else if (const auto declared = ops::ops_at("_C_ops." + op.name); !declared.empty()) {
    add(*declared[0], std::move(op));
  } else if (is_restated(op.name)) {
    add_restated(*this, std::move(op));
  } else {
    add_unknown();
  }
}

void Builder::add(const ops::Op& target, SavedOp op) {
  program::Apply apply = model::bind(target, std::move(op));
  shield_updated(*this, apply);
  add(std::move(apply));
}

Variable Builder::call(std::string name, Attributes arguments) {
  const Variable result = add_variable();
  add(SavedOp{std::move(name), std::move(arguments), {result}});
  return result;
}

void Builder::add(decltype(program::Instruction::action) action) {
  model_.program.body.push_back({std::move(action), label_});
}

bool Builder::knows(const std::string& name) {
  return rule_for(name) || !ops::ops_at("_C_ops." + name).empty() || is_restated(name);
}

Model Builder::build(const std::function<void(Builder&)>& read) {
  Builder builder;
  try {
    read(builder);
  } catch (const Error& error) {
    if (builder.label_.empty()) throw;
    fail(error.kind(), "{}: {}", builder.label_, error.what());
  }
  if (!builder.unknown_.empty()) {
    fail(ErrorKind::NotImplemented, "it uses ops that are not supported: {}",
         std::vector(builder.unknown_.begin(), builder.unknown_.end()));
  }
  program::Program& program = builder.model_.program;
  for (auto& [column, port] : builder.inputs_) program.inputs.push_back(std::move(port));
  for (auto& [column, port] : builder.outputs_) program.outputs.push_back(std::move(port));
  if (program.outputs.empty()) fail(ErrorKind::Value, "it has no outputs");
  drop_unread_results(program);
  return std::move(builder.model_);
}

std::optional<int64_t> element_count(const Ints& shape) {
  // Leaves room for the widest element. Sizes beside a zero count too, since strides hold them.
  constexpr int64_t kMost = INT64_MAX / 16;
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || size > kMost / count) return std::nullopt;
    count *= std::max<int64_t>(size, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

bool is_utf8(std::string_view text) {
  for (size_t index = 0; index < text.size();) {
    const auto lead = static_cast<uint8_t>(text[index++]);
    const int length = std::countl_one(lead);
    if (length == 0) continue;
    if (length == 1 || length > 4) return false;
    uint32_t point = lead & (0x7F >> length);
    for (int more = length - 1; more > 0; --more) {
      if (index == text.size() || (text[index] & 0xC0) != 0x80) return false;
      point = point << 6 | (text[index++] & 0x3F);
    }
    constexpr std::array<uint32_t, 3> kLeast{0x80, 0x800, 0x10000};
    if (point < kLeast[length - 2] || point > 0x10FFFF || point >> 11 == 0xD800 >> 11) return false;
  }
  return true;
}

}  // namespace proa::model
