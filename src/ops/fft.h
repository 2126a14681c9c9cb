// What other families use of the Fourier transforms. `normalization` is the `norm` of `fft.fft`.
#pragma once

#include "graph/prim.h"

namespace proa::ops {

Value fft_c2c(const Value& x, const Ints& axes, const std::string& normalization, bool forward);
Value fft_r2c(const Value& x, const Ints& axes, const std::string& normalization, bool forward,
              bool onesided);
Value fft_c2r(const Value& x, const Ints& axes, const std::string& normalization, bool forward,
              const Dim& last_size);

}  // namespace proa::ops
