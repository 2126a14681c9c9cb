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

inline bool same_thread(const ThreadToken& a, const ThreadToken& b) {
  return !a.owner_before(b) && !b.owner_before(a);
}

/// Its user locks it.
template <class Value>
class Slot {
 public:
  struct Entry {
    ThreadToken thread;
    Value value;
    /// An input has been run, or an output read.
    bool used = false;
  };
  using Entries = std::vector<Entry>;

  /// The calling thread's value, or the newest if it has none. Once its own is used, a newer one
  /// that waits is meant for it, unless threads have been seen to be `racing` for the port.
  Entry* find(bool racing) {
    const auto own = std::ranges::find_if(entries_, is_of(this_thread()));
    if (own == entries_.end()) return entries_.empty() ? nullptr : &entries_.back();
    return own->used && !racing && !entries_.back().used ? &entries_.back() : &*own;
  }

  /// Whether another thread's value waits to be used.
  bool is_claimed() const {
    return !entries_.empty() && !entries_.back().used && !is_of(this_thread())(entries_.back());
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
      if (!entry.thread.expired() && !same_thread(entry.thread, entries_.back().thread)) continue;
      dropped.push_back(std::move(entry));
      entries_.erase(entries_.begin() + index);
    }
  }

 private:
  static auto is_of(ThreadToken thread) {
    return [thread](const Entry& entry) { return same_thread(entry.thread, thread); };
  }

  /// Oldest first.
  Entries entries_;
};

}  // namespace proa::model
