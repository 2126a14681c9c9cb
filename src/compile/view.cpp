#include "compile/view.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "graph/primitives.h"

namespace proa {
namespace {

std::optional<Dims> reshaped_strides(const Reshape& reshape, const View& source) {
  if (product(reshape.shape).is(0)) {
    return dense_strides(reshape.shape, all_axes(std::ssize(reshape.shape)));
  }
  Dims strides(reshape.shape.size());
  for (const auto& [from, to] : reshape.groups) {
    for (size_t next = 1; next < from.size(); ++next) {
      const Dim chained = source.strides[from[next]] * source.shape[from[next]];
      if (!source.strides[from[next - 1]].same(chained)) return std::nullopt;
    }
    Dim stride = from.empty() ? 0 : source.strides[from.back()];
    for (const int64_t axis : std::views::reverse(to)) {
      strides[axis] = stride;
      stride *= reshape.shape[axis];
    }
  }
  return strides;
}

/// Counts in pairs, if the strides and the offset are whole numbers of them.
bool pair_up(View& view) {
  const auto halve = [](Dim& dim) {
    const Dim whole = std::exchange(dim, dim / 2);
    return (dim * 2).same(whole);
  };
  const bool adjacent = view.strides.back().is(1);
  view.strides.pop_back();
  return adjacent && halve(view.offset) && std::ranges::all_of(view.strides, halve);
}

}  // namespace

BoundView bind(const View& view, std::span<const int64_t> symbols) {
  return {view.buffer, view.dtype, evaluate(view.shape, symbols), evaluate(view.strides, symbols),
          view.offset.evaluate(symbols)};
}

Dims dense_strides(const Shape& shape, const Ints& order) {
  Dims strides(shape.size());
  Dim stride = 1;
  for (const int64_t axis : std::views::reverse(order)) {
    strides[axis] = stride;
    if (!shape[axis].is(0)) stride *= shape[axis];
  }
  return strides;
}

bool is_dense(const View& view, const Ints& order) {
  const Dims dense = dense_strides(view.shape, order);
  return std::ranges::all_of(order, [&](int64_t axis) {
    return view.shape[axis].is(1) || view.strides[axis].same(dense[axis]);
  });
}

Dim address(const View& view, const Dims& index) {
  Dim sum = view.offset;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (!view.shape[axis].is(1)) sum += index[axis] * view.strides[axis];
  }
  return sum;
}

bool same(const View& a, const View& b) {
  if (a.buffer != b.buffer || a.dtype != b.dtype || !a.offset.same(b.offset)) return false;
  return same(a.shape, b.shape) &&
         std::ranges::all_of(all_axes(std::ssize(a.shape)), [&](int64_t i) {
           return a.shape[i].is(1) || a.strides[i].same(b.strides[i]);
         });
}

bool is_move(const Value& out) {
  return out.as<Reshape>() || out.as<Permute>() || out.as<Expand>() || out.as<Slice>() ||
         out.as<Unfold>() || out.as<AsReal>() || out.as<AsComplex>() || out.as<Detach>() ||
         out.as<CustomGradient>() || out.as<Diagonal>();
}

std::optional<View> moved_view(const Value& out, const View& source) {
  if (!is_move(out)) return std::nullopt;
  View view{source.buffer, out.dtype(), out.shape(), source.strides, source.offset};
  if (const auto* reshape = out.as<Reshape>()) {
    std::optional<Dims> strides = reshaped_strides(*reshape, source);
    if (!strides) return std::nullopt;
    view.strides = std::move(*strides);
  } else if (const auto* permute = out.as<Permute>()) {
    for (const int64_t axis : all_axes(out.rank())) {
      view.strides[axis] = source.strides[permute->order[axis]];
    }
  } else if (out.as<Expand>()) {
    for (const int64_t axis : all_axes(out.rank())) {
      if (out.input(0).dim(axis).is(1)) view.strides[axis] = 0;
    }
  } else if (const auto* slice = out.as<Slice>()) {
    for (const int64_t axis : all_axes(out.rank())) {
      view.offset += slice->ranges[axis].start * source.strides[axis];
      view.strides[axis] *= slice->ranges[axis].step;
    }
  } else if (const auto* diagonal = out.as<Diagonal>()) {
    view.strides[diagonal->axes[0]] += source.strides[diagonal->axes[1]];
  } else if (const auto* unfold = out.as<Unfold>()) {
    for (const Window& window : unfold->windows) {
      view.strides[window.axis] *= window.stride;
      view.strides.push_back(source.strides[window.axis] * window.dilation);
    }
  } else if (out.as<AsReal>()) {
    view.offset *= 2;
    for (Dim& stride : view.strides) stride *= 2;
    view.strides.emplace_back(1);
  } else if (out.as<AsComplex>() && !pair_up(view)) {
    return std::nullopt;
  }
  return view;
}

}  // namespace proa
