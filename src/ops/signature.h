// What an op's declaration says (see ops/op.h): its paths and its parameters.
#pragma once

#include "ops/op.h"

namespace proa::ops {

/// The name that an op's errors start with.
std::string_view name_of(const Op& op);
/// The paths under which an op is declared.
std::vector<std::string_view> paths_of(const Op& op);
/// The ops with this path, in the order in which a call tries them.
std::span<const Op* const> ops_at(std::string_view path);
/// The first op with this path. Raises if there is none.
const Op& find_op(std::string_view path);

struct Parameter {
  /// Whom it is for: the op, or else the caller, which handles these for every op.
  enum class Role : uint8_t { Op, Name, Out, Device, RequiresGrad, PinMemory };

  /// Its name, then the other keywords for it.
  std::vector<std::string_view> keywords;
  /// Its default; none if it is required.
  std::optional<Attribute> fallback;
  Role role = Role::Op;
  /// For the role Op: its type, and its place among the C++ parameters, which count Seeds too.
  ParameterType type{};
  int position = -1;
  bool variadic = false;
  bool needs_list = false;
  bool keyword_only = false;

  std::string_view name() const { return keywords[0]; }
};

/// The declared parameters, in order.
std::vector<Parameter> parameters_of(const Op& op);

/// The non-empty parts between the `separator`s that are outside brackets and quotes, trimmed.
std::vector<std::string_view> words_of(std::string_view text, char separator);
/// A default as a declaration writes it: None, True, 1.5, 'word' or [1, 2].
Attribute parse_literal(std::string_view text);

/// What a parameter of this kind takes, for errors: "a list of integers".
std::string_view description(ParameterKind kind);

}  // namespace proa::ops
