#include "run/parameter_weight.h"

#include <sys/mman.h>

#include <algorithm>

#include "compile/view.h"
#include "device/device.h"
#include "device/environment.h"
#include "graph/queries.h"
#include "run/history.h"
#include "run/trace.h"

namespace proa {
namespace {

/// A smaller matrix stays in the caches, where packing it again costs little. A filter also gains
/// from kernels that know its sizes.
constexpr int64_t kLeastBytes = 64 << 10, kLeastFilterBytes = 1 << 10;

/// Packing repays itself after about this many uses.
constexpr int64_t kFewUses = 16;
/// So many leases in a row with fewer show that training and evaluation take turns at each step.
constexpr int64_t kMostBriefLeases = 32;

int64_t leased_bytes = 0;

}  // namespace

std::shared_ptr<void> ParameterWeight::lease(Storage& storage) {
  if (storage.weight_lease) {
    ++storage.weight->uses_;
    return storage.weight_lease;
  }
  static const int64_t most_bytes = bytes_setting("PROA_PACKED_MB", 128 << 20);
  if (!storage.weight && leased_bytes + storage.bytes() > most_bytes) {
    storage.may_be_packed = false;
    return nullptr;
  }
  storage.data();
  // A call from before the last write may still need the old forms.
  if (!storage.weight || storage.weight->is_leased_) {
    storage.weight = std::make_shared<ParameterWeight>(storage.bytes());
  }
  const std::shared_ptr<ParameterWeight> weight = storage.weight;
  weight->is_leased_ = true;
  const std::shared_ptr<void> lease(weight.get(), [weight](void*) { weight->end_lease(); });
  if (weight->brief_leases_ < kMostBriefLeases) {
    weight->elements_ = storage.buffer();
    leased_bytes += weight->bytes_;
    for (const auto& [name, form] : weight->forms_) {
      form.make(weight->elements_.data(), form.pages.data());
    }
  }
  return storage.weight_lease = lease;
}

void ParameterWeight::end_lease() {
  is_leased_ = false;
  brief_leases_ = std::exchange(uses_, 0) < kFewUses ? brief_leases_ + 1 : 0;
  if (!std::exchange(elements_, {})) return;
  leased_bytes -= bytes_;
  for (const auto& [name, form] : forms_) {
    if (form.pages.bytes() >= kLeastBytes)
      madvise(form.pages.data(), form.pages.bytes(), MADV_DONTNEED);
  }
}

const std::byte* ParameterWeight::in_form(const Form& form) {
  const std::lock_guard guard(mutex_);
  auto found = forms_.find(form.name);
  if (found == forms_.end()) {
    cpu::Pages pages(std::max<int64_t>(form.bytes, 1));
    form.make(elements_.data(), pages.data());
    found = forms_.emplace(form.name, Kept{std::move(pages), form.make}).first;
  }
  return found->second.pages.data();
}

int64_t packed_parameter_bytes() { return leased_bytes; }

bool may_be_weight(const TensorState& x) {
  const Storage& storage = *x.storage;
  return x.persistable && !grad_enabled() && x.device().is_cpu() &&
         storage.bytes() >= (x.geometry.rank > 2 ? kLeastFilterBytes : kLeastBytes) &&
         storage.may_be_packed && storage.is_shareable() && x.dtype() == DType::Float32 &&
         x.covers_storage();
}

int weight_input_of(const Trace& trace) {
  Values products = trace.graph.sorted();
  std::erase_if(products, [](const Value& value) { return !is_product(value); });
  if (products.size() != 1 || std::ranges::count(trace.targets, -1) < std::ssize(trace.targets)) {
    return -1;
  }
  Value source = products[0].input(1);
  while (is_move(source)) source = Value(source.input(0));
  const Values& inputs = trace.graph.inputs;
  const auto found = std::ranges::find(inputs, source.node(), &Value::node);
  return found == inputs.end() ? -1 : static_cast<int>(found - inputs.begin());
}

}  // namespace proa
