// Makes a fork wait for the threads in some stretch of code, whose locks the child would inherit.
#pragma once

#include <pthread.h>

#include <mutex>
#include <shared_mutex>

namespace proa::cpu {

/// `Stretch` is any type that tells one gate from another.
template <class Stretch>
class ForkGate {
 public:
  /// A fork waits at the latest installed first, so this must follow the fork handlers of whatever
  /// the stretch locks.
  static int install() {
    const auto shut = [] {
      door_.lock();
      const std::lock_guard emptied(inside_);
    };
    const auto open = [] { door_.unlock(); };
    return pthread_atfork(shut, open, open);
  }

  /// The thread is inside while the result lasts.
  static std::shared_lock<std::shared_mutex> enter() {
    const std::lock_guard passing(door_);
    return std::shared_lock(inside_);
  }

 private:
  static inline std::shared_mutex inside_;
  /// A fork shuts this first, so that newcomers cannot keep it waiting.
  static inline std::mutex door_;
};

}  // namespace proa::cpu
