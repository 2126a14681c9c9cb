// x[index] and x[index] = value, and the ops that select by a mask.
#include "ops/indexing.h"

#include <algorithm>

#include "ops/gather.h"
#include "ops/manipulation.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

bool is_mask(const Value& index) { return index.dtype() == DType::Bool; }

/// How many axes of the tensor an item uses up.
int64_t axes_taken(const IndexItem& item) {
  if (const auto* tensor = std::get_if<Value>(&item.content)) {
    return is_mask(*tensor) ? tensor->rank() : 1;
  }
  return std::holds_alternative<Dim>(item.content) ||
         std::holds_alternative<IndexItem::Slice>(item.content);
}

/// An index, parsed. Its integers, slices and new axes cut out a region, which is a view; its
/// tensors then pick from that region.
class Selection {
 public:
  Selection(const Shape& shape, const Index& index) : whole_(shape) {
    int64_t spare = std::ssize(shape);
    int ellipses = 0;
    for (const IndexItem& item : index) {
      spare -= axes_taken(item);
      ellipses += std::holds_alternative<IndexItem::Ellipsis>(item.content);
    }
    require(ellipses <= 1, "an index may have only one ellipsis");
    if (spare < 0) fail(ErrorKind::Index, "too many indices for shape {}", shape);
    spare_ = spare;

    for (const IndexItem& item : index) {
      std::visit([this](const auto& content) { add(content); }, item.content);
    }
    if (ellipses == 0) add(IndexItem::Ellipsis{});

    // When the tensors stand together in the region, their result takes their place; otherwise it
    // comes first. Unlike in NumPy, integers play no part in this: their axes are gone by then.
    if (!picked_.empty() && picked_.back() - picked_.front() < std::ssize(picked_)) {
      first = picked_.front();
    }
    order_ = all_axes(std::ssize(shape_));
    std::erase_if(order_, [&](int64_t axis) { return lists(picked_, axis); });
    order_.insert(order_.begin() + first, picked_.begin(), picked_.end());
  }

  /// The region of `x`, with the axes that `tensors` index side by side from `first` on.
  Value region(const Value& x) const {
    return prim::permute(prim::reshape(prim::slice(x, ranges_), shape_), order_);
  }

  /// `x` with its region replaced.
  Value with_region(const Value& x, const Value& region) const {
    Shape counts;
    for (const Range& range : ranges_) counts.push_back(range.count);
    return prim::update(x, ranges_,
                        prim::reshape(prim::permute(region, inverse_order(order_)), counts));
  }

  /// One for each axis that is picked from: checked integers, or a mask as a vector.
  Values tensors;
  int64_t first = 0;

 private:
  const Dim& next_size() const { return whole_[ranges_.size()]; }
  void keep(const Range& range) {
    ranges_.push_back(range);
    shape_.push_back(range.count);
  }

  void add(IndexItem::NewAxis /*item*/) { shape_.emplace_back(1); }
  void add(IndexItem::Ellipsis /*item*/) {
    for (int64_t i = 0; i < spare_; ++i) keep({0, next_size()});
  }
  void add(const IndexItem::Slice& slice) { keep(sliced_range(slice, next_size())); }
  void add(const Dim& index) {
    const bool from_end = guard(index < 0);
    if (!guard(from_end ? -index <= next_size() : index < next_size())) {
      fail(ErrorKind::Index, "index {} is out of range for axis {} of shape {}", index,
           ranges_.size(), whole_);
    }
    ranges_.push_back({from_end ? index + next_size() : index, 1});
  }
  void add(const Value& tensor) {
    picked_.push_back(std::ssize(shape_));
    if (is_mask(tensor)) return add_mask(tensor);
    // An empty list arrives with the default dtype.
    const Value index = tensor.numel().is(0) ? prim::cast(tensor, DType::Int64) : tensor;
    tensors.push_back(checked_index("the index", index, next_size(), Negatives::FromEnd));
    keep({0, next_size()});
  }
  /// The axes under a mask merge into one, so a 0-d mask makes a new axis.
  void add_mask(const Value& mask) {
    const size_t axis = ranges_.size();
    for (const Dim& size : mask.shape()) {
      if (!guard(size == next_size())) {
        fail(ErrorKind::Index, "a mask of shape {} does not fit shape {} from axis {}",
             mask.shape(), whole_, axis);
      }
      ranges_.push_back({0, next_size()});
    }
    tensors.push_back(ravel(mask));
    shape_.push_back(mask.numel());
  }

