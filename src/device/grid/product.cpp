#include "device/grid/product.h"

#include <algorithm>
#include <numeric>

#include "core/rounding.h"
#include "graph/evaluate.h"
#include "graph/primitives.h"

namespace proa::grid {
namespace {

using enum Product::Part;
using Axis = Product::Axis;

Product starting_at(const BoundView& a, const BoundView& b, const BoundView& c) {
  return {c.dtype, {a.buffer, b.buffer, c.buffer}, {a.offset, b.offset, c.offset}};
}

Product matmul(const BoundView& a, const BoundView& b, const BoundView& c) {
  Product product = starting_at(a, b, c);
  const size_t m = c.shape.size() - 2;
  const size_t n = m + 1;
  for (size_t i = 0; i < m; ++i) {
    product.batch.push_back({c.shape[i], {a.strides[i], b.strides[i], c.strides[i]}});
  }
  product.rows = {{c.shape[m], {a.strides[m], 0, c.strides[m]}}};
  product.columns = {c.shape[n], {0, b.strides[n], c.strides[n]}};
  product.terms = {{a.shape[n], {a.strides[n], b.strides[m]}}};
  return product;
}

/// Adds a spatial axis of the image `a`, which row i and term j meet at first + i * row_step +
/// j * term_step. Neither `row` nor `term` moves through `a` as yet.
void add_window(Product& product, const BoundView& a, size_t axis, int64_t first, Axis row,
                int64_t row_step, Axis term, int64_t term_step) {
  product.origin[kA] += first * a.strides[axis];
  row.step[kA] = row_step * a.strides[axis];
  term.step[kA] = term_step * a.strides[axis];
  const auto [back, forth] = std::minmax({int64_t{0}, (term.size - 1) * term_step});
  if (first + back < 0 || first + (row.size - 1) * row_step + forth >= a.shape[axis]) {
    const size_t window = kWindows + product.windows.size();
    product.windows.push_back(a.shape[axis]);
    product.origin[window] = first;
    row.step[window] = row_step;
    term.step[window] = term_step;
  }
  product.rows.push_back(row);
  product.terms.push_back(term);
}

struct Convolution {
  Product forward(const BoundView& x, const BoundView& w, const BoundView& y) const {
    Product product = starting_at(x, w, y);
    const int64_t channels = w.shape[1];
    const int64_t features = w.shape[0] / groups;
    product.batch = {
        {groups, {channels * x.strides[1], features * w.strides[0], features * y.strides[1]}}};
    product.rows = {{y.shape[0], {x.strides[0], 0, y.strides[0]}}};
    product.columns = {features, {0, w.strides[0], y.strides[1]}};
    product.terms = {{channels, {x.strides[1], w.strides[1]}}};
    for (size_t i = strides.size(), axis = i + 1; i-- > 0; --axis) {
      add_window(product, x, axis, -padding[i], {y.shape[axis], {0, 0, y.strides[axis]}},
                 strides[i], {w.shape[axis], {0, w.strides[axis]}}, dilations[i]);
    }
    return product;
  }

  Product weight_gradient(const BoundView& x, const BoundView& y, const BoundView& w) const {
    Product product = starting_at(x, y, w);
    const int64_t channels = w.shape[1];
    const int64_t features = w.shape[0] / groups;
    product.batch = {
        {groups, {channels * x.strides[1], features * y.strides[1], features * w.strides[0]}}};
    product.rows = {{channels, {x.strides[1], 0, w.strides[1]}}};
    product.columns = {features, {0, y.strides[1], w.strides[0]}};
    for (size_t i = strides.size(), axis = i + 1; i-- > 0; --axis) {
      add_window(product, x, axis, -padding[i], {w.shape[axis], {0, 0, w.strides[axis]}},
                 dilations[i], {y.shape[axis], {0, y.strides[axis]}}, strides[i]);
    }
    product.terms.push_back({x.shape[0], {x.strides[0], y.strides[0]}});
    return product;
  }

  /// The positions of x that are `phase` past a multiple of the stride all meet the same taps.
  Product input_gradient(const BoundView& y, const BoundView& w, const BoundView& x,
                         const Ints& phase) const {
    Product product = starting_at(y, w, x);
    const int64_t channels = w.shape[1];
    const int64_t features = w.shape[0] / groups;
    product.batch = {
        {groups, {features * y.strides[1], features * w.strides[0], channels * x.strides[1]}}};
    product.rows = {{x.shape[0], {y.strides[0], 0, x.strides[0]}}};
    product.columns = {channels, {0, w.strides[1], x.strides[1]}};
    product.terms = {{features, {y.strides[1], w.strides[0]}}};
    for (size_t i = strides.size(), axis = i + 1; i-- > 0; --axis) {
      const int64_t stride = strides[i];
      const int64_t period = stride / std::gcd(stride, dilations[i]);
      const auto reach = [&](int64_t tap) { return phase[i] + padding[i] - tap * dilations[i]; };
      int64_t tap = 0;
      while (tap < w.shape[axis] && reach(tap) % stride != 0) ++tap;
      product.origin[kB] += tap * w.strides[axis];
      product.origin[kC] += phase[i] * x.strides[axis];
      add_window(product, y, axis, reach(tap) / stride,
                 {divide_up(x.shape[axis] - phase[i], stride), {0, 0, stride * x.strides[axis]}}, 1,
                 {divide_up(w.shape[axis] - tap, period), {0, period * w.strides[axis]}},
                 -period * dilations[i] / stride);
    }
    return product;
  }

  Ints strides, dilations, padding;
  int64_t groups;
};

}  // namespace

int64_t count_of(const Product::Axes& axes) {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.size;
  return count;
}

Product::Axes merged(Product::Axes axes) {
  std::erase_if(axes, [](const Axis& axis) { return axis.size == 1; });
  std::ranges::stable_sort(axes, {}, [](const Axis& axis) { return std::abs(axis.step[kC]); });
  Product::Axes fewer;
  for (const Axis& axis : axes) {
    const auto follows = [&](int64_t inner, int64_t outer) {
      return outer == inner * fewer.back().size;
    };
    if (!fewer.empty() && std::ranges::equal(fewer.back().step, axis.step, follows)) {
      fewer.back().size *= axis.size;
    } else {
      fewer.push_back(axis);
    }
  }
  return fewer.empty() ? Product::Axes(1) : fewer;
}

std::vector<Product> products_of(const Primitive& primitive, std::span<const int64_t> symbols,
                                 const BoundView& a, const BoundView& b, const BoundView& c) {
  const auto* convolving = dynamic_cast<const attributes::Convolving*>(&primitive);
  if (!convolving) return {matmul(a, b, c)};
  const auto& [strides, dilations, padding, groups] = convolving->geometry;
  const Convolution conv{strides, dilations, evaluate(padding, symbols), groups.evaluate(symbols)};
  if (dynamic_cast<const Conv*>(&primitive)) return {conv.forward(a, b, c)};
  if (dynamic_cast<const ConvWeightGrad*>(&primitive)) return {conv.weight_gradient(a, b, c)};
  Ints phases;
  for (size_t i = 0; i < strides.size(); ++i)
    phases.push_back(std::min(strides[i], c.shape[i + 2]));
  std::vector<Product> products;
  for_each_index(
      phases, [&](const Ints& phase) { products.push_back(conv.input_gradient(a, b, c, phase)); });
  return products;
}

}  // namespace proa::grid
