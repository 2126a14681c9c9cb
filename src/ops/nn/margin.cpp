// Losses of embeddings, and losses that set one class against the others.
#include <bit>

#include "ops/arithmetic.h"
#include "ops/check.h"
#include "ops/gather.h"
#include "ops/linalg.h"
#include "ops/nn/activation.h"
#include "ops/nn/image.h"
#include "ops/nn/loss.h"
#include "ops/nn/softmax.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/random.h"
#include "ops/reduction.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

using OptionalValue = std::optional<Value>;
using prim::cast;
using prim::select;

Value row_sums(const Value& x) {
  return prim::squeeze(prim::sum(x, {x.rank() - 1}), {x.rank() - 1});
}

Value wide_matrix(std::string_view name, const Value& x) {
  check_float(name, x);
  check_rank(name, x, 2);
  return prim::widen(x);
}

/// One of `classes` for each row of `x`, as a column.
Value checked_labels(const Value& label, const Value& x, const Dim& classes) {
  require(label.numel() == x.dim(0), "label must hold {} classes, got shape {}", x.dim(0),
          label.shape());
  return checked_index("label", prim::reshape(label, {x.dim(0), 1}), classes, Negatives::Refused,
                       ErrorKind::Value);
}

Value pairwise_distance(const Value& x, const Value& y, double p, double epsilon, bool keepdim) {
  const auto [a, b, dtype] = promote_wide(x, y);
  check_float("x", a);
  const Value gap = with_rank(a - b + epsilon, std::max({a.rank(), b.rank(), int64_t{1}}));
  const Reduction rows(gap, Ints{-1}, keepdim);
  return rows.result(p_norm(gap, p, rows.axes), dtype);
}
PROA_OP(pairwise_distance,
        "nn.functional.pairwise_distance(x|x1, y|x2, p=2.0, epsilon|eps=1e-06, keepdim=False, "
        "name=None)",
        "The `p`-norm of x - y + epsilon along the last axis.");

Value triplet_hinge(const Value& near, const Value& far, double margin,
                    const std::string& reduction) {
  require(margin >= 0, "margin must not be negative, got {}", margin);
  const auto [a, b, dtype] = promote_wide(near, far);
  check_float("the distances", a);
  const Value least = prim::minimum(a, b);
  prim::check(~(least < 0), least, ErrorKind::Value, "a distance must not be negative, got {}");
  return reduced_loss(relu(a - b + margin), reduction, dtype);
}
PROA_OP(triplet_hinge, "_C_ops.triplet_hinge(near, far, margin, reduction)",
        "max(0, near - far + margin), of two distances.");

Value triplet_margin_loss(const Value& input, const Value& positive, const Value& negative,
                          double margin, double p, double epsilon, bool swap,
                          const std::string& reduction) {
  require(
      guard_same(input.shape(), positive.shape()) && guard_same(input.shape(), negative.shape()),
      "input, positive and negative must have one shape, got {}, {} and {}", input.shape(),
      positive.shape(), negative.shape());
  const auto distance = [&](const Value& a, const Value& b) {
    return pairwise_distance(prim::widen(a), prim::widen(b), p, epsilon, false);
  };
  Value far = distance(input, negative);
  if (swap) far = prim::minimum(far, distance(positive, negative));
  return cast(triplet_hinge(distance(input, positive), far, margin, reduction),
              common_dtype(input.dtype(), common_dtype(positive.dtype(), negative.dtype())));
}
PROA_OP(triplet_margin_loss,
        "nn.functional.triplet_margin_loss(input, positive, negative, margin=1.0, p=2, "
        "epsilon=1e-06, swap=False, reduction='mean', name=None)",
        "max(0, d(input, positive) - d(input, negative) + margin), for `pairwise_distance`. With "
        "`swap`, the negative's distance is from the nearer of the other two.");

