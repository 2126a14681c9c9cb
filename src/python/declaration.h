// An op's Python signature: its declared parameters, with the objects that a call needs.
#pragma once

#include "ops/signature.h"
#include "python/objects.h"

namespace proa::python {

struct Parameter : ops::Parameter {
  /// The keywords.
  std::vector<nb::object> interned;
  /// Null if it is required.
  nb::object fallback_object;
};

/// A twin has no `out`.
std::vector<Parameter> parse_parameters(const ops::Op& op, bool twin);

}  // namespace proa::python
