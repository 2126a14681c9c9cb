// Polynomials that stand in for smooth functions. They are fitted as a kernel is generated, to the
// C library's long double functions, so the source holds no table of coefficients.
#pragma once

#include "device/cpu/builder.h"

namespace proa::cpu {

using RealFunction = std::function<long double(long double)>;

/// function(x) for x from `low` to `high`, by the shortest polynomial that errs by about
/// `tolerance` or less. The function is never asked for its value at the ends or the middle.
Reg polynomial(const Reg& x, const RealFunction& function, double low, double high,
               double tolerance);

/// Whether the target can look up a lane of a constant vector for each lane of `x`.
bool has_tables(const Reg& x);

/// An odd function with a slope of about 1 at zero, and a constant value from `flat` on, by a short
/// polynomial on each of a vector's worth of intervals. Their widths double `octaves` - 1 times.
Reg odd_by_tables(const Reg& x, const RealFunction& function, double flat, int octaves);

}  // namespace proa::cpu
