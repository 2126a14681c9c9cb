// The TruePositions call.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "device/cpu/calls.h"
#include "device/cpu/threads.h"

namespace proa::cpu {
namespace {

constexpr int64_t kTaskElements = 65536;

/// Eight elements of a mask, as a word with 1 in each byte that is not zero.
uint64_t truths_at(const uint8_t* mask) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  uint64_t word = 0;
  std::memcpy(&word, mask, sizeof word);
  return (((word & 0x7f * kOnes) + 0x7f * kOnes) | word) >> 7 & kOnes;
}

int64_t count_true(const uint8_t* mask, int64_t begin, int64_t end) {
  uint64_t count = 0;
  // The product's top byte is the sum of all eight.
  for (; begin + 8 <= end; begin += 8) count += truths_at(mask + begin) * 0x0101010101010101 >> 56;
  for (; begin < end; ++begin) count += mask[begin] != 0;
  return static_cast<int64_t>(count);
}

/// Every position is written, and only a true one is kept, so that no branch depends on one
/// element.
void list_true(const uint8_t* mask, int64_t begin, int64_t end, int64_t* next,
               const int64_t* last) {
  for (; begin + 8 <= end && last - next >= 8; begin += 8) {
    uint64_t truths = truths_at(mask + begin);
    if (truths == 0) continue;
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i, truths >>= 8) {
      *next = begin + i;
      next += truths & 1;
    }
  }
  for (; begin < end && next < last; ++begin) {
    *next = begin;
    next += mask[begin] != 0;
  }
}

class PositionsLaunch final : public Launch {
 public:
  PositionsLaunch(const BoundView& mask, const BoundView& positions)
      : mask_(mask), positions_(positions) {}

  void run(std::byte* const* buffers) const override {
    const auto* mask = mask_.data<uint8_t>(buffers);
    auto* positions = positions_.data<int64_t>(buffers);
    const int64_t length = mask_.shape[0];
    const int64_t size = positions_.shape[0];
    const int64_t parts = std::min<int64_t>(length / kTaskElements, 4 * thread_count());
    if (parts < 2 || thread_count() == 1)
      return list_true(mask, 0, length, positions, positions + size);
    const auto start = [&](int64_t part) { return length * part / parts; };
    std::vector<int64_t> before(parts + 1);
    parallel_for(parts,
                 [&](int64_t i) { before[i + 1] = count_true(mask, start(i), start(i + 1)); });
    std::partial_sum(before.begin(), before.end(), before.begin());
    parallel_for(parts, [&](int64_t i) {
      list_true(mask, start(i), start(i + 1), positions + std::min(before[i], size),
                positions + std::min(before[i + 1], size));
    });
  }

  int64_t work() const override { return mask_.shape[0]; }

 private:
  BoundView mask_, positions_;
};

}  // namespace

std::unique_ptr<Launch> bind(const TruePositions& /*positions*/, Operands operands,
                             const BoundView& result) {
  return std::make_unique<PositionsLaunch>(operands[0], result);
}

}  // namespace proa::cpu
