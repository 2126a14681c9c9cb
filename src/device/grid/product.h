// A matmul, or any pass of a convolution, as sums of products over strided axes.
#pragma once

#include <array>

#include "compile/plan.h"

namespace proa::grid {

/// c[batch, row, column] is the sum over the terms of a[batch, row, term] * b[batch, term, column].
struct Product {
  /// What a Place holds: an offset in each array, and then a position in each of the windows.
  enum Part : uint8_t { kA, kB, kC, kWindows };
  using Place = std::array<int64_t, kWindows + 3>;

  struct Axis {
    int64_t size = 1;
    Place step{};
  };
  /// Innermost first.
  using Axes = std::vector<Axis>;

  DType dtype;
  std::array<int, 3> buffers;
  /// Where all indices are 0.
  Place origin{};
  Axes batch, rows, terms;
  Axis columns;
  /// The size of each. An element of `a` that lies outside one of them is zero.
  Ints windows;
};

int64_t count_of(const Product::Axes& axes);
/// The same places in the order of the result, by as few axes as will do.
Product::Axes merged(Product::Axes axes);

/// Between them they write each element of `c` once.
std::vector<Product> products_of(const Primitive& primitive, std::span<const int64_t> symbols,
                                 const BoundView& a, const BoundView& b, const BoundView& c);

}  // namespace proa::grid
