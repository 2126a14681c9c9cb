// What the generators of all contraction kernels share.
#pragma once

#include <algorithm>

#include "device/cpu/builder.h"
#include "device/cpu/target.h"

namespace proa::cpu {

inline constexpr int64_t kCacheLine = 64;

/// Narrow integers use as many lanes as float32, which keeps transposes and masks small.
inline int contraction_lanes(DType dtype) {
  return target().vector_bytes / static_cast<int>(std::max<int64_t>(size_of(dtype), 4));
}

/// a * b + c, in one rounding where the target has that.
inline Reg multiply_add(const Reg& a, const Reg& b, const Reg& c) {
  return is_float(c.dtype()) && target().has_fma ? fma(a, b, c) : a * b + c;
}

/// Calls `body(start, mask)` for each vector of `count` elements. Whole ones have no mask.
inline void each_vector(const Reg& count, int lanes,
                        const std::function<void(const Reg&, const Reg&)>& body) {
  const Reg whole = count & -lanes;
  loop(0, whole, lanes, [&](const Reg& start) { body(start, {}); });
  when(whole < count, [&] { body(whole, first_lanes(count - whole, lanes)); });
}

}  // namespace proa::cpu
