// Contexts, streams, events, graphs and memory.
#include <sys/mman.h>

#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "fake.h"

struct CUstream_st {
  CUcontext owner;
  std::deque<Task> queue;
  size_t done = 0, queued = 0;
  std::vector<Task>* capture = nullptr;
};

struct CUctx_st {
  CUstream_st first{this};
  size_t used_bytes = 0;
};

struct CUevent_st {
  CUcontext owner;
  bool is_timed;
  CUstream stream = nullptr;
  size_t place = 0;
};

struct CUgraphExec_st {
  CUcontext owner;
  std::vector<Task> tasks;
};

namespace {

constexpr size_t kMemoryBytes = size_t{2} << 30;
constexpr size_t kPage = 4096;

struct Block {
  size_t bytes;
  /// Null for pinned memory.
  CUcontext owner;
};

// Never destroyed, since the plugin may still be called at exit.
auto& mutex = *new std::recursive_mutex;
auto& blocks = *new std::map<const char*, Block>;
CUctx_st* const contexts = new CUctx_st[2];
thread_local CUcontext current = nullptr;

char* pointer(CUdeviceptr address) { return std::bit_cast<char*>(address); }
size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

CUstream resolve(CUstream stream) {
  if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)
    return &context()->first;
  RULE(stream->owner == context());
  return stream;
}

CUresult finish(CUstream stream, size_t place) {
  const std::lock_guard guard(mutex);
  RULE(!stream->capture);
  for (; stream->done < std::min(place, stream->queued); ++stream->done) {
    stream->queue.front()();
    stream->queue.pop_front();
  }
  return CUDA_SUCCESS;
}

bool lies_in_block(const void* address, size_t bytes, CUcontext owner) {
  const std::lock_guard guard(mutex);
  auto found = blocks.upper_bound(static_cast<const char*>(address));
  return found-- != blocks.begin() && found->second.owner == owner &&
         static_cast<const char*>(address) + bytes <= found->first + found->second.bytes;
}

size_t remove_block(const void* address, CUcontext owner) {
  const std::lock_guard guard(mutex);
  const auto block = blocks.extract(static_cast<const char*>(address));
  RULE(block && block.mapped().owner == owner);
  return block.mapped().bytes;
}

}  // namespace

CUcontext context() {
  RULE(current);
  return current;
}

bool is_live(const void* address, size_t bytes) { return lies_in_block(address, bytes, context()); }

CUresult enqueue(CUstream stream, Task task) {
  const std::lock_guard guard(mutex);
  stream = resolve(stream);
  if (stream->capture) return stream->capture->push_back(std::move(task)), CUDA_SUCCESS;
  stream->queue.push_back(std::move(task));
  return finish(stream, std::max<size_t>(++stream->queued, 1000) - 1000);
}

