#include "run/geometry.h"

#include <algorithm>

#include "core/error.h"

namespace proa {

Geometry Geometry::row_major(DType dtype, IntSpan shape) {
  const auto refuse = [&](std::string_view reason) {
    fail(ErrorKind::Value, "the shape {} {}", Ints(shape.begin(), shape.end()), reason);
  };
  if (shape.size() > kMaxRank) refuse(format("has more than {} axes", kMaxRank));
  Geometry geometry{.dtype = dtype, .rank = static_cast<uint8_t>(shape.size()), .numel = 1};
  int64_t bytes = size_of(dtype);
  for (int axis = geometry.rank - 1; axis >= 0; --axis) {
    if (shape[axis] < 0) refuse("has a negative size");
    geometry.size[axis] = shape[axis];
    geometry.stride[axis] = bytes / size_of(dtype);
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(shape[axis], 1), &bytes)) {
      refuse("is too large");
    }
    geometry.numel *= shape[axis];
  }
  return geometry;
}

Geometry Geometry::strided(DType dtype, IntSpan shape, IntSpan strides) {
  Geometry geometry = row_major(dtype, shape);
  if (geometry.numel == 0) return geometry;
  int64_t next = 1;
  int64_t reach = 0;
  for (int axis = geometry.rank - 1; axis >= 0; --axis) {
    geometry.stride[axis] = shape[axis] == 1 ? next : strides[axis];
    int64_t bytes = 0;
    if (__builtin_mul_overflow(geometry.stride[axis], shape[axis], &next) ||
        __builtin_mul_overflow(next, next < 0 ? -size_of(dtype) : size_of(dtype), &bytes) ||
        __builtin_add_overflow(reach, bytes, &reach)) {
      fail(ErrorKind::Value, "the strides {} are too large", Ints(strides.begin(), strides.end()));
    }
  }
  return geometry;
}

Geometry Geometry::packed(IntSpan order) const {
  std::array<int64_t, kMaxRank> dense{};
  int64_t next = 1;
  for (int place = rank - 1; place >= 0; --place) {
    dense[order[place]] = next;
    next *= size[order[place]];
  }
  return strided(dtype, shape(), dense);
}

Geometry Geometry::stretched(IntSpan shape) const {
  std::array<int64_t, kMaxRank> steps{};
  for (int axis = 0; axis < rank; ++axis) steps[axis] = size[axis] == 1 ? 0 : stride[axis];
  return strided(dtype, shape, steps);
}

bool Geometry::same_type(const Geometry& other) const {
  return dtype == other.dtype && std::ranges::equal(shape(), other.shape());
}

bool Geometry::is_row_major() const {
  int64_t next = 1;
  for (int axis = rank - 1; axis >= 0 && numel > 0; next *= size[axis--]) {
    if (stride[axis] != next) return false;
  }
  return true;
}

bool Geometry::is_packed() const {
  for (int64_t next = 1; next < numel;) {
    int axis = 0;
    while (axis < rank && (size[axis] == 1 || stride[axis] != next)) ++axis;
    if (axis == rank) return false;
    next *= size[axis];
  }
  return true;
}

bool Geometry::may_overlap_itself() const {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (int axis = 0; axis < rank && numel > 0; ++axis) {
    if (size[axis] > 1) axes.emplace_back(std::abs(stride[axis]), size[axis]);
  }
  std::ranges::sort(axes);
  int64_t reach = 0;
  for (const auto& [step, count] : axes) {
    if (step <= reach) return true;
    reach += step * (count - 1);
  }
  return false;
}

Geometry::Extent Geometry::extent() const {
  if (numel == 0) return {0, 0};
  Extent extent{0, size_of(dtype)};
  for (int axis = 0; axis < rank; ++axis) {
    (stride[axis] < 0 ? extent.begin : extent.end) +=
        (size[axis] - 1) * stride[axis] * size_of(dtype);
  }
  return extent;
}

}  // namespace proa
