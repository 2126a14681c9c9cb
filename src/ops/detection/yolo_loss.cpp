// YOLOv3's loss. Boxes here are (x, y, width, height) of their centres, as fractions of the image.
#include "ops/detection/boxes.h"
#include "ops/gather.h"
#include "ops/op.h"
#include "ops/special.h"
#include "ops/unary.h"

namespace proa::ops {
namespace {

using prim::cast;
using prim::select;
using Box = std::array<Value, 4>;

Value overlap(const Box& a, const Box& b) {
  const auto shared = [&](size_t axis) {
    const Value half_a = a[2 + axis] / 2, half_b = b[2 + axis] / 2;
    return prim::maximum(prim::minimum(a[axis] + half_a, b[axis] + half_b) -
                             prim::maximum(a[axis] - half_a, b[axis] - half_b),
                         0);
  };
  const Value both = shared(0) * shared(1);
  return both / (a[2] * a[3] + b[2] * b[3] - both);
}

Value cross_entropy(const Value& logit, const Literal& label) {
  return log_add_exp(logit, prim::full_like(logit, 0)) - logit * label;
}

/// The first place along the last of three axes where `mask` holds, or else that axis's size.
Value first_true(const Value& mask) {
  return prim::reduce(select(mask, prim::positions(mask.shape(), 2), mask.dim(2)), Combine::Min,
                      {2});
}

Value yolo_loss(const Value& x, const Value& gt_box, const Value& gt_label,
                const std::optional<Value>& gt_score, const Ints& anchors, const Ints& anchor_mask,
                const Dim& classes, double ignore_thresh, const Dim& downsample_ratio,
                bool use_label_smooth, double scale_x_y) {
  check_float("x", x);
  check_rank("x", x, 4);
  check_integer("gt_label", gt_label);
  const Dim batch = x.dim(0), height = x.dim(2), width = x.dim(3), used = std::ssize(anchor_mask);
  require(anchors.size() % 2 == 0, "anchors must hold pairs, got {}", anchors);
  for (const int64_t anchor : anchor_mask)
    require(anchor >= 0 && anchor < std::ssize(anchors) / 2,
            "anchor_mask must name pairs of anchors, got {}", anchor_mask);
  require(guard(classes > 0) && guard(downsample_ratio > 0),
          "class_num and downsample_ratio must be positive, got {} and {}", classes,
          downsample_ratio);
  const Dim cells = used * height * width;
  require(guard(cells > 0) && guard(x.dim(1) == used * (classes + 5)),
          "x must have pixels, and {} channels for each of {} anchors, got shape {}", classes + 5,
          used, x.shape());
  const DType dtype = wide_of(x.dtype());
  Box truth = sides_of(cast(checked_boxes("gt_box", gt_box, 3), dtype));
  const Shape by_box{batch, gt_box.dim(1)};
  const auto per_box = [&](std::string_view name, const Value& values) {
    check_real(name, values);
    require(guard_same(values.shape(), by_box), "{} must have {} for its images and boxes, got {}",
            name, by_box, values.shape());
    return prim::unsqueeze(prim::detach(values), 2);
  };
  for (Value& side : truth) side = per_box("gt_box", side);
  const Value score =
      gt_score ? cast(per_box("gt_score", *gt_score), dtype) : prim::constant(1, dtype);
  const Value is_box = (truth[2] >= 1e-6) & (truth[3] >= 1e-6);

  // From here on values are [images, true boxes, cells or anchors or channels].
  const Dims grid{width, height};
  const Value sizes = vector_of({anchors.begin(), anchors.end()}, dtype);
  const Value mask = cast(vector_of({anchor_mask.begin(), anchor_mask.end()}, dtype), DType::Int64);
  const auto anchor_size = [&](const Value& anchor, int64_t axis) {
    return pick(sizes, 0, {anchor * 2 + axis}) / (grid[axis] * downsample_ratio);
  };
  const Value head = prim::reshape(
      prim::move_axis(prim::reshape(prim::widen(x), {batch, used, classes + 5, height * width}), 2,
                      1),
      {batch, classes + 5, cells});
  const auto channel = [&](int64_t which) { return prim::slice(head, 1, {which, 1}); };

  // A cell that predicts some true box well enough is not taught that it is empty.
  const Value cell = prim::iota(cells);
  Box guess;
  for (const int64_t axis : {0, 1}) {
    const Value corner = cast(axis == 0 ? cell % width : cell / width % height, dtype);
    const Value anchor = pick(mask, 0, {cell / (height * width)});
    guess[axis] = (corner + sigmoid(channel(axis)) * scale_x_y - (scale_x_y - 1) / 2) / grid[axis];
    guess[2 + axis] = prim::exp(channel(2 + axis)) * anchor_size(anchor, axis);
  }
  for (Value& side : guess) side = prim::materialize(prim::detach(side));
  const Value ignored =
      prim::reduce(is_box & (overlap(guess, truth) > ignore_thresh), Combine::Max, {1});

  // Each true box belongs to the anchor of the nearest shape, if this head has that one.
  const Value all = prim::iota(std::ssize(anchors) / 2), zero = prim::constant(0, dtype);
  const Value fit = overlap({zero, zero, truth[2], truth[3]},
                            {zero, zero, anchor_size(all, 0), anchor_size(all, 1)});
  const Value nearest =
      prim::minimum(first_true(fit == prim::reduce(fit, Combine::Max, {2})), all.dim(0) - 1);
  Value home = first_true(nearest == mask);
  const Value matched = is_box & (home < used);
  Box wanted;
  for (const int64_t axis : {1, 0}) {
    const Value place = truth[axis] * grid[axis];
    const Value corner = select(place > 0, prim::minimum(prim::floor(place), grid[axis] - 1), 0);
    home = home * grid[axis] + cast(corner, DType::Int64);
    wanted[axis] = select(matched, place - corner, 0);
    wanted[2 + axis] = prim::log(select(matched, truth[2 + axis] / anchor_size(nearest, axis), 1));
  }
  home = prim::materialize(select(matched, home, cells));
  const Value own =
      prim::gather(prim::move_axis(head, 1, 2), {1}, {prim::minimum(home, cells - 1)});
  const auto part = [&](int64_t which) { return last_columns(own, which, 1); };
  const Value misplaced = cross_entropy(part(0), wanted[0]) + cross_entropy(part(1), wanted[1]) +
                          prim::abs(part(2) - wanted[2]) + prim::abs(part(3) - wanted[3]);
  const Value doubt = use_label_smooth ? 1 / prim::size_value(max(classes, 40), dtype) : zero;
  const Value is_label = cast(per_box("gt_label", gt_label), DType::Int64) == prim::iota(classes);
  const Value misnamed = prim::sum(
      cross_entropy(last_columns(own, 5, classes), select(is_label, 1 - doubt, doubt)), {2});
  const Value of_boxes =
      select(matched, (misplaced * (2 - truth[2] * truth[3]) + misnamed) * score, 0);

  // Each cell's score, or -1 to ignore it. A spare last cell takes the boxes of other heads.
  const Value unclaimed =
      prim::pad(prim::move_axis(-cast(ignored, dtype), 2, 1), {0, 0, 0}, {0, 1, 0});
  const Value claimed =
      prim::scatter(unclaimed, {1}, {home}, prim::expand(score, home.shape()), Combine::Replace);
  const Value worth = prim::move_axis(prim::slice(claimed, 1, {0, cells}), 1, 2);
  const Value of_cells = select(worth > 1e-5, cross_entropy(channel(4), 1) * worth,
                                select(worth > -0.5, cross_entropy(channel(4), 0), 0));
  return cast(prim::reshape(prim::sum(of_boxes, {1}) + prim::sum(of_cells, {2}), {batch}),
              x.dtype());
}
PROA_OP(yolo_loss,
        "_C_ops.yolo_loss(x, gt_box, gt_label, gt_score, anchors, anchor_mask, class_num, "
        "ignore_thresh, downsample_ratio, use_label_smooth=True, scale_x_y=1.0)",
        "Each image's loss for one head of YOLOv3: of places, sizes, classes and objectness.");

}  // namespace
}  // namespace proa::ops
