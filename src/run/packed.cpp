#include "run/packed.h"

#include <algorithm>

#include "core/error.h"
#include "graph/evaluate.h"

namespace proa {

Packed Packed::empty(DType dtype, Ints shape, bool lasting) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail(ErrorKind::Value, "the shape {} has a negative size", shape);
  }
  const Dim elements = product(Dims(shape.begin(), shape.end()));
  const int64_t bytes = (elements * size_of(dtype)).offset();
  return {dtype, std::move(shape), lasting ? Buffer::lasting(bytes) : Buffer::allocate(bytes)};
}

int64_t Packed::numel() const { return element_count(shape); }

}  // namespace proa
