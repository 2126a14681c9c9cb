// Source to machine code, through NVRTC.
#pragma once

#include <string>

namespace proa_cuda {

struct Compiled {
  std::string cubin;
  /// Warnings, among them those of spilled registers.
  std::string log;
};

/// `target` is such as "sm_90".
Compiled compile(const std::string& target, const char* source);

/// NVRTC's version, and the options that bear on the code.
std::string describe_compiler();

}  // namespace proa_cuda
