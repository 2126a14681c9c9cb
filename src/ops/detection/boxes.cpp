// The ops that make boxes: priors, and what a network's outputs say of them.
#include "ops/detection/boxes.h"

#include <algorithm>
#include <cmath>

#include "ops/gather.h"
#include "ops/op.h"
#include "ops/views.h"

namespace proa::ops {

using prim::select;

Value checked_boxes(std::string_view name, const Value& x, int64_t rank) {
  check_float(name, x);
  check_rank(name, x, rank);
  require(x.dim(-1) == 4, "{} must have 4 numbers for each box, got shape {}", name, x.shape());
  return prim::widen(prim::detach(x));
}

std::array<Value, 4> sides_of(const Value& boxes) {
  const auto side = [&](int i) {
    return prim::squeeze(last_columns(boxes, i, 1), {boxes.rank() - 1});
  };
  return {side(0), side(1), side(2), side(3)};
}

Value last_columns(const Value& x, const Dim& first, const Dim& count) {
  return prim::slice(x, x.rank() - 1, {first, count});
}

Value vector_of(const std::vector<double>& numbers, DType dtype) {
  const Value places = prim::iota(numbers.size());
  Value vector = prim::full(places.shape(), 0, dtype);
  for (size_t i = 0; i < numbers.size(); ++i) vector = select(places == i, numbers[i], vector);
  return prim::materialize(vector);
}

CentredBoxes CentredBoxes::of(const Value& boxes, double extra) {
  const Value low = last_columns(boxes, 0, 2);
  const Value size = last_columns(boxes, 2, 2) - low + extra;
  return {low + size * 0.5, size};
}

CentredBoxes CentredBoxes::moved(const Value& deltas) const {
  return {last_columns(deltas, 0, 2) * size + centre, prim::exp(last_columns(deltas, 2, 2)) * size};
}

Value CentredBoxes::corners(double extra) const {
  return prim::concat({centre - size * 0.5, centre + size * 0.5 - extra},
                      std::max(centre.rank(), size.rank()) - 1);
}

Value runs_of(const Value& counts, const Dim& total) {
  const Value ends = tally(prim::scan(counts, Combine::Sum, 0), total + 1);
  return prim::scan(prim::slice(ends, 0, {0, total}), Combine::Sum, 0);
}

Value checked_images(std::string_view name, const Value& given, const Dim& total) {
  check_integer(name, given);
  check_rank(name, given, 1);
  const Value counts = prim::cast(given, DType::Int64), sum = prim::sum(counts, {0});
  prim::check((counts >= 0) & (counts <= total), counts, ErrorKind::Value,
              format("{} holds {}, and there are {} boxes", name, "{}", "{}"), {total});
  prim::check(sum == total, sum, ErrorKind::Value,
              format("{} adds up to {}, and there are {} boxes", name, "{}", "{}"), {total});
  return runs_of(counts, total);
}

Value images_of(const std::optional<Value>& boxes_num, const Dim& total, const Value& x) {
  const Value images = boxes_num ? checked_images("boxes_num", *boxes_num, total)
                                 : prim::full({total}, 0, DType::Int64);
  require(x.dim(0) == (boxes_num ? boxes_num->dim(0) : 1),
          "boxes_num must hold a count for each of the {} images of x", x.dim(0));
  return images;
}

namespace {

std::vector<double> reals_in(std::string_view name, const Attribute& list) {
  std::vector<double> reals;
  for (const Scalar& number : numbers_in(name, list)) reals.push_back(number.real());
  return reals;
}

Value box_coder(const Value& prior_box, const std::optional<Value>& prior_box_var,
                const Value& target_box, const std::string& code_type, bool box_normalized,
                int64_t axis, const Attribute& variance) {
  const bool encodes =
      checked_choice("code_type", code_type, {"encode_center_size", "decode_center_size"}) == 0;
  require(axis == 0 || axis == 1, "axis must be 0 or 1, got {}", axis);
  check_same_dtype("prior_box", prior_box, "target_box", target_box);
  const Value target = checked_boxes("target_box", target_box, encodes ? 2 : 3);
  const int64_t shared_axis = encodes ? 0 : axis;
  const Value priors = prim::unsqueeze(checked_boxes("prior_box", prior_box, 2), shared_axis);
  std::vector<double> numbers = reals_in("variance", variance);
  require(numbers.empty() || (numbers.size() == 4 && !prior_box_var),
          "variance must hold 4 numbers, in place of prior_box_var, got {}", variance);
  numbers.resize(4, 1);
  Value scales = vector_of(numbers, target.dtype());
  if (prior_box_var) {
    check_same_dtype("prior_box", prior_box, "prior_box_var", *prior_box_var);
    scales = prim::unsqueeze(checked_boxes("prior_box_var", *prior_box_var, 2), shared_axis);
    require(prior_box_var->dim(0) == prior_box.dim(0), "prior_box_var must have shape {}, got {}",
            prior_box.shape(), prior_box_var->shape());
  }
  const double extra = !box_normalized;
  const auto prior = CentredBoxes::of(priors, extra);
  if (!encodes) {
    require(target.dim(1 - axis) == prior_box.dim(0),
            "target_box must have a box for each of {} priors along axis {}, got shape {}",
            prior_box.dim(0), 1 - axis, target.shape());
    return prim::cast(prior.moved(target * scales).corners(extra), target_box.dtype());
  }
  // Unlike a prior's, a target's centre is the mean of its corners.
  const auto box = CentredBoxes::of(prim::unsqueeze(target, 1), 0);
  const Value shift = (box.centre - prior.centre) / prior.size;
  const Value growth = prim::log(prim::abs((box.size + extra) / prior.size));
  return prim::cast(prim::concat({shift, growth}, 2) / scales, target_box.dtype());
}
PROA_OP(box_coder,
        "_C_ops.box_coder(prior_box, prior_box_var, target_box, code_type='encode_center_size', "
        "box_normalized=True, axis=0, variance=[])",
        "Each target box as a shift and a log-scale of each prior; or the boxes that those give.");

Results prior_box(const Value& input, const Value& image, const Attribute& min_sizes,
                  const Attribute& max_sizes, const Attribute& aspect_ratios,
                  const Attribute& variances, bool flip, bool clip, double step_w, double step_h,
                  double offset, bool min_max_aspect_ratios_order) {
  check_float("input", input);
  check_rank("input", input, 4);
  check_rank("image", image, 4);
  require(image.dim(2) * image.dim(3) > 0, "image must have pixels, got shape {}", image.shape());
  const std::vector<double> least = reals_in("min_sizes", min_sizes),
                            most = reals_in("max_sizes", max_sizes),
                            spreads = reals_in("variances", variances);
  require(!least.empty(), "min_sizes must hold a size");
  require(most.empty() || most.size() == least.size(),
          "max_sizes must be empty or as long as min_sizes {}, got {}", least, most);
  require(spreads.size() == 4, "variances must hold 4 numbers, got {}", spreads);
  std::vector<double> ratios{1};
  for (const double ratio : reals_in("aspect_ratios", aspect_ratios)) {
    const auto is_same = [&](double other) { return std::abs(ratio - other) < 1e-6; };
    if (std::ranges::any_of(ratios, is_same)) continue;
    ratios.push_back(ratio);
    if (flip) ratios.push_back(1 / ratio);
  }
  std::vector<double> sizes;
  for (size_t i = 0; i < least.size(); ++i) {
    const size_t before_largest = min_max_aspect_ratios_order ? 0 : ratios.size() - 1;
    for (size_t j = 0; j < ratios.size(); ++j) {
      sizes.insert(sizes.end(), {least[i] * std::sqrt(ratios[j]), least[i] / std::sqrt(ratios[j])});
      if (most.empty() || j != before_largest) continue;
      require(most[i] > least[i], "max_sizes must exceed min_sizes {}, got {}", least, most);
      sizes.insert(sizes.end(), 2, std::sqrt(least[i] * most[i]));
    }
  }

  const DType dtype = wide_of(input.dtype());
  const Shape shape{input.dim(2), input.dim(3), sizes.size() / 2, 2};
  const auto pair = [&](const Value& x, const Value& y) {
    return prim::cast(select(prim::iota(2) == 0, x, y), dtype);
  };
  const auto size_of = [&](const Value& x) {
    return pair(prim::size_value(x.dim(3)), prim::size_value(x.dim(2)));
  };
  const Value step = step_w == 0 || step_h == 0 ? size_of(image) / size_of(input)
                                                : vector_of({step_w, step_h}, dtype);
  const Value cell = pair(prim::positions(shape, 1), prim::positions(shape, 0));
  const CentredBoxes priors{(cell + offset) * step / size_of(image),
                            prim::reshape(vector_of(sizes, dtype), {shape[2], 2}) / size_of(image)};
  Value boxes = priors.corners(0);
  if (clip) boxes = prim::minimum(prim::maximum(boxes, 0), 1);
  return Results::tuple({prim::cast(boxes, input.dtype()),
                         prim::expand(vector_of(spreads, input.dtype()), boxes.shape())});
}
PROA_OP(prior_box,
        "_C_ops.prior_box(input, image, min_sizes, max_sizes=[], aspect_ratios=[], variances=[], "
        "flip=True, clip=True, step_w=0.0, step_h=0.0, offset=0.5, "
        "min_max_aspect_ratios_order=False)",
        "SSD's boxes around each cell of `input`, as fractions of `image`, and their variances.");

Results yolo_box(const Value& x, const Value& img_size, const Ints& anchors, const Dim& class_num,
                 double conf_thresh, const Dim& downsample_ratio, bool clip_bbox, double scale_x_y,
                 bool iou_aware, double iou_aware_factor) {
  check_float("x", x);
  check_rank("x", x, 4);
  check_integer("img_size", img_size);
  require(!anchors.empty() && anchors.size() % 2 == 0,
          "anchors must hold widths and heights in turn, got {}", anchors);
  require(class_num > 0, "class_num must be positive, got {}", class_num);
  const Dim batch = x.dim(0), count = anchors.size() / 2, height = x.dim(2), width = x.dim(3);
  const Dim first = iou_aware ? count : 0, fields = 5 + class_num;
  require(x.dim(1) == first + count * fields,
          "x must have {} channels for {} anchors and {} classes, got shape {}",
          first + count * fields, count, class_num, x.shape());
  require(img_size.rank() == 2 && guard_same(img_size.shape(), {batch, 2}),
          "img_size must have shape [{}, 2], got {}", batch, img_size.shape());

  const DType dtype = wide_of(x.dtype());
  const auto by_anchor = [&](const Dim& start, const Dim& each) {
    const Value part = prim::slice(prim::widen(prim::detach(x)), 1, {start, count * each});
    return prim::move_axis(prim::reshape(part, {batch, count, each, height, width}), 2, 4);
  };
  const auto sigmoid = [](const Value& logit) { return 1 / (1 + prim::exp(-logit)); };
  const Value raw = by_anchor(first, fields);
  Value confidence = sigmoid(last_columns(raw, 4, 1));
  if (iou_aware) {
    confidence = prim::pow(confidence, 1 - iou_aware_factor) *
                 prim::pow(sigmoid(by_anchor(0, 1)), iou_aware_factor);
  }

  const Value is_x = prim::iota(2) == 0;
  const Value cell = select(is_x, prim::positions(raw.shape(), 3), prim::positions(raw.shape(), 2));
  const Value grid = prim::cast(select(is_x, prim::size_value(width), height), dtype);
  const Value image =
      prim::reshape(prim::cast(prim::flip(img_size, {1}), dtype), {batch, 1, 1, 1, 2});
  const Value anchor =
      prim::reshape(vector_of({anchors.begin(), anchors.end()}, dtype), {count, 1, 1, 2});
  const Value within = sigmoid(last_columns(raw, 0, 2)) * scale_x_y - 0.5 * (scale_x_y - 1);
  const Value centre = (prim::cast(cell, dtype) + within) * image / grid;
  const Value half =
      prim::exp(last_columns(raw, 2, 2)) * anchor * image / (grid * downsample_ratio) * 0.5;
  Value low = centre - half, high = centre + half;
  if (clip_bbox) {
    low = select(low > 0, low, 0);
    high = select(high < image - 1, high, image - 1);
  }
  const auto result = [&](const Value& values) {
    const Value kept = prim::cast(select(confidence < conf_thresh, 0, values), x.dtype());
    return prim::reshape(kept, {batch, count * height * width, values.dim(4)});
  };
  return Results::tuple({result(prim::concat({low, high}, 4)),
                         result(confidence * sigmoid(last_columns(raw, 5, class_num)))});
}
PROA_OP(yolo_box,
        "_C_ops.yolo_box(x, img_size, anchors=[], class_num=1, conf_thresh=0.01, "
        "downsample_ratio=32, clip_bbox=True, scale_x_y=1.0, iou_aware=False, "
        "iou_aware_factor=0.5)",
        "The boxes and the classes' scores of a YOLOv3 head; zeros where it is not confident.");

}  // namespace
}  // namespace proa::ops