Value hinge_embedding_loss(const Value& input, const Value& label, double margin,
                           const std::string& reduction) {
  check_float("input", input);
  const Value x = prim::widen(input), y = cast(label, x.dtype());
  return reduced_loss(select(y == 1, x, select(y == -1, relu(margin - x), 0)), reduction,
                      input.dtype());
}
PROA_OP(hinge_embedding_loss,
        "nn.functional.hinge_embedding_loss(input, label, margin=1.0, reduction='mean', name=None)",
        "`input` where the label is 1, and max(0, margin - input) where it is -1.");

Value cosine_embedding_loss(const Value& input1, const Value& input2, const Value& label,
                            double margin, const std::string& reduction) {
  check_rank("input1", input1, 1, 2);
  check_rank("label", label, 1);
  require(guard_same(input1.shape(), input2.shape()), "input2 must have the shape {}, got {}",
          input1.shape(), input2.shape());
  const auto [a, b, dtype] = promote_wide(input1, input2);
  check_float("input1", a);
  const Value cosine =
      row_sums(a * b) / prim::sqrt((row_sums(a * a) + 1e-11) * (row_sums(b * b) + 1e-11));
  const Value y = cast(label, a.dtype());
  return reduced_loss(select(y == 1, 1 - cosine, select(y == -1, relu(cosine - margin), 0)),
                      reduction, dtype);
}
PROA_OP(
    cosine_embedding_loss,
    "nn.functional.cosine_embedding_loss(input1, input2, label, margin=0, reduction='mean', "
    "name=None)",
    "For the cosine c of two rows: 1 - c if the label is 1, and max(0, c - margin) if it is -1.");

Value npair_loss(const Value& anchor, const Value& positive, const Value& labels, double l2_reg) {
  const Value a = wide_matrix("anchor", anchor);
  check_same_dtype("anchor", anchor, "positive", positive);
  require(guard_same(a.shape(), positive.shape()) && guard(labels.numel() == a.dim(0)),
          "positive and labels must match anchor of shape {}, got {} and {}", a.shape(),
          positive.shape(), labels.shape());
  const Value b = prim::widen(positive), column = prim::reshape(labels, {a.dim(0), 1});
  const Value alike = cast(column == transposed(column), a.dtype());
  const Value entropy =
      row_sums(alike * -log_softmax_over(matmul(a, b, false, true), {1})) / row_sums(alike);
  return reduced_loss(entropy + row_sums(a * a + b * b) * (l2_reg / 4), "mean", anchor.dtype());
}
PROA_OP(npair_loss, "nn.functional.npair_loss(anchor, positive, labels, l2_reg=0.002)",
        "The cross entropy of anchor @ positive.T with the pairs whose labels agree, plus "
        "`l2_reg` / 4 times the mean squared length of the rows of each.");

Value dice_loss(const Value& input, const Value& label, double epsilon) {
  check_float("input", input);
  check_rank("input", input, 2, INT64_MAX);
  const int64_t last = input.rank() - 1;
  require(guard_same(label.shape(), spliced(input.shape(), last, last + 1, {1})),
          "label must have the input's shape {} but a last size of 1, got {}", input.shape(),
          label.shape());
  const Value x = prim::widen(input);
  const Value classes =
      checked_index("label", label, x.dim(last), Negatives::Refused, ErrorKind::Value);
  const Value y = cast(classes == prim::positions(x.shape(), last), x.dtype());
  const Ints axes = axis_range(1, x.rank());
  return reduced_loss(1 - 2 * prim::sum(x * y, axes) / (prim::sum(x + y, axes) + epsilon), "mean",
                      input.dtype());
}
PROA_OP(dice_loss, "nn.functional.dice_loss(input, label, epsilon=1e-05, name=None)",
        "1 - the Dice overlap of each sample's probabilities with its one-hot labels, averaged.");

