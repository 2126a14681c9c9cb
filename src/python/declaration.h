// An op's Python signature, read from its declaration (see ops/op.h).
#pragma once

#include "ops/op.h"
#include "python/objects.h"

namespace proa::python {

struct Parameter {
  /// Whom it is for: the op, or else the bindings, which handle these for every op.
  enum class Role : uint8_t { Op, Name, Out, Device, RequiresGrad, PinMemory };

  /// Interned strings: its name, then the other keywords for it.
  std::vector<nb::object> keywords;
  /// Null if it is required.
  nb::object fallback;
  Role role = Role::Op;
  ops::ParameterType type{};
  bool variadic = false;
  bool needs_list = false;
  bool keyword_only = false;

  std::string name() const { return text_of(keywords[0]); }
};

/// The declared parameters. A twin has no `out`.
std::vector<Parameter> parse_parameters(const ops::Op& op, bool twin);

}  // namespace proa::python
