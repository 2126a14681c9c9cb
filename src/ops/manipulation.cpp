// The ops that repeat, join, split and reorder elements, into new storage.
#include "ops/manipulation.h"

#include <algorithm>

#include "ops/gather.h"
#include "ops/op.h"
#include "ops/views.h"

namespace proa::ops {

Value checked_expand(std::string_view name, const Value& x, const Shape& shape) {
  bool fits = x.rank() <= std::ssize(shape);
  for (int64_t back = 1; fits && back <= x.rank(); ++back) {
    fits = guard(x.dim(-back) == 1) || guard(x.dim(-back) == shape.end()[-back]);
  }
  require(fits, "{} of shape {} does not broadcast to {}", name, x.shape(), shape);
  return prim::expand(x, shape);
}

namespace {

// Repeating.

Value expand(const Value& x, Dims shape) {
  for (int64_t back = 1; back <= std::min(x.rank(), std::ssize(shape)); ++back) {
    if (guard(shape.end()[-back] == -1)) shape.end()[-back] = x.dim(-back);
  }
  check_sizes("shape", shape);
  return checked_expand("x", x, shape);
}
PROA_OP(expand, "expand _C_ops.expand(x|input, shape|size..., name=None)",
        "A copy of `x`, broadcast to `shape`, where -1 keeps an axis's size."
        R"(

>>> paddle.expand(paddle.ones([3, 1]), [2, -1, 4]).shape
paddle.Size([2, 3, 4])
)",
        kMethod);
PROA_OP(expand, "broadcast_to(x|input, shape|size, name=None)",
        "A copy of `x`, broadcast to `shape`, where -1 keeps an axis's size.", kMethod);

Value expand_as(const Value& x, const Value& y) { return checked_expand("x", x, y.shape()); }
PROA_OP(expand_as, "expand_as(x|input, y|other, name=None)",
        "A copy of `x`, broadcast to the shape of `y`.", kMethod);

Value expand_to_target(const Value& x, const std::optional<Value>& y, const Dims& target_shape) {
  return y ? expand_as(x, *y) : expand(x, target_shape);
}
PROA_OP(expand_to_target, "_C_ops.expand_as(x, y=None, target_shape=[])",
        "`expand_as`, or without `y`, `expand`.");

/// There is at least one part, and all have one dtype.
void check_parts(std::string_view name, const Values& parts) {
  require(!parts.empty(), "{} must hold at least one tensor", name);
  for (size_t i = 1; i < parts.size(); ++i) {
    check_same_dtype(format("{}[0]", name), parts[0], format("{}[{}]", name, i), parts[i]);
  }
}

Values broadcast_tensors(Values parts) {
  check_parts("input", parts);
  Shape shape;
  for (const Value& part : parts) shape = broadcast_shapes(shape, part.shape());
  for (Value& part : parts) part = prim::expand(part, shape);
  return parts;
}
PROA_OP(broadcast_tensors, "broadcast_tensors _C_ops.broadcast_tensors(input, name=None)",
        "Copies of the tensors in `input`, broadcast to one shape.");

Value broadcast_shape(Dims a, Dims b) {
  // An unknown size, -1, is taken to fit the size beside it.
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    Dim& left = a[a.size() - back];
    Dim& right = b[b.size() - back];
    if (left.is(-1) && !right.is(1)) left = right;
    if (right.is(-1) && !left.is(1)) right = left;
  }
  Values sizes{prim::iota(0)};
  for (const Dim& size : broadcast_shapes(a, b)) {
    require(size >= -1, "x_shape {} or y_shape {} has a negative size", a, b);
    sizes.push_back(ravel(prim::size_value(size)));
  }
  return prim::concat(sizes, 0);
}
PROA_OP(broadcast_shape, "_C_ops.broadcast_shape(x_shape, y_shape)",
        "The shape that two shapes broadcast to.");

