// proa on any OpenCL 1.2 device. docs/device-plugins.md walks through this file.
#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#include <proa/device_plugin.h>
#include <unistd.h>

#include <CL/opencl.hpp>
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

struct ProaStream {
  cl::CommandQueue queue;
  /// For `paced_queue`, under the device's mutex.
  uint64_t commands = 0;
  cl::Event milestone{};
};

struct ProaEvent {
  cl::Event event;
};

struct ProaKernel {
  cl::Kernel kernel;
  /// The arguments are kept in the kernel, from being set until the launch is queued.
  std::mutex mutex;
};

struct ProaDevice {
  struct Block {
    cl::Buffer buffer;
    uint64_t bytes;
  };
  /// By where each begins.
  using Blocks = std::map<uint64_t, Block>;

  cl::Device device;
  cl::Context context;
  ProaStream* first = nullptr;

  /// Guards what follows.
  std::mutex mutex;
  std::list<ProaStream> streams;
  Blocks blocks, host_blocks;
  uint64_t free_bytes = 0;
};

namespace {

using std::to_string;

// Errors. The functions below throw, and `guarded` turns that into a status.

thread_local std::string error;

struct OutOfMemory : std::runtime_error {
  using runtime_error::runtime_error;
};

ProaStatus fail(ProaStatus status, std::string reason) {
  error = std::move(reason);
  return status;
}

template <auto function, class Result, class... Arguments>
Result guarded(Arguments... arguments) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(function(arguments...))>) {
      function(arguments...);
      return Result(PROA_OK);
    } else {
      return function(arguments...);
    }
  } catch (const cl::Error& e) {
    const bool is_full = e.err() == CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return Result(fail(is_full ? PROA_OUT_OF_MEMORY : PROA_FAILED,
                       e.what() + (" gave OpenCL error " + to_string(e.err()))));
  } catch (const OutOfMemory& e) {
    return Result(fail(PROA_OUT_OF_MEMORY, e.what()));
  } catch (const std::exception& e) {
    return Result(fail(PROA_FAILED, e.what()));
  }
}

// Streams and events.

const cl::CommandQueue& queue_of(ProaDevice* device, ProaStream* stream) {
  return (stream ? stream : device->first)->queue;
}

/// A driver need not bound its queues, and a host that outruns the device would fill its memory
/// with commands. So it waits when it is two batches ahead.
const cl::CommandQueue& paced_queue(ProaDevice* device, ProaStream* stream) {
  constexpr uint64_t kBatch = 128;
  ProaStream& paced = stream ? *stream : *device->first;
  std::unique_lock lock(device->mutex);
  if (++paced.commands % kBatch == 0) {
    const cl::Event last = paced.milestone;
    paced.queue.enqueueMarkerWithWaitList(nullptr, &paced.milestone);
    lock.unlock();
    paced.queue.flush();
    if (last()) last.wait();
  }
  return paced.queue;
}

void synchronize(ProaDevice* device, ProaStream* stream) { queue_of(device, stream).finish(); }

void synchronize_all(ProaDevice* device) {
  std::unique_lock lock(device->mutex);
  const std::list<ProaStream> streams = device->streams;
  lock.unlock();
  for (const ProaStream& stream : streams) stream.queue.finish();
}

/// OpenCL 1.2 has no priorities.
void create_stream(ProaDevice* device, int32_t /*is_urgent*/, ProaStream** stream) {
  const cl::CommandQueue queue(device->context, device->device, CL_QUEUE_PROFILING_ENABLE);
  const std::lock_guard lock(device->mutex);
  *stream = &device->streams.emplace_back(ProaStream{queue});
}

void record_event(ProaDevice* device, ProaStream* stream, ProaEvent** event) {
  cl::Event marker;
  queue_of(device, stream).enqueueMarkerWithWaitList(nullptr, &marker);
  // Otherwise it need never happen, for a poller or for another queue.
  queue_of(device, stream).flush();
  *event = new ProaEvent{marker};
}

