// What other families use of padding.
#pragma once

#include "graph/prim.h"

namespace proa::ops {

/// `nn.functional.pad`.
Value pad(const Value& x, const Dims& amounts, const std::string& mode_name, Scalar value,
          const std::optional<std::string>& data_format, bool pad_from_left_axis);

}  // namespace proa::ops
