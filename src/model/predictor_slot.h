// Feeding, running and reading are three calls. Threads that make all three must each get their own
// answers, and yet a program may make them on three threads. So a port holds a value for each.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

namespace proa::model {

/// It expires when its thread ends.
using ThreadToken = std::weak_ptr<const void>;

inline ThreadToken this_thread() {
  thread_local const auto token = std::make_shared<const char>();
  return token;
}

/// Its user locks it.
template <class Value>
class Slot {
 public:
  struct Entry {
    bool is_for(const ThreadToken& thread) const {
      return std::ranges::any_of(threads, [&](const ThreadToken& own) {
        return !own.owner_before(thread) && !thread.owner_before(own);
      });
    }

    std::vector<ThreadToken> threads;
    Value value;
    /// An input has been run, or an output read.
    bool used = false;
  };
  using Entries = std::vector<Entry>;

  /// The calling thread's value, or the newest if it has none. Once its own is used, a newer one
  /// that waits is meant for it, unless threads have been seen to be `racing` for the port.
  Entry* find(bool racing) {
    const auto own = std::ranges::find_if(
        entries_, [self = this_thread()](const Entry& entry) { return entry.is_for(self); });
    if (own == entries_.end()) return entries_.empty() ? nullptr : &entries_.back();
    return own->used && !racing && !entries_.back().used ? &entries_.back() : &*own;
  }

  /// Whether another thread's value waits to be used.
  bool is_claimed() const {
    return !entries_.empty() && !entries_.back().used && !entries_.back().is_for(this_thread());
  }

  /// What it replaces goes to `dropped`, to be freed once the lock is released.
  void put(Entry entry, Entries& dropped) {
    entries_.push_back(std::move(entry));
    prune(dropped);
  }

  /// Only the newest value outlives its thread.
  void prune(Entries& dropped) {
    for (auto index = std::ssize(entries_) - 2; index >= 0; --index) {
      Entry& entry = entries_[index];
      std::erase_if(entry.threads, [&](const ThreadToken& thread) {
        return thread.expired() || entries_.back().is_for(thread);
      });
      if (!entry.threads.empty()) continue;
      dropped.push_back(std::move(entry));
      entries_.erase(entries_.begin() + index);
    }
  }

 private:
  /// Oldest first.
  Entries entries_;
};

}  // namespace proa::model
