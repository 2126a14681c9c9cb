#include "run/stored_weight.h"

#include "device/device.h"

namespace proa {

const std::byte* StoredWeight::in_form(const Form& form) {
  const std::lock_guard guard(mutex_);
  if (const auto found = forms_.find(form.name); found != forms_.end()) return found->second.data();
  Packed made = Packed::empty(DType::UInt8, {form.bytes}, device_.is_cpu());
  form.make(restored().data(), made.data());
  made = made.on(device_);
  forms_.emplace(form.name, made.buffer);
  if (form.undo && !restore_) {
    restore_ = [undo = form.undo, made](std::byte* elements) {
      undo(made.on(cpu_device()).data(), elements);
    };
    elements_ = {};
  }
  return made.data();
}

bool StoredWeight::passes(const Test& test) {
  const std::lock_guard guard(mutex_);
  if (!answers_.contains(test.name)) answers_[test.name] = test.passes(restored().data());
  return answers_[test.name];
}

Buffer StoredWeight::elements() {
  const std::lock_guard guard(mutex_);
  return restored();
}

Buffer StoredWeight::restored() const {
  if (elements_) return elements_;
  Buffer elements = Buffer::lasting(bytes_);
  restore_(elements.data());
  return elements;
}

}  // namespace proa