Value tile(const Value& input, const Dims& repeats) {
  check_sizes("repeat_times", repeats);
  const Value x = with_rank(input, std::ssize(repeats));
  const Dims counts = spliced(repeats, 0, 0, Dims(x.rank() - repeats.size(), 1));
  Shape spaced, repeated, merged;
  for (const int64_t axis : all_axes(x.rank())) {
    if (!counts[axis].is(1)) {
      spaced.emplace_back(1);
      repeated.push_back(counts[axis]);
    }
    spaced.push_back(x.dim(axis));
    repeated.push_back(x.dim(axis));
    merged.push_back(counts[axis] * x.dim(axis));
  }
  return prim::reshape(prim::expand(prim::reshape(x, spaced), repeated), merged);
}
PROA_OP(tile, "tile _C_ops.tile(x|input, repeat_times|dims..., name=None)",
        "Lays copies of `x` side by side, `repeat_times` of them along each of the last axes."
        R"(

>>> paddle.tile(paddle.arange(2), [2, 2]).tolist()
[[0, 1, 0, 1], [0, 1, 0, 1]]
)",
        kMethod);
PROA_OP(tile, "Tensor.repeat(x, repeats...)",
        "Lays copies of `x` side by side, `repeats` of them along each of the last axes.");

bool is_given(const std::optional<Dim>& size) { return size && guard(*size != -1); }

Value repeat_each(const Value& input, const Dim& repeats, std::optional<int64_t> given_axis,
                  const std::optional<Dim>& output_size) {
  const auto [x, axis] = along(input, given_axis);
  require(repeats > 0, "repeats must be positive, got {}", repeats);
  const Dim total = x.dim(axis) * repeats;
  if (is_given(output_size)) {
    require(*output_size == total, "output_size must be {}, got {}", total, *output_size);
  }
  const Value repeated =
      prim::expand(prim::unsqueeze(x, axis + 1), spliced(x.shape(), axis + 1, axis + 1, {repeats}));
  return prim::reshape(repeated, spliced(x.shape(), axis, axis + 1, {total}));
}

Value repeat_by_counts(const Value& input, const Value& repeats, std::optional<int64_t> given_axis,
                       const std::optional<Dim>& output_size) {
  const auto [x, axis] = along(input, given_axis);
  // The bound keeps the total inside int64.
  const Dim limit = Dim(INT64_MAX) / max(x.dim(axis), 1);
  const Value counts = checked_expand(
      "repeats", checked_index("repeats", repeats, limit, Negatives::Refused, ErrorKind::Value),
      {x.dim(axis)});
  const Value sum = prim::sum_to(counts, {});
  if (is_given(output_size)) {
    require(*output_size >= 0, "output_size must not be negative, got {}", *output_size);
    prim::check(sum == *output_size, sum, ErrorKind::Value, "output_size must be {}, got {}",
                {*output_size});
  }
  const Dim total = is_given(output_size) ? *output_size : prim::read_size(sum);
  // A place in the result comes from the element that follows all the runs that have ended.
  const Value ended = tally(prim::scan(counts, Combine::Sum, 0), total + 1);
  return pick(x, axis, {prim::scan(prim::slice(ended, 0, {0, total}), Combine::Sum, 0)});
}
PROA_OP(repeat_by_counts,
        "repeat_interleave(x|input, repeats, axis|dim=None, name=None, *, output_size=None)",
        "Repeats each place along `axis`, or each element: as often as the integer `repeats` says, "
        "or as its own count in a tensor does."
        R"(

>>> paddle.repeat_interleave(paddle.arange(3), paddle.to_tensor([2, 0, 1])).tolist()
[0, 0, 2]
)",
        kMethod);
PROA_OP(repeat_each,
        "repeat_interleave(x|input, repeats, axis|dim=None, name=None, *, output_size=None)",
        "Repeats each place equally often.", kMethod);

template <auto kRepeat, class Repeats>
Value saved_repeat(const Value& x, const Repeats& repeats, int64_t axis, const Dim& output_size) {
  return kRepeat(x, repeats, axis,
                 guard(output_size > 0) ? std::optional(output_size) : std::nullopt);
}
PROA_OP((saved_repeat<repeat_each, Dim>),
        "_C_ops.repeat_interleave(x, repeats, axis, output_size=-1)",
        "`repeat_interleave` by an integer.");
PROA_OP((saved_repeat<repeat_by_counts, Value>),
        "_C_ops.repeat_interleave_with_tensor_index(x, repeats, axis, output_size=-1)",
        "`repeat_interleave` by a tensor.");

// Joining and splitting.

/// Each part's offset is the sum of the sizes before it, so symbolic sizes cost the square of their
/// number to trace. Past this many, a trace serves today's sizes alone.
constexpr size_t kMostSymbolicParts = 512;

