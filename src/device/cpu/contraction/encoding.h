// Operands that lie in memory in fewer bits than their sums have.
#pragma once

#include <optional>

#include "device/cpu/builder.h"

namespace proa::cpu {

/// An operand's dtype in memory, and the one that it is rounded to before it is multiplied.
struct Factor {
  DType stored, rounded = stored;

  /// Whether it needs no conversion for sums of `dtype`.
  bool is(DType dtype) const { return stored == dtype && rounded == dtype; }
  bool operator==(const Factor&) const = default;
};
std::string to_text(Factor factor);
/// As numbers of `dtype`. `from` is in the operand.
Reg load_factor(const Pointer& from, Factor factor, DType dtype, int lanes, const Reg& mask = {});

/// Whether the processor multiplies these two terms at a time.
bool can_pair(Factor left, Factor right);
/// Each two lanes of float32 or bfloat16, as the two halves of one float32.
Reg paired(const Reg& terms);
/// Adds both products of each pair to `sum`. Subnormal numbers count as zero.
Reg multiply_add_pairs(const Reg& a, const Reg& b, const Reg& sum);

/// How the tile kernel finds its operands.
struct Encoding {
  enum Kind : uint8_t {
    Plain,
    /// In both operands, an element is two neighbouring terms in bfloat16.
    Pairs,
    // The others are of a packed weight, which the kernel widens to float32.
    BFloat16,
    Float16,
    Int8,
    Int4,
  };

  Kind kind = Plain;
  /// If each segment of the weight is multiplied by a row of scales, their dtype.
  std::optional<DType> scales;

  bool widens() const { return kind > Pairs; }
  int terms_per_element() const { return kind == Pairs ? 2 : 1; }
  /// Of a whole number of vectors of the right operand, for sums of `dtype`.
  int64_t bytes(int64_t elements, DType dtype) const {
    if (kind == Int4) return elements / 2;
    return elements * (kind == Int8 ? 1 : widens() ? 2 : size_of(dtype));
  }
  /// A different one for each encoding.
  int64_t number() const { return kind + (scales ? (static_cast<int>(*scales) + 1) * 8 : 0); }
};

/// One vector of a weight whose encoding widens, without its scales.
Reg load_widened(const Pointer& from, Encoding::Kind kind, int lanes);

/// Which of the 4-bit fields of a vector holds a lane. Lanes take turns between its 32-bit words,
/// so one load repeats each word into the lanes that want it.
inline int field_of_lane(int lane, int lanes) {
  const int words = (lanes + 7) / 8;
  return lane % words * 8 + lane / words;
}

}  // namespace proa::cpu
