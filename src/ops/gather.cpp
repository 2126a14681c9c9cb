// The ops that gather from, and scatter to, the places that an integer tensor names.
#include "ops/gather.h"

#include "ops/manipulation.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

/// What `pick` and `place` pass to their primitives, which keep the rank. Indices with more axes
/// than they index get extra axes of size 1 to index, so that nothing has to be flattened.
struct Lookup {
  Lookup(const Value& x, int64_t first, const Values& given) {
    Shape common;
    for (const Value& index : given) common = broadcast_shapes(common, index.shape());
    const int64_t count = std::ssize(given);
    const int64_t width = std::max(count, std::ssize(common));
    table = prim::reshape(x, spliced(x.shape(), first, first, Shape(width - count, 1)));
    indices.assign(width - count, prim::constant(0, DType::Int64));
    indices.insert(indices.end(), given.begin(), given.end());
    const Shape after(x.rank() - first - count, 1);
    for (Value& index : indices) {
      index = with_rank(prim::reshape(index, spliced(after, 0, 0, index.shape())), table.rank());
      axes.push_back(first + std::ssize(axes));
    }
    picked = spliced(x.shape(), first, first + count, common);
    gathered = spliced(picked, first, first, Shape(width - common.size(), 1));
  }

  Value table;
  Ints axes;
  Values indices;
  /// The result's shape, for the caller and for the primitive.
  Shape picked, gathered;
};

}  // namespace

Value pick(const Value& x, int64_t first, const Values& indices) {
  const Lookup lookup(x, first, indices);
  return prim::reshape(prim::gather(lookup.table, lookup.axes, lookup.indices), lookup.picked);
}

Value place(const Value& x, int64_t first, const Values& indices, const Value& updates,
            Combine combine) {
  const Lookup lookup(x, first, indices);
  const Value spread = prim::reshape(prim::expand(updates, lookup.picked), lookup.gathered);
  return prim::reshape(prim::scatter(lookup.table, lookup.axes, lookup.indices, spread, combine),
                       x.shape());
}

Value tally(const Value& indices, const Dim& size) {
  return place(prim::full({size}, 0, DType::Int64), 0, {indices}, prim::constant(1, DType::Int64),
               Combine::Sum);
}

namespace {

/// An axis that `x` really has.
int64_t indexed_axis(const Value& x, int64_t axis) {
  check_rank("x", x, 1, INT64_MAX);
  return checked_axis("axis", axis, x.rank());
}

/// `index` as a number or a vector; a column counts as a vector.
Value checked_places(const Value& index, const Dim& size, ErrorKind kind) {
  const bool column = index.rank() == 2 && guard(index.dim(1) == 1);
  require(column || index.rank() <= 1, "index must be a vector or a column, got shape {}",
          index.shape());
  return checked_index("index", column ? prim::squeeze(index, {1}) : index, size,
                       Negatives::FromEnd, kind);
}

void check_updates(std::string_view name, const Value& updates, const Value& x,
                   const Shape& shape) {
  check_same_dtype("x", x, name, updates);
  require(updates.shape().size() == shape.size() && guard_same(updates.shape(), shape),
          "{} must have shape {}, got {}", name, shape, updates.shape());
}

// An index for each element.

/// The corner of `x` that is as large as `indices` on every axis but `except`.
std::vector<Range> corner(std::string_view name, const Value& x, const Value& indices,
                          std::optional<int64_t> except) {
  check_rank(name, x, indices.rank());
  std::vector<Range> ranges = whole_ranges(x.shape());
  for (const int64_t axis : all_axes(x.rank())) {
    if (axis == except) continue;
    require(indices.dim(axis) <= x.dim(axis), "indices of shape {} reach past {} of shape {}",
            indices.shape(), name, x.shape());
    ranges[axis].count = indices.dim(axis);
  }
  return ranges;
}

Value take_along_axis(const Value& x, const Value& indices, int64_t axis, bool broadcast) {
  axis = indexed_axis(x, axis);
  check_rank("indices", indices, x.rank());
  const Value places = checked_index("indices", indices, x.dim(axis), Negatives::FromEnd);
  if (!broadcast) {
    return prim::gather(prim::slice(x, corner("arr", x, indices, axis)), {axis}, {places});
  }
  const Shape others = broadcast_shapes(spliced(x.shape(), axis, axis + 1, {1}),
                                        spliced(indices.shape(), axis, axis + 1, {1}));
  return prim::gather(prim::expand(x, spliced(others, axis, axis + 1, {x.dim(axis)})), {axis},
                      {places});
}
PROA_OP(take_along_axis,
        "take_along_axis take_along_dim(arr|input, indices, axis|dim, broadcast=True, *, out=None)",
        "For each of `indices`, the element of `arr` at that place along `axis` and at the same "
        "place along the others. Without `broadcast`, `indices` may be the smaller along those."
        R"(

>>> x = paddle.to_tensor([[1, 2, 3], [4, 5, 6]])
>>> paddle.take_along_axis(x, paddle.to_tensor([[2], [0]]), axis=1).tolist()
[[3], [4]]
)",
        kMethod);

