// The one exception type, and the difference between a user's mistake and ours.
#pragma once

#include <cstdint>
#include <stdexcept>

#include "core/text.h"

namespace proa {

/// Which Python exception an error becomes. Internal is a broken invariant: a fault in proa.
enum class ErrorKind : uint8_t {
  Value,
  Type,
  Index,
  Runtime,
  Assertion,
  ZeroDivision,
  NotImplemented,
  Memory,
  System,
  Internal,
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

[[noreturn]] void raise_error(ErrorKind kind, const std::string& message);
[[noreturn]] void raise_internal(const char* file, int line, const std::string& message);

/// Raises a user's error. Inside an op, the caller puts the op's name in front.
template <class... Values>
[[noreturn]] void fail(ErrorKind kind, std::string_view pattern, const Values&... values) {
  raise_error(kind, format(pattern, values...));
}

}  // namespace proa

/// Reports a state that no input should be able to reach.
#define PROA_UNREACHABLE(...) \
  ::proa::raise_internal(__FILE_NAME__, __LINE__, ::proa::format(__VA_ARGS__))

/// Checks an invariant, in every build.
#define PROA_INVARIANT(condition, ...) ((condition) ? void() : PROA_UNREACHABLE(__VA_ARGS__))
