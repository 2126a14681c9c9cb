// The extern for work that a library does on the host.
#pragma once

#include "graph/evaluate.h"
#include "graph/primitives.h"

namespace proa {

/// One item of a batch, row-major.
struct Item {
  std::byte* data;
  std::span<const int64_t> shape;
};

/// Items with more elements in all run one at a time, and may use threads of their own.
inline constexpr int64_t kLargeItemElements = 1 << 19;

namespace attributes {

struct Hosted {
  /// Says all that the two functions depend on.
  std::string name;
  std::function<Type(const Values& inputs)> type;
  /// Given one item of each input and then of the result, which it fills. Any thread may call it.
  std::function<void(std::span<const Item> items)> run;
};

}  // namespace attributes

/// A function of each item along axis 0, where all inputs and the result have one size.
struct Extern final : Opaque<attributes::Hosted> {
  using Opaque::Opaque;
  std::string describe() const override { return name; }
  Type infer(const Values& inputs) const override { return type(inputs); }
};

Array evaluate(const Extern& function, std::vector<Array> inputs, Array result);

}  // namespace proa
