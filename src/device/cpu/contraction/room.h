// A call's room: for its unfinished sums, and for whole operands that are converted first.
#pragma once

#include "device/cpu/contraction/arrays.h"
#include "device/cpu/contraction/pack.h"
#include "device/device.h"

namespace proa::cpu {

class Room {
 public:
  /// See Call::room.
  explicit Room(int buffer) : buffer_(buffer) {}

  /// For an array of `dtype` that has the sizes and strides of `view`.
  Start take_like(const BoundView& view, DType dtype);
  /// A converted copy of rows that are `pitch` elements apart. Its own are as many terms apart.
  Start copy_of(const Start& from, const Conversion& conversion, int64_t rows, int64_t columns,
                int64_t pitch, const Site& site);
  /// The launch, which now asks for this room and first makes the copies.
  std::unique_ptr<Launch> around(std::unique_ptr<Launch> launch) &&;

 private:
  using Copy = std::function<void(std::byte* const* buffers)>;
  class Filled;

  Start take(int64_t bytes);

  int buffer_;
  int64_t bytes_ = 0;
  std::vector<Copy> copies_;
};

}  // namespace proa::cpu
