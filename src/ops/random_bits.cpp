// The generator behind every random op.
#include <numbers>

#include "graph/prim.h"
#include "ops/random.h"

namespace proa::ops {
namespace {

constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

/// SplitMix64's bijection. It runs once a call, to turn a seed into a key.
Value mix64(Value x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/// A 32-bit bijection with full avalanche. Every vector unit has its multiplies.
Value mix32(Value x) {
  x = (x ^ (x >> 16)) * 0x21f0aaad;
  x = (x ^ (x >> 15)) * 0x735a2d97;
  return x ^ (x >> 15);
}

Value low_word(const Value& x) { return prim::cast(x, DType::UInt32); }
Value high_word(const Value& x) { return low_word(x >> 32); }

Value bits_at(const Seed& seed, const Value& position) {
  const Value key = mix64(mix64(seed.key + kGoldenRatio) + seed.call * kGoldenRatio);
  // Half of the key enters between the rounds, so that no stream is a shifted copy of another.
  const Value first = mix32(low_word(position) + low_word(key));
  return mix32(first ^ (high_word(position) + high_word(key)));
}

/// The first `count` of the bits, in these units. Signed integers convert in one instruction.
Value fraction(const Value& bits, int count, double unit, DType dtype) {
  return prim::cast(prim::cast(bits >> (32 - count), DType::Int32), dtype) * unit;
}

}  // namespace

Seed substream(const Seed& seed, int64_t stream) {
  return {mix64(seed.key + kGoldenRatio * static_cast<uint64_t>(stream + 2)), seed.call};
}

Value random_bits(const Seed& seed, const Shape& shape) {
  return bits_at(seed, prim::reshape(prim::iota(product(shape)), shape));
}

Value random_below(const Seed& seed, const Shape& shape, const Value& bound) {
  // The upper half of 64 random bits times the bound. Unlike a remainder, it vectorises.
  constexpr uint64_t kLowWord = 0xffffffff;
  const Value high = prim::cast(random_bits(seed, shape), DType::UInt64);
  const Value low = prim::cast(random_bits(substream(seed, 0), shape), DType::UInt64);
  const Value middle = high * (bound & kLowWord) + ((low * (bound & kLowWord)) >> 32);
  const Value carried = low * (bound >> 32) + (middle & kLowWord);
  return high * (bound >> 32) + (middle >> 32) + (carried >> 32);
}

Value random_uniform(const Seed& seed, const Shape& shape, DType dtype) {
  const Value bits = random_bits(seed, shape);
  if (dtype == DType::Float32) return fraction(bits, 24, 0x1p-24, dtype);
  return fraction(bits, 26, 0x1p-26, dtype) +
         fraction(random_bits(substream(seed, 0), shape), 27, 0x1p-53, dtype);
}

Value random_uniform_at(const Seed& seed, const Value& position) {
  return fraction(bits_at(seed, position), 24, 0x1p-24, DType::Float32);
}

Value random_normal(const Seed& seed, const Shape& shape, DType dtype) {
  const Value u = random_uniform(substream(seed, 1), shape, dtype);
  const Value turn = random_uniform(substream(seed, 2), shape, dtype);
  return prim::sqrt(prim::log(1 - u) * -2) * prim::cos(turn * (2 * std::numbers::pi));
}

}  // namespace proa::ops
