// Settings from environment variables. docs/configuration.md lists them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace proa {

/// Empty if the variable is not set.
std::string text_setting(const char* name);
/// Raises a ValueError unless the variable is unset, empty, or an integer from `least` to `most`.
std::optional<int64_t> integer_setting(const char* name, int64_t least, int64_t most);
/// A variable that counts mebibytes, in bytes.
int64_t bytes_setting(const char* name, int64_t default_bytes);

}  // namespace proa
