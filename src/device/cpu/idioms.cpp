// The parts of the code builder that are short sequences of its other parts.
#include <algorithm>
#include <bit>

#include "core/error.h"
#include "device/cpu/instructions.h"
#include "device/cpu/target.h"

namespace proa::cpu {
namespace {

/// `count` lanes of `a` followed by `b`, from `first` on. Those past `limit` repeat the last.
Reg lane_range(const Reg& a, const Reg& b, int first, int count, int limit) {
  std::vector<int> picks(count);
  for (int i = 0; i < count; ++i) picks[i] = std::min(first + i, limit - 1);
  return shuffled(a, b, picks);
}

/// The shuffle of `a` and `b`, each of `size` elements, whose element i is pick(i).
Reg shuffled(const Reg& a, const Reg& b, int size, const std::function<int(int)>& pick) {
  const int span = a.lanes() / size;
  std::vector<int> picks(a.lanes());
  for (int i = 0; i < a.lanes(); ++i) picks[i] = pick(i / span) * span + i % span;
  return shuffled(a, b, picks);
}

}  // namespace

Reg lane_numbers(DType dtype, int lanes) {
  std::vector<Scalar> numbers(lanes);
  for (int i = 0; i < lanes; ++i) numbers[i] = i;
  return constants(numbers, dtype);
}

Reg first_lanes(const Reg& count, int lanes) {
  if (lanes == 1) return count > 0;
  return lane_numbers(DType::Int32, lanes) < cast(smaller(larger(count, 0), lanes), DType::Int32);
}

// Shuffles are cheapest when they stay inside 16-byte blocks, or move whole blocks. So this
// transposes inside each block, and then transposes the blocks.
Regs transposed(Regs rows) {
  const auto size = static_cast<int>(rows.size());
  PROA_INVARIANT(std::has_single_bit(rows.size()) && rows[0].lanes() % size == 0,
                 "cannot transpose {} rows of {} lanes", size, rows[0].lanes());
  const int64_t element_bytes = size_of(rows[0].dtype()) * rows[0].lanes() / size;
  const int block = std::clamp(static_cast<int>(16 / element_bytes), 1, size);
  Regs next(size);
  for (int round = 1; round < block; round *= 2, rows = next) {
    for (int row = 0; row < size; ++row) {
      const int source = row / block * block + row % block / 2;
      next[row] = shuffled(rows[source], rows[source + block / 2], size, [&](int i) {
        return i % 2 * size + i / block * block + row % 2 * (block / 2) + i % block / 2;
      });
    }
  }
  for (int round = block; round < size; round *= 2, rows = next) {
    for (int row = 0; row < size; ++row) {
      const int source = row % (size / 2) / block * 2 * block + row % block;
      next[row] = shuffled(rows[source], rows[source + block], size, [&](int i) {
        return (i / block * 2 + row / (size / 2)) * block + i % block;
      });
    }
  }
  return rows;
}

Reg by_whole_vectors(const Regs& operands, const std::function<Reg(const Regs&)>& function) {
  const int lanes = operands[0].lanes();
  const auto whole = static_cast<int>(target().vector_bytes / size_of(operands[0].dtype()));
  if (lanes == whole) return function(operands);
  const auto piece = [&](int first, int count) {
    Regs pieces;
    for (const Reg& x : operands) pieces.push_back(lane_range(x, {}, first, count, lanes));
    return by_whole_vectors(pieces, function);
  };
  if (lanes < whole) return lane_range(piece(0, whole), {}, 0, lanes, lanes);
  const auto half = static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes)) / 2);
  const Reg low = piece(0, half);
  return lane_range(low, piece(half, half), 0, lanes, lanes);
}

void loop(const Reg& begin, const Reg& end, const Reg& step,
          const std::function<void(const Reg&)>& body) {
  loop(begin, end, step, {}, [&](const Reg& i, Regs& /*carried*/) { body(i); });
}

void when(const Reg& condition, const std::function<void()>& body) {
  const auto nothing = [] { return Regs(); };
  branch(
      condition,
      [&] {
        body();
        return nothing();
      },
      nothing);
}

}  // namespace proa::cpu
