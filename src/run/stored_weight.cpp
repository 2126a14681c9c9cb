#include "run/stored_weight.h"

namespace proa {

const std::byte* StoredWeight::in_form(const Form& form) {
  const std::lock_guard guard(mutex_);
  if (const auto found = forms_.find(form.name); found != forms_.end()) return found->second.data();
  const Buffer made = Buffer::lasting(form.bytes);
  form.make(restored().data(), made.data());
  forms_.emplace(form.name, made);
  if (form.undo && !restore_) {
    restore_ = [undo = form.undo, made](std::byte* elements) { undo(made.data(), elements); };
    elements_ = {};
  }
  return made.data();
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
