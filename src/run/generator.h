// The process's source of random numbers.
#pragma once

#include <atomic>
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

/// The state for one call, from any thread.
inline GeneratorState draw_seed() {
  GeneratorState& state = generator_state();
  return {state.key, std::atomic_ref(state.calls).fetch_add(1, std::memory_order_relaxed)};
}

}  // namespace proa
