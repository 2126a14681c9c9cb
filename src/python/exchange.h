// Tensors from other libraries' data, and memory shared with them through DLPack.
#pragma once

#include <nanobind/ndarray.h>

#include "python/objects.h"

namespace proa::python {

nb::dlpack::dtype dlpack_dtype(DType dtype);
DType dtype_of(const nb::dlpack::dtype& given);
/// Keeps the buffer for as long as an array over it lives.
nb::capsule owner_of(Buffer buffer);
void bind_loan(nb::module_& module);

}  // namespace proa::python
