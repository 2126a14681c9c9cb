// Calls generated code with its arguments written out in place.
#pragma once

#include <cstddef>

#include "device/cpu/jit.h"

namespace proa::cpu {

template <size_t kPointers, size_t kIntegers>
void run_code(const Code& code, const void* const (&pointers)[kPointers],
              const int64_t (&integers)[kIntegers]) {
  code.entry(reinterpret_cast<std::byte* const*>(const_cast<void* const*>(pointers)), integers);
}

}  // namespace proa::cpu
