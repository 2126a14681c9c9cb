// The ops that look at a tensor's elements in another shape or order, and share its storage.
#include "ops/views.h"

#include <algorithm>

#include "ops/op.h"

namespace proa::ops {

std::vector<Range> whole_ranges(const Shape& shape) {
  std::vector<Range> ranges;
  for (const Dim& size : shape) ranges.push_back({0, size});
  return ranges;
}

Range sliced_range(const IndexItem::Slice& slice, const Dim& size) {
  const Dim step = slice.step.value_or(1);
  require(step != 0, "a slice's step must not be 0");
  const bool forward = guard(step > 0);
  const Dim low = forward ? 0 : -1;
  const Dim high = size + low;
  // Clamping by min and max, rather than by guards, lets one trace serve every bound of one sign.
  const auto clamped = [&](const std::optional<Dim>& bound, const Dim& absent) {
    if (!bound) return absent;
    return guard(*bound < 0) ? max(*bound + size, low) : min(*bound, high);
  };
  const Dim start = clamped(slice.start, forward ? low : high);
  const Dim stop = clamped(slice.stop, forward ? high : low);
  // A step past the end is as good as any longer one, whose stride might overflow.
  const Dim length = min(forward ? step : -step, size + 1);
  const Dim count = ceil_div(forward ? stop - start : start - stop, length);
  return {start, max(count, 0), forward ? length : -length};
}

Shape spliced(Shape shape, int64_t first, int64_t last, const Shape& sizes) {
  const auto gap = shape.erase(shape.begin() + first, shape.begin() + last);
  shape.insert(gap, sizes.begin(), sizes.end());
  return shape;
}

Value ravel(const Value& x) { return prim::reshape(x, {x.numel()}); }
PROA_OP(ravel, "ravel(input|x)", "All the elements of `x`, in row-major order, along one axis.",
        kMethod | kView);

Value with_rank(const Value& x, int64_t rank) {
  if (x.rank() >= rank) return x;
  return prim::reshape(x, spliced(x.shape(), 0, 0, Shape(rank - x.rank(), 1)));
}

std::pair<Value, int64_t> along(const Value& x, std::optional<int64_t> axis) {
  if (!axis) return {ravel(x), 0};
  return {with_rank(x, 1), checked_axis("axis", *axis, x.rank())};
}

namespace {

bool is_zero(const Dim& size) { return guard(size == 0); }

/// `wanted` with its -1 worked out, so that it holds as many elements as `from`.
Shape fitted_shape(const Shape& from, const Shape& wanted) {
  Shape shape = wanted;
  std::optional<size_t> unknown;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (guard(shape[axis] >= 0)) continue;
    require(shape[axis] == -1, "shape has a negative size other than -1: {}", wanted);
    require(!unknown, "shape has more than one -1: {}", wanted);
    unknown = axis;
    shape[axis] = 1;
  }
  if (unknown) {
    // Zeros on both sides cancel, so that [0, 3, 4] takes the shape [0, -1] as [0, 12].
    Shape held = from;
    Shape known = shape;
    if (const size_t zeros = std::erase_if(known, is_zero)) {
      require(std::erase_if(held, is_zero) == zeros, "the -1 in shape {} could be any size for {}",
              wanted, from);
    }
    shape[*unknown] = product(held) / product(known);
    require(product(known) * shape[*unknown] == product(held), "shape {} does not fit shape {}",
            wanted, from);
  }
  require(product(shape) == product(from), "shape {} does not fit shape {}", wanted, from);
  return shape;
}

Value view(const Value& x, const Dims& shape) {
  return prim::reshape(x, fitted_shape(x.shape(), shape));
}
PROA_OP(view, "view(x, shape_or_dtype|size..., name=None)",
        "`x` in another shape, over the same storage. One size may be -1.", kMethod | kView);

Value view_as(const Value& x, const Value& other) { return view(x, other.shape()); }
PROA_OP(view_as, "view_as(x, other, name=None)",
        "`x` in the shape of `other`, over the same storage.", kMethod | kView);

Value reshape(const Value& x, Dims shape) {
  if (is_zero(x.numel())) return view(x, shape);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (!is_zero(shape[axis])) continue;
    require(axis < x.rank(), "the 0 at place {} of shape {} copies an axis that {} lacks", axis,
            shape, x.shape());
    shape[axis] = x.dim(axis);
  }
  return view(x, shape);
}
PROA_OP(reshape, "reshape _C_ops.reshape(x|input, shape..., name=None)",
        "`x` in another shape. One size may be -1, which is worked out, and a 0 copies the size of "
        "that axis unless `x` is empty. It copies only if strides cannot express the result."
        R"(

>>> paddle.reshape(paddle.ones([2, 3, 4]), [0, -1]).shape
paddle.Size([2, 12])
)",
        kMethod | kInPlace | kView | kKeepsLod);

