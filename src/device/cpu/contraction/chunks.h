// Cuts long sums into chunks that are summed apart, and then added together.
//
// That gives few results enough tasks, and keeps the rounding error of a very long sum small. The
// number of chunks affects the rounding, so it follows from the sizes alone.
#pragma once

#include "core/dtype.h"
#include "device/cpu/contraction/run_code.h"
#include "device/cpu/scratch.h"

namespace proa::cpu {

class Chunks {
 public:
  /// For `rows` by `columns` packed results, each a sum of `depth` terms.
  Chunks(DType dtype, int64_t rows, int64_t columns, int64_t depth);

  int64_t count() const { return count_; }
  /// In bytes, from one chunk's results to the next one's.
  int64_t stride() const { return stride_; }

  /// `compute(results, bias)` writes each chunk's sums, with the bias that it is given, if any.
  template <class Compute>
  void run(std::byte* result, const std::byte* bias, const Compute& compute) const {
    if (count_ == 1) return compute(result, bias);
    const Scratch partial(count_ * stride_);
    compute(partial.data(), nullptr);
    add(partial.data(), bias, result);
  }

 private:
  void add(const std::byte* partial, const std::byte* bias, std::byte* result) const;

  DType dtype_;
  int64_t rows_, columns_, count_, stride_;
  Code add_;
};

}  // namespace proa::cpu
