// The ops that choose among boxes. They first list those that are worth a look, of all images and
// classes together, so that the work follows their number.
#include <cmath>

#include "ops/detection/boxes.h"
#include "ops/gather.h"
#include "ops/op.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

using prim::select;

Value take(const Value& x, const Value& places) { return prim::materialize(pick(x, 0, {places})); }

Value sorted_order(const Value& keys, bool descending = false) {
  return prim::arg_sort(keys, keys.dim(0), descending);
}

/// For each of the sorted `groups`, whether fewer than `count` before it are in its group.
Value is_among_first(const Value& groups, int64_t count) {
  const Value earlier = prim::iota(groups.dim(0)) - count;
  return (earlier < 0) | (pick(groups, 0, {earlier}) != groups);
}

/// The places of the `count` best scores of each group, or of all if that is negative: by group,
/// and then from the best.
Value best_of_groups(const Value& groups, const Value& scores, int64_t count) {
  const Value by_score = sorted_order(scores, true);
  const Value order = take(by_score, sorted_order(take(groups, by_score)));
  if (count < 0) return order;
  return take(order, prim::true_positions(is_among_first(take(groups, order), count)));
}

Value suppress(const Value& boxes, const Value& groups, const attributes::Suppressing& how) {
  return {std::make_shared<const Suppress>(how), {boxes, groups}};
}

Value as_column(const Value& x, DType dtype) { return prim::unsqueeze(prim::cast(x, dtype), 1); }

Value counts_of(const Value& images, const Dim& batch) {
  return prim::cast(tally(images, batch), DType::Int32);
}

// Suppression of given boxes.

/// A box with no area overlaps nothing.
Value survivors(const Value& boxes, const Value& groups, double threshold) {
  const auto [left, top, right, bottom] = sides_of(boxes);
  const Value places = prim::true_positions((left < right) & (top < bottom));
  const Value kept = suppress(take(boxes, places), take(groups, places), {threshold});
  return place(prim::full(groups.shape(), true, DType::Bool), 0, {places}, kept, Combine::Replace);
}

Value nms(const Value& x, double threshold) {
  const Value boxes = checked_boxes("x", x, 2);
  return prim::true_positions(survivors(boxes, prim::full({x.dim(0)}, 0, DType::Int64), threshold));
}
PROA_OP(nms, "_C_ops.nms(x, threshold=1.0)",
        "The places of the boxes that overlap no earlier one that is kept by over `threshold`.");

Value scored_nms(const Value& given, double iou_threshold, const std::optional<Value>& scores,
                 const std::optional<Value>& category_idxs, const std::optional<Ints>& categories,
                 const std::optional<Dim>& top_k) {
  const Value boxes = checked_boxes("boxes", given, 2);
  const Dim count = boxes.dim(0);
  const auto one_for_each = [&](std::string_view name, const Value& x) {
    check_real(name, x);
    require(x.rank() == 1 && guard(x.dim(0) == count), "{} must have shape [{}], got {}", name,
            count, x.shape());
    return prim::detach(x);
  };
  Value groups = prim::full({count}, 0, DType::Int64);
  Value wanted = prim::full({count}, !category_idxs, DType::Bool);
  if (category_idxs) {
    if (!categories) fail(ErrorKind::Assertion, "category_idxs needs categories");
    groups = prim::cast(one_for_each("category_idxs", *category_idxs), DType::Int64);
    const Value listed = vector_of({categories->begin(), categories->end()}, DType::Float64);
    wanted = ravel(prim::reduce(as_column(groups, DType::Float64) == listed, Combine::Max, {1}));
  }
  const Value worth = scores ? one_for_each("scores", *scores) : prim::full_like(groups, 0);
  const Value order = best_of_groups(groups, worth, -1);
  const Value kept = survivors(take(boxes, order), take(groups, order), iou_threshold);
  const Value places =
      prim::true_positions(wanted & place(wanted, 0, {order}, kept, Combine::Replace));
  if (top_k) require(*top_k >= 0, "top_k must not be negative, got {}", *top_k);
  const Dim most = top_k ? min(*top_k, places.dim(0)) : places.dim(0);
  return pick(places, 0, {prim::arg_sort(take(worth, places), most, true)});
}
PROA_OP(scored_nms,
        "vision.ops.nms(boxes, iou_threshold=0.3, scores=None, category_idxs=None, "
        "categories=None, top_k=None)",
        "The places of the boxes that are left, from the best, when each drops those of its "
        "category that have lower `scores` and overlap it by over `iou_threshold`."
        R"(

>>> boxes = paddle.to_tensor([[0.0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]])
>>> paddle.vision.ops.nms(boxes, iou_threshold=0.5).tolist()
[0, 2]
)");