PROA_OP(concat,
        "concat cat concatenate _C_ops.concat(x|tensors, axis|dim=0, name=None, *, out=None)",
        "Joins tensors along an axis that they have."
        R"(

>>> paddle.concat([paddle.ones([2, 3]), paddle.zeros([2, 1])], axis=1).shape
paddle.Size([2, 4])
)");

PROA_OP(stack, "stack _C_ops.stack(x|tensors, axis|dim=0, name=None, *, out=None)",
        "Joins tensors of one shape along a new axis."
        R"(

>>> paddle.stack([paddle.arange(3), -paddle.arange(3)], axis=1).tolist()
[[0, 0], [1, -1], [2, -2]]
)");

Value hstack(Values parts) {
  check_parts("x", parts);
  for (Value& part : parts) part = with_rank(part, 1);
  return concat(parts, parts[0].rank() == 1 ? 0 : 1);
}
PROA_OP(hstack, "hstack(x|tensors, name=None)",
        "Joins tensors along their second axis, and vectors along their only one.");

Value vstack(Values parts) {
  for (Value& part : parts) part = with_rank(part, 2);
  return concat(parts, 0);
}
PROA_OP(vstack, "vstack row_stack(x|tensors, name=None)",
        "Joins tensors along their first axis, taking vectors as rows.");

Value dstack(Values parts) {
  for (Value& part : parts) part = part.rank() < 3 ? prim::unsqueeze(with_rank(part, 2), 2) : part;
  return concat(parts, 2);
}
PROA_OP(dstack, "dstack(x|tensors, name=None)",
        "Joins tensors along their third axis, taking vectors as rows.");

Value column_stack(Values parts) {
  for (Value& part : parts) part = part.rank() < 2 ? prim::reshape(part, {part.numel(), 1}) : part;
  return concat(parts, 1);
}
PROA_OP(column_stack, "column_stack(x|tensors, name=None)",
        "Joins tensors along their second axis, taking vectors as columns.");

/// Paddle iterates over what it is given, so a tensor stands for the list of its rows.
template <Value (*kJoin)(Values)>
Value of_rows(const Value& x) {
  check_rank("x", x, 1, INT64_MAX);
  Values rows(guard_value(x.dim(0)));
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = prim::squeeze(prim::slice(x, 0, {i, 1}), {0});
  return kJoin(std::move(rows));
}
PROA_OP(of_rows<hstack>, "hstack(x|tensors, name=None)", "`hstack` of a tensor's rows.");
PROA_OP(of_rows<vstack>, "vstack row_stack(x|tensors, name=None)", "`vstack` of a tensor's rows.");
PROA_OP(of_rows<dstack>, "dstack(x|tensors, name=None)", "`dstack` of a tensor's rows.");
PROA_OP(of_rows<column_stack>, "column_stack(x|tensors, name=None)",
        "`column_stack` of a tensor's rows.");

Values split_sections(const Value& x, Dims sections, int64_t axis) {
  check_rank("x", x, 1, INT64_MAX);
  axis = checked_axis("axis", axis, x.rank());
  if (sections.size() > kMostSymbolicParts) {
    for (Dim& size : sections) size = guard_value(size);
  }
  const auto is_rest = [](const Dim& size) { return guard(size == -1); };
  require(std::ranges::count_if(sections, is_rest) <= 1, "the sections {} have more than one -1",
          sections);
  Dim rest = x.dim(axis);
  for (const Dim& size : sections) rest = rest - (is_rest(size) ? 0 : size);
  bool fit = std::ranges::any_of(sections, is_rest) ? guard(rest >= 0) : guard(rest == 0);
  for (const Dim& size : sections) fit = fit && guard(size >= -1);
  require(fit, "the sections {} do not make up a size of {}", sections, x.dim(axis));

  Values parts;
  Dim start = 0;
  for (const Dim& size : sections) {
    parts.push_back(prim::slice(x, axis, {start, is_rest(size) ? rest : size}));
    start += parts.back().dim(axis);
  }
  return parts;
}

Values split_evenly(const Value& x, int64_t count, int64_t axis) {
  check_rank("x", x, 1, INT64_MAX);
  axis = checked_axis("axis", axis, x.rank());
  require(count > 0, "the number of parts must be positive, got {}", count);
  require(x.dim(axis) % count == 0, "a size of {} does not split into {} equal parts", x.dim(axis),
          count);
  const Dim size = x.dim(axis) / count;
  Values parts(count);
  for (int64_t i = 0; i < count; ++i) parts[i] = prim::slice(x, axis, {size * i, size});
  return parts;
}
PROA_OP(split_evenly, "split(x, num_or_sections, axis=0, name=None)",
        "Copies of the parts of `x` along `axis`: a number of equal ones, or those of a list of "
        "sizes, in which -1 stands for the rest."
        R"(

>>> [part.tolist() for part in paddle.split(paddle.arange(6), [1, -1, 2])]
[[0], [1, 2, 3], [4, 5]]
)",
        kMethod);
