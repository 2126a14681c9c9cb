#include "core/error.h"

namespace proa {

void raise_error(ErrorKind kind, const std::string& message) { throw Error(kind, message); }

void raise_internal(const char* file, int line, const std::string& message) {
  fail(ErrorKind::Internal, "internal error at {}:{}, please report it: {}", file, line, message);
}

}  // namespace proa