  Shape whole_;
  /// The number of axes that an ellipsis stands for.
  int64_t spare_;
  std::vector<Range> ranges_;
  Shape shape_;
  Ints picked_;
  Ints order_;
};

bool from_data(const Dim& size) { return SizeScope::current().depends_on_data(size); }

/// `x` with `size` places along `axis`, where a check has shown that it has that many, or one.
Value resized(const Value& x, int64_t axis, const Dim& size) {
  if (x.dim(axis).same(size) || x.dim(axis).is(1)) return x;
  return pick(x, axis, {prim::minimum(prim::iota(size), x.dim(axis) - 1)});
}

/// The integer indices that `tensors` stand for, and the shape that they broadcast to. A mask's
/// count is known only when the op runs, so that is when its fit is checked.
std::pair<Values, Shape> broadcast_indices(Values tensors) {
  Shape shape;
  for (const Value& tensor : tensors) {
    if (!is_mask(tensor)) shape = broadcast_shapes(shape, tensor.shape());
  }
  if (std::ranges::none_of(tensors, is_mask)) return {tensors, shape};

  if (shape.empty()) shape = {1};
  Dim& common = shape.back();
  for (Value& tensor : tensors) {
    if (!is_mask(tensor)) continue;
    tensor = prim::true_positions(tensor);
    if (common.is(1)) {
      common = tensor.dim(0);
      continue;
    }
    const Value count = prim::size_value(tensor.dim(0));
    const Value others = prim::size_value(common);
    prim::check((count == others) | (count == 1) | (others == 1), count, ErrorKind::Index,
                "a mask that selects {} places does not broadcast with indices of {}", {common});
    if (from_data(common)) common = prim::read_size(prim::select(count == 1, others, count));
  }
  for (Value& tensor : tensors) {
    if (tensor.rank() > 0 && from_data(tensor.dim(-1))) tensor = resized(tensor, 0, common);
  }
  return {tensors, shape};
}

/// `value`, ready to broadcast to `shape`, and with as many axes.
Value fitted(const Value& given, const Shape& shape) {
  Value value = with_rank(given, std::ssize(shape));
  while (value.rank() > std::ssize(shape) && guard(value.dim(0) == 1)) {
    value = prim::squeeze(value, {0});
  }
  bool fits = value.rank() == std::ssize(shape);
  for (int64_t axis = 0; fits && axis < value.rank(); ++axis) {
    if (guard(value.dim(axis) == 1)) continue;
    if (!from_data(shape[axis])) {
      fits = guard(value.dim(axis) == shape[axis]);
      continue;
    }
    const Value count = prim::size_value(shape[axis]);
    prim::check(count == value.dim(axis), count, ErrorKind::Value,
                "the mask selects {} places, but the value has {}", {value.dim(axis)});
    value = resized(value, axis, shape[axis]);
  }
  require(fits, "a value of shape {} does not broadcast to the selected shape {}", given.shape(),
          shape);
  return value;
}

/// `x` with `value` combined into x[index], by Replace or Sum.
Value assigned(const Value& x, const Index& index, const Value& value, Combine combine) {
  const Selection selection(x.shape(), index);
  const Value region = selection.region(x);
  const int64_t first = selection.first;
  const int64_t last = first + std::ssize(selection.tensors);
  if (first == last) {
    return selection.with_region(x, prim::expand(fitted(value, region.shape()), region.shape()));
  }

  // The same value for every place of one mask needs neither their count nor their positions.
  const int64_t back = region.rank() - first;
  if (last == first + 1 && is_mask(selection.tensors[0]) && combine == Combine::Replace &&
      (value.rank() < back || guard(value.dim(-back) == 1))) {
    const Value mask =
        prim::reshape(selection.tensors[0], spliced(Shape(back, 1), 0, 1, {region.dim(first)}));
    const Value fill = fitted(value, spliced(region.shape(), first, last, {1}));
    return selection.with_region(x, prim::select(mask, fill, region));
  }

  const auto [indices, shape] = broadcast_indices(selection.tensors);
  const Value updates = fitted(value, spliced(region.shape(), first, last, shape));
  return selection.with_region(x, place(region, first, indices, updates, combine));
}

