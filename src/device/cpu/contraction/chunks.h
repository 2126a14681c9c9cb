// Cuts long sums into chunks that are summed apart, and then added together.
//
// That gives few results enough tasks, and keeps the rounding error of a very long sum small. The
// number of chunks affects the rounding, so it follows from the sizes alone.
#pragma once

#include <functional>
#include <optional>

#include "device/cpu/contraction/epilogue.h"
#include "device/cpu/scratch.h"

namespace proa::cpu {

class Chunks {
 public:
  /// For `rows` by `columns` results, each a sum of `depth` terms. The site is for its epilogue.
  /// A product `sums_rows` if its first operand is transposed.
  Chunks(DType dtype, int64_t rows, int64_t columns, int64_t depth, const Site* site = nullptr,
         bool always_apart = false, bool sums_rows = false);

  using RowStart = std::function<int64_t(int64_t)>;

  int64_t count() const { return count_; }
  /// Whether sums are first written elsewhere, packed, and not straight to the result.
  bool are_apart() const { return are_apart_; }
  /// In bytes, from one chunk's results to the next one's.
  int64_t stride() const { return stride_; }

  /// `compute(results, epilogue)` writes each chunk's sums, with the epilogue that it is given, if
  /// any. `row_start(row)` is in elements of the result. It is null for a packed one with no
  /// epilogue.
  template <class Compute>
  void run(std::byte* result, const EpilogueTable* epilogue, const Compute& compute,
           const RowStart& row_start = nullptr) const {
    if (!are_apart_) return compute(result, epilogue);
    const Scratch partial(count_ * stride_);
    compute(partial.data(), nullptr);
    add(partial.data(), result, epilogue, row_start);
  }

 private:
  void add(const std::byte* partial, std::byte* result, const EpilogueTable* epilogue,
           const RowStart& row_start) const;

  DType dtype_;
  int64_t rows_, columns_, count_, stride_;
  bool are_apart_;
  Code add_;
  std::optional<EpiloguePass> pass_;
};

}  // namespace proa::cpu
