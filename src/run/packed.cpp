#include "run/packed.h"

#include <algorithm>

#include "core/error.h"
#include "device/accelerator.h"
#include "graph/evaluate.h"

namespace proa {
namespace {

int64_t checked_bytes(DType dtype, const Ints& shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail(ErrorKind::Value, "the shape {} has a negative size", shape);
  }
  const Dim elements = product(Dims(shape.begin(), shape.end()));
  return (elements * size_of(dtype)).offset();
}

}  // namespace

Packed Packed::empty(DType dtype, Ints shape, bool lasting) {
  const int64_t bytes = checked_bytes(dtype, shape);
  return {dtype, std::move(shape), lasting ? Buffer::lasting(bytes) : Buffer::allocate(bytes)};
}

Packed Packed::empty(DType dtype, Ints shape, Device& device) {
  const int64_t bytes = checked_bytes(dtype, shape);
  return {dtype, std::move(shape), Buffer::allocate(device, bytes), {}, &device};
}

void Packed::write(const void* elements) const {
  if (device->is_cpu()) return copy_bytes(*device, data(), elements, bytes());
  Accelerator::of(*device)->upload(data(), elements, bytes());
}

void Packed::read(void* elements) const {
  if (device->is_cpu()) return copy_bytes(*device, elements, data(), bytes());
  Accelerator::of(*device)->download(elements, data(), bytes());
}

Packed Packed::copied_to(Device& target) const {
  Packed copy = empty(dtype, shape, target);
  copy.order = order;
  if (target.is_cpu()) {
    read(copy.data());
  } else if (device == &target) {
    Accelerator::of(target)->copy(copy.data(), data(), bytes());
  } else {
    copy.write(on(cpu_device()).data());
  }
  return copy;
}

int64_t Packed::numel() const { return element_count(shape); }

void finish_work(Device& device) {
  if (const Accelerator* accelerator = Accelerator::of(device)) accelerator->synchronize();
}

}  // namespace proa