Value getitem(const Value& x, const Index& index) {
  const Selection selection(x.shape(), index);
  if (selection.tensors.empty()) return selection.region(x);
  return pick(selection.region(x), selection.first, broadcast_indices(selection.tensors).first);
}
PROA_OP(getitem, "_C_ops.getitem(x, index)", "x[index]: a view, unless the index holds a tensor.",
        kView);

void setitem(Value& x, const Index& index, const Operand& value) {
  require(!value.is_number || !is_complex(value.value.dtype()) || is_complex(x.dtype()),
          "a complex number cannot be assigned to {}", x.dtype());
  x = assigned(x, index, as_dtype(value, x.dtype()), Combine::Replace);
}
PROA_OP(setitem, "_C_ops.setitem(x, index, value)", "x[index] = value.");

Value set_value_with_tensor(const Value& x, const Value& values, const Dims& starts,
                            const Dims& ends, const Dims& steps, const Ints& axes,
                            const Ints& decrease_axes, const Ints& none_axes) {
  for (const Dims* list : {&starts, &ends, &steps}) {
    require(list->size() == axes.size(), "axes {} and the list {} differ in length", axes, *list);
  }
  if (!axes.empty()) check_rank("x", x, 1, INT64_MAX);
  Index index(x.rank(), {IndexItem::Slice{}});
  const Ints sliced = checked_axes("axes", axes, x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    index[sliced[i]] = lists(decrease_axes, axes[i])
                           ? IndexItem{starts[i]}
                           : IndexItem{IndexItem::Slice{starts[i], ends[i], steps[i]}};
  }
  // Each new axis is saved as the axis of `x` that it stands before.
  Ints places = none_axes;
  std::ranges::sort(places, std::greater());
  for (const int64_t axis : places) {
    require(axis >= 0, "none_axes must not be negative, got {}", none_axes);
    index.insert(index.begin() + std::min(axis, x.rank()), {IndexItem::NewAxis{}});
  }
  return assigned(x, index, prim::cast(values, x.dtype()), Combine::Replace);
}
PROA_OP(set_value_with_tensor,
        "_C_ops.set_value_with_tensor(x, values, starts, ends, steps, axes, decrease_axes=[], "
        "none_axes=[])",
        "`x` with `values` in a slice, which lacks `decrease_axes` and gains `none_axes`.",
        kInPlace);

Value slice_scatter(const Value& x, const Value& value, const Ints& axes, const Dims& starts,
                    const Dims& ends, const Dims& strides) {
  return set_value_with_tensor(x, value, starts, ends, strides, axes, {}, {});
}
PROA_OP(slice_scatter, "slice_scatter(x, value, axes, starts, ends, strides, name=None)",
        "`x` with `value` in the places that `strided_slice` reads.", kMethod);

Value select_scatter(const Value& x, const Value& values, int64_t axis, const Dim& index) {
  return set_value_with_tensor(x, values, {index}, {index + 1}, {1}, {axis}, {axis}, {});
}
PROA_OP(select_scatter, "select_scatter(x|input, values|src, axis|dim, index, name=None)",
        "`x` with `values` at the place `index` along `axis`.", kMethod);

Value set_value(const Value& x, const Dims& starts, const Dims& ends, const Dims& steps,
                const Ints& axes, const Ints& decrease_axes, const Ints& none_axes,
                const Dims& shape, const Attribute& values) {
  Values elements;
  for (const Scalar& number : numbers_in("values", values)) {
    elements.push_back(prim::full({1}, number, x.dtype()));
  }
  check_sizes("shape", shape);
  require(!elements.empty() && guard(product(shape) == elements.size()),
          "values {} do not fill shape {}", values, shape);
  return set_value_with_tensor(x, prim::reshape(prim::concat(elements, 0), shape), starts, ends,
                               steps, axes, decrease_axes, none_axes);
}
PROA_OP(set_value,
        "_C_ops.set_value(x, starts, ends, steps, axes, decrease_axes, none_axes, shape, values)",
        "`set_value_with_tensor`, for a list of numbers that fills `shape`.", kInPlace);