Value flatten(const Value& x, int64_t start_axis, int64_t stop_axis) {
  const int64_t first = checked_axis("start_axis", start_axis, x.rank());
  const int64_t last = checked_axis("stop_axis", stop_axis, x.rank()) + 1;
  require(first < last, "start_axis {} comes after stop_axis {}", start_axis, stop_axis);
  if (x.rank() == 0) return ravel(x);
  const Dim merged = product(std::span(x.shape()).subspan(first, last - first));
  return prim::reshape(x, spliced(x.shape(), first, last, {merged}));
}
PROA_OP(flatten,
        "flatten _C_ops.flatten(x|input, start_axis|start_dim=0, stop_axis|end_dim=-1, name=None)",
        "Merges the axes from `start_axis` to `stop_axis`, both included, into one."
        R"(

>>> paddle.flatten(paddle.ones([2, 3, 4, 5]), start_axis=1, stop_axis=2).shape
paddle.Size([2, 12, 5])
)",
        kMethod | kInPlace | kView);

Value unflatten(const Value& x, int64_t axis, const Dims& shape) {
  check_rank("x", x, 1, INT64_MAX);
  axis = checked_axis("axis", axis, x.rank());
  return prim::reshape(x, spliced(x.shape(), axis, axis + 1, fitted_shape({x.dim(axis)}, shape)));
}
PROA_OP(unflatten, "unflatten(x|input, axis|dim, shape|sizes, name=None)",
        "Splits `axis` into the axes of `shape`, where one size may be -1.", kMethod | kView);

Value squeeze(const Value& x, const std::optional<Ints>& axes) {
  Ints named = axes.value_or(Ints());
  for (int64_t& axis : named) axis = checked_axis("axis", axis, x.rank());
  Ints dropped = all_axes(x.rank());
  std::erase_if(dropped, [&](int64_t axis) {
    return (!named.empty() && !lists(named, axis)) || guard(x.dim(axis) != 1);
  });
  return prim::squeeze(x, dropped);
}
PROA_OP(squeeze, "squeeze _C_ops.squeeze(x|input, axis|dim=None, name=None)",
        "Drops the axes of size 1: all of them, or those among `axis`."
        R"(

>>> paddle.squeeze(paddle.ones([1, 3, 1]), axis=[0, 1]).shape
paddle.Size([3, 1])
)",
        kMethod | kInPlace | kView);

Value unsqueeze(Value x, const Ints& axes) {
  for (const int64_t axis : axes) x = prim::unsqueeze(x, checked_axis("axis", axis, x.rank() + 1));
  return x;
}
PROA_OP(unsqueeze, "unsqueeze _C_ops.unsqueeze(x|input, axis|dim, name=None)",
        "Inserts an axis of size 1 at each of `axis`, one after another."
        R"(

>>> paddle.unsqueeze(paddle.ones([2, 3]), [0, -1]).shape
paddle.Size([1, 2, 3, 1])
)",
        kMethod | kInPlace | kView);

Value swap_axes(const Value& x, int64_t first, int64_t second) {
  first = checked_axis("dim0", first, x.rank());
  second = checked_axis("dim1", second, x.rank());
  if (first == second) return x;
  Ints order = all_axes(x.rank());
  std::swap(order[first], order[second]);
  return prim::permute(x, order);
}

Value permute(const Value& x, const Ints& order) {
  require(std::ssize(order) <= x.rank(), "the order {} has more axes than shape {}", order,
          x.shape());
  // A short order leaves the last axes where they are.
  Ints full = all_axes(x.rank());
  std::ranges::copy(order, full.begin());
  return prim::permute(x, checked_axes("the order", full, x.rank()));
}
PROA_OP(permute, "permute(input, dims...)", "Axis i of the result is axis `dims[i]` of `input`.",
        kMethod | kView);
PROA_OP(permute, "transpose swapaxes swapdims _C_ops.transpose(x|input, perm, name=None)",
        "Axis i of the result is axis `perm[i]` of `x`. Two integers instead swap those axes."
        R"(

>>> paddle.transpose(paddle.ones([2, 3, 4]), [2, 0, 1]).shape
paddle.Size([4, 2, 3])
)",
        kMethod | kInPlace | kView);
PROA_OP(swap_axes, "transpose swapaxes swapdims(x|input, dim0|axis0, dim1|axis1)",
        "Swaps two axes.", kMethod | kInPlace | kView);

