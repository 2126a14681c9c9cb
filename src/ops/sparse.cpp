// The arithmetic on indices that sparse tensors are built from. A stored element is known by its
// place: its row-major position within `shape`, as int64.
#include "ops/sparse.h"

#include "ops/gather.h"
#include "ops/nn/image.h"
#include "ops/op.h"
#include "ops/search.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

Value checked_places(const Value& places, const Dims& shape) {
  check_rank("places", places, 1);
  check_sizes("shape", shape);
  return checked_index("places", places, product(shape), Negatives::Refused);
}

/// One index for each axis.
Values unravel(Value places, const Dims& shape) {
  Values indices(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    indices[axis] = places % max(shape[axis], 1);
    places = places / max(shape[axis], 1);
  }
  return indices;
}

/// The shape of a stack of matrices, with the stack as one axis.
Dims stacked(const Dims& shape) {
  require(shape.size() >= 2, "shape must have at least 2 axes, got {}", shape);
  check_sizes("shape", shape);
  const int64_t rank = std::ssize(shape);
  return spliced(shape, 0, rank - 2, {product(spliced(shape, rank - 2, rank, {}))});
}

/// Which run each of `count` items is in, where the runs follow each other and stop at `ends`.
Value run_of_each(const Value& ends, const Dim& count) {
  return prim::scan(prim::slice(tally(ends, count + 1), 0, {0, count}), Combine::Sum, 0);
}

Dims product_shape(const Dims& x, const Dims& y) {
  const int64_t last = std::ssize(x) - 1;
  require(last >= 1 && x.size() == y.size() &&
              guard_same(spliced(x, last - 1, last, {}), spliced(y, last, last + 1, {})),
          "x and y must be [..., m, k] and [..., k, n] with the same batch, got {} and {}", x, y);
  return spliced(x, last, last + 1, {y.back()});
}

Value widened_stack(const Value& x) { return prim::widen(prim::reshape(x, stacked(x.shape()))); }

}  // namespace

Value coo_places(const Value& indices, const Dims& shape) {
  check_rank("indices", indices, 2);
  check_sizes("shape", shape);
  require(indices.dim(0) == std::ssize(shape), "indices must have a row for each of {}, got {}",
          shape, indices.dim(0));
  Value places = prim::full({indices.dim(1)}, 0, DType::Int64);
  for (const int64_t axis : all_axes(std::ssize(shape))) {
    const Value row = ravel(prim::slice(indices, 0, {axis, 1}));
    places = places * shape[axis] +
             checked_index("indices", row, shape[axis], Negatives::Refused, ErrorKind::Value);
  }
  return places;
}
PROA_OP(coo_places, "_C_ops.coo_places(indices, shape)", "The place of each column of `indices`.");

Value coo_indices(const Value& places, const Dims& shape) {
  require(!shape.empty(), "shape must have an axis");
  Values rows = unravel(checked_places(places, shape), shape);
  for (Value& row : rows) row = prim::unsqueeze(row, 0);
  return prim::concat(rows, 0);
}
PROA_OP(coo_indices, "_C_ops.coo_indices(places, shape)", "The reverse of `coo_places`.");

Value coo_matmul(const Value& places, const Value& values, const Dims& shape, const Value& y) {
  const Dims result = product_shape(shape, y.shape());
  const Values at = unravel(checked_places(places, shape), stacked(shape));
  check_rank("x", values, 1);
  require(values.dim(0) == places.dim(0), "x must have a value for each place");
  check_same_dtype("x", values, "y", y);
  const Value terms =
      prim::unsqueeze(prim::widen(values), 1) * pick(widened_stack(y), 0, {at[0], at[2]});
  const Value sums =
      place(prim::full(stacked(result), 0, terms.dtype()), 0, {at[0], at[1]}, terms, Combine::Sum);
  return prim::cast(prim::reshape(sums, result), y.dtype());
}
PROA_OP(coo_matmul, "_C_ops.coo_matmul(places, values, shape, y)",
        "Sparse matrices times the dense `y`.");

