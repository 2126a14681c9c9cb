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

Reg load_repeated(const Pointer& from, int count, int lanes) {
  std::vector<int> picks;
  for (int i = 0; i < lanes; ++i) picks.push_back(i % count);
  return count == lanes ? load(from, lanes) : shuffled(load(from, count), {}, picks);
}

Regs sum_runs(Regs vectors, int run) {
  for (; run > 1; run /= 2) {
    const int lanes = vectors[0].lanes();
    Regs fewer;
    for (size_t i = 0; i < vectors.size(); i += 2) {
      const Reg a = vectors[i], b = vectors[std::min(i + 1, vectors.size() - 1)];
      fewer.push_back(strided_lanes(a, b, 0, 2, lanes) + strided_lanes(a, b, 1, 2, lanes));
    }
    vectors = fewer;
  }
  return vectors;
}

void each_vector(const Reg& count, int lanes,
                 const std::function<void(const Reg&, const Reg&)>& body) {
  const Reg whole = count & -lanes;
  loop(0, whole, lanes, [&](const Reg& start) { body(start, {}); });
  when(whole < count, [&] { body(whole, first_lanes(count - whole, lanes)); });
}

}  // namespace proa::cpu
