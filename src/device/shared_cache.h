// A cache that threads share, bounded in bytes.
#pragma once

#include <pthread.h>

#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

namespace proa {

/// The process's one cache of `Value`s, which forgets the least recently used. A value should be a
/// shared handle, so that it outlives its entry for whoever is using it.
template <class Value, int64_t kByteLimit>
class SharedCache {
 public:
  static std::optional<Value> find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = state_->index.find(key);
    if (found == state_->index.end()) return std::nullopt;
    state_->entries.splice(state_->entries.begin(), state_->entries, found->second);
    return found->second->value;
  }

  static void insert(const std::string& key, const Value& value, int64_t bytes) {
    bytes += std::ssize(key) + static_cast<int64_t>(sizeof(Entry));
    const std::lock_guard lock(mutex_);
    auto& [entries, index, total] = *state_;
    if (bytes > kByteLimit || index.contains(key)) return;
    entries.push_front({key, value, bytes});
    index.emplace(entries.front().key, entries.begin());
    for (total += bytes; total > kByteLimit; entries.pop_back()) {
      total -= entries.back().bytes;
      index.erase(entries.back().key);
    }
  }

 private:
  struct Entry {
    std::string key;
    Value value;
    int64_t bytes;
  };
  struct State {
    std::list<Entry> entries;  ///< The most recently used first.
    std::unordered_map<std::string_view, typename std::list<Entry>::iterator> index;
    int64_t bytes = 0;
  };

  static State* make_state() {
    const auto unlock = [] { mutex_.unlock(); };
    pthread_atfork([] { mutex_.lock(); }, unlock, unlock);
    return new State;
  }

  static inline std::mutex mutex_;
  /// Never destroyed, since other threads may still be running at exit.
  static inline State* const state_ = make_state();
};

}  // namespace proa
