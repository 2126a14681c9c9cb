#include "python/declaration.h"

#include <algorithm>

namespace proa::python {
namespace {

/// Splits at each `separator` that is outside brackets and quotes, and trims spaces.
std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  int depth = 0;
  bool quoted = false;
  for (const char letter : text) {
    quoted ^= letter == '\'';
    if (!quoted) depth += (letter == '[' || letter == '(') - (letter == ']' || letter == ')');
    if (letter == separator && depth == 0 && !quoted) {
      parts.emplace_back();
    } else if (letter != ' ' || quoted) {
      parts.back() += letter;
    }
  }
  return parts;
}

nb::object literal(const std::string& text) {
  if (text == "None") return nb::none();
  const nb::dict scope;
  return owned(PyRun_String(text.c_str(), Py_eval_input, scope.ptr(), scope.ptr()));
}

Parameter parse_parameter(const std::string& text) {
  constexpr std::array<std::string_view, 5> kRoles{"name", "out", "device", "requires_grad",
                                                   "pin_memory"};
  const std::vector<std::string> sides = split(text, '=');
  Parameter parameter;
  for (std::string& keyword : split(sides[0], '|')) {
    if (keyword.ends_with("...")) {
      parameter.variadic = true;
      keyword.resize(keyword.size() - 3);
    }
    if (keyword.ends_with("[]")) {
      parameter.needs_list = true;
      keyword.resize(keyword.size() - 2);
    }
    if (const auto* role = std::ranges::find(kRoles, keyword);
        role != kRoles.end() && parameter.keywords.empty()) {
      parameter.role = static_cast<Parameter::Role>(role - kRoles.begin() + 1);
    }
    parameter.keywords.push_back(owned(PyUnicode_InternFromString(keyword.c_str())));
  }
  if (sides.size() > 1) parameter.fallback = literal(sides[1]);
  return parameter;
}

}  // namespace

std::vector<Parameter> parse_parameters(const ops::Op& op, bool twin) {
  const size_t open = op.declaration.find('(') + 1;
  std::vector<ops::ParameterType> types;
  std::ranges::copy_if(op.parameters, std::back_inserter(types),
                       [](const auto& type) { return type.kind != ops::ParameterKind::Seed; });
  std::vector<Parameter> parameters;
  size_t typed = 0;
  bool keyword_only = false;
  for (const std::string& text :
       split(op.declaration.substr(open, op.declaration.rfind(')') - open), ',')) {
    keyword_only |= text == "*";
    if (text.empty() || text == "*") continue;
    Parameter parameter = parse_parameter(text);
    parameter.keyword_only = keyword_only;
    if (parameter.role == Parameter::Role::Op && typed++ < types.size()) {
      parameter.type = types[typed - 1];
    }
    if (twin && parameter.role == Parameter::Role::Out) continue;
    parameters.push_back(std::move(parameter));
  }
  PROA_INVARIANT(typed == types.size(), "{} does not match its function", op.declaration);
  if (twin) parameters[0].type = {ops::ParameterKind::Tensor};
  return parameters;
}

}  // namespace proa::python
