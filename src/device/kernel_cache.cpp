#include "device/kernel_cache.h"

#include <atomic>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "core/error.h"
#include "device/disk_cache.h"
#include "device/environment.h"

namespace proa {
namespace {

std::atomic<int64_t> compiled_count;
std::atomic<int64_t> read_count;

/// Empty if the user has no home.
std::string kernel_folder() {
  for (const auto& [variable, below] :
       {std::pair("PROA_CACHE_DIR", "/kernels"), std::pair("XDG_CACHE_HOME", "/proa/kernels"),
        std::pair("HOME", "/.cache/proa/kernels")}) {
    if (const std::string root = text_setting(variable); !root.empty()) return root + below;
  }
  return "";
}

/// Writes the key to the folder of dumps, and gives the path for the other files, if any is wanted.
std::string start_dump(const KernelRecipe& recipe) {
  const std::string folder = text_setting("PROA_DUMP_KERNELS");
  if (folder.empty()) return "";
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  const std::string path = folder + "/" + digest(recipe.key);
  if (!(std::ofstream(path + recipe.suffix) << recipe.key << '\n')) {
    fail(ErrorKind::System, "PROA_DUMP_KERNELS: cannot write to '{}'", folder);
  }
  return path;
}

}  // namespace

void load_kernel(const KernelRecipe& recipe) {
  const auto start = std::chrono::steady_clock::now();
  const DiskCache disk(kernel_folder(), bytes_setting("PROA_CACHE_MB", 512 << 20));
  const std::string disk_key = recipe.circumstances + recipe.key;
  const std::string dump_path = start_dump(recipe);
  std::optional<std::string> code = dump_path.empty() ? disk.read(disk_key) : std::nullopt;
  const bool found = code.has_value();
  if (!found) code = recipe.compile(dump_path);
  recipe.load(*code);
  if (!found) disk.write(disk_key, *code);

  ++(found ? read_count : compiled_count);
  if (integer_setting("PROA_LOG_KERNELS", 0, 1) == 1) {
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    std::fprintf(stderr, "proa: %s %s in %.2f ms: %s\n", found ? "read" : "compiled",
                 digest(recipe.key).c_str(), time.count(), recipe.key.c_str());
  }
}

KernelCounts kernel_counts() { return {compiled_count, read_count}; }

}  // namespace proa
