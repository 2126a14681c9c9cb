// A bounded map from lists of words to values.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "run/footprints.h"

namespace proa {

using Key = std::span<const int64_t>;

inline uint64_t hash_of(Key key) {
  // The products do not depend on each other, so the processor overlaps them.
  uint64_t sum = key.size();
  for (const int64_t word : key) {
    sum = std::rotl(sum, 23) + static_cast<uint64_t>(word) * 0x9e3779b97f4a7c15;
  }
  sum = (sum ^ sum >> 32) * 0xd6e8feb86659fd93;
  return sum ^ sum >> 32;
}

/// When it is full, what was not found since it was last full goes.
template <class T>
class Cache {
 public:
  /// A long key counts as several entries, since its value is large too.
  explicit Cache(size_t capacity) : capacity_(capacity), slots_(std::bit_ceil(2 * capacity)) {}

  /// The pointer lasts until the next `insert`.
  template <bool kLeavesFootprints = false>
  T* find(Key key) {
    const std::unique_ptr<Entry>& entry = slot(key, hash_of(key));
    if (!entry) return nullptr;
    if constexpr (kLeavesFootprints) {
      Footprints::leave(&entry);
      Footprints::leave(entry.get());
      Footprints::leave(entry->key.data(), key.size_bytes());
    }
    entry->used = true;
    return &entry->value;
  }

  T& insert(Key key, T value) {
    if (weight_ >= capacity_) sweep();
    const uint64_t hash = hash_of(key);
    std::unique_ptr<Entry>& place = slot(key, hash);
    if (!place) weight_ += weight_of(key);
    place.reset(new Entry{hash, false, {key.begin(), key.end()}, std::move(value)});
    return place->value;
  }

 private:
  struct Entry {
    uint64_t hash;
    bool used;
    std::vector<int64_t> key;
    T value;
  };

  static size_t weight_of(Key key) { return 1 + key.size() / 128; }

  std::unique_ptr<Entry>& slot(Key key, uint64_t hash) {
    for (uint64_t index = hash;; ++index) {
      std::unique_ptr<Entry>& entry = slots_[index & (slots_.size() - 1)];
      if (!entry || (entry->hash == hash && std::ranges::equal(entry->key, key))) return entry;
    }
  }

  void sweep() {
    auto old = std::exchange(slots_, std::vector<std::unique_ptr<Entry>>(slots_.size()));
    weight_ = 0;
    for (std::unique_ptr<Entry>& entry : old) {
      if (!entry || !entry->used || weight_ + weight_of(entry->key) > capacity_ * 3 / 4) continue;
      entry->used = false;
      weight_ += weight_of(entry->key);
      std::unique_ptr<Entry>& place = slot(entry->key, entry->hash);
      place = std::move(entry);
    }
  }

  size_t capacity_;
  size_t weight_ = 0;
  std::vector<std::unique_ptr<Entry>> slots_;
};

}  // namespace proa
