#include "device/cpu/jit.h"

#include <link.h>

#include "core/error.h"
#include "device/cpu/machine_code.h"
#include "device/cpu/target.h"
#include "device/disk_cache.h"
#include "device/kernel_cache.h"
#include "device/shared_cache.h"

/// The linker's name for the start of the library or program that this file is part of.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[];

namespace proa::cpu {
namespace {

using LoadedCode = SharedCache<Code, 64 << 20>;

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

}  // namespace

Code code_for(const std::string& key, const std::function<void()>& generate) {
  std::optional<Code> found = LoadedCode::find(key);
  if (found) return *std::move(found);
  const auto compile = [&](const std::string& dump) { return compile_object(generate, dump); };
  load_kernel({key, circumstances(), ".txt", compile, [&](const std::string& object) {
                 const auto [code, bytes] = load_object(object);
                 LoadedCode::insert(key, found.emplace(code), bytes);
               }});
  return *std::move(found);
}

}  // namespace proa::cpu
