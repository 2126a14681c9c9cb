// The sparse ops of model files, in which Paddle can make only COO tensors.
//
// Such a tensor is a list of three: its places (see sparse.cpp), its values, and an outline, which
// has the shape [0, sparse sizes...] and the dtype of the indices.
#include <algorithm>

#include "ops/gather.h"
#include "ops/linalg.h"
#include "ops/nn/softmax.h"
#include "ops/op.h"
#include "ops/search.h"
#include "ops/sparse.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

/// `count` rows of zeros, with each of `values` added to its row.
Value spread(const Value& values, const Value& rows, const Dim& count) {
  const Value zeros = prim::full(spliced(values.shape(), 0, 1, {count}), 0, values.dtype());
  return place(zeros, 0, {rows}, values, Combine::Sum);
}

/// For each of `places`, how many distinct ones are smaller.
Value ranks_among(const Value& places) {
  const Value order = ranking(places, 0, places.dim(0));
  const Value starts = prim::cast(starts_run(pick(places, 0, {order}), 0), DType::Int64);
  return spread(prim::scan(starts, Combine::Sum, 0) - 1, order, places.dim(0));
}

struct Coo {
  Value places, values;
  /// Those of the sparse axes.
  Dims sizes;
  DType index_dtype;

  static Coo of(const Values& parts) {
    require(parts.size() == 3 && parts[0].rank() == 1 && parts[1].rank() > 0 &&
                parts[2].rank() > 1 && guard(parts[0].dim(0) == parts[1].dim(0)),
            "a sparse tensor must be its places, as many values, and an outline");
    const Dims sizes = spliced(parts[2].shape(), 0, 1, {});
    return {checked_index("places", parts[0], product(sizes), Negatives::Refused), parts[1], sizes,
            parts[2].dtype()};
  }
  Values parts() const {
    return {places, values, prim::full(spliced(sizes, 0, 0, {0}), 0, index_dtype)};
  }

  int64_t rank() const { return std::ssize(sizes); }
  Dims shape() const { return spliced(values.shape(), 0, 1, sizes); }
  Value index(int64_t axis) const {
    return ravel(prim::slice(coo_indices(places, sizes), 0, {axis, 1}));
  }
  Value dense() const { return spread(values, places, product(sizes)); }

  /// With every axis sparse.
  Coo by_elements() const {
    const Dim width = product(spliced(values.shape(), 0, 1, {}));
    const Value within = prim::unsqueeze(prim::iota(width), 0);
    return {ravel(prim::unsqueeze(places, 1) * width + within), ravel(values), shape(),
            index_dtype};
  }
  /// With only these sparse axes.
  Coo within(const Ints& axes) const {
    Coo moved{prim::full_like(places, 0), values, {}, index_dtype};
    for (const int64_t axis : axes) {
      moved.places = moved.places * moved.sizes.emplace_back(sizes[axis]) + index(axis);
    }
    return moved;
  }
  Coo rows(const Value& chosen) const {
    return {pick(places, 0, {chosen}), pick(values, 0, {chosen}), sizes, index_dtype};
  }
  Coo sorted() const { return rows(ranking(places, 0, places.dim(0))); }
  Coo coalesced() const {
    const Coo x = sorted();
    const Value starts = starts_run(x.places, 0), firsts = prim::true_positions(starts);
    const Value runs = prim::scan(prim::cast(starts, DType::Int64), Combine::Sum, 0) - 1;
    return {pick(x.places, 0, {firsts}), spread(x.values, runs, firsts.dim(0)), sizes, index_dtype};
  }
};

Ints all_but(const Ints& axes, int64_t rank) {
  Ints others = all_axes(rank);
  std::erase_if(others, [&](int64_t axis) { return lists(axes, axis); });
  return others;
}

Values from_indices(const Value& values, const Value& indices, const Dims& shape) {
  check_rank("indices", indices, 2);
  check_rank("values", values, 1, std::ssize(shape));
  const Dims sizes(shape.begin(), shape.end() - values.rank() + 1);
  require(guard_same(values.shape(), spliced(shape, 0, std::ssize(sizes), {indices.dim(1)})),
          "indices of shape {} and values of shape {} do not make a tensor of shape {}",
          indices.shape(), values.shape(), shape);
  return Coo{coo_places(indices, sizes), values, sizes, indices.dtype()}.parts();
}
PROA_OP(from_indices, "_C_ops.sparse_coo_tensor_sp(values, indices, shape)",
        "`sparse.sparse_coo_tensor`.");

Value to_dense(const Values& x) { return prim::reshape(Coo::of(x).dense(), Coo::of(x).shape()); }
PROA_OP(to_dense, "_C_ops.coo_to_dense_sp(x)", "`Tensor.to_dense`.");

