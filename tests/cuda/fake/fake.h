// A stand-in for NVIDIA's driver and libraries, for tests on a machine with no GPU.
//
// It has two GPUs, in host memory. A stream does its work only when something waits for it, and
// memory can be touched only between its allocation and its release in stream order. So a missing
// wait gives a wrong result or a fault, every time. A broken rule of the API ends the process.
#pragma once

#include <cuda.h>

#include <bit>
#include <cstdio>
#include <cstdlib>
#include <functional>

#define RULE(condition) \
  ((condition)          \
       ? void()         \
       : (std::fprintf(stderr, "fake CUDA: %s needs %s\n", __func__, #condition), std::abort()))

using Task = std::function<void()>;

/// Queues the task, or notes it if the stream is being captured.
CUresult enqueue(CUstream stream, Task task);
/// There must be one.
CUcontext context();
/// Whether the bytes lie in one allocation of the current context, which has not been freed.
bool is_live(const void* address, size_t bytes);