// Suppression within each class.

/// Pairs of a box and a class.
struct Detections {
  /// Those at `places`.
  Detections operator[](const Value& places) const {
    return {boxes, classes, batch, take(row, places), take(group, places), take(score, places)};
  }
  Detections best_of_classes(int64_t count) const {
    return (*this)[best_of_groups(group, score, count)];
  }
  Value image() const { return group / classes; }

  /// Each as (class, score, box); the rows of their boxes; and their number in each image.
  Results results(DType dtype) const {
    const Value table = prim::concat({as_column(group % classes, dtype), as_column(score, dtype),
                                      prim::cast(pick(boxes, 0, {row}), dtype)},
                                     1);
    return Results::tuple({table, as_column(row, DType::Int32), counts_of(image(), batch)});
  }

  /// All that there are, as [rows, 4].
  Value boxes;
  Dim classes, batch;
  /// A group is an image's class.
  Value row, group, score;
};

/// Of `scores` as [batch, classes, boxes]; or as [boxes, classes], with a box for each of those.
Detections detections_over(double threshold, int64_t background, const Value& bboxes,
                           const Value& given_scores, const std::optional<Value>& rois_num) {
  const Value boxes = checked_boxes("bboxes", bboxes, 3);
  check_same_dtype("bboxes", bboxes, "scores", given_scores);
  check_rank("scores", given_scores, 2, 3);
  const Value scores = prim::widen(prim::detach(given_scores));
  const Dim classes = scores.dim(1), count = boxes.dim(1);
  require(guard(scores.dim(0) == boxes.dim(0)) && guard(scores.dim(-1) == count),
          "scores of shape {} do not go with bboxes of shape {}", scores.shape(), boxes.shape());
  const Value places = prim::true_positions(
      ravel((scores > threshold) & (prim::positions(scores.shape(), 1) != background)));
  const Value score = take(ravel(scores), places),
              rows = prim::reshape(boxes, {boxes.dim(0) * count, 4});
  if (scores.rank() == 3) {
    const Value group = prim::materialize(places / count);
    return {rows, classes, scores.dim(0), group / classes * count + places % count, group, score};
  }
  require(rois_num.has_value(), "scores of two axes need rois_num, got shape {}", scores.shape());
  const Value image = take(checked_images("rois_num", *rois_num, scores.dim(0)), places / classes);
  return {rows, classes, rois_num->dim(0), places, image * classes + places % classes, score};
}

Results multiclass_nms3(const Value& bboxes, const Value& scores,
                        const std::optional<Value>& rois_num, double score_threshold,
                        int64_t nms_top_k, int64_t keep_top_k, double nms_threshold,
                        bool normalized, double nms_eta, int64_t background_label) {
  const Detections best =
      detections_over(score_threshold, background_label, bboxes, scores, rois_num)
          .best_of_classes(nms_top_k);
  // A class's further boxes could not be among the image's best.
  const attributes::Suppressing how{nms_threshold, std::min(nms_eta, 1.0), normalized ? 0.0 : 1.0,
                                    keep_top_k < 0 ? INT64_MAX : keep_top_k};
  const Detections kept =
      best[prim::true_positions(suppress(take(best.boxes, best.row), best.group, how))];
  const Value chosen = best_of_groups(kept.image(), kept.score, keep_top_k);
  // They are listed by class, and then by score; or by box, where each class has its own.
  const Value keys =
      scores.rank() == 3 ? chosen : take(kept.group * scores.numel() + kept.row, chosen);
  return kept[take(chosen, sorted_order(keys))].results(scores.dtype());
}
PROA_OP(multiclass_nms3,
        "_C_ops.multiclass_nms3(bboxes, scores, rois_num, score_threshold, nms_top_k, keep_top_k, "
        "nms_threshold=0.3, normalized=True, nms_eta=1.0, background_label=0)",
        "Suppresses each class's boxes, and keeps each image's best. Gives rows of (class, score, "
        "box), the places of their boxes, and their number in each image.");