Value indices(const Values& parts) {
  const Coo x = Coo::of(parts);
  return prim::cast(coo_indices(x.places, x.sizes), x.index_dtype);
}
PROA_OP(indices, "_C_ops.indices_sp(x)", "`Tensor.indices`.");

Values coalesce(const Values& x) { return Coo::of(x).coalesced().parts(); }
PROA_OP(coalesce, "_C_ops.coalesce_sp(x)", "`sparse.coalesce`.");

Values combine(const Values& left, const Values& right, const std::string& function) {
  const size_t which =
      checked_choice("function", function, {"add", "subtract", "multiply", "divide"});
  Coo x = Coo::of(left);
  const Coo y = Coo::of(right);
  check_same_dtype("x", x.values, "y", y.values);
  require(guard_same(x.sizes, y.sizes) && guard_same(x.shape(), y.shape()),
          "y must have the shape {} and {} sparse axes, got {} and {}", x.shape(), x.rank(),
          y.shape(), y.rank());
  if (function == "divide") {
    return Coo{prim::iota(product(x.sizes)), x.dense() / y.dense(), x.sizes, x.index_dtype}.parts();
  }
  // Each value becomes a pair, with a zero for the other tensor's.
  const auto paired = [](const Value& values, int64_t side) {
    Values pair(2, prim::unsqueeze(prim::full_like(values, 0), 1));
    pair[side] = prim::unsqueeze(values, 1);
    return prim::concat(pair, 1);
  };
  x.places = prim::concat({x.places, y.places}, 0);
  x.values = prim::concat({paired(x.values, 0), paired(y.values, 1)}, 0);
  x = x.coalesced();
  const Value a = prim::slice(x.values, 1, {0, 1}), b = prim::slice(x.values, 1, {1, 1});
  x.values = prim::squeeze(which == 0 ? a + b : which == 1 ? a - b : a * b, {1});
  return x.parts();
}
PROA_OP(combine, "_C_ops.coo_combine(x, y, function)",
        "`sparse.add`, `subtract`, `multiply` or `divide` of two sparse tensors.");

Values add_dense(const Values& parts, const Value& y) {
  Coo x = Coo::of(parts).coalesced();
  check_same_dtype("x", x.values, "y", y);
  require(guard_same(y.shape(), spliced(x.values.shape(), 0, 1, {})),
          "y must have the shape of one value of x, got {}", y.shape());
  x.values = x.values + y;
  return x.parts();
}
PROA_OP(add_dense, "_C_ops.add_coo_dense_sp(x, y)", "Adds `y` to each stored value.");

Value times(const Values& parts, const Value& y) {
  const Coo x = Coo::of(parts).by_elements();
  return coo_matmul(x.places, x.values, x.sizes, y);
}

Value mv(const Values& x, const Value& vec) {
  check_rank("vec", vec, 1);
  return ravel(times(x, prim::unsqueeze(vec, 1)));
}
PROA_OP(mv, "_C_ops.mv_coo_sp(x, vec)", "`sparse.mv`.");

Value addmm(const Value& input, const Values& x, const Value& y, double beta, double alpha) {
  check_float("input", input);
  check_same_dtype("input", input, "y", y);
  return input * beta + times(x, y) * alpha;
}
PROA_OP(addmm, "_C_ops.addmm_coo_dense_sp(input, x, y, beta, alpha)", "`sparse.addmm`.");

Values transpose(const Values& parts, const Ints& perm) {
  const Coo x = Coo::of(parts).by_elements();
  require(std::ssize(perm) == x.rank(), "perm must name all {} axes, got {}", x.rank(), perm);
  return x.within(checked_axes("perm", perm, x.rank())).parts();
}
PROA_OP(transpose, "_C_ops.transpose_coo_sp(x, perm)", "`sparse.transpose`.");

Values reshape(const Values& parts, const Ints& shape) {
  Coo x = Coo::of(parts).by_elements();
  Dims sizes;
  for (int64_t axis = 0; const int64_t size : shape) {
    sizes.push_back(size == 0 && axis < x.rank() ? x.sizes[axis] : Dim(size == -1 ? 1 : size));
    ++axis;
  }
  check_sizes("shape", sizes);
  const size_t free = std::ranges::find(shape, -1) - shape.begin();
  if (free < sizes.size()) sizes[free] = product(x.sizes) / max(product(sizes), 1);
  require(!sizes.empty() && guard(product(sizes) == product(x.sizes)),
          "shape {} does not fit x, of shape {}", shape, x.sizes);
  x.sizes = sizes;
  return x.parts();
}
PROA_OP(reshape, "_C_ops.reshape_coo_sp(x, shape)", "`sparse.reshape`.");