Value multi_margin_loss(const Value& input, const Value& label, double p, double margin,
                        const OptionalValue& weight, const std::string& reduction) {
  const Value x = wide_matrix("input", input);
  const Value y = checked_labels(label, x, x.dim(1));
  Value costs = power(relu(margin - prim::gather(x, {1}, {y}) + x), p);
  if (weight) {
    require(weight->numel() == x.dim(1), "weight must hold {} values, got shape {}", x.dim(1),
            weight->shape());
    costs = costs * cast(pick(ravel(*weight), 0, {y}), x.dtype());
  }
  return reduced_loss(row_sums(select(prim::positions(x.shape(), 1) == y, 0, costs)) / x.dim(1),
                      reduction, weighted_dtype(input.dtype(), weight));
}
PROA_OP(multi_margin_loss,
        "nn.functional.multi_margin_loss(input, label, p=1, margin=1.0, weight=None, "
        "reduction='mean', name=None)",
        "max(0, margin - input[label] + input[i]) ** p, summed over the other classes i, times "
        "weight[label], over the number of classes.");

/// True along each row, up to its first negative element.
Value before_negatives(const Value& x) {
  return prim::scan(cast(x < 0, DType::Int64), Combine::Sum, 1) == 0;
}

Value multi_label_margin_loss(const Value& input, const Value& label,
                              const std::string& reduction) {
  const Value x = wide_matrix("input", input);
  check_integer("label", label);
  require(label.rank() == 2 && guard(label.dim(0) == x.dim(0)),
          "label must have a row for each of input {}, got shape {}", x.shape(), label.shape());
  const Value y = cast(label, DType::Int64);
  prim::check((y >= -1) & (y < x.dim(1)), y, ErrorKind::Value,
              "label {} is neither -1 nor one of the {} classes", {x.dim(1)});
  const Value listed = prim::unsqueeze(before_negatives(y), 2);
  const Value hits = listed & (prim::unsqueeze(y, 2) == prim::iota(x.dim(1)));
  const Value scores = prim::unsqueeze(prim::gather(x, {1}, {prim::maximum(y, 0)}), 2);
  const Value costs = select(listed & ~prim::reduce(hits, Combine::Max, {1}),
                             relu(1 - scores + prim::unsqueeze(x, 1)), 0);
  return reduced_loss(row_sums(row_sums(costs)) / x.dim(1), reduction, input.dtype());
}
PROA_OP(multi_label_margin_loss,
        "nn.functional.multi_label_margin_loss(input, label, reduction='mean', name=None)",
        "max(0, 1 - input[j] + input[i]), summed over the classes j that a row of `label` lists "
        "before its first -1 and the classes i that it does not, over the number of classes.");

Value hsigmoid_loss(const Value& input, const Value& label, int64_t num_classes,
                    const Value& weight, const OptionalValue& bias, const OptionalValue& path_table,
                    const OptionalValue& path_code, bool /*is_sparse*/) {
  const Value x = wide_matrix("input", input), w = wide_matrix("weight", weight);
  check_same_dtype("input", input, "weight", weight);
  require(guard(w.dim(1) == x.dim(1)) && (!bias || guard(bias->numel() == w.dim(0))),
          "weight must be [nodes, {}], with a bias for each node, got shape {}", x.dim(1),
          w.shape());
  Value nodes, turns;
  if (path_table || path_code) {
    require(path_table && path_code && path_table->rank() == 2 &&
                guard(path_table->dim(0) == x.dim(0)) &&
                guard_same(path_table->shape(), path_code->shape()),
            "path_table and path_code must both be [{}, depth]", x.dim(0));
    nodes = *path_table;
    turns = *path_code;
  } else {
    require(num_classes >= 2, "num_classes must be at least 2, got {}", num_classes);
    const Value leaf = checked_labels(label, x, num_classes) + num_classes;
    const auto depth = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(num_classes - 1)));
    const Value above = leaf >> prim::iota(depth);
    nodes = above / 2 - 1;
    turns = above % 2;
  }
  const Value on_path = before_negatives(nodes);
  nodes = checked_index("a node", select(on_path, nodes, 0), w.dim(0), Negatives::Refused,
                        ErrorKind::Value);
  Value logits = row_sums(pick(w, 0, {nodes}) * prim::unsqueeze(x, 1));
  if (bias) logits = logits + cast(pick(ravel(*bias), 0, {nodes}), x.dtype());
  const auto [rising, falling] = soft_ramps(select(on_path, logits, 0));
  return cast(prim::sum(select(turns != 0, falling, rising), {1}), input.dtype());
}
PROA_OP(hsigmoid_loss,
        "nn.functional.hsigmoid_loss _C_ops.hsigmoid_loss(input|x, label, num_classes, weight|w, "
        "bias=None, path_table|path=None, path_code|code=None, is_sparse=False, name=None)",
        "The binary cross entropies of the turns on each label's path through a tree, summed into "
        "a column. The tree is complete, unless the paths are given. As in Paddle, each place "
        "past the end of a path adds log(2). `is_sparse` is only a hint.");

