// Reference counts and free lists for objects that live under the runtime's lock.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

namespace proa {

struct Counted {
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

  int64_t references = 0;
};

/// What happens to an object with its last reference. A type may overload it.
template <class T>
void dispose(T* object) {
  delete object;
}

/// Deletes an object that may hold the last reference to another of its type, and so on for any
/// length, without recursion. Those that wait their turn are linked through `next_dead`.
template <class T>
void delete_in_turn(T* object) {
  constinit static thread_local T* dead = nullptr;
  constinit static thread_local bool deleting = false;
  object->next_dead = std::exchange(dead, object);
  if (std::exchange(deleting, true)) return;
  while (dead) delete std::exchange(dead, dead->next_dead);
  deleting = false;
}

/// A shared pointer to a Counted object.
template <class T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T* object) : object_(object) {
    if (object_) ++object_->references;
  }
  Ref(const Ref& other) : Ref(other.object_) {}
  template <class Derived>
  Ref(const Ref<Derived>& other) : Ref(static_cast<T*>(other.get())) {}
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ && --object_->references == 0) dispose(object_);
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  bool unique() const { return object_->references == 1; }
  bool operator==(const Ref&) const = default;

 private:
  T* object_ = nullptr;
};

template <class T, class... Arguments>
Ref<T> make_ref(Arguments&&... arguments) {
  return Ref<T>(new T(std::forward<Arguments>(arguments)...));
}

/// Gives the final class T a short free list, which is several times quicker than malloc.
template <class T>
class Recycled {
 public:
  static void* operator new(size_t bytes) {
    return count_ > 0 ? free_[--count_] : ::operator new(bytes);
  }
  static void operator delete(void* memory) {
    if (count_ == kCapacity) return ::operator delete(memory);
    free_[count_++] = memory;
  }

 private:
  static constexpr int kCapacity = 256;
  static inline void* free_[kCapacity];
  static inline int count_ = 0;
};

}  // namespace proa
