// A vector whose first few items need no allocation.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

namespace proa {

template <class T, size_t kInline>
class SmallVector {
 public:
  SmallVector() {}  // Not defaulted, so that `{}` does not zero the inline items.
  explicit SmallVector(size_t count) {
    reserve(count);
    for (; size_ < count; ++size_) new (data_ + size_) T();
  }
  SmallVector(SmallVector&& other) noexcept {
    reserve(other.size_);
    for (T& item : other) new (data_ + size_++) T(std::move(item));
    other.truncate(0);
  }
  SmallVector& operator=(SmallVector&&) = delete;
  ~SmallVector() {
    truncate(0);
    free();
  }

  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](size_t index) const { return data_[index]; }

  template <class... Arguments>
  T& emplace_back(Arguments&&... arguments) {
    reserve(size_ + 1);
    T* item = new (static_cast<void*>(data_ + size_)) T(std::forward<Arguments>(arguments)...);
    ++size_;
    return *item;
  }
  /// Adds `count` items that the caller is to fill in, and returns the first.
  T* extend(size_t count)
    requires std::is_trivial_v<T>
  {
    reserve(size_ + count);
    return data_ + std::exchange(size_, size_ + count);
  }
  void truncate(size_t count) { std::destroy(data_ + count, data_ + std::exchange(size_, count)); }

 private:
  void reserve(size_t count) {
    if (count > capacity_) [[unlikely]]
      grow(2 * count);
  }
  [[gnu::noinline]] void grow(size_t capacity) {
    T* larger = std::allocator<T>().allocate(capacity);
    std::uninitialized_move(begin(), end(), larger);
    std::destroy(begin(), end());
    free();
    data_ = larger;
    capacity_ = capacity;
  }
  void free() {
    if (capacity_ > kInline) std::allocator<T>().deallocate(data_, capacity_);
  }

  T* data_ = reinterpret_cast<T*>(inline_);
  size_t size_ = 0;
  size_t capacity_ = kInline;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the items may be pointers.
  alignas(T) std::byte inline_[kInline * sizeof(T)];
};

}  // namespace proa