Value take_from_corner(const Value& x, const Value& indices, int64_t axis) {
  return take_along_axis(x, indices, axis, false);
}
PROA_OP(take_from_corner, "_C_ops.take_along_axis(arr, indices, axis)",
        "`take_along_axis`, with no broadcasting.");

/// `x` with `updates` reduced into it, at `places` of their shape.
Value scattered(Value x, int64_t axis, const Value& places, const Value& updates,
                const std::string& reduce, bool include_self) {
  using enum Combine;
  constexpr std::array kCombines{Replace, Sum, Sum, Product, Product, Min, Max};
  const Combine combine = kCombines[checked_choice(
      "reduce", reduce, {"assign", "add", "mean", "mul", "multiply", "amin", "amax"})];
  if (combine == Min || combine == Max) check_real("arr", x);
  const auto reduced = [&](Value base, const Value& parts) {
    if (!include_self && combine != Replace) {
      const Value neutral = prim::full_like(parts, identity(combine, parts.dtype()));
      base = prim::scatter(base, {axis}, {places}, neutral, Replace);
    }
    return prim::scatter(base, {axis}, {places}, parts, combine);
  };
  if (reduce != "mean") return reduced(x, updates);
  const Value sums = reduced(prim::widen(x), prim::widen(updates));
  const Value counts = reduced(prim::full(x.shape(), 1, DType::Int64), prim::full_like(places, 1));
  const DType exact = is_inexact(sums.dtype()) ? sums.dtype() : DType::Int64;
  return prim::cast(prim::cast(sums, exact) / prim::cast(counts, exact), x.dtype());
}

Value put_along_axis(const Value& x, const Value& indices, const Operand& values, int64_t axis,
                     const std::string& reduce, bool include_self, bool broadcast) {
  axis = indexed_axis(x, axis);
  check_rank("indices", indices, x.rank());
  if (!values.is_number) check_same_dtype("arr", x, "values", values.value);
  Value places = checked_index("indices", indices, x.dim(axis), Negatives::FromEnd);
  Value updates = as_dtype(values, x.dtype());
  if (broadcast) {
    places =
        checked_expand("indices", places, spliced(x.shape(), axis, axis + 1, {places.dim(axis)}));
  } else if (guard(updates.numel() != 1)) {
    updates = prim::slice(updates, corner("values", updates, places, std::nullopt));
  }
  updates = checked_expand("values", updates, places.shape());
  if (broadcast) return scattered(x, axis, places, updates, reduce, include_self);
  const std::vector<Range> ranges = corner("arr", x, places, axis);
  return prim::update(
      x, ranges, scattered(prim::slice(x, ranges), axis, places, updates, reduce, include_self));
}
PROA_OP(put_along_axis,
        "put_along_axis(arr, indices, values, axis, reduce='assign', include_self=True, "
        "broadcast=True)",
        "`arr` with `values` at the places that `take_along_axis` reads. `reduce` joins the values "
        "for one place, and the old one if `include_self`: 'assign' (the last stays), 'add', "
        "'mean', 'mul', 'amin' or 'amax'."
        R"(

>>> x, index = paddle.ones([2, 2]), paddle.to_tensor([[1], [0]])
>>> paddle.put_along_axis(x, index, 5.0, axis=1, reduce='add').tolist()
[[1.0, 6.0], [6.0, 1.0]]
)",
        kMethod | kInPlace);

Value put_in_corner(const Value& x, const Value& indices, const Operand& values, int64_t axis,
                    const std::string& reduce, bool include_self) {
  return put_along_axis(x, indices, values, axis, reduce, include_self, false);
}
PROA_OP(put_in_corner,
        "_C_ops.put_along_axis(arr, indices, values, axis, reduce='assign', include_self=True)",
        "`put_along_axis`, with no broadcasting.", kInPlace);