Value coo_softmax(const Value& values, const Value& groups) {
  check_float("x", values);
  check_rank("x", values, 1, INT64_MAX);
  const Values at{checked_places(groups, {values.dim(0)})};
  require(groups.dim(0) == values.dim(0), "x must have a value for each of groups");
  const Value x = prim::widen(values);
  const auto of_group = [&](const Value& parts, Combine combine) {
    const Value start = prim::full_like(parts, identity(combine, parts.dtype()));
    return pick(place(start, 0, at, parts, combine), 0, at);
  };
  const Value weights = prim::exp(x - of_group(prim::detach(x), Combine::Max));
  return prim::cast(weights / of_group(weights, Combine::Sum), values.dtype());
}
PROA_OP(coo_softmax, "_C_ops.coo_softmax(values, groups)",
        "The softmax among the rows of `values` that have the same number in `groups`.");

CooTaps taps_of(const Value& given, const Dims& shape, const Ints& kernel_size, const Ints& stride,
                const Attribute& padding, const Ints& dilation, bool ceil_mode, bool submanifold) {
  const int64_t rank = std::ssize(shape) - 1;
  require(rank >= 1, "shape must have a batch and space, got {}", shape);
  const Value places = checked_places(given, shape);
  const Ints kernel = per_axis("kernel_size", kernel_size, rank, 1);
  const Ints dilations = per_axis("dilation", dilation, rank, 1);
  Ints strides = per_axis("stride", stride, rank, 1);
  Dims spans;
  for (int64_t i = 0; i < rank; ++i) spans.push_back(Dim(kernel[i] - 1) * dilations[i] + 1);
  // Only its shape is read.
  const Image image(prim::full(spliced(shape, rank + 1, rank + 1, {1}), 0, DType::Bool), "NHWC");
  auto [before, after] = checked_padding(padding, image, spans, strides);

  const Dims taps(kernel.begin(), kernel.end());
  const Values tap = unravel(prim::iota(product(taps)), taps);
  const Values at = unravel(prim::unsqueeze(places, 1), shape);
  Dims sizes{shape[0]};
  Value target = at[0], lands = prim::constant(true, DType::Bool);
  for (int64_t i = 0; i < rank; ++i) {
    if (submanifold) {
      strides[i] = 1;
      before[i] = Dim(kernel[i] / 2) * dilations[i];
      after[i] = spans[i] - 1 - before[i];
    }
    const Dim slack = before[i] + shape[i + 1] + after[i] - spans[i];
    sizes.push_back(window_count(ceil_mode ? slack + strides[i] - 1 : slack, strides[i]));
    const Value start = at[i + 1] + before[i] - tap[i] * dilations[i];
    lands = lands & (start >= 0) & (start % strides[i] == 0) & (start / strides[i] < sizes.back());
    target = target * sizes.back() + start / strides[i];
  }
  const Value pairs = prim::true_positions(ravel(lands));
  return {pairs, pairs / product(taps), pick(ravel(target), 0, {pairs}), sizes};
}

