// Runs a call that has one row-major operand.
#pragma once

#include "device/cpu/calls.h"
#include "device/cpu/threads.h"

namespace proa::cpu {

struct Array {
  void* data;
  DType dtype;
  Ints shape;
};

/// With more threads than one, whatever the host has.
template <class Call>
void run_call(const Call& call, const Array& operand, const Array& result) {
  set_thread_count(3);
  const BoundView input{0, operand.dtype, operand.shape};
  const std::array buffers{static_cast<std::byte*>(operand.data),
                           static_cast<std::byte*>(result.data)};
  cpu::bind(call, {&input, 1}, {1, result.dtype, result.shape})->run(buffers.data());
}

}  // namespace proa::cpu
