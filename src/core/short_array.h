// Room for a few items, without an allocation.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace proa {

/// An array on the stack, unless it is long: most calls have a few buffers, and take nanoseconds.
template <class T, size_t kNear = 12>
class ShortArray {
 public:
  explicit ShortArray(size_t size) : far_(size > kNear ? size : 0) {}
  T* data() { return far_.empty() ? near_.data() : far_.data(); }

 private:
  std::array<T, kNear> near_;
  std::vector<T> far_;
};

}  // namespace proa