Value scatter_reduce(const Value& x, int64_t axis, const Value& index, const Operand& source,
                     const std::string& reduce, bool include_self) {
  const std::string joined = reduce == "sum" ? "add" : reduce == "prod" ? "mul" : reduce;
  return put_in_corner(x, index, source, axis, joined, include_self);
}
PROA_OP(scatter_reduce, "scatter_reduce(input, dim, index, src, reduce, *, include_self=True)",
        "`put_along_axis` with no broadcasting, where `reduce` may also be 'sum' or 'prod'.",
        kMethod);

Value scatter_add(const Value& x, int64_t axis, const Value& index, const Operand& source) {
  return scatter_reduce(x, axis, index, source, "sum", true);
}
PROA_OP(scatter_add, "scatter_add(input, dim, index, src)", "`scatter_reduce` by 'sum'.",
        kMethod | kInPlace);

Value multiplex(const Values& inputs, const Value& index) {
  const Value choices = stack(inputs, 0);
  check_rank("each of inputs", inputs[0], 1, INT64_MAX);
  const Value places = with_rank(checked_places(index, choices.dim(0), ErrorKind::Value), 1);
  require(places.dim(0) == choices.dim(1), "index needs {} rows, got shape {}", choices.dim(1),
          index.shape());
  return pick(choices, 0, {places, prim::iota(places.dim(0))});
}
PROA_OP(multiplex, "multiplex _C_ops.multiplex(inputs, index, name=None)",
        "Each row from the one of `inputs` that `index` names for it.");

Value shard_index(const Value& input, const Dim& index_num, const Dim& nshards, const Dim& shard_id,
                  const Operand& ignore_value) {
  require(guard(shard_id >= 0) && guard(shard_id < nshards),
          "shard_id must be from 0 to {}, got {}", nshards - 1, shard_id);
  const Dim size = ceil_div(index_num, nshards);
  const Value local =
      checked_index("input", input, index_num, Negatives::Refused, ErrorKind::Value) -
      size * shard_id;
  return prim::select((local >= 0) & (local < size), prim::cast(local, input.dtype()),
                      as_scalar("ignore_value", ignore_value, input.dtype()));
}
PROA_OP(shard_index,
        "shard_index _C_ops.shard_index(input, index_num, nshards, shard_id, ignore_value=-1)",
        "Each index's place within one of `nshards` equal shards of `index_num` places, or "
        "`ignore_value` if it is in another.",
        kMethod);

Value index_sample(const Value& x, const Value& index) {
  check_rank("x", x, 2);
  check_rank("index", index, 2);
  require(x.dim(0) == index.dim(0), "x and index must have as many rows, got shapes {} and {}",
          x.shape(), index.shape());
  return prim::gather(
      x, {1}, {checked_index("index", index, x.dim(1), Negatives::Refused, ErrorKind::Value)});
}
PROA_OP(index_sample, "index_sample _C_ops.index_sample(x, index)",
        "From each row of the matrix `x`, the columns that the same row of `index` names.",
        kMethod);

Value take(const Value& x, const Value& index, const std::string& mode) {
  checked_choice("mode", mode, {"raise", "wrap", "clip"});
  if (!is_integer(index.dtype())) {
    fail(ErrorKind::Type, "index must have an integer dtype, got {}", index.dtype());
  }
  Value places = prim::cast(index, DType::Int64);
  if (mode == "wrap") places = places % x.numel();
  if (mode == "clip") places = prim::maximum(prim::minimum(places, x.numel() - 1), 0);
  return pick(ravel(x), 0,
              {checked_index("index", places, x.numel(), Negatives::FromEnd, ErrorKind::Value)});
}
PROA_OP(take, "take(x|input, index, mode='raise', name=None)",
        "The elements at the row-major places `index`. One out of range raises, or with `mode` "
        "'wrap' or 'clip' is brought back in.",
        kMethod);

// An index for each slice along one axis.

Value gather(const Value& x, const Value& index, std::optional<int64_t> given_axis) {
  const int64_t axis = indexed_axis(x, given_axis.value_or(0));
  return pick(x, axis, {checked_places(index, x.dim(axis), ErrorKind::Index)});
}
Value gather_elements(const Value& x, int64_t axis, const Value& index) {
  return take_along_axis(x, index, axis, false);
}
PROA_OP(gather, "gather _C_ops.gather(x, index, axis=None, name=None, out=None)",
        "The slices of `x` at the places `index` along `axis`, the first by default. As "
        "`gather(input, dim, index)` it takes single elements, like `take_along_axis`."
        R"(

>>> paddle.gather(paddle.to_tensor([10, 20, 30]), paddle.to_tensor([2, 2, 0])).tolist()
[30, 30, 10]
)",
        kMethod);
