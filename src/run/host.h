// Elements on their way between tensors and the program's own memory.
#pragma once

#include "core/scalar.h"
#include "run/tensor.h"

namespace proa {

/// An array in the program's memory. Its strides count bytes.
struct HostArray {
  const std::byte* data;
  DType dtype;
  IntSpan shape;
  IntSpan strides;
  /// Its bytes are in the other order.
  bool swapped = false;
};

/// A copy on the CPU, converted to `dtype`.
Tensor tensor_from_host(const HostArray& array, DType dtype);
Tensor scalar_tensor(const Scalar& value, DType dtype);
/// Writes the elements in row-major order.
void copy_to_host(const Tensor& x, std::byte* target);
/// The element at `position` in row-major order.
Scalar element_at(const Tensor& x, int64_t position = 0);

}  // namespace proa
