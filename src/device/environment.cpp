#include "device/environment.h"

#include <charconv>
#include <cstdlib>

#include "core/error.h"

namespace proa {

std::string text_setting(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr ? text : "";
}

std::optional<int64_t> integer_setting(const char* name, int64_t least, int64_t most) {
  const std::string text = text_setting(name);
  if (text.empty()) return std::nullopt;
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || *end != '\0' || value < least || value > most) {
    fail(ErrorKind::Value, "{} must be an integer from {} to {}, got '{}'", name, least, most,
         text);
  }
  return value;
}

int64_t bytes_setting(const char* name, int64_t default_bytes) {
  const std::optional<int64_t> mebibytes = integer_setting(name, 0, int64_t{1} << 30);
  return mebibytes ? *mebibytes << 20 : default_bytes;
}

}  // namespace proa
