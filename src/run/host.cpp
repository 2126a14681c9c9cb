#include "run/host.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "device/device.h"
#include "run/lock.h"
#include "run/own_ops.h"
#include "run/transfer.h"

namespace proa {
namespace {

/// Up to this many elements, a plain loop is quicker than finding a kernel, let alone making one.
constexpr int64_t kFewElements = 256;

template <int kWidth>
void copy_row(const std::byte* source, int64_t stride, int64_t count, std::byte* target) {
  for (int64_t index = 0; index < count; ++index) {
    std::memcpy(target + index * kWidth, source + index * stride, kWidth);
  }
}

/// Packs an array with at least one element. Foreign memory may be misaligned, which no kernel
/// takes.
void pack(const std::byte* source, int64_t width, IntSpan shape, IntSpan strides,
          std::byte* target) {
  // The last axes that are evenly spaced make one row.
  int64_t outer = std::ssize(shape);
  int64_t count = 1;
  int64_t stride = width;
  for (; outer > 0; count *= shape[--outer]) {
    if (count == 1) stride = strides[outer - 1];
    if (shape[outer - 1] != 1 && strides[outer - 1] != stride * count) break;
  }
  constexpr std::array copiers{copy_row<1>, copy_row<2>, copy_row<4>, copy_row<8>, copy_row<16>};
  const auto copier = copiers[std::countr_zero(static_cast<uint64_t>(width))];
  std::array<int64_t, kMaxRank> index{};
  for (int64_t axis = 0; axis >= 0; target += count * width) {
    if (stride == width) {
      std::memcpy(target, source, count * width);
    } else {
      copier(source, stride, count, target);
    }
    for (axis = outer - 1; axis >= 0; --axis) {
      source += strides[axis];
      if (++index[axis] < shape[axis]) break;
      source -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
}

Placement placement_in_buffer(const Tensor& x) {
  while (const Ref<Permutation>& permutation = x->storage->permutation()) {
    if (const auto placement = permutation->locate(x->geometry, x->offset)) return *placement;
    make_plain(x->storage);
  }
  return {x->geometry, x->offset};
}

/// Other threads go on while an accelerator catches up.
void download(Storage& storage, int64_t offset, int64_t bytes, std::byte* target) {
  const std::byte* first = storage.data() + offset;
  const Buffer held = storage.buffer();
  const Device& device = storage.device();
  const Unlocked unlocked;
  read_memory(device, target, first, bytes);
}

}  // namespace

Tensor tensor_from_host(const HostArray& array, DType dtype) {
  const Tensor x = empty_tensor(array.dtype, array.shape);
  const int64_t numel = x->geometry.numel;
  const int64_t width = size_of(array.dtype);
  std::byte* data = x->storage->data();
  if (numel > 0) pack(array.data, width, array.shape, array.strides, data);
  if (array.swapped) {
    const int64_t part = size_of(real_of(array.dtype));
    for (int64_t at = 0; at < numel * width; at += part) std::reverse(data + at, data + at + part);
  }
  // A Scalar holds a large uint64 as a negative number.
  if (dtype == array.dtype || numel > kFewElements || array.dtype == DType::UInt64) {
    return converted(x, dtype);
  }
  Tensor result = empty_tensor(dtype, array.shape);
  for (int64_t index = 0; index < numel; ++index) {
    Scalar::load(array.dtype, data + index * width)
        .store(dtype, result->storage->data() + index * size_of(dtype));
  }
  return result;
}

Tensor scalar_tensor(const Scalar& value, DType dtype) {
  Tensor x = empty_tensor(dtype, {});
  value.store(dtype, x->storage->data());
  return x;
}

void copy_to_host(const Tensor& x, std::byte* target) {
  if (x->geometry.numel == 0) return;
  if (!x->device().is_cpu()) {
    if (x->storage->permutation() || !x->geometry.is_row_major()) {
      return copy_to_host(moved_to(alias(x), cpu_device()), target);
    }
    return download(*x->storage, x->offset, x->geometry.bytes(), target);
  }
  const auto [geometry, offset] = placement_in_buffer(x);
  if (geometry.numel > kFewElements * kFewElements && geometry.stride[geometry.rank - 1] != 1) {
    const Geometry packed = Geometry::row_major(geometry.dtype, geometry.shape());
    return copy_elements(borrowed_tensor(packed, target, [] {}), x);
  }
  const int64_t width = size_of(geometry.dtype);
  std::array<int64_t, kMaxRank> strides = geometry.stride;
  for (int axis = 0; axis < geometry.rank; ++axis) strides[axis] *= width;
  pack(x->storage->data() + offset, width, geometry.shape(), strides, target);
}

Scalar element_at(const Tensor& x, int64_t position) {
  // Reordering lets other threads in, which may give `x` other data.
  const Tensor held = x->storage->permutation() ? alias(x) : x;
  auto [geometry, offset] = placement_in_buffer(held);
  for (int axis = geometry.rank - 1; position > 0; position /= geometry.size[axis--]) {
    offset += position % geometry.size[axis] * geometry.stride[axis] * size_of(geometry.dtype);
  }
  if (held->device().is_cpu()) return Scalar::load(geometry.dtype, held->storage->data() + offset);
  alignas(8) std::array<std::byte, 16> element{};
  download(*held->storage, offset, size_of(geometry.dtype), element.data());
  return Scalar::load(geometry.dtype, element.data());
}

}  // namespace proa
