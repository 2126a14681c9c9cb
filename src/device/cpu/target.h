// The instruction set that kernels are made for.
#pragma once

#include <cstdint>
#include <string>

namespace proa::cpu {

struct Target {
  /// "avx512", "avx2", "sse2" or "neon".
  std::string name;
  int vector_bytes;
  int vector_registers;
  bool has_fma;
  /// Whether masked loads and stores cost about as much as plain ones.
  bool has_masks;
  /// Whether it multiplies pairs of bfloat16, as AVX512-BF16 does.
  bool has_bfloat16;
  int64_t l1_bytes, l2_bytes, l3_bytes;
};

/// The host's best, or a lesser one that PROA_CPU_TARGET names. It is fixed at the first call.
const Target& target();

}  // namespace proa::cpu
