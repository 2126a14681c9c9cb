// Runs a call that has one row-major operand.
#pragma once

#include "device/cpu/calls.h"
#include "device/cpu/threads.h"

namespace proa::cpu {

struct Array {
  void* data;
  DType dtype;
  Ints shape;

  BoundView view(int buffer) const {
    Ints strides(shape.size(), 1);
    for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
    return {buffer, dtype, shape, strides};
  }
};

/// With more threads than one, whatever the host has.
template <class Call>
void run_call(const Call& call, const Array& operand, const Array& result) {
  set_thread_count(3);
  const BoundView input = operand.view(0);
  const std::array buffers{static_cast<std::byte*>(operand.data),
                           static_cast<std::byte*>(result.data)};
  cpu::bind(call, {&input, 1}, result.view(1))->run(buffers.data());
}

}  // namespace proa::cpu
