#include "python/declaration.h"

#include "python/data.h"

namespace proa::python {
namespace {

nb::object object_of(const ops::Attribute& value) {
  if (const auto* number = std::get_if<Scalar>(&value.content))
    return owned(number_object(*number));
  if (const auto* word = std::get_if<std::string>(&value.content)) return nb::str(word->c_str());
  const auto* items = std::get_if<ops::Attribute::List>(&value.content);
  if (!items) return nb::none();
  nb::list list;
  for (const ops::Attribute& item : *items) list.append(object_of(item));
  return list;
}

}  // namespace

std::vector<Parameter> parse_parameters(const ops::Op& op, bool twin) {
  std::vector<Parameter> parameters;
  for (ops::Parameter& declared : parameters_of(op)) {
    if (twin && declared.role == Parameter::Role::Out) continue;
    Parameter& parameter = parameters.emplace_back(Parameter{std::move(declared)});
    for (const std::string_view keyword : parameter.keywords) {
      parameter.interned.push_back(owned(PyUnicode_InternFromString(std::string(keyword).c_str())));
    }
    if (parameter.fallback) parameter.fallback_object = object_of(*parameter.fallback);
  }
  if (twin) parameters[0].type = {ops::ParameterKind::Tensor};
  return parameters;
}

}  // namespace proa::python
