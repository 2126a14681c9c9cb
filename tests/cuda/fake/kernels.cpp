// NVRTC, modules and launches. A "cubin" is a library for the host, after its size.
#include <dlfcn.h>
#include <nvrtc.h>
#include <ucontext.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>

#include "fake.h"

struct _nvrtcProgram {
  std::string source, log, cubin;
};

struct CUmod_st {
  CUcontext owner;
  int parameters, group_size, has_barriers;
  void (*run)(const uint64_t* words, unsigned groups, unsigned group, unsigned thread, void (*)());
};

namespace {

struct Folder {
  Folder() { RULE(mkdtemp(path.data())); }
  ~Folder() { std::filesystem::remove_all(path); }
  std::string read(const char* name) const {
    std::ifstream file(path + name);
    return {std::istreambuf_iterator<char>(file), {}};
  }
  std::string path = std::filesystem::temp_directory_path() / "fake-cuda-XXXXXX";
};

/// A group's threads run one at a time from barrier to barrier, each time in another order.
void run_group(const CUmod_st& module, const uint64_t* words, unsigned groups, unsigned group) {
  static ucontext_t scheduler, fibers[256];
  static char stacks[256][64 << 10];
  static std::minstd_rand random;
  static Task body;
  static unsigned thread, waiting;
  const auto yield = [] { ++waiting, swapcontext(&fibers[thread], &scheduler); };
  body = [&] { module.run(words, groups, group, thread, yield); };
  std::vector<unsigned> order(module.group_size);
  std::iota(order.begin(), order.end(), 0);
  for (unsigned i = 0; module.has_barriers && i < order.size(); ++i) {
    getcontext(&fibers[i]);
    fibers[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
    fibers[i].uc_link = &scheduler;
    makecontext(&fibers[i], [] { body(); }, 0);
  }
  do {
    waiting = 0;
    std::ranges::shuffle(order, random);
    for (const unsigned next : order) {
      thread = next;
      module.has_barriers ? void(swapcontext(&scheduler, &fibers[next])) : body();
    }
    RULE(waiting == 0 || waiting == order.size());
  } while (waiting > 0);
}

}  // namespace

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int, const char* const*) {
  // asm("cvt.a.b ..." : "=f"(to) : "h"(from)) becomes to = cvt_a_b(from).
  const std::string ptx =
      R"(/asm\(/ { s/asm\("(\S+)[^(]*(\(\w+\))[^(]*(.*)\);/\2 = \1\3;/; y/./_/ })";
  const std::string& source = program->source;
  const size_t entry = source.rfind("KERNEL(") + 7;
  const bool waits = source.find("BARRIER()") != source.rfind("BARRIER()");
  const Folder folder;
  std::ofstream(folder.path + "/in.cpp")
      << source << "\nFAKE_ENTRY(" << source.substr(entry, source.find(')', entry) - entry) << ", "
      << waits << ")\n";
  const std::string command =
      "cd '" + folder.path + "' && sed -Ei '" + ptx +
      "' in.cpp && g++ -std=c++20 -O1 -w -shared -fPIC -fno-exceptions " +
      "-ffp-contract=off -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error " +
      "-nodefaultlibs -include '" FAKE_FOLDER "/kernel.h' in.cpp -o out -lgcc 2>log";
  const int status = std::system(command.c_str());
  program->log = folder.read("/log");
  const std::string library = folder.read("/out");
  program->cubin = std::to_string(library.size()) + ":" + library;
  return status == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  char* colon = nullptr;
  const long bytes = std::strtol(static_cast<const char*>(image), &colon, 10);
  const Folder folder;
  std::ofstream(folder.path + "/library").write(colon + 1, bytes);
  void* library = dlopen((folder.path + "/library").c_str(), RTLD_NOW);
  if (!library) return CUDA_ERROR_INVALID_IMAGE;
  const int* facts = static_cast<int*>(dlsym(library, "fake_facts"));
  const auto run = reinterpret_cast<decltype(CUmod_st::run)>(dlsym(library, "fake_run"));
  *module = new CUmod_st{context(), facts[0], facts[1], facts[2], run};
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned groups, unsigned, unsigned, unsigned size,
                        unsigned, unsigned, unsigned, CUstream stream, void**, void** extra) {
  const auto* module = reinterpret_cast<CUmodule>(function);
  RULE(module->owner == context() && groups > 0 && groups <= INT32_MAX);
  RULE(static_cast<int>(size) == module->group_size && size <= 256);
  RULE(extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE);
  RULE(*static_cast<size_t*>(extra[3]) == module->parameters * sizeof(uint64_t) && !extra[4]);
  const auto* first = static_cast<uint64_t*>(extra[1]);
  return enqueue(stream, [=, words = std::vector(first, first + module->parameters)] {
    RULE(module->owner);
    for (unsigned group = groups; group-- > 0;) run_group(*module, words.data(), groups, group);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char*) {
  *function = reinterpret_cast<CUfunction>(module);
  return {};
}
CUresult cuModuleUnload(CUmodule module) {
  RULE(module->owner == context());
  module->owner = nullptr;
  return {};
}
// No real NVRTC has this version, so their kernels stay apart on disk.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = *minor = 0;
  return {};
}
const char* nvrtcGetErrorString(nvrtcResult) { return "the host's compiler failed"; }
nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                               const char* const*, const char* const*) {
  *program = new _nvrtcProgram{source};
  return {};
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return {};
}
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* bytes) {
  *bytes = program->log.size() + 1;
  return {};
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  log[program->log.copy(log, -1)] = 0;
  return {};
}
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* bytes) {
  *bytes = program->cubin.size();
  return {};
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  program->cubin.copy(cubin, -1);
  return {};
}
