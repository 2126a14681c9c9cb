// A pass of a convolution, restated as a product whose rows and depth each have several axes.
#pragma once

#include "device/cpu/contraction/spans.h"
#include "device/cpu/contraction/tile.h"

namespace proa::cpu {

/// pass          a   b   c   rows                depth               columns
/// Forward       x   w   y   batch, outputs      taps, channels      features
/// InputGrad     y   w   x   batch, inputs       taps, features      channels
/// WeightGrad    x   y   w   taps, channels      batch, outputs      features
///
/// A depthwise convolution has its groups for columns. Where lanes run along the terms, the depth
/// counts vectors of channels.
struct ConvProduct {
  /// `packed` has the panels of a weight, if `b` is one. The depth then counts their steps.
  ConvProduct(const ConvShape& shape, ConvPass pass, const Panels* packed = nullptr);

  struct Strides {
    int64_t a = 0, b = 0, c = 0;
  };
  struct Axis {
    std::vector<Span> spans;
    Strides strides;
  };

  DType dtype;
  /// The batch, space and channels. One span from each makes a region, which is a plain product.
  std::array<Axis, kBoxRank> axes;
  /// All rows, and the least slab that holds every term.
  Slab rows, depth;
  /// In all the sums of one column.
  double terms = 1;
  /// Whether regions share rows. If not, each has whole sums.
  bool regions_overlap = false;

  bool result_is_image;
  /// In each panel of a packed weight.
  int64_t weight_steps = 0;

  Lanes along = Lanes::Columns;
  int64_t groups, columns;
  Strides group_strides, column_strides;
};

}  // namespace proa::cpu
