#include "run/storage.h"

#include <algorithm>
#include <cstring>

#include "device/accelerator.h"

namespace proa {

Ref<Permutation> Permutation::of(const Geometry& packed) {
  if (packed.is_row_major()) return {};
  Ints shape;
  Ints strides;
  for (int axis = 0; axis < packed.rank; ++axis) {
    const int64_t size = packed.size[axis];
    if (size == 1) continue;
    if (strides.empty() || strides.back() != packed.stride[axis] * size) {
      shape.push_back(1);
      strides.emplace_back();
    }
    shape.back() *= size;
    strides.back() = packed.stride[axis];
  }
  auto permutation = make_ref<Permutation>();
  permutation->axes = Geometry::strided(packed.dtype, shape, strides);
  return permutation;
}

std::optional<Placement> Permutation::locate(const Geometry& geometry, int64_t offset) const {
  if (geometry.numel == 0) return Placement{geometry};
  const int64_t width = size_of(axes.dtype);
  if (size_of(geometry.dtype) != width) return std::nullopt;

  // A distance in the storage is a number of steps along each of its axes. Strides carry over to
  // the buffer as long as no axis is stepped past its end.
  std::array<int64_t, kMaxRank> least{};
  std::array<int64_t, kMaxRank> greatest{};
  const auto in_buffer = [&](int64_t distance, int64_t times) {
    int64_t moved = 0;
    for (int axis = axes.rank - 1; axis >= 0; --axis) {
      const int64_t steps = axis == 0 ? distance : distance % axes.size[axis];
      (steps < 0 ? least : greatest)[axis] += steps * times;
      moved += steps * axes.stride[axis];
      distance /= axes.size[axis];
    }
    return moved;
  };
  const int64_t first = in_buffer(offset / width, 1);
  least = greatest;
  std::array<int64_t, kMaxRank> strides{};
  for (int axis = 0; axis < geometry.rank; ++axis) {
    strides[axis] = in_buffer(geometry.stride[axis], geometry.size[axis] - 1);
  }
  for (int axis = 0; axis < axes.rank; ++axis) {
    if (least[axis] < 0 || greatest[axis] >= axes.size[axis]) return std::nullopt;
  }
  return Placement{Geometry::strided(geometry.dtype, geometry.shape(), strides), first * width};
}

bool Permutation::repeats() const { return std::ranges::count(axes.strides(), 0) > 0; }

void Storage::replace(Buffer buffer, Ref<Permutation> permutation) {
  owns_spare_ = false;
  if (users_ > 0) retired_.push_back(buffer_);
  note_write();
  if (permutation != permutation_) weight.reset();
  permutation_ = std::move(permutation);
  buffer_ = std::move(buffer);
}

Ref<Storage> Storage::extended(int64_t bytes, Ref<Permutation> permutation) {
  const std::byte* old = data();
  const bool has_room = (owns_spare_ || buffer_.unique()) && bytes <= buffer_.bytes();
  const Buffer buffer = has_room ? buffer_ : Buffer::allocate(device_, bytes + bytes / 4);
  if (!has_room) copy_bytes(device_, buffer.data(), old, bytes_);
  owns_spare_ = false;
  auto longer = make_ref<Storage>(device_, bytes, buffer, std::move(permutation));
  longer->has_grown = longer->owns_spare_ = true;
  return longer;
}

void Storage::fill_buffer() {
  if (buffer_) return buffer_.redeem();
  Buffer zeros = Buffer::allocate(device_, bytes_);
  if (const Accelerator* accelerator = Accelerator::of(device_)) {
    accelerator->zero(zeros.data(), bytes_);
  } else {
    std::memset(zeros.data(), 0, bytes_);
  }
  buffer_ = std::move(zeros);
}

void Storage::unshare() {
  if (pinned) return;
  Buffer copy = Buffer::allocate(device_, bytes_);
  copy_bytes(device_, copy.data(), buffer_.data(), bytes_);
  replace(std::move(copy), permutation_);
}

}  // namespace proa