/// The factor for each box of [groups, boxes, 4], which is least for the better box that it
/// overlaps most, unless a still better one overlaps that too.
Value decays(const Value& boxes, double extra, std::optional<double> sigma) {
  std::array<Value, 4> own = sides_of(boxes), other;
  for (size_t side = 0; side < own.size(); ++side) {
    const Value held = prim::arrange(own[side], {0, 1});
    own[side] = prim::unsqueeze(held, 2), other[side] = prim::unsqueeze(held, 1);
  }
  const Value overlap = box_overlap(own, other, prim::constant(extra, boxes.dtype()), select);
  const Value is_better = prim::positions(overlap.shape(), 2) < prim::positions(overlap.shape(), 1);
  // The comparisons pass over NaN.
  const Value most = prim::reduce(select(is_better & (overlap > 0), overlap, 0), Combine::Max, {2});
  const Value its_most = prim::move_axis(prim::materialize(most), 1, 2);
  const Value term =
      sigma ? (its_most * its_most - overlap * overlap) * *sigma : (1 - overlap) / (1 - its_most);
  const double none = sigma ? 0 : 1;
  const Value least =
      prim::reduce(select(is_better & (term < none), term, none), Combine::Min, {2});
  return prim::materialize(prim::squeeze(sigma ? prim::exp(least) : least, {2}));
}

Results matrix_nms(const Value& bboxes, const Value& scores, double score_threshold,
                   int64_t nms_top_k, int64_t keep_top_k, double post_threshold, bool use_gaussian,
                   double gaussian_sigma, int64_t background_label, bool normalized) {
  check_rank("scores", scores, 3);
  Detections best = detections_over(score_threshold, background_label, bboxes, scores, {})
                        .best_of_classes(nms_top_k);
  // Each group becomes a row, as long as the longest. What fills a row's end harms nothing before.
  const Value is_first = is_among_first(best.group, 1);
  const Value firsts = prim::true_positions(is_first);
  const Value run = prim::scan(prim::cast(is_first, DType::Int64), Combine::Sum, 0) - 1;
  const Value rank = prim::materialize(prim::iota(run.dim(0)) - pick(firsts, 0, {run}));
  const Value longest = prim::maximum(prim::reduce(rank, Combine::Max, {0}), -1) + 1;
  const Value members =
      prim::unsqueeze(firsts, 1) + prim::iota(prim::read_size(prim::reshape(longest, {})));
  const Value factors = decays(pick(take(best.boxes, best.row), 0, {members}), !normalized,
                               use_gaussian ? std::optional(gaussian_sigma) : std::nullopt);
  best.score = prim::materialize(best.score * pick(factors, 0, {run, rank}));
  const Detections kept = best[prim::true_positions(best.score > post_threshold)];
  return kept[best_of_groups(kept.image(), kept.score, keep_top_k)].results(scores.dtype());
}
PROA_OP(matrix_nms,
        "_C_ops.matrix_nms(bboxes, scores, score_threshold, nms_top_k, keep_top_k, "
        "post_threshold=0.0, use_gaussian=False, gaussian_sigma=2.0, background_label=0, "
        "normalized=True)",
        "Lowers each score by its box's overlap with better ones of its class, and keeps each "
        "image's best. The results are as for multiclass_nms3, in order of score.");

// Proposals.