Value index_put(const Value& x, const Values& indices, const Value& value, bool accumulate) {
  require(!indices.empty(), "indices must hold at least one tensor");
  check_same_dtype("x", x, "value", value);
  Index index;
  for (const Value& tensor : indices) index.push_back({tensor});
  return assigned(x, index, value, accumulate ? Combine::Sum : Combine::Replace);
}
PROA_OP(index_put,
        "index_put _C_ops.index_put(x|input, indices, value|values, accumulate=False, name=None)",
        "`x` with `value` put at x[indices], or with `accumulate` added there.",
        kMethod | kInPlace);

Value masked_select(const Value& x, const Value& mask) {
  require(is_mask(mask), "mask must have dtype bool, got {}", mask.dtype());
  const Shape shape = broadcast_shapes(x.shape(), mask.shape());
  return getitem(prim::expand(x, shape), {{prim::expand(mask, shape)}});
}
PROA_OP(masked_select, "masked_select _C_ops.masked_select(x|input, mask, name=None, *, out=None)",
        "The elements of `x` where `mask` is true, as a vector. The two broadcast."
        R"(

>>> x = paddle.to_tensor([[1, -2], [-3, 4]])
>>> paddle.masked_select(x, x > 0).tolist()
[1, 4]
)",
        kMethod);

Value masked_fill(const Value& x, const Value& mask, const Operand& value) {
  if (!value.is_number) check_same_dtype("x", x, "value", value.value);
  return prim::select(prim::cast(mask, DType::Bool), as_dtype(value, x.dtype()), x);
}
PROA_OP(masked_fill, "masked_fill _C_ops.masked_fill(x|input, mask, value, name=None)",
        "`x` with `value` wherever `mask` is true. All three broadcast.", kMethod | kInPlace);

Value masked_scatter(const Value& x, const Value& mask, const Value& value) {
  require(is_mask(mask), "mask must have dtype bool, got {}", mask.dtype());
  check_same_dtype("x", x, "value", value);
  const Shape shape = broadcast_shapes(x.shape(), mask.shape());
  const Value taken =
      prim::scan(prim::cast(ravel(prim::expand(mask, shape)), DType::Int64), Combine::Sum, 0);
  prim::check(taken <= value.numel(), taken, ErrorKind::Value,
              "mask has {} places to fill, and value {} elements", {value.numel()});
  return prim::select(mask,
                      pick(prim::pad(ravel(value), {1}, {0}), 0, {prim::reshape(taken, shape)}), x);
}
PROA_OP(masked_scatter, "masked_scatter(x|input, mask, value|source, name=None)",
        "`x` with the elements of `value`, in order, wherever `mask` is true.", kMethod | kInPlace);

Results argwhere(const Value& input) { return nonzero(input, false); }
PROA_OP(argwhere, "argwhere(input)", "`nonzero`, as one tensor.", kMethod);

}  // namespace

Results nonzero(const Value& x, bool as_tuple) {
  check_rank("x", x, 1, INT64_MAX);
  Value rest = prim::true_positions(ravel(prim::cast(x, DType::Bool)));
  if (!as_tuple) rest = prim::unsqueeze(rest, 1);
  Values coordinates(x.rank());
  for (int64_t axis = x.rank() - 1; axis > 0; --axis) {
    const Value outer = rest / x.dim(axis);
    coordinates[axis] = rest - outer * x.dim(axis);
    rest = outer;
  }
  coordinates[0] = rest;
  return as_tuple ? Results::tuple(coordinates) : prim::concat(coordinates, 1);
}
PROA_OP(nonzero, "nonzero _C_ops.nonzero(x|input|condition, as_tuple=False, *, out=None)",
        "The coordinates of the elements that are not zero: one row for each, or with `as_tuple` "
        "one vector for each axis."
        R"(

>>> paddle.nonzero(paddle.to_tensor([[0, 7], [5, 0]])).tolist()
[[0, 1], [1, 0]]
)",
        kMethod);

}  // namespace proa::ops