void check_one_process(std::optional<bool> group) {
  require(!group.value_or(false), "group must be None or False: all classes are in this process");
}

Results margin_cross_entropy(const Value& logits, const Value& label, double margin1,
                             double margin2, double margin3, double scale,
                             std::optional<bool> group, bool return_softmax,
                             const std::optional<std::string>& reduction) {
  check_one_process(group);
  const Value x = wide_matrix("logits", logits);
  const Value y = checked_labels(label, x, x.dim(1));
  const Value cosine = prim::gather(x, {1}, {y});
  const Value angle = prim::atan2(prim::sqrt(prim::maximum(1 - cosine * cosine, 1e-30)), cosine);
  const Value own = prim::cos(angle * margin1 + margin2) - margin3;
  const Value z = select(prim::positions(x.shape(), 1) == y, own, x) * scale;
  const auto [top, rest] = log_sum_exp(z, {1});
  const Value loss =
      reduced_loss(top - own * scale + rest, reduction.value_or("none"), logits.dtype());
  if (!return_softmax) return loss;
  return Results::tuple({loss, cast(softmax_over(z, {1}), logits.dtype())});
}
PROA_OP(margin_cross_entropy,
        "nn.functional.margin_cross_entropy(logits, label, margin1=1.0, margin2=0.5, margin3=0.0, "
        "scale=64.0, group=None, return_softmax=False, reduction='mean')",
        "The cross entropy of `scale` times cosines, in which the label's cos(a) becomes "
        "cos(margin1 * a + margin2) - margin3.");

Results class_center_sample(const Value& label, const Dim& num_classes, const Dim& num_samples,
                            std::optional<bool> group, const Seed& seed) {
  check_one_process(group);
  check_rank("label", label, 1);
  require(guard(num_samples >= 0) && guard(num_samples <= num_classes),
          "num_samples must be from 0 to the {} classes, got {}", num_classes, num_samples);
  const Value y = checked_index("label", label, num_classes, Negatives::Refused, ErrorKind::Value);
  const Value present = prim::minimum(tally(y, num_classes), 1);
  const Value keys = select(present == 1, -1, random_uniform(seed, {num_classes}, DType::Float64));
  const Dim count = prim::read_size(prim::maximum(row_sums(present), num_samples));
  const Value sampled = pick(prim::arg_sort(keys, num_classes, false), 0, {prim::iota(count)});
  const Value places = pick(prim::scan(present, Combine::Sum, 0), 0, {y}) - 1;
  return Results::tuple({cast(places, label.dtype()), cast(sampled, label.dtype())});
}
PROA_OP(class_center_sample,
        "nn.functional.class_center_sample(label, num_classes, num_samples, group=None)",
        "Each label's place in a sample of the classes, and that sample: all that occur, in order, "
        "and then random others up to `num_samples`.");

}  // namespace
}  // namespace proa::ops
