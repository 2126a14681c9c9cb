#include "ops/signature.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>

namespace proa::ops {
namespace {

template <class Number>
std::optional<Number> number_in(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

bool strip_suffix(std::string_view& text, std::string_view suffix) {
  const bool found = text.ends_with(suffix);
  if (found) text.remove_suffix(suffix.size());
  return found;
}

Parameter parse_parameter(std::string_view text) {
  constexpr std::array<std::string_view, 5> kRoles{"name", "out", "device", "requires_grad",
                                                   "pin_memory"};
  const std::vector<std::string_view> sides = words_of(text, '=');
  Parameter parameter{.keywords = words_of(sides[0], '|')};
  for (std::string_view& keyword : parameter.keywords) {
    parameter.variadic |= strip_suffix(keyword, "...");
    parameter.needs_list |= strip_suffix(keyword, "[]");
  }
  if (const auto* role = std::ranges::find(kRoles, parameter.name()); role != kRoles.end()) {
    parameter.role = static_cast<Parameter::Role>(role - kRoles.begin() + 1);
  }
  if (sides.size() > 1) parameter.fallback = parse_literal(sides[1]);
  return parameter;
}

}  // namespace

std::string_view name_of(const Op& op) {
  const std::string_view path = op.declaration.substr(0, op.declaration.find_first_of(" ("));
  return path.substr(path.rfind('.') + 1);
}

std::vector<std::string_view> paths_of(const Op& op) {
  return words_of(op.declaration.substr(0, op.declaration.find('(')), ' ');
}

std::span<const Op* const> ops_at(std::string_view path) {
  // Never destroyed, since other threads may still be at work when the process exits.
  static const auto& by_path = *[] {
    auto* index = new std::unordered_map<std::string_view, std::vector<const Op*>>;
    for (const Op& op : op_table()) {
      for (const std::string_view declared : paths_of(op)) (*index)[declared].push_back(&op);
    }
    return index;
  }();
  const auto found = by_path.find(path);
  if (found == by_path.end()) return {};
  return found->second;
}

const Op& find_op(std::string_view path) {
  const std::span<const Op* const> found = ops_at(path);
  if (found.empty()) fail(ErrorKind::NotImplemented, "there is no op named {}", path);
  return *found[0];
}

std::vector<Parameter> parameters_of(const Op& op) {
  const size_t open = op.declaration.find('(') + 1;
  std::vector<int> positions;
  for (int position = 0; position < std::ssize(op.parameters); ++position) {
    if (op.parameters[position].kind != ParameterKind::Seed) positions.push_back(position);
  }
  std::vector<Parameter> parameters;
  size_t typed = 0;
  bool keyword_only = false;
  for (const std::string_view text :
       words_of(op.declaration.substr(open, op.declaration.rfind(')') - open), ',')) {
    keyword_only |= text == "*";
    if (text == "*") continue;
    Parameter& parameter = parameters.emplace_back(parse_parameter(text));
    parameter.keyword_only = keyword_only;
    if (parameter.role == Parameter::Role::Op && typed++ < positions.size()) {
      parameter.position = positions[typed - 1];
      parameter.type = op.parameters[parameter.position];
    }
  }
  PROA_INVARIANT(typed == positions.size(), "{} does not match its function", op.declaration);
  return parameters;
}

std::vector<std::string_view> words_of(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  int depth = 0;
  bool quoted = false;
  for (size_t start = 0, end = 0; end <= text.size(); ++end) {
    const char letter = end < text.size() ? text[end] : separator;
    quoted ^= letter == '\'';
    if (!quoted) depth += (letter == '[') - (letter == ']');
    if (letter != separator || depth != 0 || quoted) continue;
    const std::string_view part = text.substr(start, end - start);
    if (const size_t first = part.find_first_not_of(" \n"); first != std::string_view::npos) {
      parts.push_back(part.substr(first, part.find_last_not_of(" \n") + 1 - first));
    }
    start = end + 1;
  }
  return parts;
}

Attribute parse_literal(std::string_view text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return {Scalar(text == "True")};
  const std::string_view inside = text.substr(1, text.size() - 2);
  if (text.starts_with('\'')) return {std::string(inside)};
  if (text.starts_with('[')) {
    Attribute::List items;
    for (const std::string_view item : words_of(inside, ',')) items.push_back(parse_literal(item));
    return {items};
  }
  if (const auto integer = number_in<int64_t>(text)) return {Scalar(*integer)};
  const std::optional<double> real = number_in<double>(text);
  PROA_INVARIANT(real, "the default {} is no literal", text);
  return {Scalar(*real)};
}

std::string_view description(ParameterKind kind) {
  using Kind = ParameterKind;
  switch (kind) {
    case Kind::Tensor: return "a tensor";
    case Kind::Tensors: return "a list of tensors";
    case Kind::Operand: return "a tensor or a number";
    case Kind::Size:
    case Kind::Int: return "an integer";
    case Kind::Sizes:
    case Kind::Ints: return "a list of integers";
    case Kind::Bool: return "a bool";
    case Kind::Float: return "a real number";
    case Kind::Scalar: return "a number";
    case Kind::String: return "a string";
    case Kind::DType: return "a dtype";
    case Kind::Seed:
    case Kind::Index:
    case Kind::Attribute: break;
  }
  return "None, a number, a string or a list of those";
}

}  // namespace proa::ops