Value reverse_axes(const Value& x) {
  const Ints axes = all_axes(x.rank());
  return prim::permute(x, {axes.rbegin(), axes.rend()});
}
PROA_OP(reverse_axes, "_C_ops.reverse_axes(x)", "`x` with its axes in the opposite order.", kView);

Value t(const Value& x) {
  check_rank("input", x, 0, 2);
  return reverse_axes(x);
}
PROA_OP(t, "t(input, name=None)", "The transpose of a matrix. A vector or a number stays as it is.",
        kMethod | kInPlace | kView);

Value matrix_transpose(const Value& x) {
  check_rank("x", x, 2, INT64_MAX);
  return swap_axes(x, -2, -1);
}
PROA_OP(matrix_transpose, "matrix_transpose linalg.matrix_transpose(x, name=None)",
        "Swaps the last two axes.", kMethod | kView);

Value moveaxis(const Value& x, const Ints& source, const Ints& destination) {
  require(source.size() == destination.size(),
          "source and destination must name as many axes, got {} and {}", source, destination);
  const Ints from = checked_axes("source", source, x.rank());
  const Ints to = checked_axes("destination", destination, x.rank());
  if (x.rank() == 0) return x;
  Ints order = all_axes(x.rank());
  std::erase_if(order, [&](int64_t axis) { return lists(from, axis); });
  for (const int64_t place : all_axes(x.rank())) {
    const auto moved = std::ranges::find(to, place);
    if (moved != to.end()) order.insert(order.begin() + place, from[moved - to.begin()]);
  }
  return prim::permute(x, order);
}
PROA_OP(moveaxis, "moveaxis(x|input, source, destination, name=None)",
        "Moves the axes `source` to the places `destination`. The others keep their order.",
        kMethod | kView);

Value strided_slice(Value x, const Ints& axes, const Dims& starts, const Dims& ends,
                    const Dims& strides) {
  check_rank("x", x, 1, INT64_MAX);
  for (const Dims* list : {&starts, &ends, &strides}) {
    require(list->size() == axes.size(), "axes {} and the list {} differ in length", axes, *list);
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = checked_axis("axes", axes[i], x.rank());
    x = prim::slice(x, axis, sliced_range({starts[i], ends[i], strides[i]}, x.dim(axis)));
  }
  return x;
}
PROA_OP(strided_slice,
        "strided_slice _C_ops.strided_slice(x, axes, starts, ends, strides, name=None)",
        "Takes the Python slice `start:end:stride` of each of `axes`.", kMethod | kView);

Value slice(const Value& x, const Ints& axes, const Dims& starts, const Dims& ends) {
  return strided_slice(x, axes, starts, ends, Dims(axes.size(), 1));
}
PROA_OP(slice, "slice(input, axes, starts, ends)",
        "Takes the Python slice `start:end` of each of `axes`.", kMethod | kView);

Value slice_and_drop(const Value& x, const Ints& axes, const Dims& starts, Dims ends,
                     const Ints& /*infer_flags*/, const Ints& decrease_axis) {
  check_rank("input", x, 1, INT64_MAX);
  for (size_t i = 0; i < std::min({axes.size(), starts.size(), ends.size()}); ++i) {
    // An index of -1 that was computed is saved as the slice from -1 to 0.
    if (lists(decrease_axis, axes[i]) && guard(starts[i] == -1) && guard(ends[i] == 0)) {
      ends[i] = x.dim(checked_axis("axes", axes[i], x.rank()));
    }
  }
  const Value part = slice(x, axes, starts, ends);
  const Ints dropped = checked_axes("decrease_axis", decrease_axis, x.rank());
  for (const int64_t axis : dropped) {
    require(part.dim(axis) == 1,
            "the slice from {} to {} of shape {} must leave one place on axis {}", starts, ends,
            x.shape(), axis);
  }
  return prim::squeeze(part, dropped);
}
PROA_OP(slice_and_drop, "_C_ops.slice(input, axes, starts, ends, infer_flags=[], decrease_axis=[])",
        "`slice`, without the axes `decrease_axis`. `infer_flags` only guides Paddle's checks.",
        kView);