/// A block ends as near as it can to a page that is never readable, and begins full of NaNs.
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool,
                                 CUstream stream) {
  const std::lock_guard guard(mutex);
  RULE(bytes > 0 && pool == reinterpret_cast<CUmemoryPool>(context()) && !resolve(stream)->capture);
  if (bytes > kMemoryBytes - current->used_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  const size_t mapped = round_up(bytes, kPage);
  void* pages = mmap(nullptr, mapped + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  RULE(pages != MAP_FAILED);
  char* first = static_cast<char*>(pages) + mapped - round_up(bytes, 256);
  blocks[first] = {bytes, current};
  current->used_bytes += bytes;
  *address = std::bit_cast<CUdeviceptr>(first);
  return enqueue(stream, [=] {
    mprotect(pages, mapped, PROT_READ | PROT_WRITE);
    std::memset(first, 0xff, std::min<size_t>(bytes, 1 << 20));
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  RULE(!resolve(stream)->capture);
  const size_t bytes = remove_block(pointer(address), context());
  return enqueue(stream, [=, owner = current] {
    munmap(pointer(address / kPage * kPage), round_up(bytes, kPage) + kPage);
    owner->used_bytes -= bytes;
  });
}

CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned) {
  const std::lock_guard guard(mutex);
  RULE(context() && bytes > 0);
  *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (*memory == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  blocks[static_cast<char*>(*memory)] = {bytes, nullptr};
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  RULE(is_live(pointer(to), bytes));
  if (bytes > 64 << 10 || lies_in_block(from, bytes, nullptr))
    return enqueue(stream, [=] { std::memcpy(pointer(to), from, bytes); });
  const std::string staged(static_cast<const char*>(from), bytes);
  return enqueue(stream, [=] { staged.copy(pointer(to), bytes); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  RULE(is_live(pointer(from), bytes));
  return enqueue(stream, [=] { std::memcpy(to, pointer(from), bytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  RULE(is_live(pointer(to), bytes) && (to + bytes <= from || from + bytes <= to));
  return cuMemcpyDtoHAsync(pointer(to), from, bytes, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  RULE(is_live(pointer(to), bytes));
  return enqueue(stream, [=] { std::memset(pointer(to), value, bytes); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const std::lock_guard guard(mutex);
  stream = resolve(stream);
  RULE(event->owner == context() && !stream->capture);
  *event = {event->owner, event->is_timed, stream, stream->queued};
  return CUDA_SUCCESS;
}

/// It says "not yet" once, so that a caller who polls gets on.
CUresult cuEventQuery(CUevent event) {
  const std::lock_guard guard(mutex);
  const bool has_happened = event->stream->done >= event->place;
  cuEventSynchronize(event);
  return has_happened ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  const std::lock_guard guard(mutex);
  RULE(start->is_timed && end->is_timed && start->owner == end->owner);
  *milliseconds = static_cast<float>(end->place) - static_cast<float>(start->place);
  const bool is_over = start->stream->done >= start->place && end->stream->done >= end->place;
  return is_over ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = 9; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; break;
    // With few, small tests get the kernels that are meant for large work.
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = device == 0 ? 2 : 132; break;
    default: *value = attribute == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
  }
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) { return {}; }
CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return {};
}
CUresult cuGetErrorString(CUresult, const char** text) {
  *text = "from the fake driver";
  return {};
}
CUresult cuDeviceGetCount(int* count) {
  *count = 2;
  return {};
}
CUresult cuDeviceGet(CUdevice* device, int index) {
  RULE(index < 2);
  *device = index;
  return {};
}
CUresult cuDeviceGetName(char* name, int bytes, CUdevice) {
  std::snprintf(name, bytes, "Fake GPU");
  return {};
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) {
  *bytes = kMemoryBytes;
  return {};
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* primary, CUdevice device) {
  *primary = &contexts[device];
  return {};
}
CUresult cuCtxGetCurrent(CUcontext* found) {
  *found = current;
  return {};
}
CUresult cuCtxSetCurrent(CUcontext chosen) {
  current = chosen;
  return {};
}
CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  *pool = reinterpret_cast<CUmemoryPool>(&contexts[properties->location.id]);
  return {};
}
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void*) { return {}; }
CUresult cuMemPoolTrimTo(CUmemoryPool, size_t) { return {}; }
CUresult cuMemFreeHost(void* memory) {
  munmap(memory, remove_block(memory, nullptr));
  return {};
}
CUresult cuPointerGetAttributes(unsigned, CUpointer_attribute*, void** answers,
                                CUdeviceptr address) {
  *static_cast<unsigned*>(*answers) = lies_in_block(pointer(address), 1, nullptr);
  return {};
}
CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int) {
  RULE(flags == CU_STREAM_NON_BLOCKING);
  *stream = new CUstream_st{context()};
  return {};
}
CUresult cuStreamDestroy(CUstream stream) {
  finish(resolve(stream), SIZE_MAX);
  stream->owner = nullptr;
  return {};
}
CUresult cuStreamSynchronize(CUstream stream) { return finish(resolve(stream), SIZE_MAX); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  RULE(!resolve(stream)->capture);
  return enqueue(stream, [seen = *event] { finish(seen.stream, seen.place); });
}
CUresult cuEventCreate(CUevent* event, unsigned flags) {
  *event = new CUevent_st{context(), !(flags & CU_EVENT_DISABLE_TIMING)};
  return {};
}
CUresult cuEventDestroy(CUevent event) {
  delete event;
  return {};
}
CUresult cuEventSynchronize(CUevent event) { return finish(event->stream, event->place); }
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status = CUstreamCaptureStatus(resolve(stream)->capture != nullptr);
  return {};
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  RULE(stream && !resolve(stream)->capture && mode == CU_STREAM_CAPTURE_MODE_RELAXED);
  stream->capture = new std::vector<Task>;
  return {};
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  RULE(resolve(stream)->capture);
  *graph = reinterpret_cast<CUgraph>(std::exchange(stream->capture, nullptr));
  return {};
}
CUresult cuGraphInstantiate(CUgraphExec* ready, CUgraph graph, unsigned long long) {
  *ready = new CUgraphExec_st{context(), *reinterpret_cast<std::vector<Task>*>(graph)};
  return {};
}
CUresult cuGraphDestroy(CUgraph graph) {
  delete reinterpret_cast<std::vector<Task>*>(graph);
  return {};
}
CUresult cuGraphExecDestroy(CUgraphExec graph) {
  delete graph;
  return {};
}
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  RULE(graph->owner == context());
  return enqueue(stream, [tasks = graph->tasks] {
    for (const Task& task : tasks) task();
  });
}