Results generate_proposals(const Value& scores, const Value& bbox_deltas, const Value& im_shape,
                           const Value& anchors, const Value& variances, int64_t pre_nms_top_n,
                           int64_t post_nms_top_n, double nms_thresh, double min_size, double eta,
                           bool pixel_offset) {
  check_float("scores", scores);
  check_rank("scores", scores, 4);
  const Dim batch = scores.dim(0), kinds = scores.dim(1), height = scores.dim(2),
            width = scores.dim(3);
  const Dim count = height * width * kinds;
  const auto checked = [&](std::string_view name, const Value& x, const Shape& shape,
                           bool any_shape) {
    check_same_dtype("scores", scores, name, x);
    require(any_shape ? guard(x.numel() == product(shape))
                      : x.rank() == std::ssize(shape) && guard_same(x.shape(), shape),
            "{} must have shape {} for scores of shape {}, got {}", name, shape, scores.shape(),
            x.shape());
    return prim::widen(prim::detach(x));
  };
  const Value by_cell =
      prim::reshape(prim::move_axis(prim::widen(prim::detach(scores)), 1, 3), {batch, count});
  const Dim most = pre_nms_top_n > 0 ? min(pre_nms_top_n, count) : count;
  const Value order = prim::arg_sort(by_cell, most, true),
              image = prim::positions(order.shape(), 0);
  const auto of_anchors = [&](std::string_view name, const Value& x) {
    return pick(prim::reshape(checked(name, x, {height, width, kinds, 4}, true), {count, 4}), 0,
                {order});
  };
  const Value all_deltas =
      prim::reshape(checked("bbox_deltas", bbox_deltas, {batch, kinds * 4, height, width}, false),
                    {batch, kinds, 4, height * width});
  Value deltas = pick(prim::move_axis(all_deltas, 2, 3), 0, {image, order % kinds, order / kinds}) *
                 of_anchors("variances", variances);
  const double kMostGrowth = std::log(1000.0 / 16);
  deltas =
      prim::materialize(select((prim::iota(4) >= 2) & (deltas > kMostGrowth), kMostGrowth, deltas));

  const double extra = pixel_offset;
  const Value limits =
      prim::unsqueeze(prim::flip(checked("im_shape", im_shape, {batch, 2}, false), {1}), 1);
  const Value moved =
      CentredBoxes::of(of_anchors("anchors", anchors), extra).moved(deltas).corners(extra);
  const Value boxes = prim::materialize(
      prim::maximum(prim::minimum(moved, prim::concat({limits, limits}, 2) - extra), 0));
  const auto [centre, size] = CentredBoxes::of(boxes, extra);
  Value fits = size >= std::max(min_size, 1.0);
  if (pixel_offset) fits = fits & (centre <= limits);
  const Value is_valid =
      prim::materialize(prim::squeeze(prim::reduce(fits, Combine::Min, {2}), {2}));
  // An image with no valid box gets one of zeros.
  const Value stands_in =
      (prim::positions(order.shape(), 1) == 0) & ~prim::reduce(is_valid, Combine::Max, {1});

  Value places = prim::true_positions(ravel(is_valid | stands_in));
  const Value rois =
      prim::reshape(select(prim::unsqueeze(is_valid, 2), boxes, 0), {batch * most, 4});
  if (nms_thresh > 0) {
    const attributes::Suppressing how{nms_thresh, std::min(eta, 1.0), extra,
                                      post_nms_top_n > 0 ? post_nms_top_n : INT64_MAX};
    places = take(places, prim::true_positions(suppress(take(rois, places), places / most, how)));
  }
  const Value probs = ravel(select(is_valid, prim::gather(by_cell, {1}, {order}), 0));
  return Results::tuple({prim::cast(pick(rois, 0, {places}), scores.dtype()),
                         as_column(pick(probs, 0, {places}), scores.dtype()),
                         counts_of(places / most, batch)});
}
PROA_OP(generate_proposals,
        "_C_ops.generate_proposals(scores, bbox_deltas, im_shape, anchors, variances, "
        "pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset=True)",
        "Moves each image's best anchors, clips them, drops small ones and suppresses the rest. "
        "Gives the boxes, their scores, and their number in each image.");

Results distribute_fpn_proposals(const Value& fpn_rois, const std::optional<Value>& rois_num,
                                 int64_t min_level, int64_t max_level, int64_t refer_level,
                                 int64_t refer_scale, bool pixel_offset) {
  constexpr int64_t kHighestLevel = 64;
  require(0 <= min_level && min_level <= max_level && max_level <= kHighestLevel,
          "min_level and max_level must rise from 0 to {}, got {} and {}", kHighestLevel, min_level,
          max_level);
  const Value boxes = checked_boxes("fpn_rois", fpn_rois, 2);
  const Dim count = boxes.dim(0);
  const Value area = box_area(sides_of(boxes), prim::constant(pixel_offset, boxes.dtype()), select);
  const Value scale = prim::sqrt(area) / refer_scale + 1e-6;
  Value levels = prim::full({count}, min_level, DType::Int64);
  for (int64_t level = min_level + 1; level <= max_level; ++level) {
    levels = select(scale >= std::exp2(1.0 * level - refer_level), level, levels);
  }
  levels = prim::materialize(levels);
  const Value images =
      rois_num ? checked_images("rois_num", *rois_num, count) : prim::full_like(levels, 0);
  Values results, counts;
  for (int64_t level = min_level; level <= max_level; ++level) {
    const Value places = prim::true_positions(levels == level);
    results.push_back(pick(prim::detach(fpn_rois), 0, {places}));
    counts.push_back(counts_of(take(images, places), rois_num ? rois_num->dim(0) : 1));
  }
  results.insert(results.end(), counts.begin(), counts.end());
  const Value restore =
      place(levels, 0, {sorted_order(levels)}, prim::iota(count), Combine::Replace);
  results.push_back(as_column(restore, DType::Int32));
  return Results::tuple(results);
}
PROA_OP(distribute_fpn_proposals,
        "_C_ops.distribute_fpn_proposals(fpn_rois, rois_num, min_level, max_level, refer_level, "
        "refer_scale, pixel_offset)",
        "Deals boxes to a pyramid's levels by size. Gives each level's boxes, then each level's "
        "counts by image, and then where each box stands among all the levels'.");

}  // namespace
}  // namespace proa::ops
