// The one lock under which tensors, the tape and the caches are used.
//
// It is held only for bookkeeping: tracing, compiling and large kernels run without it. A tiny op
// therefore pays for no atomic instruction, and reading a tensor may safely rearrange its storage.
#pragma once

#include <cstdint>

namespace proa {

/// A thread holds one of these while it uses, copies or drops anything of run/tensor.h.
class RuntimeLock {
 public:
  RuntimeLock();
  ~RuntimeLock();
  RuntimeLock(const RuntimeLock&) = delete;
  RuntimeLock& operator=(const RuntimeLock&) = delete;
};

/// Less work than this takes about as long as handing the lock to another thread and back.
inline constexpr int64_t kWorkWorthUnlocking = 1 << 16;

/// Lets other threads have the lock meanwhile. Any tensor may have changed afterwards.
class Unlocked {
 public:
  Unlocked();
  ~Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  void* state_;
};

/// A lock that the embedding program already holds whenever it calls in, such as an interpreter's.
struct HostLock {
  void* (*release)();
  void (*acquire)(void* state);
  /// See `poll_host`.
  void (*poll)();
};
/// Makes `lock` stand in for RuntimeLock, for the rest of the process.
void use_host_lock(HostLock lock);

/// Lets the embedding program end long work by throwing, as on Ctrl-C. It may take the host's lock.
void poll_host();

}  // namespace proa
