#include "run/chain.h"

#include <pthread.h>

#include <algorithm>

#include "run/attention.h"
#include "run/lock.h"

namespace proa {
namespace {

/// A forked child lacks the threads that were running chains, and runs those again itself.
int generation = 0;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { ++generation; });

}  // namespace

bool Chain::is_running() const { return started_in_ == generation; }

bool Chain::gives(const TensorState& x) const {
  const auto found = std::ranges::find(results_, x.storage->buffer());
  const Binding::Output& output = *outputs_.at(found - results_.begin());
  return !is_running() && !wiring_.is_attention && x.covers_storage() &&
         x.geometry.same_type(output.geometry) && x.storage->permutation() == output.permutation;
}

bool Chain::reads(const Buffer& buffer) const {
  return buffer && std::ranges::count(operands_, buffer, &Operand::buffer) > 0;
}

bool Chain::has_scores() const { return has_leader() && gives_large_scores(*calls_[0]); }

void Chain::attend(const Chain& scores, const OpCall& call, const Ref<Binding>& binding,
                   std::span<Buffer> outputs) {
  wiring_ = scores.wiring_;
  wiring_.is_attention = true;
  operands_ = scores.operands_;
  outputs_ = scores.outputs_;
  for (const Buffer& result : scores.results_)
    results_.push_back(Buffer::promise(result.bytes(), this));
  add(call, binding, outputs, scores);
}

void Chain::add(const OpCall& call, const Ref<Binding>& binding, std::span<Buffer> outputs,
                const Chain& maker) {
  const std::vector<Buffer>& made = maker.results_;
  calls_.push_back(binding);
  if (call.weight_lease) weight_lease_ = call.weight_lease;
  for (size_t index = 0; index < call.inputs.size(); ++index) {
    const CallInput& input = call.inputs[index];
    Operand& operand = operands_.emplace_back();
    int& source = wiring_.sources.emplace_back(Wiring::kOutside);
    if (!input.tensor) {
      operand.number = input.number;
    } else if (Storage& storage = *input.tensor->storage; maker_of(storage.buffer()) == &maker) {
      if (!binding->inputs[index].used) continue;
      source = static_cast<int>(std::ranges::find(made, storage.buffer()) - made.begin());
    } else if (binding->inputs[index].used) {
      operand = {storage.buffer(), input.tensor->offset + binding->inputs[index].shift};
    }
  }
  for (const Binding::Output& output : binding->outputs) {
    if (output.kind != Binding::Output::Kind::Computed) continue;
    outputs[output.source] = results_.emplace_back(Buffer::promise(output.bytes, this));
    outputs_.push_back(&output);
  }
}

void Chain::absorb(Chain& other) {
  for (const int source : other.wiring_.sources) {
    const int shift = source == Wiring::kOutside ? 0 : static_cast<int>(results_.size());
    wiring_.sources.push_back(source + shift);
  }
  for (Buffer& result : other.results_) result.set_maker(this);
  const auto take = [](auto& into, auto& from) {
    std::ranges::move(from, std::back_inserter(into));
    from.clear();
  };
  take(calls_, other.calls_);
  take(operands_, other.operands_);
  take(results_, other.results_);
  take(outputs_, other.outputs_);
  other.finish();
}

void Chain::run(bool may_unlock) {
  try {
    std::shared_ptr<const BoundExecutable> fused;
    // Planning lets other threads in, which may run the chain, or drop one of its results.
    while (is_pending_ && !is_running()) {
      wiring_.is_held.clear();
      for (const Buffer& result : results_) wiring_.is_held.push_back(!result.unique());
      if (std::ranges::count(wiring_.is_held, true) == 0) return finish();
      if (!find_fused(wiring_, may_unlock, fused)) {
        run_here(fused.get(), may_unlock);
        return finish();
      }
    }
  } catch (const Error& error) {
    const std::string names = names_of(calls_);
    if (!is_running() || has_stopped_ != 0) finish();
    fail(error.kind(), "{}: {}", names, error.what());
  } catch (...) {
    if (!is_running() || has_stopped_ != 0) finish();
    throw;
  }
  if (!is_pending_) return;
  // The thread that runs it keeps its promises before it asks for the lock again.
  std::optional<Unlocked> unlocked;
  if (may_unlock) unlocked.emplace();
  has_stopped_.wait(0);
}

void Chain::run_here(const BoundExecutable* fused, bool may_unlock) {
  int64_t work = 0;
  for (const Ref<Binding>& call : calls_) work += call->executable->work();
  started_in_ = generation;
  has_stopped_ = 0;
  std::optional<Unlocked> unlocked;
  if (may_unlock && work >= kWorkWorthUnlocking) unlocked.emplace();
  const std::unique_ptr<std::atomic<int>, void (*)(std::atomic<int>*)> stop(
      &has_stopped_, [](std::atomic<int>* flag) {
        *flag = 1;
        flag->notify_all();
      });
  fused ? run_fused(*fused) : run_singly();
}

std::byte* Chain::address_of(size_t index) {
  Operand& operand = operands_[index];
  return operand.buffer ? operand.buffer.data() + operand.offset : operand.number.data();
}

void Chain::run_fused(const BoundExecutable& fused) {
  SmallVector<std::byte*, 32> addresses;
  for (size_t index = 0; index < operands_.size(); ++index) {
    if (wiring_.sources[index] == Wiring::kOutside) addresses.emplace_back(address_of(index));
  }
  SmallVector<Buffer, 8> made(std::ranges::count(wiring_.is_held, true));
  fused.run(addresses, made);
  Buffer* next = made.begin();
  for (size_t index = 0; index < results_.size(); ++index) {
    if (wiring_.is_held[index]) results_[index].keep(std::move(*next++));
  }
}

void Chain::run_singly() {
  const std::vector<int>& sources = wiring_.sources;
  SmallVector<Buffer, 16> made(results_.size());
  size_t operand = 0, result = 0;
  for (const Ref<Binding>& call : calls_) {
    const size_t end = operand + call->inputs.size();
    SmallVector<std::byte*, 16> addresses;
    for (size_t index = operand; index < end; ++index) {
      addresses.emplace_back(sources[index] == Wiring::kOutside ? address_of(index)
                                                                : made[sources[index]].data());
    }
    call->executable->run(addresses, {made.data() + result, call->executable_outputs});
    result += call->executable_outputs;
    for (; operand < end; ++operand) {
      const int source = sources[operand];
      if (source == Wiring::kOutside || wiring_.is_held[source]) continue;
      if (std::ranges::count(std::span(sources).subspan(end), source) == 0) made[source] = {};
    }
  }
  for (size_t index = 0; index < results_.size(); ++index) {
    if (wiring_.is_held[index]) results_[index].keep(std::move(made[index]));
  }
}

void Chain::finish() {
  if (!std::exchange(is_pending_, false)) return;
  --pending_count_;
  for (Buffer& result : results_) result.set_maker(nullptr);
  results_.clear();
  calls_.clear();
  weight_lease_.reset();
  operands_.clear();
}

void Chain::reopen() {
  ++pending_count_;
  is_pending_ = true;
  started_in_ = -1;
  has_stopped_ = 0;
  wiring_.sources.clear();
  wiring_.is_attention = false;
  outputs_.clear();
}

}  // namespace proa