PROA_OP(split_sections, "split(x, num_or_sections, axis=0, name=None)",
        "Copies of the parts with the given sizes.", kMethod);
PROA_OP(split_evenly, "chunk(x|input, chunks, axis|dim=0, name=None)",
        "Copies of `chunks` equal parts of `x` along `axis`.", kMethod);
PROA_OP(split_sections, "_C_ops.split(x, sections, axis)", "`split` by a list of sizes.");
PROA_OP(split_evenly, "_C_ops.split_with_num(x, num, axis)", "`split` into equal parts.");
PROA_OP(split_sections, "Tensor.split_with_sizes(x, split_sizes, dim=0)",
        "Views of the parts with the given sizes.", kView);

Results split_by_size(const Value& x, const Dim& size, int64_t axis) {
  require(size > 0, "split_size_or_sections must be positive, got {}", size);
  const Dim count = ceil_div(with_rank(x, 1).dim(checked_axis("axis", axis, x.rank())), size);
  Dims sections(guard_value(max(count, 1)), size);
  sections.back() = -1;
  return Results::tuple(split_sections(x, sections, axis));
}
Results split_by_sizes(const Value& x, const Dims& sections, int64_t axis) {
  check_sizes("split_size_or_sections", sections);
  return Results::tuple(split_sections(x, sections, axis));
}
PROA_OP(split_by_size, "compat.split(tensor, split_size_or_sections, dim=0)",
        "Copies of parts of one size, but for a smaller last one; or of a list of sizes.");
PROA_OP(split_by_sizes, "compat.split(tensor, split_size_or_sections, dim=0)",
        "Copies of the parts with the given sizes.");

Values split_at(const Value& x, const Dims& indices, int64_t axis) {
  check_rank("x", x, 1, INT64_MAX);
  axis = checked_axis("axis", axis, x.rank());
  Values parts;
  IndexItem::Slice part;
  for (const Dim& index : spliced({x.dim(axis)}, 0, 0, indices)) {
    part.start = std::exchange(part.stop, index);
    parts.push_back(prim::slice(x, axis, sliced_range(part, x.dim(axis))));
  }
  return parts;
}
Values split_nearly_evenly(const Value& x, int64_t count, int64_t axis) {
  require(count > 0, "the number of parts must be positive, got {}", count);
  const Dim size = with_rank(x, 1).dim(checked_axis("axis", axis, x.rank()));
  Dims sections(count);
  for (int64_t i = 0; i < count; ++i) sections[i] = ceil_div(size - i, count);
  return split_sections(x, sections, axis);
}
PROA_OP(split_nearly_evenly,
        "tensor_split(x|input, num_or_indices|indices_or_sections|sections, axis|dim=0, name=None)",
        "Copies of a number of parts along `axis`, whose sizes differ by at most 1; or views of "
        "the parts between a list of places.",
        kMethod);
PROA_OP(split_at,
        "tensor_split(x|input, num_or_indices|indices_or_sections|indices, axis|dim=0, name=None)",
        "Views of the parts between these places.", kMethod | kView);

// Reordering.

Value flip(const Value& x, const Ints& axes) {
  const Ints checked = checked_axes("axis", axes, x.rank());
  return x.rank() == 0 ? x : prim::flip(x, checked);
}
PROA_OP(flip, "flip reverse _C_ops.flip(x|input, axis|dims..., name=None)",
        "Reverses the order of the elements along each of `axis`.", kMethod);

Value rot90(const Value& x, int64_t turns, const Ints& given_axes) {
  check_rank("x", x, 2, INT64_MAX);
  require(given_axes.size() == 2, "axes must name two axes, got {}", given_axes);
  const Ints axes = checked_axes("axes", given_axes, x.rank());
  if (turns % 2 == 0) return turns % 4 == 0 ? x : prim::flip(x, axes);
  Ints order = all_axes(x.rank());
  std::swap(order[axes[0]], order[axes[1]]);
  return prim::permute(prim::flip(x, {axes[(turns & 3) == 1 ? 1 : 0]}), order);
}
PROA_OP(rot90, "rot90(x|input, k=1, axes|dims=[0, 1], name=None)",
        "Turns `x` by `k` right angles, from the first of `axes` towards the second.", kMethod);

