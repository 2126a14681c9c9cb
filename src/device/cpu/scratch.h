// Working memory that belongs to a thread.
#pragma once

#include "device/cpu/pages.h"

namespace proa::cpu {

/// Uninitialised memory, aligned to a page, for the length of a scope. The thread gets the same
/// pages next time, so they are still in its caches. Scopes may nest, and other threads may use
/// the memory meanwhile.
class Scratch {
 public:
  explicit Scratch(int64_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(pages_.data());
  }

 private:
  Pages pages_;
};

}  // namespace proa::cpu
