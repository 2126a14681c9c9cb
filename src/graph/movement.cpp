// The primitives that only move elements: their rules and their builders.
#include <algorithm>
#include <numeric>

#include "graph/complex.h"
#include "graph/primitives.h"

namespace proa {
namespace {

using Group = attributes::Regrouping::Group;

/// A complex array moves as a real one whose last axis, of two parts, stays where it is.
template <class T>
std::vector<T> and_parts(std::vector<T> per_axis, std::type_identity_t<T> of_parts) {
  per_axis.push_back(std::move(of_parts));
  return per_axis;
}

bool is_from_data(const Dim& dim) {
  return !dim.constant() && SizeScope::current().depends_on_data(dim);
}

/// Sizes from data cannot be asked about, so there the op's word is taken.
bool are_equal(const Dim& a, const Dim& b) {
  if (a.same(b)) return true;
  return is_from_data(a) || is_from_data(b) ? !a.is(1) && !b.is(1) : guard(a == b);
}

Ints axes_not_one(const Shape& shape) {
  Ints axes = all_axes(std::ssize(shape));
  std::erase_if(axes, [&](int64_t axis) { return shape[axis].is(1); });
  return axes;
}

std::vector<Group> find_groups(const Shape& from, const Shape& to) {
  const Ints left = axes_not_one(from);
  const Ints right = axes_not_one(to);
  const bool can_guard = !is_from_data(product(from)) && !is_from_data(product(to));
  if (can_guard) {
    PROA_INVARIANT(guard(product(from) == product(to)), "a reshape of {} to {}", from, to);
  }
  const bool can_order = can_guard && guard(product(from) > 0);
  std::vector<Group> groups;
  auto i = left.begin();
  auto j = right.begin();
  while (left.end() - i > 1 && right.end() - j > 1 && (can_order || from[*i].same(to[*j]))) {
    Group group{{*i}, {*j}};
    Dim taken = from[*i++];
    Dim given = to[*j++];
    while (!guard(taken == given)) {
      if (guard(taken < given)) {
        taken *= from[group.from.emplace_back(*i++)];
      } else {
        given *= to[group.to.emplace_back(*j++)];
      }
    }
    groups.push_back(std::move(group));
  }
  if (i != left.end() || j != right.end()) groups.push_back({{i, left.end()}, {j, right.end()}});
  return groups;
}

Shape counts(const std::vector<Range>& ranges) {
  Shape shape;
  for (const Range& range : ranges) shape.push_back(range.count);
  return shape;
}

std::vector<Range> whole(const Shape& shape) {
  std::vector<Range> ranges;
  for (const Dim& size : shape) ranges.push_back({0, size});
  return ranges;
}

bool is_whole(const std::vector<Range>& ranges, const Shape& shape) {
  return std::ranges::equal(ranges, shape, [](const Range& range, const Dim& size) {
    return range.start.is(0) && range.step.is(1) && range.count.same(size);
  });
}

void check_inside(const Range& range, const Dim& size) {
  const auto is_inside = [&](const Dim& at) {
    return holds_today(at >= 0) && holds_today(at < size);
  };
  PROA_INVARIANT(
      holds_today(range.count == 0) || (holds_today(range.count > 0) && is_inside(range.start) &&
                                        is_inside(range.start + (range.count - 1) * range.step)),
      "{} positions from {} by {}, of {}", range.count, range.start, range.step, size);
}

void check_inside(const std::vector<Range>& ranges, const Shape& shape) {
  for (size_t axis = 0; axis < ranges.size(); ++axis) check_inside(ranges[axis], shape.at(axis));
}

std::string describe_region(std::string text, const std::vector<Range>& ranges) {
  for (const Range& range : ranges) {
    text += format(" ({} by {})", spelling(range.start), spelling(range.step));
  }
  return text;
}

std::string describe_windows(std::string text, const std::vector<Window>& windows) {
  for (const Window& window : windows) {
    text += format(" (axis {} by {}, taps by {})", window.axis, window.stride, window.dilation);
  }
  return text;
}

Dims negated(Dims dims) {
  for (Dim& dim : dims) dim = -dim;
  return dims;
}

}  // namespace

Ints all_axes(int64_t rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

bool lists(const Ints& axes, int64_t axis) { return std::ranges::count(axes, axis) > 0; }

Ints channels_last(int64_t rank) {
  Ints order = all_axes(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Ints inverse_order(const Ints& order) {
  Ints inverse(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) inverse.at(order[axis]) = axis;
  return inverse;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape shape = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Dim& x = a[a.size() - back];
    const Dim& y = b[b.size() - back];
    Dim& size = shape[shape.size() - back];
    if (y.is(1) || (!x.is(1) && are_equal(x, y))) {
      size = x;
    } else if (guard(x == 1)) {
      size = y;
    } else {
      require(y == 1, "shapes {} and {} do not broadcast", a, b);
      size = x;
    }
  }
  return shape;
}

std::string Reshape::describe() const { return "reshape"; }
Type Reshape::infer(const Values& inputs) const { return {inputs[0].dtype(), shape}; }
Values Reshape::gradient(const Value& out, const Value& grad) const {
  return {prim::reshape(grad, out.input(0).shape())};
}

std::string Permute::describe() const { return format("permute {}", order); }
Type Permute::infer(const Values& inputs) const {
  PROA_INVARIANT(std::ranges::is_permutation(order, all_axes(inputs[0].rank())),
                 "order {} for shape {}", order, inputs[0].shape());
  Shape shape;
  for (const int64_t axis : order) shape.push_back(inputs[0].dim(axis));
  return {inputs[0].dtype(), shape};
}
Values Permute::gradient(const Value& /*out*/, const Value& grad) const {
  return {prim::permute(grad, inverse_order(order))};
}

std::string Expand::describe() const { return "expand"; }
Type Expand::infer(const Values& inputs) const { return {inputs[0].dtype(), shape}; }
Values Expand::gradient(const Value& out, const Value& grad) const {
  return {prim::sum_to(grad, out.input(0).shape())};
}

std::string Slice::describe() const { return describe_region("slice", ranges); }
Type Slice::infer(const Values& inputs) const {
  PROA_INVARIANT(std::ssize(ranges) == inputs[0].rank(), "{} ranges for shape {}", ranges.size(),
                 inputs[0].shape());
  return {inputs[0].dtype(), counts(ranges)};
}
Values Slice::gradient(const Value& out, const Value& grad) const {
  const auto turns_over = [](const Range& range, const Dim& size) {
    return range.count.same(size) && (range.step.is(1) || range.step.is(-1));
  };
  if (std::ranges::equal(ranges, out.input(0).shape(), turns_over)) {
    return {prim::slice(grad, ranges)};
  }
  return {prim::update(prim::full_like(out.input(0), 0), ranges, grad)};
}

std::string Diagonal::describe() const { return format("diagonal {}", axes); }
Type Diagonal::infer(const Values& inputs) const {
  Type type = inputs[0].type();
  type.shape.at(axes[1]) = 1;
  return type;
}
Values Diagonal::gradient(const Value& out, const Value& grad) const {
  const Shape& shape = out.input(0).shape();
  return {
      prim::select(prim::positions(shape, axes[0]) == prim::positions(shape, axes[1]), grad, 0)};
}

std::string Update::describe() const { return describe_region("update", ranges); }
Type Update::infer(const Values& inputs) const {
  PROA_INVARIANT(inputs[0].dtype() == inputs[1].dtype() && inputs[0].rank() == inputs[1].rank(),
                 "{} {} into {} {}", inputs[1].dtype(), inputs[1].shape(), inputs[0].dtype(),
                 inputs[0].shape());
  return inputs[0].type();
}
Values Update::gradient(const Value& /*out*/, const Value& grad) const {
  return {prim::update(grad, ranges, prim::constant(0, grad.dtype())), prim::slice(grad, ranges)};
}

std::string Pad::describe() const {
  return format("pad {} {} with {}", spelling(before), spelling(after), fill);
}
Type Pad::infer(const Values& inputs) const {
  Type type = inputs[0].type();
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    type.shape[axis] += before.at(axis) + after.at(axis);
  }
  return type;
}
Values Pad::gradient(const Value& /*out*/, const Value& grad) const {
  return {prim::pad(grad, negated(before), negated(after))};
}

std::string Concat::describe() const { return format("concat {}", axis); }
Type Concat::infer(const Values& inputs) const {
  Type type = inputs[0].type();
  type.shape.at(axis) = 0;
  for (const Value& part : inputs) {
    PROA_INVARIANT(part.dtype() == type.dtype && part.shape().size() == type.shape.size(),
                   "{} {} among {}", part.dtype(), part.shape(), type.dtype);
    for (const int64_t other : all_axes(part.rank())) {
      PROA_INVARIANT(other == axis || holds_today(part.dim(other) == type.shape[other]),
                     "{} joined to {}", part.shape(), inputs[0].shape());
    }
    type.shape[axis] += part.dim(axis);
  }
  return type;
}
Values Concat::gradient(const Value& out, const Value& grad) const {
  Values grads;
  Dim start = 0;
  for (const Value& part : out.inputs()) {
    grads.push_back(prim::slice(grad, axis, {start, part.dim(axis)}));
    start += part.dim(axis);
  }
  return grads;
}

std::string Unfold::describe() const { return describe_windows("unfold", windows); }
Type Unfold::infer(const Values& inputs) const {
  Type type = inputs[0].type();
  for (const Window& window : windows) {
    const Dim last_tap = (window.size - 1) * window.dilation;
    if (holds_today(window.size > 0)) {
      check_inside({last_tap, window.count, window.stride}, type.shape.at(window.axis));
    }
    type.shape[window.axis] = window.count;
    type.shape.push_back(window.size);
  }
  return type;
}
Values Unfold::gradient(const Value& /*out*/, const Value& grad) const {
  return {prim::fold(grad, windows, unfolded)};
}

std::string Fold::describe() const { return describe_windows("fold", windows); }
Type Fold::infer(const Values& inputs) const {
  PROA_INVARIANT(inputs[0].shape().size() == unfolded.size() + windows.size(),
                 "a fold of {} into {}", inputs[0].shape(), unfolded);
  return {inputs[0].dtype(), unfolded};
}
Values Fold::gradient(const Value& /*out*/, const Value& grad) const {
  return {prim::unfold(grad, windows)};
}

std::string Interleave::describe() const { return "interleave"; }
Type Interleave::infer(const Values& inputs) const {
  PROA_INVARIANT(inputs[0].dtype() == inputs[1].dtype(), "parts of {} and {}", inputs[0].dtype(),
                 inputs[1].dtype());
  return {inputs[0].dtype(), and_parts(inputs[0].shape(), 2)};
}
Values Interleave::gradient(const Value& /*out*/, const Value& grad) const {
  const int64_t last = grad.rank() - 1;
  const auto part = [&](int64_t which) {
    return grad.as<Interleave>() ? grad.input(which)
                                 : prim::squeeze(prim::slice(grad, last, {which, 1}), {last});
  };
  return {part(0), part(1)};
}

std::string AsReal::describe() const { return "as_real"; }
Type AsReal::infer(const Values& inputs) const {
  PROA_INVARIANT(is_complex(inputs[0].dtype()), "the parts of {}", inputs[0].dtype());
  return {real_of(inputs[0].dtype()), and_parts(inputs[0].shape(), 2)};
}
Values AsReal::gradient(const Value& /*out*/, const Value& grad) const {
  return {prim::as_complex(grad)};
}

std::string AsComplex::describe() const { return "as_complex"; }
Type AsComplex::infer(const Values& inputs) const {
  const auto& [dtype, shape] = inputs[0].type();
  PROA_INVARIANT(is_float(dtype) && !is_half(dtype) && guard(inputs[0].dim(-1) == 2),
                 "{} {} as complex", dtype, shape);
  return {complex_of(dtype), {shape.begin(), shape.end() - 1}};
}
Values AsComplex::gradient(const Value& /*out*/, const Value& grad) const {
  return {prim::as_real(grad)};
}

std::string Arrange::describe() const { return format("arrange {}", order); }
Type Arrange::infer(const Values& inputs) const { return inputs[0].type(); }
Values Arrange::gradient(const Value& /*out*/, const Value& grad) const {
  return {order.empty() ? grad : prim::arrange(grad, order)};
}

namespace prim {

Value reshape(const Value& x, const Shape& shape) {
  if (same(x.shape(), shape)) return x;
  if (is_complex(x.dtype())) return as_complex(reshape(as_real(x), and_parts(shape, 2)));
  return make<Reshape>({x}, shape, find_groups(x.shape(), shape));
}

Value unsqueeze(const Value& x, int64_t axis) {
  PROA_INVARIANT(axis >= 0 && axis <= x.rank(), "a new axis {} for shape {}", axis, x.shape());
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Value squeeze(const Value& x, const Ints& axes) {
  Shape shape;
  for (const int64_t axis : all_axes(x.rank())) {
    if (!lists(axes, axis)) shape.push_back(x.dim(axis));
  }
  return reshape(x, shape);
}

Value permute(const Value& x, const Ints& order) {
  if (order == all_axes(x.rank())) return x;
  if (is_complex(x.dtype())) return as_complex(permute(as_real(x), and_parts(order, x.rank())));
  return make<Permute>({x}, order);
}

Value move_axis(const Value& x, int64_t from, int64_t to) {
  PROA_INVARIANT(std::min(from, to) >= 0 && std::max(from, to) < x.rank(), "axis {} to {} in {}",
                 from, to, x.shape());
  Ints order = all_axes(x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return permute(x, order);
}

Value expand(const Value& x, const Shape& shape) {
  if (same(x.shape(), shape)) return x;
  if (is_complex(x.dtype())) return as_complex(expand(as_real(x), and_parts(shape, 2)));
  PROA_INVARIANT(x.shape().size() <= shape.size(), "{} to {}", x.shape(), shape);
  Shape sizes = x.shape();
  sizes.insert(sizes.begin(), shape.size() - sizes.size(), 1);
  bool stretches = false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (sizes[axis].is(1) ? shape[axis].is(1) : are_equal(sizes[axis], shape[axis])) continue;
    require(sizes[axis] == 1, "shape {} does not broadcast to {}", x.shape(), shape);
    sizes[axis] = 1;
    stretches = true;
  }
  return stretches ? make<Expand>({reshape(x, sizes)}, shape) : reshape(x, sizes);
}

Value slice(const Value& x, const std::vector<Range>& ranges) {
  if (is_whole(ranges, x.shape())) return x;
  if (is_complex(x.dtype())) return as_complex(slice(as_real(x), and_parts(ranges, {0, 2})));
  check_inside(ranges, x.shape());
  return make<Slice>({x}, ranges);
}

Value slice(const Value& x, int64_t axis, const Range& range) {
  std::vector<Range> ranges = whole(x.shape());
  ranges.at(axis) = range;
  return slice(x, ranges);
}

Value flip(const Value& x, const Ints& axes) {
  std::vector<Range> ranges = whole(x.shape());
  for (const int64_t axis : axes) ranges.at(axis) = {x.dim(axis) - 1, x.dim(axis), -1};
  return slice(x, ranges);
}

Value diagonal(const Value& x, int64_t axis, int64_t other) {
  if (is_complex(x.dtype())) return as_complex(diagonal(as_real(x), axis, other));
  return make<Diagonal>({x}, Ints{axis, other});
}

Value update(const Value& base, const std::vector<Range>& ranges, const Value& part) {
  Value stretched = expand(part, counts(ranges));
  if (is_whole(ranges, base.shape())) {
    // The base is not read, but it still has a gradient, of zero.
    return with_gradient(stretched, {base, stretched}, [](const Value& /*out*/, const Value& grad) {
      return Values{full_like(grad, 0), grad};
    });
  }
  if (is_complex(base.dtype())) {
    return as_complex(update(as_real(base), and_parts(ranges, {0, 2}), as_real(stretched)));
  }
  check_inside(ranges, base.shape());
  return make<Update>({base, stretched}, ranges);
}

Value pad(const Value& x, const Dims& before, const Dims& after, Scalar fill) {
  const Dims none(x.rank());
  if (same(before, none) && same(after, none)) return x;
  if (is_complex(x.dtype())) {
    return complex(pad(real(x), before, after, fill), pad(imag(x), before, after, fill.imag()));
  }
  return make<Pad>({x}, before, after, fill.to(x.dtype()));
}

Value concat(const Values& parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  if (is_complex(parts.at(0).dtype())) {
    Values real_parts;
    for (const Value& part : parts) real_parts.push_back(as_real(part));
    return as_complex(concat(real_parts, axis));
  }
  const auto is_column = [&](const Value& x) { return axis == x.rank() - 1 && x.dim(axis).is(1); };
  if (parts.size() == 2 && std::ranges::all_of(parts, is_column)) {
    return make<Interleave>({squeeze(parts[0], {axis}), squeeze(parts[1], {axis})});
  }
  return make<Concat>(parts, axis);
}

Value unfold(const Value& x, const std::vector<Window>& windows) {
  if (!is_complex(x.dtype())) return make<Unfold>({x}, windows, x.shape());
  const Value unfolded = unfold(as_real(x), windows);
  return as_complex(move_axis(unfolded, x.rank(), unfolded.rank() - 1));
}

Value fold(const Value& x, const std::vector<Window>& windows, const Shape& shape) {
  if (is_complex(x.dtype())) {
    return on_parts(x, [&](const Value& part) { return fold(part, windows, shape); });
  }
  return cast(make<Fold>({widen(x)}, windows, shape), x.dtype());
}

Value arrange(const Value& x, const Ints& order) {
  if (!is_complex(x.dtype())) return make<Arrange>({x}, order);
  return as_complex(arrange(as_real(x), order.empty() ? order : and_parts(order, x.rank())));
}

Value materialize(const Value& x) { return arrange(x, {}); }

}  // namespace prim
}  // namespace proa