void destroy_event(ProaDevice*, ProaEvent* event) { delete event; }

void await_event(ProaDevice* device, ProaStream* stream, ProaEvent* event) {
  const std::vector<cl::Event> events{event->event};
  queue_of(device, stream).enqueueBarrierWithWaitList(&events);
}

ProaStatus query_event(ProaDevice*, ProaEvent* event) {
  const cl_int state = event->event.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>();
  if (state < 0) throw cl::Error(state, "the work before the event");
  return state == CL_COMPLETE ? PROA_OK : PROA_NOT_READY;
}

void synchronize_event(ProaDevice*, ProaEvent* event) { event->event.wait(); }

void seconds_between(ProaDevice*, ProaEvent* start, ProaEvent* end, double* seconds) {
  const auto nanoseconds = [](ProaEvent* event) {
    return static_cast<int64_t>(event->event.getProfilingInfo<CL_PROFILING_COMMAND_END>());
  };
  *seconds = 1e-9 * static_cast<double>(nanoseconds(end) - nanoseconds(start));
}

// Devices.

/// Those of all platforms, with the GPUs first and the CPUs last.
std::vector<cl::Device> all_devices() {
  // The first call loads the drivers, and not all of them do that safely in two threads.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  cl_uint count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0)
    throw std::runtime_error("no OpenCL driver is installed; pocl-opencl-icd is one for CPUs");
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  std::vector<cl::Device> devices;
  for (const int type : {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR, CL_DEVICE_TYPE_CPU}) {
    for (const cl::Platform& platform : platforms) {
      std::vector<cl::Device> found;
      platform.getDevices(type, &found);
      for (const cl::Device& device : found)
        if (std::ranges::count(devices, device) == 0) devices.push_back(device);
    }
  }
  if (devices.empty()) throw std::runtime_error("the OpenCL drivers find no device");
  return devices;
}

void count_devices(int32_t* count) { *count = static_cast<int32_t>(all_devices().size()); }

void open_device(int32_t index, ProaDevice** opened, ProaDeviceInfo* info) {
  const cl::Device found = all_devices().at(index);
  *info = {};
  found.getInfo<CL_DEVICE_NAME>().copy(info->name, sizeof info->name - 1);
  found.getInfo<CL_DRIVER_VERSION>().copy(info->compiler, sizeof info->compiler - 1);
  std::sscanf(found.getInfo<CL_DEVICE_VERSION>().c_str(), "OpenCL %d.%d", &info->major,
              &info->minor);
  info->memory_bytes = static_cast<int64_t>(found.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>());
  info->compute_units = static_cast<int32_t>(found.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>());

  auto device = std::make_unique<ProaDevice>();
  device->device = found;
  device->context = cl::Context(found);
  device->free_bytes = info->memory_bytes;
  create_stream(device.get(), false, &device->first);
  *opened = device.release();
}

/// A driver's threads may be compiling a queued kernel while `exit` destroys the compiler's
/// globals. Only the destructors of thread-local objects are sure to run before that.
void synchronize_at_exit(ProaDevice* device) {
  thread_local struct Used {
    std::vector<ProaDevice*> devices;
    pid_t process = getpid();
    ~Used() {
      if (process != getpid()) return;
      for (ProaDevice* used : devices) guarded<synchronize_all, void>(used);
    }
  } used;
  if (std::ranges::count(used.devices, device) == 0) used.devices.push_back(device);
}

// Memory. A cl_mem is no pointer, so addresses are made up, and looked up again when they are used.

constexpr uint64_t kAlignment = 256;
/// No process has memory here, so a host that reads through an address crashes at once.
std::atomic<ProaAddress> next_address = uint64_t{1} << 62;

struct Location {
  cl::Buffer buffer;
  uint64_t offset = 0;
};

