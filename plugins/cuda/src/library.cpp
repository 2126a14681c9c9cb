#include "library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <sstream>

namespace proa_cuda {

Library::Library(const std::string& file) : handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_NOLOAD)) {
  const char* path = std::getenv("PROA_CUDA_LIBRARY_PATH");
  std::istringstream folders(path ? path : "");
  for (std::string folder; !handle_ && std::getline(folders, folder, ':');) {
    if (!folder.empty()) handle_ = dlopen((folder + "/" + file).c_str(), RTLD_NOW);
  }
  if (!handle_) handle_ = dlopen(file.c_str(), RTLD_NOW);
  if (!handle_) throw Error(std::string("one of NVIDIA's libraries is missing: ") + dlerror());
  // Handlers run last to first, so this one comes before the library's.
  std::atexit([] { is_exiting = true; });
}

void* Library::find(const char* symbol) const {
  void* found = dlsym(handle_, symbol);
  if (!found) throw Error(std::string("one of NVIDIA's libraries is too old: ") + dlerror());
  return found;
}

}  // namespace proa_cuda
