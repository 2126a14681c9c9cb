#include "core/text.h"

#include <array>
#include <charconv>

namespace proa {

template <std::floating_point T>
std::string to_text(T number) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr};
}
template std::string to_text(float);
template std::string to_text(double);

std::string fill_pattern(std::string_view pattern, std::initializer_list<std::string> values) {
  std::string text;
  for (const std::string& value : values) {
    const size_t hole = pattern.find("{}");
    if (hole == std::string_view::npos) break;
    text.append(pattern.substr(0, hole)).append(value);
    pattern.remove_prefix(hole + 2);
  }
  return text.append(pattern);
}

}  // namespace proa
