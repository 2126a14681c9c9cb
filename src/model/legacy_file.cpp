#include "model/legacy_file.h"

#include <algorithm>

#include "model/limits.h"
#include "model/protobuf.h"

namespace proa::model::legacy {
namespace {

/// Calls `visit` with the message at each field.
void for_each_field(std::string_view bytes, const std::function<void(Message&)>& visit) {
  try {
    for (Message message(bytes); message.next();) visit(message);
  } catch (const protozero::exception&) {
    fail(ErrorKind::Value, "it is cut short or corrupt");
  }
}

void parse_type(std::string_view bytes, Declaration& variable) {
  constexpr int kTensor = 7, kArray = 13;
  for_each_field(bytes, [&](Message& type) {
    if (type.field() == 1) {
      const int64_t kind = type.integer();
      if (kind == kTensor) variable.kind = Declaration::Kind::Tensor;
      if (kind == kArray) variable.kind = Declaration::Kind::Array;
    } else if (type.field() == 3) {
      for_each_field(type.text(), [&](Message& tensor) {
        if (tensor.field() != 1) return;
        TensorDescription description = tensor_description(tensor.message());
        variable.dtype = description.dtype;
        variable.shape = std::move(description.shape);
      });
    }
  });
}

Declaration parse_variable(std::string_view bytes) {
  Declaration variable;
  bool stops_gradient = false;
  for_each_field(bytes, [&](Message& message) {
    if (message.field() == 1) variable.name = message.text();
    if (message.field() == 2) parse_type(message.text(), variable);
    if (message.field() == 3) variable.persistable = message.integer() != 0;
    if (message.field() == 6) stops_gradient = message.integer() != 0;
  });
  variable.trainable = variable.persistable && !stops_gradient;
  return variable;
}

void parse_slot(std::string_view bytes, Slots& slots) {
  std::string_view name;
  std::vector<std::string_view> variables;
  for_each_field(bytes, [&](Message& message) {
    if (message.field() == 1) name = message.text();
    if (message.field() == 2) variables.push_back(message.text());
  });
  if (!variables.empty()) slots[name] = std::move(variables);
}

Scalar parse_scalar(std::string_view bytes) {
  Scalar scalar;
  for_each_field(bytes, [&](Message& message) {
    if (message.field() == 2) scalar = message.integer() != 0;
    if (message.field() == 3) scalar = message.integer();
    if (message.field() == 4) scalar = message.real64();
    if (message.field() != 5) return;
    std::array<double, 2> parts{};
    for_each_field(message.text(),
                   [&](Message& part) { parts[part.field() != 1] = part.real64(); });
    scalar = {parts[0], parts[1]};
  });
  return scalar;
}

/// An attribute may name variables instead of holding values. Those become a slot of its name.
void parse_attribute(std::string_view bytes, Op& op) {
  std::string_view name;
  for_each_field(bytes, [&](Message& message) {
    if (message.field() == 1) name = message.text();
  });
  if (is_hint(name)) return;
  Argument::List items;
  bool is_list = true;
  const auto add = [&](auto number) {
    items.push_back({Scalar(number)});
    check_item_count(items.size());
  };
  for_each_field(bytes, [&](Message& message) {
    const int field = message.field();
    switch (field) {
      case 3:
      case 6:
      case 12:
      case 13:
      case 14:
      case 15: message.numbers<int64_t>(add); break;
      case 10:
      case 11: message.numbers<int64_t>([&](int64_t truth) { add(truth != 0); }); break;
      case 4:
      case 7: message.numbers<float>(add); break;
      case 16:
      case 19: message.numbers<double>(add); break;
      case 5:
      case 8: items.push_back({std::string(message.text())}); break;
      case 20:
      case 21: add(parse_scalar(message.text())); break;
      case 17:
      case 18: op.inputs[name].push_back(message.text()); return;
      default: return;
    }
    constexpr std::array kSingle{3, 4, 5, 10, 12, 13, 19, 20};
    is_list = std::ranges::count(kSingle, field) == 0;
  });
  if (op.inputs.contains(name) && items.empty()) return;
  op.attributes[std::string(name)] = is_list || items.empty() ? Argument{items} : items.back();
}

}  // namespace

std::vector<Block> parse_blocks(std::string_view bytes) {
  std::vector<Block> blocks;
  size_t count = 0;
  for_each_field(bytes, [&](Message& program) {
    if (program.field() != 1) return;
    check_item_count(++count);
    Block& block = blocks.emplace_back();
    for_each_field(program.text(), [&](Message& message) {
      check_item_count(++count);
      if (message.field() == 3) block.variables.push_back(parse_variable(message.text()));
      if (message.field() == 4) block.ops.push_back(message.text());
    });
  });
  return blocks;
}

Op parse_op(std::string_view bytes) {
  Op op;
  for_each_field(bytes, [&](Message& message) {
    if (message.field() == 1) parse_slot(message.text(), op.inputs);
    if (message.field() == 2) parse_slot(message.text(), op.outputs);
    if (message.field() == 3) op.type = message.text();
    if (message.field() == 4) parse_attribute(message.text(), op);
  });
  return op;
}

}  // namespace proa::model::legacy
