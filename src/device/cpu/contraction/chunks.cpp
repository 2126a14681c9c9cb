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

int64_t chunk_count(int64_t results, int64_t depth, bool has_weight, bool sums_rows) {
  constexpr int64_t kMostChunks = 64;
  // Short chunks are worth having while all their results stay in cache; long ones, while those
  // take little memory.
  constexpr int64_t kShortDepth = 256, kCachedResults = 1 << 16;
  constexpr int64_t kLongDepth = 4096, kMostResults = 1 << 22;
  int64_t count = std::min(depth / kLongDepth, kMostResults / results);
  // A weight's panels are tasks enough.
  if (!has_weight) count = std::max(count, std::min(depth / kShortDepth, kCachedResults / results));
  // A weight's gradient sums over the rows of both operands, and each core made only some of those.
  constexpr int64_t kLocalDepth = 512, kLocalResults = 1 << 19;
  if (sums_rows) count = std::max(count, std::min(depth / kLocalDepth, kLocalResults / results));
  return std::bit_floor<uint64_t>(std::clamp<int64_t>(count, 1, kMostChunks));
}

void generate_add(DType dtype) {
  const Pointer partial = pointer_argument(0, dtype), result = pointer_argument(1, dtype);
  const Reg size = integer_argument(0), count = integer_argument(1), stride = integer_argument(2);
  const int lanes = contraction_lanes(dtype);
  each_vector(size, lanes, [&](const Reg& at, const Reg& mask) {
    // Scratch has room for a whole vector after the last element.
    const Pointer first = partial + at;
    const Reg total = loop(1, count, 1, {load(first, lanes)}, [&](const Reg& chunk, Regs& sum) {
      sum[0] = sum[0] + load(first + chunk * stride, lanes);
    })[0];
    store(result + at, total, mask);
  });
}

}  // namespace

Chunks::Chunks(DType dtype, int64_t rows, int64_t columns, int64_t depth, const Site* site,
               bool always_apart, bool sums_rows)
    : dtype_(dtype),
      rows_(rows),
      columns_(columns),
      count_(chunk_count(rows * columns, depth, site && site->weight(), sums_rows)),
      // The extra line also keeps the chunks out of each other's cache sets.
      stride_(round_up(rows * columns * size_of(dtype), kCacheLine) + kCacheLine),
      are_apart_(count_ > 1 || always_apart) {
  // Other sizes may have chunks, unless the sums are a weight's, and short.
  const bool may_be_apart = site && site->sizes_vary() &&
                            chunk_count(1, site->weight() ? depth : INT64_MAX, true, false) > 1;
  if (!are_apart_ && !may_be_apart) return;
  const auto fetch = [&] {
    return code_for(format("add chunks {}", dtype), [&] { generate_add(dtype); });
  };
  add_ = site ? site->kept({}, fetch) : fetch();
  if (site) pass_.emplace(*site, dtype);
}

void Chunks::add(const std::byte* partial, std::byte* result, const EpilogueTable* epilogue,
                 const RowStart& row_start) const {
  const int64_t size = size_of(dtype_), results = rows_ * columns_;
  const int64_t tasks = task_count(4.0 * count_ * stride_ / kCacheLine);
  parallel_for(tasks, [&](int64_t task) {
    const Interval part = share(results, tasks, task, kCacheLine / size);
    for (int64_t at = part.begin, count; at < part.end; at += count) {
      const int64_t column = at % columns_;
      count = row_start ? std::min(part.end - at, columns_ - column) : part.end - at;
      std::byte* const to = result + (row_start ? row_start(at / columns_) + column : at) * size;
      run_code(add_, {partial + at * size, to}, {count, count_, stride_ / size});
      if (epilogue && row_start) pass_->run(*epilogue, to, column, 1, count, 0);
    }
  });
}

}  // namespace proa::cpu
