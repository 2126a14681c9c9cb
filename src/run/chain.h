// Calls that wait in a window, and run as one plan: any call, then elementwise ones that read it.
#pragma once

#include <atomic>

#include "run/binding.h"
#include "run/fused_plan.h"

namespace proa {

class Chain final : public Counted, public Buffer::Maker {
 public:
  static constexpr size_t kMostCalls = 16;

  Chain() { ++pending_count_; }
  ~Chain() { finish(); }

  /// Null unless the buffer is still only a promise.
  static Chain* maker_of(const Buffer& buffer) { return static_cast<Chain*>(buffer.maker()); }
  /// In all threads.
  static int64_t pending_count() { return pending_count_; }

  /// Makes one that has finished as good as new, which spares its lists their allocations.
  void reopen();

  bool is_pending() const { return is_pending_; }
  size_t length() const { return calls_.size(); }
  /// Whether its first call is more than elementwise. No other is, but in attention.
  bool has_leader() const { return calls_[0]->planned->role == Planned::Role::Leader; }
  /// Whether `x` is one of its results, whole and as it was made, and more calls may be added.
  bool gives(const TensorState& x) const;

  /// Whether it is pending, and one of its calls reads the buffer.
  bool reads(const Buffer& buffer) const;
  /// Whether it is the first half of attention (run/attention.h).
  bool has_scores() const;

  void add(const OpCall& call, const Ref<Binding>& binding, std::span<Buffer> outputs) {
    add(call, binding, outputs, *this);
  }
  /// Makes a new chain of the calls of `scores` and a product that reads them. `scores` goes on
  /// waiting, since variables mostly hold its results only until their function returns.
  void attend(const Chain& scores, const OpCall& call, const Ref<Binding>& binding,
              std::span<Buffer> outputs);
  /// Takes over the calls of a chain that has no leader.
  void absorb(Chain& other);

  /// Computes the results that are still held, and may let other threads have the lock meanwhile.
  /// The caller keeps a reference. If it raises, the results raise when they are read.
  void run() { run(true); }
  void make() override { Ref(this)->run(false); }

 private:
  struct Operand {
    Buffer buffer;
    int64_t offset = 0;
    alignas(8) CallInput::Bytes number{};
  };

  /// The call reads the results of `maker` as this chain's own.
  void add(const OpCall& call, const Ref<Binding>& binding, std::span<Buffer> outputs,
           const Chain& maker);
  void run(bool may_unlock);
  bool is_running() const;
  void run_here(const BoundExecutable* fused, bool may_unlock);
  void run_fused(const BoundExecutable& fused);
  void run_singly();
  std::byte* address_of(size_t operand);
  void finish();

  static inline int64_t pending_count_ = 0;

  Wiring wiring_;
  std::vector<Ref<Binding>>& calls_ = wiring_.calls;
  /// For each input of each call. One that a call of the chain makes is empty.
  std::vector<Operand> operands_;
  /// For each output of each call: the promise, and its description.
  std::vector<Buffer> results_;
  std::vector<const Binding::Output*> outputs_;
  std::shared_ptr<void> weight_lease_;
  bool is_pending_ = true;
  /// The generation of the process in which a thread began to run it.
  int started_in_ = -1;
  std::atomic<int> has_stopped_ = 0;
};

}  // namespace proa
