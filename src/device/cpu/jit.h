// Machine code for a generator, cached in memory and on disk.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace proa::cpu {

/// A generated function. Its memory is freed with the last copy.
struct Code {
  void (*entry)(std::byte* const* pointers, const int64_t* integers) = nullptr;
  std::shared_ptr<const void> owner;
};

/// The code for `key`, which says all that `generate` depends on, the target aside. Only if neither
/// cache has it does `generate` run, and write the function's body through device/cpu/builder.h.
/// Threads may compile at the same time, but `generate` may not call this again.
Code code_for(const std::string& key, const std::function<void()>& generate);

}  // namespace proa::cpu
