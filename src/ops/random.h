// Counter-based random numbers: each element is a hash of the seed and of its own position, so it
// fuses into its consumer, and depends neither on layout nor on threads.
#pragma once

#include "ops/argument.h"

namespace proa::ops {

/// One seed always gives the same numbers. An op that draws twice takes a `stream` for each draw.
Seed substream(const Seed& seed, int64_t stream);

/// The numbers of the integer `own` alone, if `fixed` holds; otherwise those of `seed`.
Seed own_seed_if(const Value& fixed, const Operand& own, const Seed& seed);

/// The extern that makes a permutation of each row of uniform draws. Sorting them does as well.
inline constexpr std::string_view kShuffle = "shuffle";

/// Uniform uint32 values. The cheapest coin is `random_bits(seed, shape) < threshold`.
Value random_bits(const Seed& seed, const Shape& shape);
/// Uniform uint64 values under a uint64 `bound`.
Value random_below(const Seed& seed, const Shape& shape, const Value& bound);
/// Uniform in [0, 1), in float32 or float64.
Value random_uniform(const Seed& seed, const Shape& shape, DType dtype = DType::Float32);
/// What a float32 `random_uniform` has at these int64 positions, counted in row-major order.
Value random_uniform_at(const Seed& seed, const Value& position);
/// Standard normal, in float32 or float64.
Value random_normal(const Seed& seed, const Shape& shape, DType dtype = DType::Float32);

}  // namespace proa::ops
