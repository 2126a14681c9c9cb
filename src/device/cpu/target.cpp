#include "device/cpu/target.h"

#include <fstream>
#include <mutex>
#include <vector>

#include "core/error.h"
#include "device/environment.h"

namespace proa::cpu {
namespace {

/// What this host can run, worst first.
std::vector<Target> host_targets() {
#if defined(__x86_64__)
  std::vector<Target> targets{{"sse2", 16, 16, false, false}};
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    targets.push_back({"avx2", 32, 16, true, false});
  }
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq")) {
    targets.push_back({"avx512", 64, 32, true, true});
    if (__builtin_cpu_supports("avx512bf16"))
      targets.emplace_back(targets.back()).has_bfloat16 = true;
  }
  return targets;
#elif defined(__aarch64__)
  return {{"neon", 16, 32, true, false}};
#else
#error "proa generates code for x86-64 and AArch64 only"
#endif
}

Target chosen_target() {
  const std::vector<Target> targets = host_targets();
  const std::string wanted = text_setting("PROA_CPU_TARGET");
  if (wanted.empty()) return targets.back();
  std::vector<std::string> names;
  for (const Target& candidate : targets) {
    names.push_back(candidate.name + (candidate.has_bfloat16 ? "bf16" : ""));
    if (names.back() == wanted) return candidate;
  }
  fail(ErrorKind::Value, "PROA_CPU_TARGET must be one of {} on this CPU, got '{}'", names, wanted);
}

/// Of the cache at `index` in Linux's list for a core, which some hypervisors leave empty. The C
/// library's figure for the last level is the whole socket's, and most of that is other cores'.
int64_t cache_bytes(int index, int64_t typical) {
  int64_t kilobytes = 0;
  std::ifstream(format("/sys/devices/system/cpu/cpu0/cache/index{}/size", index)) >> kilobytes;
  return kilobytes > 0 ? kilobytes << 10 : typical;
}

}  // namespace

const Target& target() {
  // Unlike a static's guard, call_once starts again in the child of a fork that interrupts it.
  static std::once_flag once;
  static Target* chosen;
  std::call_once(once, [] {
    chosen = new Target(chosen_target());
    chosen->l1_bytes = cache_bytes(0, 32 << 10);
    chosen->l2_bytes = cache_bytes(2, 512 << 10);
    chosen->l3_bytes = cache_bytes(3, 8 << 20);
  });
  return *chosen;
}

}  // namespace proa::cpu