Value narrow(const Value& x, int64_t axis, const Dim& start, const Dim& length) {
  if (axis < -x.rank() || axis >= x.rank()) {
    fail(ErrorKind::Index, "dim {} is out of range for shape {}", axis, x.shape());
  }
  axis = checked_axis("dim", axis, x.rank());
  const Dim first = guard(start < 0) ? start + x.dim(axis) : start;
  if (!guard(first >= 0) || !guard(length >= 0) || !guard(first + length <= x.dim(axis))) {
    fail(ErrorKind::Assertion, "start {} and length {} do not fit a size of {}", start, length,
         x.dim(axis));
  }
  return prim::slice(x, axis, {first, length});
}
PROA_OP(narrow, "narrow(input, dim, start, length)",
        "The `length` places from `start` along the axis `dim`.", kMethod | kView);

Values unbind(const Value& x, int64_t axis) {
  check_rank("input", x, 1, INT64_MAX);
  axis = checked_axis("axis", axis, x.rank());
  Values parts(guard_value(x.dim(axis)));
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i] = prim::squeeze(prim::slice(x, axis, {i, 1}), {axis});
  }
  return parts;
}
PROA_OP(unbind, "unbind _C_ops.unbind(input, axis|dim=0)",
        "A view of each place along `axis`, without that axis.", kMethod | kView);

Values unstack(const Value& x, int64_t axis, std::optional<int64_t> num) {
  Values parts = unbind(x, axis);
  require(!num || *num == std::ssize(parts), "num must be the axis's size, {}, got {}",
          parts.size(), num.value_or(0));
  return parts;
}
PROA_OP(unstack, "unstack(x, axis=0, num=None)",
        "A copy of each place along `axis`, without that axis.", kMethod);

Values saved_unstack(const Value& x, int64_t axis, int64_t num) {
  return unstack(x, axis, num > 0 ? std::optional(num) : std::nullopt);
}
PROA_OP(saved_unstack, "_C_ops.unstack(x, axis=0, num=0)", "`unstack`, where a `num` of 0 is any.");

Value unfold(const Value& x, int64_t axis, const Dim& size, int64_t step) {
  check_rank("x", x, 1, INT64_MAX);
  axis = checked_axis("axis", axis, x.rank());
  require(step > 0, "step must be positive, got {}", step);
  require(guard(size >= 0) && guard(size <= x.dim(axis)), "size must be from 0 to {}, got {}",
          x.dim(axis), size);
  return prim::unfold(x, {{axis, size, (x.dim(axis) - size) / step + 1, step}});
}
PROA_OP(unfold, "unfold(x, axis|dimension, size, step, name=None)",
        "The windows of `size` that start every `step` along `axis`, each on a new last axis.",
        kMethod | kView);

}  // namespace

Value diagonal(const Value& x, const Dim& offset, int64_t axis1, int64_t axis2) {
  check_rank("x", x, 2, INT64_MAX);
  const Ints axes = checked_axes("[axis1, axis2]", {axis1, axis2}, x.rank());
  const Dim row = min(max(-offset, 0), x.dim(axis1));
  const Dim column = min(max(offset, 0), x.dim(axis2));
  const Dim count = min(x.dim(axis1) - row, x.dim(axis2) - column);
  const Value square = prim::slice(prim::slice(x, axes[0], {row, count}), axes[1], {column, count});
  const Value line = moveaxis(prim::diagonal(square, axes[0], axes[1]), axes, {-2, -1});
  return prim::squeeze(line, {x.rank() - 1});
}
PROA_OP(diagonal,
        "diagonal linalg.diagonal _C_ops.diagonal(x|input, offset=0, axis1|dim1=0, axis2|dim2=1, "
        "name=None)",
        "The diagonal `offset` above the main one in the plane of two axes, as a new last axis.",
        kMethod | kView);

namespace {

Value crop(const Value& x, const std::optional<Dims>& shape, const std::optional<Dims>& offsets) {
  const Dims sizes = shape.value_or(Dims(x.rank(), -1)),
             starts = offsets.value_or(Dims(x.rank(), 0));
  require(std::ssize(sizes) == x.rank() && std::ssize(starts) == x.rank(),
          "shape and offsets must each hold {} numbers, got {} and {}", x.rank(), sizes, starts);
  std::vector<Range> ranges;
  for (const int64_t axis : all_axes(x.rank())) {
    const Dim room = x.dim(axis) - starts[axis], size = sizes[axis].is(-1) ? room : sizes[axis];
    require(guard(starts[axis] >= 0) && guard(size >= 0) && guard(size <= room),
            "shape {} at offsets {} does not fit x of shape {}", sizes, starts, x.shape());
    ranges.push_back({starts[axis], size});
  }
  return prim::slice(x, ranges);
}
PROA_OP(crop, "crop _C_ops.crop(x, shape=None, offsets=None, name=None)",
        "The part of `shape` that starts at `offsets`. A size of -1 takes the rest of its axis.");

}  // namespace
}  // namespace proa::ops
