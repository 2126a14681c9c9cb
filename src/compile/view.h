// Strided views of a plan's buffers.
#pragma once

#include "graph/value.h"

namespace proa {

/// Strides and offset count elements of `dtype`.
struct View {
  int buffer;
  DType dtype;
  Shape shape;
  Dims strides;
  Dim offset;
};

/// A view with its sizes filled in.
struct BoundView {
  int buffer;
  DType dtype;
  Ints shape;
  Ints strides;
  int64_t offset = 0;

  template <class T = std::byte>
  T* data(std::byte* const* buffers) const {
    return reinterpret_cast<T*>(buffers[buffer] + offset * size_of(dtype));
  }
};

BoundView bind(const View& view, std::span<const int64_t> symbols);

/// The strides that pack `shape` with its axes in `order`, outermost first.
Dims dense_strides(const Shape& shape, const Ints& order);
/// Whether the view is packed in `order`. Axes of size 1 do not count.
bool is_dense(const View& view, const Ints& order);

/// Where the element at `index` is, in elements from the start of the buffer.
Dim address(const View& view, const Dims& index);
bool same(const View& a, const View& b);

/// Whether `moved_view` can ever succeed for `out`.
bool is_move(const Value& out);
/// `out` as a view, if it only moves the elements of `source`, its first input, and strides can
/// express the move.
std::optional<View> moved_view(const Value& out, const View& source);

}  // namespace proa
