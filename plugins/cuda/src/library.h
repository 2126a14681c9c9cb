// NVIDIA's libraries are opened when first needed, so the plugin loads on a machine without them.
#pragma once

#include <atomic>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "proa/device_plugin.h"

namespace proa_cuda {

struct Error : std::runtime_error {
  explicit Error(const std::string& message, ProaStatus status = PROA_FAILED)
      : runtime_error(message), status(status) {}
  ProaStatus status;
};

/// Set before the libraries' own static objects are destroyed, after which none may be called.
inline std::atomic<bool> is_exiting = false;

class Library {
 public:
  /// The copy that the process has already, or one in PROA_CUDA_LIBRARY_PATH, or the system's.
  explicit Library(const std::string& file);
  void* find(const char* symbol) const;

 private:
  void* handle_;
};

/// Declares a function as a member of a struct that has a `library`. The name is expanded before it
/// is quoted, since the headers rename some functions to their present versions.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define PROA_IMPORT(function)      \
  decltype(&::function) function = \
      reinterpret_cast<decltype(&::function)>(library.find(PROA_QUOTE(function)))
// NOLINTEND(bugprone-macro-parentheses)
#define PROA_QUOTE(name) #name

/// One such struct. It is never destroyed, since other threads may still be running at exit.
template <class Api>
const Api& loaded() {
  static const Api& api = *new Api;
  return api;
}

/// A handle that its last owner destroys.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

}  // namespace proa_cuda
