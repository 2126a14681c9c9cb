// What the generators of all contraction kernels share.
#pragma once

#include <algorithm>

#include "device/cpu/builder.h"
#include "device/cpu/target.h"

namespace proa::cpu {

inline constexpr int64_t kCacheLine = 64;
/// How far ahead to prefetch an array that is passed over once. The processor's own prefetcher
/// falls behind when there is arithmetic between the accesses.
inline constexpr int64_t kStreamAheadBytes = 8 << 10;

/// Narrow integers use as many lanes as float32, which keeps transposes and masks small.
inline int contraction_lanes(DType dtype) {
  return target().vector_bytes / static_cast<int>(std::max<int64_t>(size_of(dtype), 4));
}

/// a * b + c, in one rounding where the target has that.
Reg multiply_add(const Reg& a, const Reg& b, const Reg& c);

/// `count` lanes of `a` followed by `b`, from `first` on and `step` apart.
Reg strided_lanes(const Reg& a, const Reg& b, int first, int step, int count);

/// `count` neighbouring elements, over and over, in `lanes` lanes.
Reg load_repeated(const Pointer& from, int count, int lanes);

/// The sums of each `run` neighbouring lanes of the vectors, in order. The last result may
/// have lanes left over.
Regs sum_runs(Regs vectors, int run);

/// Calls `body(start, mask)` for each vector of `count` elements. Whole ones have no mask.
void each_vector(const Reg& count, int lanes,
                 const std::function<void(const Reg&, const Reg&)>& body);

}  // namespace proa::cpu
