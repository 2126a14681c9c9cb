#include "compiler.h"

#include <nvrtc.h>

#include <array>
#include <vector>

#include "library.h"

namespace proa_cuda {
namespace {

constexpr std::array kArithmetic = {"--fmad=false", "--ftz=false", "--prec-div=true",
                                    "--prec-sqrt=true"};

struct Nvrtc {
  Library library{"libnvrtc.so.13"};
  PROA_IMPORT(nvrtcVersion);
  PROA_IMPORT(nvrtcGetErrorString);
  PROA_IMPORT(nvrtcCreateProgram);
  PROA_IMPORT(nvrtcDestroyProgram);
  PROA_IMPORT(nvrtcCompileProgram);
  PROA_IMPORT(nvrtcGetProgramLogSize);
  PROA_IMPORT(nvrtcGetProgramLog);
  PROA_IMPORT(nvrtcGetCUBINSize);
  PROA_IMPORT(nvrtcGetCUBIN);

  /// NVRTC asks for this by name alone, and would not find it in a Python package.
  Library builtins{"libnvrtc-builtins.so." + version()};

  std::string version() const {
    int major = 0;
    int minor = 0;
    check(nvrtcVersion(&major, &minor));
    return std::to_string(major) + "." + std::to_string(minor);
  }
  void check(nvrtcResult result, const std::string& log = "") const {
    if (result != NVRTC_SUCCESS) throw Error(nvrtcGetErrorString(result) + ("\n" + log));
  }
};

}  // namespace

Compiled compile(const std::string& target, const char* source) {
  const auto& api = loaded<Nvrtc>();
  nvrtcProgram program = nullptr;
  api.check(api.nvrtcCreateProgram(&program, source, "kernel.cu", 0, nullptr, nullptr));
  const Owned<nvrtcProgram> owner(program,
                                  [&](nvrtcProgram dead) { api.nvrtcDestroyProgram(&dead); });

  // proa keeps its own cache, and NVRTC's would start the driver. Generated code may leave a name
  // unused, or ask whether an unsigned number is negative, so those warnings are off.
  const std::string architecture = "--gpu-architecture=" + target;
  std::vector<const char*> options = {architecture.c_str(), "--minimal", "--no-cache",
                                      "--diag-suppress=177,186,550",
                                      "--ptxas-options=--warn-on-spills"};
  options.insert(options.end(), kArithmetic.begin(), kArithmetic.end());
  const nvrtcResult result = api.nvrtcCompileProgram(program, options.size(), options.data());

  const auto read = [&](auto get_size, auto get) {
    size_t bytes = 0;
    api.check(get_size(program, &bytes));
    std::string text(bytes, '\0');
    api.check(get(program, text.data()));
    return text;
  };
  const std::string log = read(api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
  api.check(result, log);
  return {read(api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN), log};
}

std::string describe_compiler() {
  std::string text = "NVRTC " + loaded<Nvrtc>().version();
  for (const char* option : kArithmetic) text += std::string(" ") + option;
  return text;
}

}  // namespace proa_cuda
