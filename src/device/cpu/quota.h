// What the process's control groups, such as a container's, leave it of the machine.
#pragma once

#include <cstdint>

namespace proa::cpu {

/// The cores' worth of time, or INT64_MAX.
int64_t core_quota();
/// In bytes, and at most the machine's.
int64_t usable_memory();

}  // namespace proa::cpu