/// The buffer is null for an address in no block, as that of an empty tensor may be.
Location locate(ProaDevice* device, const ProaDevice::Blocks& blocks, uint64_t address) {
  const std::lock_guard lock(device->mutex);
  const auto after = blocks.upper_bound(address);
  if (after == blocks.begin()) return {};
  const auto& [start, block] = *std::prev(after);
  return address - start < block.bytes ? Location{block.buffer, address - start} : Location{};
}

Location locate(ProaDevice* device, ProaAddress address) {
  return locate(device, device->blocks, address);
}

cl::Buffer create_buffer(ProaDevice* device, cl_mem_flags flags, uint64_t bytes) {
  const cl_ulong largest = device->device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>();
  if (bytes > largest)
    throw OutOfMemory("one allocation may have at most " + to_string(largest) + " bytes");
  return {device->context, flags, bytes};
}

void allocate(ProaDevice* device, ProaStream* stream, int64_t bytes, ProaAddress* address) {
  const uint64_t size = bytes;
  const cl::Buffer buffer = create_buffer(device, CL_MEM_READ_WRITE, size);
  const std::lock_guard lock(device->mutex);
  if (size > device->free_bytes)
    throw OutOfMemory("only " + to_string(device->free_bytes) + " bytes are free");
  // Drivers find the memory at a buffer's first use, so this makes them fail now or never.
  const cl_int status =
      clEnqueueMigrateMemObjects(queue_of(device, stream)(), 1, &buffer(),
                                 CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr, nullptr);
  if (status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY)
    throw OutOfMemory("the driver has no room");
  if (status != CL_SUCCESS) throw cl::Error(status, "clEnqueueMigrateMemObjects");
  *address = next_address.fetch_add((size / kAlignment + 1) * kAlignment);
  device->blocks.insert({*address, {buffer, size}});
  device->free_bytes -= size;
}

/// OpenCL keeps a buffer until the work that is queued on it is done.
void release(ProaDevice* device, ProaAddress address) {
  const std::lock_guard lock(device->mutex);
  device->free_bytes += device->blocks.at(address).bytes;
  device->blocks.erase(address);
}

void allocate_host(ProaDevice* device, int64_t bytes, void** memory) {
  const uint64_t size = bytes;
  const cl::Buffer buffer = create_buffer(device, CL_MEM_ALLOC_HOST_PTR, size);
  *memory =
      device->first->queue.enqueueMapBuffer(buffer, true, CL_MAP_READ | CL_MAP_WRITE, 0, size);
  const std::lock_guard lock(device->mutex);
  device->host_blocks.insert({reinterpret_cast<uintptr_t>(*memory), {buffer, size}});
}

void release_host(ProaDevice* device, void* memory) {
  synchronize_all(device);
  const std::lock_guard lock(device->mutex);
  const auto block = device->host_blocks.extract(reinterpret_cast<uintptr_t>(memory));
  device->first->queue.enqueueUnmapMemObject(block.mapped().buffer, memory);
}

void upload(ProaDevice* device, ProaStream* stream, ProaAddress to, const void* from,
            int64_t bytes) {
  const bool waits =
      !locate(device, device->host_blocks, reinterpret_cast<uintptr_t>(from)).buffer();
  const auto [buffer, offset] = locate(device, to);
  paced_queue(device, stream).enqueueWriteBuffer(buffer, waits, offset, bytes, from);
}

void download(ProaDevice* device, ProaStream* stream, void* to, ProaAddress from, int64_t bytes) {
  const auto [buffer, offset] = locate(device, from);
  queue_of(device, stream).enqueueReadBuffer(buffer, true, offset, bytes, to);
}

void copy(ProaDevice* device, ProaStream* stream, ProaAddress to, ProaAddress from, int64_t bytes) {
  const Location source = locate(device, from), target = locate(device, to);
  paced_queue(device, stream)
      .enqueueCopyBuffer(source.buffer, target.buffer, source.offset, target.offset, bytes);
}

