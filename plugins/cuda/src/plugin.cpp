// The table that proa calls. Exceptions end here, as a status and a message.
#include <algorithm>
#include <cstdio>
#include <functional>

#include "compiler.h"
#include "routine.h"

struct ProaDevice : proa_cuda::Device {
  using Device::Device;
  proa_cuda::Runner runner{*this};
};

struct ProaKernel {
  proa_cuda::Owned<CUmodule> module;
  CUfunction function = nullptr;
};

struct ProaRecording {
  CUgraphExec graph;
  std::vector<CUdeviceptr> workspaces;
};

struct ProaRoutine {
  std::unique_ptr<proa_cuda::Routine> routine;
};

namespace proa_cuda {
namespace {

/// CUDA allows 32764 bytes of them.
constexpr int kMostParameters = 4095;

/// It has no destructor, since those of a thread's other objects may still release memory.
thread_local std::array<char, 4096> message;

void note(const char* text) { std::snprintf(message.data(), message.size(), "%s", text); }

template <class Work>
ProaStatus attempt(const Work& work) {
  try {
    work();
    return PROA_OK;
  } catch (const Error& error) {
    note(error.what());
    return error.status;
  } catch (const std::exception& error) {
    note(error.what());
    return PROA_FAILED;
  }
}

// The handles of streams and events are the driver's own.
CUstream native(ProaStream* stream) { return reinterpret_cast<CUstream>(stream); }
CUevent native(ProaEvent* event) { return reinterpret_cast<CUevent>(event); }
template <class Other>
Other native(Other other) {
  return other;
}

template <auto kFunction, class... Arguments>
ProaStatus on_device(ProaDevice* device, Arguments... arguments) {
  return attempt([&] {
    const Current current(*device);
    std::invoke(kFunction, *device, native(arguments)...);
  });
}

template <auto kFunction, class... Arguments>
ProaStatus queuing(ProaDevice* device, ProaStream* stream, Arguments... arguments) {
  const ProaStatus status = on_device<kFunction>(device, stream, arguments...);
  return stream && status == PROA_OK ? on_device<&Device::note_work>(device, stream) : status;
}

/// These have nobody to report to. A fault of the device's lasts, and the next call reports it.
template <auto kFunction, class Argument>
void disposing(ProaDevice* device, Argument argument) {
  if (!is_exiting) on_device<kFunction>(device, argument);
}

// Memory.

void allocate(Device& device, CUstream stream, int64_t bytes, ProaAddress* address) {
  *address = device.allocate(stream, bytes);
}

void allocate_host(Device& device, int64_t bytes, void** memory) {
  *memory = device.allocate_host(bytes);
}

void download(Device&, CUstream stream, void* to, ProaAddress from, int64_t bytes) {
  check(driver().cuMemcpyDtoHAsync(to, from, bytes, stream));
  check(driver().cuStreamSynchronize(stream));
}

void copy(Device&, CUstream stream, ProaAddress to, ProaAddress from, int64_t bytes) {
  check(driver().cuMemcpyDtoDAsync(to, from, bytes, stream));
}

void zero(Device&, CUstream stream, ProaAddress to, int64_t bytes) {
  check(driver().cuMemsetD8Async(to, 0, bytes, stream));
}

void trim(ProaDevice& device) {
  device.runner.trim();
  device.trim();
}

// Kernels.

/// On success it leaves the compiler's warnings for `last_error`.
ProaStatus compile_kernel(const char* target, const char* source,
                          void (*write)(void*, const char*, size_t), void* sink) {
  return attempt([&] {
    const Compiled compiled = compile(target, source);
    note(compiled.log.c_str());
    write(sink, compiled.cubin.data(), compiled.cubin.size());
  });
}

void load(Device&, const char* code, size_t /*bytes*/, ProaKernel** kernel) {
  CUmodule module = nullptr;
  check(driver().cuModuleLoadData(&module, code));
  ProaKernel made{{module, driver().cuModuleUnload}};
  check(driver().cuModuleGetFunction(&made.function, module, "proa_kernel"));
  *kernel = new ProaKernel(made);
}

void unload(Device& device, ProaKernel* kernel) {
  device.drain();
  delete kernel;
}

void launch(Device&, CUstream stream, ProaKernel* kernel, int64_t groups, int32_t group_size,
            const ProaAddress* buffers, int32_t buffer_count, const int64_t* numbers,
            int32_t number_count) {
  if (buffer_count + number_count > kMostParameters) throw Error("it has too many parameters");
  // Every parameter takes eight bytes, so they lie side by side.
  std::array<uint64_t, kMostParameters> parameters;
  std::copy_n(numbers, number_count, std::copy_n(buffers, buffer_count, parameters.begin()));
  size_t bytes = (buffer_count + number_count) * sizeof(uint64_t);
  std::array<void*, 5> extra = {CU_LAUNCH_PARAM_BUFFER_POINTER, parameters.data(),
                                CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
  check(driver().cuLaunchKernel(kernel->function, groups, 1, 1, group_size, 1, 1, 0, stream,
                                nullptr, extra.data()));
}

// Streams and events.

void create_stream(Device& device, int32_t is_urgent, ProaStream** stream) {
  *stream = reinterpret_cast<ProaStream*>(device.add_stream(is_urgent != 0));
}

void synchronize(Device&, CUstream stream) { check(driver().cuStreamSynchronize(stream)); }

void record_event(Device&, CUstream stream, ProaEvent** event) {
  CUevent made = nullptr;
  check(driver().cuEventCreate(&made, CU_EVENT_DEFAULT));
  const CUresult result = driver().cuEventRecord(made, stream);
  if (result != CUDA_SUCCESS) driver().cuEventDestroy(made);
  check(result);
  *event = reinterpret_cast<ProaEvent*>(made);
}

void destroy_event(Device&, CUevent event) { check(driver().cuEventDestroy(event)); }

void await_event(Device&, CUstream stream, CUevent event) {
  check(driver().cuStreamWaitEvent(stream, event, CU_EVENT_WAIT_DEFAULT));
}

ProaStatus query_event(ProaDevice* device, ProaEvent* event) {
  CUresult result = CUDA_SUCCESS;
  const ProaStatus status = attempt([&] {
    const Current current(*device);
    result = driver().cuEventQuery(native(event));
    if (result != CUDA_ERROR_NOT_READY) check(result);
  });
  return result == CUDA_ERROR_NOT_READY ? PROA_NOT_READY : status;
}

void synchronize_event(Device&, CUevent event) { check(driver().cuEventSynchronize(event)); }

void seconds_between(Device&, CUevent start, CUevent end, double* seconds) {
  float milliseconds = 0;
  check(driver().cuEventElapsedTime(&milliseconds, start, end));
  *seconds = milliseconds / 1e3;
}

// Recordings.

/// The capture is relaxed, so that this thread may still allocate and release on other streams.
void begin_recording(ProaDevice& device, ProaStream** stream) {
  CUstream made = make_stream();
  const CUresult result = driver().cuStreamBeginCapture(made, CU_STREAM_CAPTURE_MODE_RELAXED);
  if (result != CUDA_SUCCESS) driver().cuStreamDestroy(made);
  check(result);
  device.runner.begin_recording(made);
  *stream = reinterpret_cast<ProaStream*>(made);
}

void end_recording(ProaDevice& device, CUstream stream, ProaRecording** recording) {
  ProaRecording made{nullptr, device.runner.end_recording(stream)};
  CUgraph graph = nullptr;
  CUresult result = driver().cuStreamEndCapture(stream, &graph);
  driver().cuStreamDestroy(stream);
  if (result == CUDA_SUCCESS) {
    result = driver().cuGraphInstantiate(&made.graph, graph, 0);
    driver().cuGraphDestroy(graph);
  }
  if (result != CUDA_SUCCESS) {
    for (const CUdeviceptr workspace : made.workspaces) device.release(workspace);
    fail(result);
  }
  *recording = new ProaRecording(std::move(made));
}

void replay(Device&, CUstream stream, ProaRecording* recording) {
  check(driver().cuGraphLaunch(recording->graph, stream));
}

void destroy_recording(Device& device, ProaRecording* recording) {
  const std::unique_ptr<ProaRecording> owner(recording);
  check(driver().cuGraphExecDestroy(recording->graph));
  for (const CUdeviceptr workspace : recording->workspaces) device.release(workspace);
}

// Routines.

void prepare(ProaDevice& device, const ProaCall* call, ProaRoutine** routine) {
  *routine = new ProaRoutine{device.runner.prepare(*call)};
}

void run(ProaDevice& device, CUstream stream, ProaRoutine* prepared, const ProaAddress* operands,
         ProaAddress result) {
  const Routine& routine = *prepared->routine;
  const bool is_unary = routine.array_bytes[1] == 0;
  device.runner.run(stream, routine, {operands[0], is_unary ? 0 : operands[1], result});
}

void destroy_routine(Device& device, ProaRoutine* prepared) {
  if (prepared->routine->has_device_memory) device.drain();
  delete prepared;
}

constexpr ProaPlugin kPlugin = {
    .version = PROA_PLUGIN_VERSION,
    .bytes = sizeof(ProaPlugin),
    .prelude =
#include "prelude.inc"
        ,
    .last_error = []() -> const char* { return message.data(); },
    .count_devices = [](int32_t* count) { return attempt([&] { *count = count_devices(); }); },
    .open =
        [](int32_t index, ProaDevice** device, ProaDeviceInfo* info) {
          return attempt([&] { *device = new ProaDevice(index, *info); });
        },
    .allocate = queuing<allocate>,
    .release = disposing<&Device::release>,
    .upload = queuing<&Device::upload>,
    .download = on_device<download>,
    .copy = queuing<copy>,
    .zero = queuing<zero>,
    .synchronize = on_device<synchronize>,
    .load = on_device<load>,
    .unload = disposing<unload>,
    .launch = queuing<launch>,
    .compile = compile_kernel,
    .allocate_host = on_device<allocate_host>,
    .release_host = disposing<&Device::release_host>,
    .create_stream = on_device<create_stream>,
    .record_event = on_device<record_event>,
    .destroy_event = disposing<destroy_event>,
    .await_event = on_device<await_event>,
    .query_event = query_event,
    .synchronize_event = on_device<synchronize_event>,
    .seconds_between = on_device<seconds_between>,
    .begin_recording = on_device<begin_recording>,
    .end_recording = on_device<end_recording>,
    .replay = queuing<replay>,
    .destroy_recording = disposing<destroy_recording>,
    .prepare = on_device<prepare>,
    .run = queuing<run>,
    .destroy_routine = disposing<destroy_routine>,
    .trim = on_device<trim>,
};

}  // namespace
}  // namespace proa_cuda

const ProaPlugin* proa_device_plugin() { return &proa_cuda::kPlugin; }