PROA_OP(gather_elements, "gather(input, dim, index, out=None)", "Takes single elements.", kMethod);

Value index_select(const Value& x, const Value& index, int64_t axis) {
  axis = indexed_axis(x, axis);
  return pick(x, axis, {with_rank(checked_places(index, x.dim(axis), ErrorKind::Value), 1)});
}
Value index_select_axis_first(const Value& x, int64_t axis, const Value& index) {
  return index_select(x, index, axis);
}
PROA_OP(index_select,
        "index_select _C_ops.index_select(x|input, index, axis|dim=0, name=None, *, out=None)",
        "The slices of `x` at the places `index` along `axis`."
        R"(

>>> x = paddle.to_tensor([[1, 2, 3], [4, 5, 6]])
>>> paddle.index_select(x, paddle.to_tensor([2, 0]), axis=1).tolist()
[[3, 1], [6, 4]]
)",
        kMethod);
PROA_OP(index_select_axis_first, "index_select(input, dim, index, *, out=None)",
        "The same, with the axis first.", kMethod);

Value scatter(Value x, const Value& index, Value updates, bool overwrite) {
  const Value places = checked_places(index, x.dim(indexed_axis(x, 0)), ErrorKind::Index);
  // Rows of `updates` past the last index are allowed, and unused.
  if (places.rank() == 1 && updates.rank() > 0 && guard(places.dim(0) <= updates.dim(0))) {
    updates = prim::slice(updates, 0, {0, places.dim(0)});
  }
  check_updates("updates", updates, x, spliced(x.shape(), 0, 1, places.shape()));
  if (overwrite) return place(x, 0, {places}, updates, Combine::Replace);
  x = place(x, 0, {places}, prim::constant(0, x.dtype()), Combine::Replace);
  return place(x, 0, {places}, updates, Combine::Sum);
}
Value scatter_elements(const Value& x, int64_t axis, const Value& index, const Operand& source,
                       const std::optional<std::string>& reduce) {
  return put_along_axis(x, index, source, axis, reduce.value_or("assign"), true, false);
}
PROA_OP(
    scatter, "scatter _C_ops.scatter(x, index, updates, overwrite=True, name=None, out=None)",
    "`x` with the rows `index` replaced by those of `updates`. A row named twice gets the last, "
    "or without `overwrite` their sum. As `scatter(input, dim, index, src, reduce=None)` it "
    "puts single elements, like `put_along_axis`."
    R"(

>>> index, updates = paddle.to_tensor([1, 1]), paddle.to_tensor([2.0, 3.0])
>>> paddle.scatter(paddle.ones([3]), index, updates, overwrite=False).tolist()
[1.0, 5.0, 1.0]
)",
    kMethod | kInPlace);
PROA_OP(scatter_elements, "scatter(input, dim, index, src|value, reduce=None, out=None)",
        "Puts single elements.", kMethod | kInPlace);

Value index_add(const Value& x, const Value& index, int64_t axis, const Value& value,
                const Operand& alpha) {
  axis = indexed_axis(x, axis);
  const Value places = with_rank(checked_places(index, x.dim(axis), ErrorKind::Value), 1);
  check_updates("value", value, x, spliced(x.shape(), axis, axis + 1, places.shape()));
  return place(x, axis, {places}, value * as_scalar("alpha", alpha, x.dtype()), Combine::Sum);
}
Value index_add_axis_first(const Value& x, int64_t axis, const Value& index, const Value& value,
                           const Operand& alpha) {
  return index_add(x, index, axis, value, alpha);
}
PROA_OP(index_add,
        "index_add(x|input, index, axis|dim, value|source, alpha=1, name=None, *, out=None)",
        "`x` with `alpha` times each slice of `value` added at its place `index` along `axis`.",
        kMethod | kInPlace);
PROA_OP(index_add_axis_first, "index_add(input, dim, index, source, *, alpha=1, out=None)",
        "The same, with the axis first.", kMethod | kInPlace);

Value index_add_axis_last(const Value& x, const Value& index, const Value& value, int64_t axis) {
  return index_add(x, index, axis, value, Operand::number(1));
}
PROA_OP(index_add_axis_last, "_C_ops.index_add(x, index, add_value, axis=0)", "`index_add`.",
        kInPlace);