namespace {

Value csr_places(const Value& crows, const Value& cols, const Dims& shape) {
  const Dims sizes = stacked(shape);
  check_rank("crows", crows, 1);
  check_rank("cols", cols, 1);
  require(guard(crows.dim(0) == sizes[0] * (sizes[1] + 1)),
          "crows must hold {} numbers for shape {}, got {}", sizes[0] * (sizes[1] + 1), shape,
          crows.dim(0));
  const Dim count = cols.dim(0);
  const Value starts =
      prim::reshape(checked_index("crows", crows, count + 1, Negatives::Refused, ErrorKind::Value),
                    {sizes[0], sizes[1] + 1});
  const Value first = prim::slice(starts, 1, {0, 1}), ends = prim::slice(starts, 1, {1, sizes[1]});
  const Value lengths = ends - prim::slice(starts, 1, {0, sizes[1]});
  const Value total = prim::sum(lengths, {0, 1});
  prim::check(first == 0, first, ErrorKind::Value, "crows must start each matrix at 0, got {}");
  prim::check(lengths >= 0, ends, ErrorKind::Value, "crows must not fall, but falls to {}");
  prim::check(total == count, total, ErrorKind::Value, "crows counts {} elements, but cols has {}",
              {count});
  const Value rows = run_of_each(prim::scan(ravel(lengths), Combine::Sum, 0), count);
  return rows * sizes[2] +
         checked_index("cols", cols, sizes[2], Negatives::Refused, ErrorKind::Value);
}
PROA_OP(csr_places, "_C_ops.csr_places(crows, cols, shape)",
        "The places of compressed rows. Each matrix of a stack counts its own elements from 0.");

Value csr_crows(const Value& places, const Dims& shape) {
  const Dims sizes = stacked(shape);
  const Values at = unravel(checked_places(places, sizes), sizes);
  const Value lengths = place(prim::full({sizes[0], sizes[1] + 1}, 0, DType::Int64), 0,
                              {at[0], at[1] + 1}, prim::constant(1, DType::Int64), Combine::Sum);
  return ravel(prim::scan(lengths, Combine::Sum, 1));
}
PROA_OP(csr_crows, "_C_ops.csr_crows(places, shape)", "Where each row starts among `places`.");

Value coo_masked_matmul(const Value& x, const Value& y, const Value& places, const Dims& shape) {
  const Dims result = product_shape(x.shape(), y.shape());
  require(shape.size() == result.size() && guard_same(shape, result),
          "mask must have shape {}, got {}", result, shape);
  check_same_dtype("x", x, "y", y);
  const Values at = unravel(checked_places(places, shape), stacked(shape));
  const Value columns = prim::arrange(prim::move_axis(widened_stack(y), 2, 1), all_axes(3));
  const Value terms = pick(widened_stack(x), 0, {at[0], at[1]}) * pick(columns, 0, {at[0], at[2]});
  return prim::cast(ravel(prim::sum(terms, {1})), x.dtype());
}
PROA_OP(coo_masked_matmul, "_C_ops.coo_masked_matmul(x, y, places, shape)",
        "The elements of x @ y at `places`.");

Results coo_matmul_terms(const Value& x, const Dims& x_shape, const Value& y, const Dims& y_shape) {
  const Dims sizes = stacked(product_shape(x_shape, y_shape));
  const Values at = unravel(checked_places(x, x_shape), stacked(x_shape));
  const Value sorted = checked_places(y, y_shape);
  const Value row_start = (at[0] * x_shape.back() + at[2]) * sizes[2];
  const Value stops = sorted_places(sorted, row_start + sizes[2], false);
  const Value lengths = prim::maximum(stops - sorted_places(sorted, row_start, false), 0);
  const Value ends = prim::scan(lengths, Combine::Sum, 0);
  const Dim count = prim::read_size(prim::squeeze(prim::sum(lengths, {0}), {0}));
  const Value left = run_of_each(ends, count);
  const Value right = prim::iota(count) + pick(stops - ends, 0, {left});
  const Value shift = (at[0] * sizes[1] + at[1]) * sizes[2] - row_start;
  return Results::tuple({left, right, pick(sorted, 0, {right}) + pick(shift, 0, {left})});
}
PROA_OP(coo_matmul_terms, "_C_ops.coo_matmul_terms(x, x_shape, y, y_shape)",
        "For each term of a product of sparse matrices: which of the places `x` and of the sorted "
        "places `y` it multiplies, and its own place.");

Results coo_taps(const Value& given, const Dims& shape, const Ints& kernel_size, const Ints& stride,
                 const Attribute& padding, const Ints& dilation, bool ceil_mode, bool submanifold) {
  const auto [pairs, sources, places, sizes] =
      taps_of(given, shape, kernel_size, stride, padding, dilation, ceil_mode, submanifold);
  return Results::tuple({pairs, sources, places, prim::size_values(sizes)});
}
PROA_OP(coo_taps,
        "_C_ops.coo_taps(places, shape, kernel_size, stride, padding, dilation=1, "
        "ceil_mode=False, submanifold=False)",
        "Slides a window over the sorted `places` of [batch, space...]. For each time that a tap "
        "meets one: the pair's position in [places, taps], which of `places` it is, and the "
        "window's own place. Then the shape of the windows. With `submanifold` a window is "
        "centred on each position.");

}  // namespace
}  // namespace proa::ops
