// From a generator to an object file, and from an object file to code that can be called.
#pragma once

#include <string_view>

#include "device/cpu/jit.h"

namespace proa::cpu {

/// The processor that the code is scheduled for, by LLVM's name for it.
std::string host_processor();

/// Compiles the function that `generate` writes. Unless `dump_path` is empty, its IR and assembly
/// are written there too, with the suffixes .ll and .s.
std::string compile_object(const std::function<void()>& generate, const std::string& dump_path);

/// The object's function, and the bytes of memory that it takes.
std::pair<Code, int64_t> load_object(std::string_view object);

}  // namespace proa::cpu
