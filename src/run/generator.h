// The process's source of random numbers.
#pragma once

#include <cstdint>
#include <random>

namespace proa {

/// Random ops are pure functions of these two.
struct GeneratorState {
  uint64_t key;
  uint64_t calls = 0;
};

inline GeneratorState& generator_state() {
  static GeneratorState state{std::random_device()()};
  return state;
}

}  // namespace proa
