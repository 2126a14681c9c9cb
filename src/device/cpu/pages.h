// Memory straight from the operating system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace proa::cpu {

/// A run of whole pages, which are huge ones if it is long enough.
class Pages {
 public:
  Pages() = default;
  /// Raises a MemoryError if there is no room.
  explicit Pages(int64_t bytes);
  Pages(Pages&& other) noexcept { *this = std::move(other); }
  Pages& operator=(Pages&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Pages();

  std::byte* data() const { return data_; }
  int64_t bytes() const { return bytes_; }

 private:
  std::byte* data_ = nullptr;
  int64_t bytes_ = 0;
};

[[noreturn]] void fail_to_allocate(int64_t bytes);

}  // namespace proa::cpu
