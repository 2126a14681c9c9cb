// Where a contraction's operands and result lie.
#pragma once

#include "compile/view.h"
#include "device/cpu/contraction/encoding.h"
#include "device/cpu/contraction/site.h"

namespace proa::cpu {

/// The first element of an array: in one of a plan's buffers, or in a form of a weight.
class Start {
 public:
  explicit Start(const BoundView& view)
      : buffer_(view.buffer), bytes_(view.offset * size_of(view.dtype)) {}
  Start(int buffer, int64_t bytes) : buffer_(buffer), bytes_(bytes) {}
  explicit Start(const std::byte* form) : form_(const_cast<std::byte*>(form)) {}

  std::byte* in(std::byte* const* buffers) const {
    return (buffer_ < 0 ? form_ : buffers[buffer_]) + bytes_;
  }
  Start moved(int64_t bytes) const {
    Start start = *this;
    start.bytes_ += bytes;
    return start;
  }
  /// From the start of the buffer.
  int64_t bytes() const { return bytes_; }

 private:
  int buffer_ = -1;
  int64_t bytes_ = 0;
  std::byte* form_ = nullptr;
};

/// c is the site's epilogue of a contracted with b. If the site has a weight, b has no address
/// until it is replaced with a form of that: see device/cpu/contraction/weights.h.
struct Arrays {
  const Site* site;
  Start a, b, c;
  Factor left, right;
  std::vector<Start> epilogue_operands;
  /// The result, if the epilogue gives a half dtype. `c` is then room for unfinished sums.
  std::optional<Start> half_result;

  /// A row for each `group` rows of a matmul's weight.
  struct Scales {
    Start start;
    DType dtype;
    int64_t group;
  };
  std::optional<Scales> scales;
};

}  // namespace proa::cpu
