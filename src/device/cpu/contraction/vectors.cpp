// What the generators of all contraction kernels share.
#include "device/cpu/contraction/vectors.h"

#include <bit>

namespace proa::cpu {

Reg multiply_add(const Reg& a, const Reg& b, const Reg& c) {
  return is_float(c.dtype()) && target().has_fma ? fma(a, b, c) : a * b + c;
}

Reg strided_lanes(const Reg& a, const Reg& b, int first, int step, int count) {
  std::vector<int> picks;
  for (int i = 0; i < count; ++i) picks.push_back(first + i * step);
  return shuffled(a, b, picks);
}

Reg sum_each(Regs vectors) {
  const int count = static_cast<int>(vectors.size());
  vectors.resize(std::bit_ceil(vectors.size()), vectors.back());
  // Each step halves the lanes that one sum is spread over, and joins pairs of vectors.
  for (int spread = vectors[0].lanes(); spread > 1 || vectors.size() > 1; spread /= 2) {
    Regs fewer;
    for (size_t i = 0; i < vectors.size(); i += 2) {
      const Reg a = vectors[i], b = vectors.size() > 1 ? vectors[i + 1] : Reg();
      const int lanes = b.defined() ? 2 * a.lanes() : a.lanes();
      fewer.push_back(spread > 1 ? strided_lanes(a, b, 0, 2, lanes / 2) +
                                       strided_lanes(a, b, 1, 2, lanes / 2)
                                 : strided_lanes(a, b, 0, 1, lanes));
    }
    vectors = fewer;
  }
  return strided_lanes(vectors[0], {}, 0, 1, count);
}

void each_vector(const Reg& count, int lanes,
                 const std::function<void(const Reg&, const Reg&)>& body) {
  const Reg whole = count & -lanes;
  loop(0, whole, lanes, [&](const Reg& start) { body(start, {}); });
  when(whole < count, [&] { body(whole, first_lanes(count - whole, lanes)); });
}

}  // namespace proa::cpu
