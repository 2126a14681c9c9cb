#include "run/parameter_weight.h"

#include <sys/mman.h>

#include <algorithm>

#include "compile/view.h"
#include "core/rounding.h"
#include "device/cpu/pages.h"
#include "device/cpu/quota.h"
#include "device/device.h"
#include "device/environment.h"
#include "graph/primitives.h"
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
/// How many weights in a row, that were no parameters, went after a single call. Each has plans of
/// its own, which a program that makes its weight anew for each call would pile up.
int64_t used_once = 0;

void give_back(std::byte* first, int64_t bytes) {
  madvise(first, round_up(bytes, getpagesize()), MADV_DONTNEED);
}

/// Forms lie end to end in huge pages, which memory delivers a fifth faster than small ones.
std::shared_ptr<std::byte> memory_for(int64_t bytes) {
  constexpr int64_t kRegionBytes = 64 << 20;
  thread_local std::weak_ptr<cpu::Pages> newest;
  thread_local int64_t used = 0;
  bytes = round_up(std::max<int64_t>(bytes, 1), getpagesize());
  std::shared_ptr<cpu::Pages> region = newest.lock();
  if (!region || used + bytes > region->bytes()) {
    newest = region = std::make_shared<cpu::Pages>(std::max(bytes, kRegionBytes));
    used = 0;
  }
  return {region->data() + std::exchange(used, used + bytes),
          [region, bytes](std::byte* first) { give_back(first, bytes); }};
}

}  // namespace

std::shared_ptr<void> ParameterWeight::lease(const TensorState& x) {
  Storage& storage = *x.storage;
  if (storage.weight_lease) {
    ++storage.weight->uses_;
    return storage.weight_lease;
  }
  static const int64_t most_bytes = bytes_setting("PROA_PACKED_MB", cpu::usable_memory() / 4);
  const bool is_likely_brief = !x.persistable && used_once >= kMostBriefLeases;
  if (!storage.weight && (is_likely_brief || leased_bytes + storage.bytes() > most_bytes)) {
    storage.may_be_packed = false;
    return nullptr;
  }
  storage.data();
  // A call from before the last write may still need the old forms.
  if (!storage.weight || storage.weight->is_leased_ ||
      !storage.weight->has_same_answers(storage.data())) {
    storage.weight = std::make_shared<ParameterWeight>(storage.bytes());
  }
  const std::shared_ptr<ParameterWeight> weight = storage.weight;
  weight->is_leased_ = true;
  const std::shared_ptr<void> lease(weight.get(), [weight, is_loose = !x.persistable](void*) {
    if (is_loose) used_once = weight->uses_ <= 1 ? used_once + 1 : 0;
    weight->end_lease();
  });
  if (weight->brief_leases_ < kMostBriefLeases) {
    weight->elements_ = storage.buffer();
    leased_bytes += weight->bytes_;
    for (const auto& [name, kept] : weight->forms_) {
      kept.form.make(weight->elements_.data(), kept.memory.get());
    }
  }
  return storage.weight_lease = lease;
}

void ParameterWeight::end_lease() {
  is_leased_ = false;
  brief_leases_ = std::exchange(uses_, 0) < kFewUses ? brief_leases_ + 1 : 0;
  if (!std::exchange(elements_, {})) return;
  leased_bytes -= bytes_;
  for (const auto& [name, kept] : forms_) {
    if (kept.form.bytes >= kLeastBytes) give_back(kept.memory.get(), kept.form.bytes);
  }
}

bool ParameterWeight::has_same_answers(const std::byte* elements) const {
  return brief_leases_ >= kMostBriefLeases || std::ranges::all_of(answers_, [&](const auto& entry) {
           const auto& [test, answer] = entry.second;
           return test.passes(elements) == answer;
         });
}

bool ParameterWeight::passes(const Test& test) {
  const std::lock_guard guard(mutex_);
  if (!answers_.contains(test.name)) answers_[test.name] = {test, test.passes(elements_.data())};
  return answers_[test.name].second;
}

const std::byte* ParameterWeight::in_form(const Form& form) {
  const std::lock_guard guard(mutex_);
  auto found = forms_.find(form.name);
  if (found == forms_.end()) {
    const std::shared_ptr<std::byte> memory = memory_for(form.bytes);
    form.make(elements_.data(), memory.get());
    found = forms_.emplace(form.name, Kept{memory, form}).first;
  }
  return found->second.memory.get();
}

int64_t packed_parameter_bytes() { return leased_bytes; }

bool may_be_weight(const TensorState& x) {
  const Storage& storage = *x.storage;
  // Quantized levels take no gradient, and are of no use but as a weight.
  const bool suits = x.dtype() == DType::Int8 ||
                     (x.persistable && !grad_enabled() && wide_of(x.dtype()) == DType::Float32);
  const int64_t wide_bytes = x.geometry.numel * size_of(DType::Float32);
  return suits && x.device().is_cpu() &&
         wide_bytes >= (x.geometry.rank > 2 ? kLeastFilterBytes : kLeastBytes) &&
         storage.may_be_packed && storage.is_shareable() && x.covers_storage();
}

int weight_input_of(const Trace& trace) {
  Values products = trace.graph.sorted();
  std::erase_if(products, [](const Value& value) { return !is_product(value); });
  if (products.size() != 1 || products[0].dtype() != DType::Float32 ||
      std::ranges::count(trace.targets, -1) < std::ssize(trace.targets)) {
    return -1;
  }
  Value source = products[0].input(1);
  while (is_move(source) || source.as<Elementwise>()) source = Value(source.input(0));
  const Values& inputs = trace.graph.inputs;
  const auto found = std::ranges::find(inputs, source.node(), &Value::node);
  return found == inputs.end() ? -1 : static_cast<int>(found - inputs.begin());
}

}  // namespace proa
