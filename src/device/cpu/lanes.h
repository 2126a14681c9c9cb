// Vector idioms of the loop nests: strided loads, running totals, and sums across lanes.
#pragma once

#include "device/cpu/builder.h"

namespace proa::cpu {

/// Whether `load_strided` takes this stride.
constexpr bool is_near_stride(int64_t stride) { return stride != 0 && stride >= -2 && stride <= 4; }
/// Lane i is first[i * stride], by whole loads and shuffles. It reads nothing outside the span of
/// the lanes in `mask`.
Reg load_strided(const Pointer& first, int64_t stride, int lanes, const Reg& mask);
/// Lane i is from[2 * i + member].
Reg load_interleaved(const Pointer& from, int member, int lanes, const Reg& mask);
/// to[2 * i] is a[i], and to[2 * i + 1] is b[i].
void store_interleaved(const Pointer& to, const Reg& a, const Reg& b, const Reg& mask);
/// Masks that may be undefined, which means all lanes.
Reg both(const Reg& a, const Reg& b);

/// Combines many registers into one, in a state that a loop can carry.
class Accumulator {
 public:
  Accumulator(Combine combine, DType dtype) : combine_(combine), dtype_(dtype) {}

  Regs start(int lanes) const;
  void add(Regs& state, const Reg& x) const;
  Reg finish(const Regs& state) const;

  Reg nothing(int lanes = 1) const { return constant(identity(combine_, dtype_), dtype_, lanes); }
  Reg combine(const Reg& a, const Reg& b) const {
    return apply(element_op(combine_, dtype_), {a, b});
  }
  /// `x`, and then lanes that change nothing.
  Reg padded(const Reg& x, int lanes) const;
  /// All lanes combined, pairwise, as a scalar.
  Reg across(Reg x) const;
  /// Each lane combined with those before it.
  Reg running(Reg x) const;

  /// Whether a long run of `add` would lose accuracy.
  bool drifts() const { return is_float(dtype_) && combine_ == Combine::Sum; }
  /// The accumulator for totals of this one's results.
  Accumulator wider() const { return {combine_, drifts() ? DType::Float64 : dtype_}; }
  DType dtype() const { return dtype_; }

 private:
  /// A NaN-propagating max is slow to chain, so NaN is looked for on the side.
  bool tracks_nan() const {
    return is_float(dtype_) && (combine_ == Combine::Max || combine_ == Combine::Min);
  }

  Combine combine_;
  DType dtype_;
};

}  // namespace proa::cpu
