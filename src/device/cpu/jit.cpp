#include "device/cpu/jit.h"

#include <link.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "core/error.h"
#include "device/cpu/disk_cache.h"
#include "device/cpu/environment.h"
#include "device/cpu/machine_code.h"
#include "device/cpu/shared_cache.h"
#include "device/cpu/target.h"

/// The linker's name for the start of the library or program that this file is part of.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[];

namespace proa::cpu {
namespace {

using LoadedCode = SharedCache<Code, 64 << 20>;

std::atomic<int64_t> compiled_count;
std::atomic<int64_t> read_count;

/// The linker's hash of this build, which changes whenever a generator does.
std::string_view build_id() {
  const char* base = __ehdr_start;
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(base);
  const auto* segments = reinterpret_cast<const Elf64_Phdr*>(base + header.e_phoff);
  const char* origin = nullptr;
  for (int i = 0; i < header.e_phnum; ++i) {
    if (segments[i].p_type == PT_LOAD && segments[i].p_offset == 0) {
      origin = base - segments[i].p_vaddr;
    }
  }
  const auto padded = [](size_t bytes) { return (bytes + 3) / 4 * 4; };
  for (int i = 0; i < header.e_phnum; ++i) {
    if (segments[i].p_type != PT_NOTE) continue;
    const char* next = origin + segments[i].p_vaddr;
    for (const char* end = next + segments[i].p_memsz; next < end;) {
      const auto* note = reinterpret_cast<const Elf64_Nhdr*>(next);
      const char* contents = next + sizeof *note + padded(note->n_namesz);
      if (note->n_type == NT_GNU_BUILD_ID) return {contents, note->n_descsz};
      next = contents + padded(note->n_descsz);
    }
  }
  PROA_UNREACHABLE("proa was linked without --build-id");
}

/// All that code depends on besides its key.
std::string circumstances() {
  const Target& cpu = target();
  return format("{} {} {} {} {} {}\n", digest(build_id()), cpu.name, host_processor(), cpu.l1_bytes,
                cpu.l2_bytes, cpu.l3_bytes);
}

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
std::string start_dump(const std::string& key) {
  const std::string folder = text_setting("PROA_DUMP_KERNELS");
  if (folder.empty()) return "";
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  const std::string path = folder + "/" + digest(key);
  if (!(std::ofstream(path + ".txt") << key << '\n')) {
    fail(ErrorKind::System, "PROA_DUMP_KERNELS: cannot write to '{}'", folder);
  }
  return path;
}

}  // namespace

Code code_for(const std::string& key, const std::function<void()>& generate) {
  if (std::optional<Code> code = LoadedCode::find(key)) return *std::move(code);

  const auto start = std::chrono::steady_clock::now();
  const DiskCache disk(kernel_folder(), bytes_setting("PROA_CACHE_MB", 512 << 20));
  const std::string disk_key = circumstances() + key;
  const std::string dump_path = start_dump(key);
  std::optional<std::string> object = dump_path.empty() ? disk.read(disk_key) : std::nullopt;
  const bool found = object.has_value();
  if (!found) object = compile_object(generate, dump_path);
  const auto [code, bytes] = load_object(*object);
  if (!found) disk.write(disk_key, *object);
  LoadedCode::insert(key, code, bytes);

  ++(found ? read_count : compiled_count);
  if (integer_setting("PROA_LOG_KERNELS", 0, 1) == 1) {
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    std::fprintf(stderr, "proa: %s %s in %.2f ms: %s\n", found ? "read" : "compiled",
                 digest(key).c_str(), time.count(), key.c_str());
  }
  return code;
}

JitCounts jit_counts() { return {compiled_count, read_count}; }

}  // namespace proa::cpu