Value index_fill(const Value& x, const Value& index, int64_t axis, const Operand& value) {
  axis = indexed_axis(x, axis);
  return place(x, axis, {checked_places(index, x.dim(axis), ErrorKind::Index)},
               as_scalar("value", value, x.dtype()), Combine::Replace);
}
PROA_OP(index_fill, "index_fill(x|input, index, axis|dim, value, name=None)",
        "`x` with the slices at the places `index` along `axis` set to `value`.",
        kMethod | kInPlace);

// An index whose last axis holds coordinates.

/// One index for each of the first axes of `x`, or one that repeats all of `x` if there are none.
std::pair<Value, Values> coordinates(const Value& x, const Value& index, ErrorKind kind) {
  check_rank("index", index, 1, INT64_MAX);
  const int64_t last = index.rank() - 1;
  require(index.dim(last) <= x.rank(), "index of shape {} names more axes than shape {} has",
          index.shape(), x.shape());
  Values indices(guard_value(index.dim(last)));
  if (indices.empty()) {
    const Shape shape = spliced(index.shape(), last, last + 1, {});
    return {prim::unsqueeze(x, 0), {prim::full(shape, 0, DType::Int64)}};
  }
  for (const int64_t axis : all_axes(std::ssize(indices))) {
    const Value column = prim::squeeze(prim::slice(index, last, {axis, 1}), {last});
    indices[axis] = checked_index("index", column, x.dim(axis), Negatives::FromEnd, kind);
  }
  return {x, indices};
}

Value gather_nd(const Value& x, const Value& index) {
  const auto [table, indices] = coordinates(x, index, ErrorKind::Value);
  return pick(table, 0, indices);
}
PROA_OP(gather_nd, "gather_nd _C_ops.gather_nd(x, index, name=None)",
        "The slices of `x` whose first coordinates lie along the last axis of `index`."
        R"(

>>> x = paddle.to_tensor([[1, 2], [3, 4]])
>>> paddle.gather_nd(x, paddle.to_tensor([[1, 0], [0, 1]])).tolist()
[3, 2]
)",
        kMethod);

Value scatter_nd_add(const Value& x, const Value& index, const Value& updates) {
  const auto [table, indices] = coordinates(x, index, ErrorKind::Index);
  check_updates("updates", updates, x,
                spliced(table.shape(), 0, std::ssize(indices), indices[0].shape()));
  return prim::reshape(place(table, 0, indices, updates, Combine::Sum), x.shape());
}
PROA_OP(scatter_nd_add, "scatter_nd_add _C_ops.scatter_nd_add(x, index, updates, name=None)",
        "`x` with `updates` added to the slices that `gather_nd` reads.", kMethod);

Value scatter_nd(const Value& index, const Value& updates, const Dims& shape) {
  check_sizes("shape", shape);
  return scatter_nd_add(prim::full(shape, 0, updates.dtype()), index, updates);
}
PROA_OP(scatter_nd, "scatter_nd(index, updates, shape, name=None)",
        "Zeros of `shape`, with `updates` added to the slices that `gather_nd` reads.", kMethod);

Value bincount(const Value& x, const std::optional<Value>& weights, const Dim& minlength) {
  if (!is_integer(x.dtype())) fail(ErrorKind::Type, "x must hold integers, got {}", x.dtype());
  check_rank("x", x, 1);
  require(minlength >= 0, "minlength must not be negative, got {}", minlength);
  const Value bins = checked_index("x", x, INT64_MAX, Negatives::Refused, ErrorKind::Value);
  const Value greatest = prim::squeeze(prim::reduce(bins, Combine::Max, {0}), {0});
  const Dim size = prim::read_size(prim::maximum(greatest + 1, minlength));
  if (!weights) return tally(bins, size);
  check_real("weights", *weights);
  check_updates("weights", *weights, *weights, x.shape());
  const DType dtype = weights->dtype() == DType::Float32 ? DType::Float32 : DType::Float64;
  const Value sums = place(prim::full({size}, 0, DType::Float64), 0, {bins},
                           prim::cast(*weights, DType::Float64), Combine::Sum);
  return prim::cast(sums, dtype);
}
PROA_OP(bincount, "bincount _C_ops.bincount(x|input, weights=None, minlength=0, name=None)",
        "How often each number from 0 up is in `x`, or the sum of its `weights`.", kMethod);

}  // namespace
}  // namespace proa::ops
