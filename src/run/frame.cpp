#include "run/frame.h"

#include <algorithm>

#include "device/device.h"

namespace proa {

using program::Variable;

Held held(Packed tensor, Ints expected) {
  std::function<const std::byte*()> elements = [first = tensor.data()] { return first; };
  if (!tensor.device->is_cpu()) {
    elements = [tensor]() mutable { return (tensor = tensor.on(cpu_device())).data(); };
  }
  return std::make_shared<Holding>(
      Holding{{tensor.dtype, std::move(tensor.shape), std::move(tensor.order), std::move(expected),
               -1, std::move(elements)},
              std::move(tensor.buffer)});
}

const Held& Frame::operator[](Variable variable) const {
  const auto index = static_cast<size_t>(variable);
  return values_.at(index) ? values_[index] : initial_[index];
}

void Frame::set(Variable variable, Held value) {
  if (variable != program::kUnused) values_.at(static_cast<size_t>(variable)) = std::move(value);
}

std::optional<int> Frame::length(Variable variable) const {
  const Held& held = (*this)[variable];
  return held && held->items ? std::optional(static_cast<int>(held->items->size())) : std::nullopt;
}

const Holding* Frame::tensor(Variable variable, int item) const {
  const Held& held = (*this)[variable];
  if (!held || held->items.has_value() != (item >= 0)) return nullptr;
  return item < 0 ? held.get() : held->items->at(item).get();
}

const Held& Frame::held_tensor(Variable variable) const {
  require(tensor(variable, -1) != nullptr, "the variable {} holds no tensor", variable);
  return (*this)[variable];
}

Scalar Frame::number(Variable variable) const {
  const Holding& held = *held_tensor(variable);
  require(element_count(held.shape) == 1, "a tensor of one element is due, got shape {}",
          held.shape);
  return Scalar::load(held.dtype, held.elements());
}

void Frame::assign(const program::Assign& assign) {
  std::vector<Held> values;
  for (const Variable variable : assign.from) values.push_back((*this)[variable]);
  for (size_t index = 0; index < values.size(); ++index) set(assign.to.at(index), values[index]);
}

void Frame::access(const program::ArrayAccess& access) {
  using Kind = program::ArrayAccess::Kind;
  const auto& [kind, operands, result] = access;
  auto made = std::make_shared<Holding>();
  if (kind == Kind::Create) {
    made->items.emplace();
    for (const Variable variable : operands) made->items->push_back(held_tensor(variable));
    return set(result, made);
  }
  require(length(operands.at(0)).has_value(), "the variable {} holds no array", operands[0]);
  const Held& array = (*this)[operands[0]];
  const std::vector<Held>& items = *array->items;
  const int64_t count = std::ssize(items);
  if (kind == Kind::Length) {
    Packed length = Packed::empty(DType::Int64, {1}, device_);
    length.write(&count);
    return set(result, held(std::move(length)));
  }
  const auto [index, end] = access.places(count, [&](Variable at) { return number(at).integer(); });
  if (kind == Kind::Slice) {
    made->items.emplace(items.begin() + index, items.begin() + end);
    return set(result, made);
  }
  if (kind == Kind::Read) return set(result, items[index]);
  // A loop that appends does not copy the array at each turn.
  if (result == operands[0] && array.use_count() == 1) {
    made = array;
  } else {
    made->items = items;
  }
  std::vector<Held>& changed = *made->items;
  if (kind == Kind::Remove) {
    changed.erase(changed.begin() + index);
  } else {
    const Held item = held_tensor(operands.at(2));
    changed.resize(std::max(count, index + 1));
    changed[index] = item;
  }
  set(result, made);
}

}  // namespace proa
