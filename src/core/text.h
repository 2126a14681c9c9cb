// Messages built from a pattern and values.
#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace proa {

inline std::string to_text(std::string_view text) { return std::string(text); }
inline std::string to_text(const char* text) { return text; }
inline std::string to_text(const std::string& text) { return text; }
template <std::integral T>
std::string to_text(T number) {
  if constexpr (std::same_as<T, bool>) return number ? "True" : "False";
  return std::to_string(number);
}
/// The shortest text that reads back as `number`.
template <std::floating_point T>
std::string to_text(T number);

/// A list as Python prints it: [2, 3].
template <class T>
std::string to_text(const std::vector<T>& items) {
  std::string text = "[";
  for (const T& item : items) text += (text.size() > 1 ? ", " : "") + to_text(item);
  return text + "]";
}

std::string fill_pattern(std::string_view pattern, std::initializer_list<std::string> values);

/// Replaces each {} in `pattern` with the next value, printed by its `to_text`.
template <class... Values>
std::string format(std::string_view pattern, const Values&... values) {
  return fill_pattern(pattern, {to_text(values)...});
}

}  // namespace proa
