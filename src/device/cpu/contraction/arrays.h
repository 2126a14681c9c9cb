// Where a contraction's operands and result lie in a plan's buffers.
#pragma once

#include <optional>
#include <span>

#include "compile/view.h"

namespace proa::cpu {

/// The first element of an array.
struct Start {
  int buffer;
  int64_t bytes;

  explicit Start(const BoundView& view)
      : buffer(view.buffer), bytes(view.offset * size_of(view.dtype)) {}
  std::byte* in(std::byte* const* buffers) const { return buffers[buffer] + bytes; }
};

/// c is a contracted with b, plus the bias.
struct Arrays {
  Start a, b, c;
  std::optional<Start> bias;

  Arrays(std::span<const BoundView> operands, const BoundView& result)
      : a(operands[0]), b(operands[1]), c(result) {
    if (operands.size() > 2) bias.emplace(operands[2]);
  }
  const std::byte* bias_in(std::byte* const* buffers) const {
    return bias ? bias->in(buffers) : nullptr;
  }
};

}  // namespace proa::cpu
