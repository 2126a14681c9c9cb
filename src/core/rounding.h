// Whole numbers of units.
#pragma once

#include <cstdint>

namespace proa {

/// `divisor` is positive. It rounds towards infinity, whatever the sign of `x`.
constexpr int64_t divide_up(int64_t x, int64_t divisor) { return x / divisor + (x % divisor > 0); }
constexpr int64_t round_up(int64_t x, int64_t unit) { return divide_up(x, unit) * unit; }

}  // namespace proa
