// Windows: stretches of a program in which a call's kernels may wait for the calls that follow it.
//
// A call in a window returns tensors over promised buffers. Elementwise calls that read them join
// its chain (run/chain.h), and the chain runs when anything else wants one of its results. Checks,
// writes in place and sizes from data never wait, so each error is raised by the call that made it.
#pragma once

#include "run/binding.h"

namespace proa {

/// Windows nest, and belong to their thread. Nothing is pending once the outermost has closed.
class FusionWindow {
 public:
  FusionWindow();
  /// Closes it, if an exception has kept `close` from being called.
  ~FusionWindow();
  FusionWindow(const FusionWindow&) = delete;
  FusionWindow& operator=(const FusionWindow&) = delete;

  void close();

 private:
  bool is_open_ = true;
};

/// Runs the calls that wait in this thread's windows, which stay open.
void run_pending_calls();

enum class Fusion : uint8_t {
  Off,
  /// A chain is compiled once it has repeated, and its work would have repaid that.
  WhenRepaid,
  Always,
};
/// PROA_FUSION at first.
Fusion fusion();
void set_fusion(Fusion mode);

/// Runs one chain that the call needs and cannot join, and returns whether there was one. Other
/// threads may have had the lock meanwhile.
bool settle_one_input(const OpCall& call, const Binding& binding);
/// After that: adds the call to a chain if it should wait, and then promises its `outputs`.
bool defer(const OpCall& call, const Ref<Binding>& binding, std::span<Buffer> outputs);

}  // namespace proa
