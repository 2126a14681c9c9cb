// Chooses the chunks of a long sum, and adds them up.
#include "device/cpu/contraction/chunks.h"

#include <bit>

#include "core/text.h"
#include "device/cpu/contraction/indices.h"
#include "device/cpu/contraction/tasks.h"
#include "device/cpu/contraction/vectors.h"
#include "device/cpu/threads.h"

namespace proa::cpu {
namespace {

int64_t chunk_count(int64_t results, int64_t depth) {
  constexpr int64_t kMostChunks = 64;
  // Short chunks are worth having while all their results stay in cache; long ones, while those
  // take little memory.
  constexpr int64_t kShortDepth = 512, kCachedResults = 1 << 16;
  constexpr int64_t kLongDepth = 4096, kMostResults = 1 << 22;
  const int64_t count = std::max(std::min(depth / kShortDepth, kCachedResults / results),
                                 std::min(depth / kLongDepth, kMostResults / results));
  return std::bit_floor<uint64_t>(std::clamp<int64_t>(count, 1, kMostChunks));
}

void generate_add(DType dtype) {
  const Pointer partial = pointer_argument(0, dtype), bias = pointer_argument(1, dtype);
  const Pointer result = pointer_argument(2, dtype);
  const Reg size = integer_argument(0), count = integer_argument(1), stride = integer_argument(2);
  const Reg has_bias = address_of(bias) != 0;
  const int lanes = contraction_lanes(dtype);
  each_vector(size, lanes, [&](const Reg& at, const Reg& mask) {
    // Scratch has room for a whole vector after the last element.
    const Pointer first = partial + at;
    const Reg total = loop(1, count, 1, {load(first, lanes)}, [&](const Reg& chunk, Regs& sum) {
      sum[0] = sum[0] + load(first + chunk * stride, lanes);
    })[0];
    const auto biased = [&] { return Regs{total + load(bias + at, lanes, mask)}; };
    store(result + at, branch(has_bias, biased, [&] { return Regs{total}; })[0], mask);
  });
}

}  // namespace

Chunks::Chunks(DType dtype, int64_t rows, int64_t columns, int64_t depth)
    : dtype_(dtype),
      rows_(rows),
      columns_(columns),
      count_(chunk_count(rows * columns, depth)),
      // The extra line also keeps the chunks out of each other's cache sets.
      stride_(round_up(rows * columns * size_of(dtype), kCacheLine) + kCacheLine),
      // It is fetched even for one chunk, so that a larger batch compiles nothing.
      add_(code_for(format("add chunks {}", dtype), [&] { generate_add(dtype); })) {}

void Chunks::add(const std::byte* partial, const std::byte* bias, std::byte* result) const {
  const int64_t size = size_of(dtype_), results = rows_ * columns_;
  const int64_t tasks = task_count(4.0 * count_ * stride_ / kCacheLine);
  parallel_for(tasks, [&](int64_t task) {
    const Interval part = share(results, tasks, task, kCacheLine / size);
    for (int64_t at = part.begin, count; at < part.end; at += count) {
      const int64_t column = at % columns_;
      count = bias ? std::min(part.end - at, columns_ - column) : part.end - at;
      run_code(add_,
               {partial + at * size, bias ? bias + column * size : nullptr, result + at * size},
               {count, count_, stride_ / size});
    }
  });
}

}  // namespace proa::cpu