Values slice(const Values& parts, const Ints& axes, const Dims& starts, const Dims& ends) {
  const Coo x = Coo::of(parts).by_elements();
  require(starts.size() == axes.size() && ends.size() == axes.size(),
          "axes {}, starts {} and ends {} must pair up", axes, starts, ends);
  std::vector<Range> ranges = whole_ranges(x.sizes);
  for (size_t i = 0; const int64_t axis : checked_axes("axes", axes, x.rank())) {
    ranges[axis] = sliced_range({starts[i], ends[i]}, x.sizes[axis]);
    ++i;
  }
  Coo part{prim::full_like(x.places, 0), x.values, {}, x.index_dtype};
  Value inside = prim::constant(true, DType::Bool);
  for (const int64_t axis : all_axes(x.rank())) {
    const Value index = x.index(axis) - ranges[axis].start;
    inside = inside & (index >= 0) & (index < ranges[axis].count);
    part.places = part.places * part.sizes.emplace_back(ranges[axis].count) + index;
  }
  return part.rows(prim::true_positions(inside)).parts();
}
PROA_OP(slice, "_C_ops.slice_coo_sp(x, axes, starts, ends)", "`sparse.slice`.");

Values sum(const Values& parts, const Ints& axis, std::optional<DType> dtype, bool keepdim) {
  const Coo x = Coo::of(parts).by_elements();
  const Ints axes = axis.empty() ? all_axes(x.rank()) : checked_axes("axis", axis, x.rank());
  Coo total = x.within(all_but(axes, x.rank()));
  if (keepdim) total.sizes = x.sizes;
  for (const int64_t summed : keepdim ? axes : Ints()) total.sizes[summed] = 1;
  if (total.sizes.empty()) total.sizes = {1};
  const DType own = is_inexact(x.values.dtype()) ? x.values.dtype() : DType::Int64;
  total.values = prim::cast(total.values, dtype.value_or(own));
  return total.coalesced().parts();
}
PROA_OP(sum, "_C_ops.sum_coo_sp(x, axis, dtype, keepdim)", "`sparse.sum`.");

Values softmax(const Values& parts, int64_t axis) {
  Coo x = Coo::of(parts).coalesced();
  check_float("x", x.values);
  axis = checked_axis("axis", axis, std::ssize(x.shape()));
  x.values = axis < x.rank()
                 ? coo_softmax(x.values, ranks_among(x.within(all_but({axis}, x.rank())).places))
                 : prim::cast(softmax_over(prim::widen(x.values), {axis - x.rank() + 1}),
                              x.values.dtype());
  return x.parts();
}
PROA_OP(softmax, "_C_ops.softmax_coo_sp(x, axis)", "`sparse.nn.functional.softmax`.");

Values conv(const Values& parts, const Value& kernel, const Attribute& paddings,
            const Ints& dilations, const Ints& strides, int64_t groups, bool subm,
            const std::string& /*key*/) {
  const Coo x = Coo::of(parts).sorted();
  check_same_dtype("x", x.values, "kernel", kernel);
  require(groups == 1, "groups must be 1, got {}", groups);
  require(x.values.rank() == 2 && kernel.rank() == x.rank() + 1 &&
              guard(kernel.dim(-2) == x.values.dim(1)),
          "kernel must be [taps..., in, out] for x of shape {} with dense channels, got {}",
          x.shape(), kernel.shape());
  Ints window;
  for (const int64_t axis : all_axes(x.rank() - 1)) window.push_back(guard_value(kernel.dim(axis)));
  const auto [pairs, sources, places, sizes] =
      taps_of(x.places, x.sizes, window, strides, paddings, dilations, false, subm);
  const Dim taps = product(Dims(window.begin(), window.end())), channels = kernel.dim(-1);
  const Value weight =
      prim::reshape(prim::move_axis(kernel, x.rank() - 1, 0), {kernel.dim(-2), taps * channels});
  const Value by_tap = prim::reshape(matmul(x.values, weight), {x.values.dim(0) * taps, channels});
  if (!subm) return Coo{places, pick(by_tap, 0, {pairs}), sizes, x.index_dtype}.coalesced().parts();
  const Value found = prim::minimum(sorted_places(x.places, places, false), x.places.dim(0) - 1);
  const Value kept = prim::true_positions(pick(x.places, 0, {found}) == places);
  const Value terms = pick(by_tap, 0, {pick(pairs, 0, {kept})});
  return Coo{pick(places, 0, {kept}), terms, sizes, x.index_dtype}.coalesced().parts();
}
PROA_OP(conv,
        "_C_ops.conv3d_sp _C_ops.conv3d_implicit_gemm_sp(x, kernel, paddings, dilations, strides, "
        "groups, subm, key)",
        "The convolutions of `sparse.nn.functional`, over any number of axes.");

}  // namespace
}  // namespace proa::ops
