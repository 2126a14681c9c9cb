// Compiled code, kept on disk for later processes. It is also where kernels are logged and dumped.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace proa {

struct KernelRecipe {
  /// All that the code depends on, between them.
  const std::string &key, &circumstances;
  /// Of the file that shows the key among the dumps.
  const char* suffix;
  /// Gives the code. Unless `dump_path` is empty, it may write more files whose names start so.
  std::function<std::string(const std::string& dump_path)> compile;
  std::function<void(const std::string& code)> load;
};

/// Loads the code from the disk, or else compiles it.
void load_kernel(const KernelRecipe& recipe);

struct KernelCounts {
  int64_t compiled;
  int64_t read_from_disk;
};
KernelCounts kernel_counts();

}  // namespace proa
