#include "run/lock.h"

#include <pthread.h>

#include <mutex>

namespace proa {
namespace {

constinit std::mutex mutex;
constinit thread_local int depth = 0;

constinit HostLock current{
    .release = []() -> void* {
      mutex.unlock();
      return nullptr;
    },
    .acquire = [](void* /*state*/) { mutex.lock(); },
    .poll = [] {},
};

void enter() {
  if (depth++ == 0) mutex.lock();
}

void leave() {
  if (--depth == 0) mutex.unlock();
}

}  // namespace

RuntimeLock::RuntimeLock() {
  // The forking thread takes the lock, so the child finds no bookkeeping half done.
  [[maybe_unused]] static const int registered = pthread_atfork(enter, leave, leave);
  enter();
}

RuntimeLock::~RuntimeLock() { leave(); }

Unlocked::Unlocked() : state_(current.release()) {}

Unlocked::~Unlocked() { current.acquire(state_); }

void use_host_lock(HostLock lock) { current = lock; }

void poll_host() { current.poll(); }

}  // namespace proa