void zero(ProaDevice* device, ProaStream* stream, ProaAddress to, int64_t bytes) {
  const auto [buffer, offset] = locate(device, to);
  paced_queue(device, stream).enqueueFillBuffer(buffer, cl_uchar{0}, offset, bytes);
}

// Kernels.

constexpr const char* kPrelude =
#include "prelude.inc"
    ;

void load(ProaDevice* device, const char* source, size_t bytes, ProaKernel** loaded) {
  const cl::Device& target = device->device;
  std::string options = "-cl-std=CL1.2 -w";
  if (target.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)
    options += " -cl-fp32-correctly-rounded-divide-sqrt";
  const cl::Program program(device->context, std::string(source, bytes));
  try {
    program.build(options.c_str());
  } catch (const cl::BuildError&) {
    const std::string log = program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(target);
    if (!target.getInfo<CL_DEVICE_DOUBLE_FP_CONFIG>() && log.find("f64") != std::string::npos)
      throw std::runtime_error("it computes in float64, which the device lacks");
    throw std::runtime_error("the OpenCL compiler says:\n" + log);
  }
  const cl::Kernel kernel(program, "entry");
  const size_t needed = kernel.getWorkGroupInfo<CL_KERNEL_COMPILE_WORK_GROUP_SIZE>(target)[0];
  const size_t largest = kernel.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(target);
  if (needed > largest)
    throw std::runtime_error("it needs groups of " + to_string(needed) +
                             " threads, and the device can give it " + to_string(largest));
  *loaded = new ProaKernel{kernel, {}};
}

/// OpenCL keeps a kernel until its launches are done.
void unload(ProaDevice*, ProaKernel* kernel) { delete kernel; }

void launch(ProaDevice* device, ProaStream* stream, ProaKernel* loaded, int64_t groups,
            int32_t group_size, const ProaAddress* buffers, int32_t buffer_count,
            const int64_t* numbers, int32_t number_count) {
  synchronize_at_exit(device);
  const cl::CommandQueue& queue = paced_queue(device, stream);
  const std::lock_guard lock(loaded->mutex);
  cl::Kernel& kernel = loaded->kernel;
  cl_uint argument = 0;
  for (int32_t i = 0; i < buffer_count; ++i) {
    const auto [buffer, offset] = locate(device, buffers[i]);
    kernel.setArg(argument++, buffer);
    kernel.setArg(argument++, offset);
  }
  for (int32_t i = 0; i < number_count; ++i) kernel.setArg(argument++, numbers[i]);
  queue.enqueueNDRangeKernel(kernel, cl::NullRange, groups * group_size, group_size);
}

}  // namespace

// There is no `compile`, as OpenCL compiles only for a device that it has, and its drivers keep
// their own caches. Nor does it have recordings, or a library of routines.
const ProaPlugin* proa_device_plugin() {
  static const ProaPlugin plugin = [] {
    ProaPlugin table{};
    table.version = PROA_PLUGIN_VERSION;
    table.bytes = sizeof table;
    table.prelude = kPrelude;
    table.last_error = [] { return error.c_str(); };
    table.count_devices = guarded<count_devices>;
    table.open = guarded<open_device>;
    table.allocate = guarded<allocate>;
    table.release = guarded<release>;
    table.upload = guarded<upload>;
    table.download = guarded<download>;
    table.copy = guarded<copy>;
    table.zero = guarded<zero>;
    table.synchronize = guarded<synchronize>;
    table.load = guarded<load>;
    table.unload = guarded<unload>;
    table.launch = guarded<launch>;
    table.allocate_host = guarded<allocate_host>;
    table.release_host = guarded<release_host>;
    table.create_stream = guarded<create_stream>;
    table.record_event = guarded<record_event>;
    table.destroy_event = guarded<destroy_event>;
    table.await_event = guarded<await_event>;
    table.query_event = guarded<query_event>;
    table.synchronize_event = guarded<synchronize_event>;
    table.seconds_between = guarded<seconds_between>;
    return table;
  }();
  return &plugin;
}