/// The block `ranges` of `x`, rolled along `axis` and the later axes. Every part is a slice of `x`
/// itself, so each element moves once.
Value rolled(const Value& x, const Dims& shifts, std::vector<Range> ranges, int64_t axis) {
  if (axis == x.rank()) return prim::slice(x, ranges);
  const Dim& size = x.dim(axis);
  if (shifts[axis].is(0) || size.is(1)) return rolled(x, shifts, ranges, axis + 1);
  const Dim wrapped = shifts[axis] % size;
  Values parts;
  for (const Range& range : {Range{size - wrapped, wrapped}, Range{0, size - wrapped}}) {
    ranges[axis] = range;
    parts.push_back(rolled(x, shifts, ranges, axis + 1));
  }
  return prim::concat(parts, axis);
}

}  // namespace

Value concat(Values parts, int64_t axis) {
  check_parts("x", parts);
  const Value first = parts[0];
  check_rank("x[0]", first, 1, INT64_MAX);
  axis = checked_axis("axis", axis, first.rank());
  for (Value& part : parts) {
    require(part.rank() == first.rank() && guard_same(spliced(part.shape(), axis, axis + 1, {}),
                                                      spliced(first.shape(), axis, axis + 1, {})),
            "the shapes in x may differ only along axis {}, got {} and {}", axis, first.shape(),
            part.shape());
    if (parts.size() > kMostSymbolicParts) {
      part = prim::slice(part, axis, {0, guard_value(part.dim(axis))});
    }
  }
  return prim::concat(parts, axis);
}

Value stack(Values parts, int64_t axis) {
  check_parts("x", parts);
  const Shape shape = parts[0].shape();
  axis = checked_axis("axis", axis, std::ssize(shape) + 1);
  for (Value& part : parts) {
    require(part.shape().size() == shape.size() && guard_same(part.shape(), shape),
            "the tensors in x must have one shape, got {} and {}", shape, part.shape());
    part = prim::unsqueeze(part, axis);
  }
  return prim::concat(parts, axis);
}

Value roll(const Value& x, const Dims& shifts, const std::optional<Ints>& axes) {
  if (!axes || axes->empty()) {
    require(shifts.size() == 1, "with no axis, shifts must be one number, got {}", shifts);
    return prim::reshape(roll(ravel(x), shifts, Ints{0}), x.shape());
  }
  require(shifts.size() == axes->size(), "shifts {} and axis {} differ in length", shifts, *axes);
  Dims by_axis(std::max<int64_t>(x.rank(), 1));
  for (size_t i = 0; i < shifts.size(); ++i) {
    // Sizes from this bound on arrive clamped to it.
    require(max(shifts[i], -shifts[i]) < int64_t{1} << 62, "shifts must be within 2**62 of 0");
    by_axis[checked_axis("axis", (*axes)[i], x.rank())] += shifts[i];
  }
  if (guard(x.numel() == 0)) return x;
  // Each axis doubles the number of pieces, so a pass takes only a few.
  constexpr int kAxesPerPass = 3;
  Value result = x;
  for (size_t axis = 0; axis < by_axis.size();) {
    Dims pass(by_axis.size());
    for (int taken = 0; axis < by_axis.size() && taken < kAxesPerPass; ++axis) {
      pass[axis] = by_axis[axis];
      taken += pass[axis].is(0) ? 0 : 1;
    }
    result = rolled(result, pass, whole_ranges(x.shape()), 0);
  }
  // Each piece's own gradient would be as large as the whole.
  return prim::with_gradient(result, {x}, [=](const Value& /*out*/, const Value& grad) {
    Dims back = shifts;
    for (Dim& shift : back) shift = -shift;
    return Values{roll(grad, back, axes)};
  });
}
PROA_OP(
    roll, "roll _C_ops.roll(x|input, shifts, axis|dims=None, name=None)",
    "Moves the elements `shifts` places along each of `axis`, or in row-major order; those that "
    "leave at one end come back at the other."
    R"(

>>> paddle.roll(paddle.arange(4), shifts=1).tolist()
[3, 0, 1, 2]
)",
    kMethod);

}  // namespace proa::ops
