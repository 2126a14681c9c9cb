// How an array lies in memory, without its sizes: what a plan is specialised to.
#pragma once

#include "core/dim.h"

namespace proa {

struct Layout {
  enum class Stride : uint8_t {
    Zero,       ///< Also that of any axis of size 1.
    Packed,     ///< 1 for the innermost axis that moves; else the next one's stride times its size.
    Reversed,   ///< Minus that, as after a flip.
    Alternate,  ///< 2 for the innermost axis that moves, as for the real parts of complex numbers.
    Free,       ///< Given at each call.
  };

  /// The axes by falling stride.
  Ints order;
  /// By axis.
  std::vector<Stride> strides;

  /// Whether it has the same elements at every run, so that a contraction may pack them once.
  bool is_fixed = false;
  /// Whether it is one number in the host's memory, whatever the device.
  bool is_number = false;

  /// Classifies an array, and appends its Free strides to `free`.
  static Layout of(std::span<const int64_t> shape, std::span<const int64_t> strides, Ints& free);
  /// Each Free stride becomes the symbol `next_symbol++`, in the order that `of` lists them.
  Dims symbolic_strides(const Shape& shape, int& next_symbol) const;

  auto operator<=>(const Layout&) const = default;
};

}  // namespace proa
