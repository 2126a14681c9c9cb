// What all binds of one contraction share.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <utility>

#include "compile/epilogue.h"
#include "device/weight.h"

namespace proa::cpu {

/// It lasts as long as the call's Kernel, and so outlives its launches.
class Site {
 public:
  /// Says which of a type's values is meant. Unused entries are zero.
  using Key = std::array<int64_t, 6>;

  Site(Epilogue epilogue, Weight* weight, bool sizes_vary, bool columns_vary = false)
      : epilogue_(std::move(epilogue)),
        weight_(weight),
        sizes_vary_(sizes_vary),
        columns_vary_(columns_vary) {}
  ~Site() {
    for (const Entry* entry = newest_; entry;) delete std::exchange(entry, entry->older);
  }

  const Epilogue& epilogue() const { return epilogue_; }
  /// Null unless the second operand is one.
  Weight* weight() const { return weight_; }
  /// If so, the first bind fetches all the code that another batch or image size could need.
  bool sizes_vary() const { return sizes_vary_; }
  /// Whether a matmul's sums have a fixed length but its rows do not, like attention's scores.
  bool columns_vary() const { return columns_vary_; }

  /// What `make` gave when this line of code asked with this key before. That spares later binds
  /// the search for code and for packed weights. Nothing is dropped, so a key must take few values.
  /// Threads that ask at once may each make their own: a lock could be inherited by a fork.
  template <class Make>
  const auto& kept(const Key& key, const Make& make) const {
    using Value = decltype(make());
    static char line;
    for (const Entry* entry = newest_; entry; entry = entry->older) {
      if (entry->line == &line && entry->key == key)
        return *static_cast<const Value*>(entry->value.get());
    }
    const auto value = std::make_shared<const Value>(make());
    auto* const entry = new Entry{&line, key, value, newest_};
    while (!newest_.compare_exchange_weak(entry->older, entry)) continue;
    return *value;
  }

 private:
  struct Entry {
    const char* line;
    Key key;
    std::shared_ptr<const void> value;
    const Entry* older;
  };

  Epilogue epilogue_;
  Weight* weight_;
  bool sizes_vary_, columns_vary_;
  mutable std::atomic<const Entry*> newest_ = nullptr;
};

}  // namespace proa::cpu
