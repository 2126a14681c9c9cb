// What all binds of one contraction share.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>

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

  const Epilogue& epilogue() const { return epilogue_; }
  /// Null unless the second operand is one.
  Weight* weight() const { return weight_; }
  /// If so, the first bind fetches all the code that another batch or image size could need.
  bool sizes_vary() const { return sizes_vary_; }
  /// Whether a matmul's sums have a fixed length but its rows do not, like attention's scores.
  bool columns_vary() const { return columns_vary_; }

  /// What `make` gave when this line of code first asked with this key. That spares later binds the
  /// search for code and for packed weights. Nothing is dropped, so a key must take few values.
  template <class Make>
  const auto& kept(const Key& key, const Make& make) const {
    using Value = decltype(make());
    static char line;
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const void>& value = kept_[{&line, key}];
    if (!value) value = std::make_shared<const Value>(make());
    return *static_cast<const Value*>(value.get());
  }

 private:
  Epilogue epilogue_;
  Weight* weight_;
  bool sizes_vary_, columns_vary_;
  mutable std::recursive_mutex mutex_;
  mutable std::map<std::pair<const char*, Key>, std::shared_ptr<const void>> kept_;
};

}  // namespace proa::cpu
