// Losses over an axis of classes. Until the end, that axis stays on everything, with size 1.
#include "ops/check.h"
#include "ops/nn/loss.h"
#include "ops/nn/softmax.h"
#include "ops/op.h"

namespace proa::ops {
namespace {

using prim::select;

/// Wide scores, and the axis of their classes.
struct Scores {
  Value given;
  Value x;
  int64_t axis;

  Scores(const Value& input, int64_t given_axis)
      : given(input), x(prim::widen(input)), axis(checked_axis("axis", given_axis, input.rank())) {
    check_float("input", input);
    require(input.rank() > 0, "input must have an axis of classes");
  }

  const Dim& classes() const { return x.dim(axis); }
  Value at(const Value& index) const { return prim::widen(prim::gather(given, {axis}, {index})); }

  /// A weight for each class, shaped to broadcast.
  Value per_class(const Value& weight) const {
    require(guard_same(weight.shape(), {classes()}),
            "weight must hold one value for each of {} classes, got shape {}", classes(),
            weight.shape());
    Shape shape(x.rank(), 1);
    shape[axis] = classes();
    return prim::cast(prim::reshape(weight, shape), x.dtype());
  }
};

/// Checked class numbers. The ignored ones are 0.
struct Labels {
  Value index;
  Value kept;

  Labels(const Scores& scores, const Value& label, int64_t ignore_index, ErrorKind kind) {
    check_real("label", label);
    Shape shape = scores.x.shape();
    shape[scores.axis] = 1;
    const bool lacks_axis = label.rank() == scores.x.rank() - 1;
    const Value given =
        prim::cast(lacks_axis ? prim::unsqueeze(label, scores.axis) : label, DType::Int64);
    require(guard_same(given.shape(), shape),
            "label must have the input's shape {} with axis {} left out or of size 1, got {}",
            scores.x.shape(), scores.axis, label.shape());
    require(guard(scores.classes() > 0) || guard(given.numel() == 0), "input has no classes");
    kept = given != ignore_index;
    index =
        checked_index("label", select(kept, given, 0), scores.classes(), Negatives::Refused, kind);
  }

  /// Whether each class is the labelled one.
  Value matches(const Scores& scores) const {
    return prim::positions(scores.x.shape(), scores.axis) == index;
  }
};

/// The losses of the samples, and how much each counts in the mean.
struct Losses {
  Value values;
  Value weights;
};

/// -log_softmax at the label. Neither direction stores anything as large as the logits.
Value logit_loss(const Scores& scores, const Labels& labels) {
  const Value x = scores.x;
  const LogSumExp sum = log_sum_exp(x, {scores.axis});
  const Value top = prim::keep(sum.top), rest = prim::keep(sum.rest);
  const auto rule = [=](const Value&, const Value& grad) -> Values {
    const Value chance = prim::exp(x - top - rest);
    return {select(labels.kept, grad * select(labels.matches(scores), chance - 1, chance), 0)};
  };
  return prim::with_gradient(top - scores.at(labels.index) + rest, {x}, rule);
}

/// Applies the weights, and the ignored labels, to the plain `losses`.
Losses of_labels(const Value& losses, const Scores& scores, const Labels& labels,
                 const std::optional<Value>& weight) {
  const Value counted = select(labels.kept, losses, 0);
  if (!weight) return {counted, prim::cast(labels.kept, losses.dtype())};
  Shape shape = labels.index.shape();
  shape[scores.axis] = scores.classes();
  const Value table = prim::expand(scores.per_class(*weight), shape);
  const Value weights = select(labels.kept, prim::gather(table, {scores.axis}, {labels.index}), 0);
  return {counted * weights, weights};
}

Losses hard_losses(const Scores& scores, const Labels& labels, const std::optional<Value>& weight,
                   bool use_softmax) {
  if (use_softmax) return of_labels(logit_loss(scores, labels), scores, labels, weight);
  const Value chance = scores.at(labels.index);
  return of_labels(-prim::log(select(labels.kept, chance, 1)), scores, labels, weight);
}

/// The cross entropy against a distribution, in which 0 * log(0) is 0. As in Paddle, the
/// distribution gets a gradient only through the weights.
Losses soft_losses(const Scores& scores, const Value& target, const std::optional<Value>& weight,
                   bool use_softmax) {
  const Value& x = scores.x;
  const Value absent = (target == 0) & (x == (use_softmax ? Scalar::lowest(x.dtype()) : Scalar(0)));
  const Value logs = use_softmax ? select(absent, 0, log_softmax_over(x, {scores.axis}))
                                 : prim::log(select(absent, 1, x));
  const Value losses = -prim::sum(prim::detach(target) * logs, {scores.axis});
  if (!weight) return {losses, Value()};
  const Value weights = prim::sum(target * scores.per_class(*weight), {scores.axis});
  return {losses * weights, weights};
}

Value cross_entropy(const Value& input, const Value& label, const std::optional<Value>& weight,
                    int64_t ignore_index, const std::string& reduction, bool soft_label,
                    int64_t axis, bool use_softmax, double smoothing) {
  const Scores scores(input, axis);
  require(smoothing >= 0 && smoothing <= 1, "label_smoothing must be from 0 to 1, got {}",
          smoothing);
  const DType dtype = scores.x.dtype();
  const auto smoothed = [&](const Value& target) {
    const Value wide = prim::cast(target, dtype);
    if (smoothing == 0) return wide;
    return prim::fma(wide, 1 - smoothing, smoothing / prim::size_value(scores.classes(), dtype));
  };
  // With smoothing, Paddle tells the two kinds of label apart by their shape.
  if (smoothing > 0) {
    soft_label = label.rank() == input.rank() && guard(label.dim(scores.axis) == scores.classes());
  }
  Losses losses;
  if (soft_label) {
    require(guard_same(label.shape(), input.shape()),
            "a soft label must have the input's shape {}, got {}", input.shape(), label.shape());
    require(ignore_index <= 0, "ignore_index has no meaning for soft labels, got {}", ignore_index);
    losses = soft_losses(scores, smoothed(label), weight, use_softmax);
  } else if (const Labels labels(scores, label, ignore_index, ErrorKind::Index); smoothing > 0) {
    const Value target = select(labels.kept, smoothed(labels.matches(scores)), 0);
    losses = soft_losses(scores, target, weight, use_softmax);
    if (!weight) losses.weights = prim::cast(labels.kept, dtype);
  } else {
    losses = hard_losses(scores, labels, weight, use_softmax);
    losses.values = prim::reshape(losses.values, label.shape());
  }
  return reduced_loss(losses.values, reduction, input.dtype(), losses.weights);
}
PROA_OP(cross_entropy,
        "nn.functional.cross_entropy(input, label|target, weight=None, ignore_index=-100, "
        "reduction='mean', soft_label=False, axis=-1, use_softmax=True, label_smoothing=0.0, "
        "name=None)",
        "The cross entropy of softmax(input) along `axis`, or of `input` itself unless "
        "`use_softmax`, against class numbers or, with `soft_label`, a distribution. `weight` has "
        "one value for each class. The mean is over the labels that are not `ignore_index`, by "
        "their weights."
        R"(

>>> logits, labels = paddle.zeros([2, 4]), paddle.to_tensor([3, -100])
>>> round(F.cross_entropy(logits, labels).item(), 4)  # log(4), from the first row alone
1.3863
)");

Results cross_entropy_with_softmax(const Value& input, const Value& label, bool soft_label,
                                   bool use_softmax, bool /*numeric_stable_mode*/,
                                   int64_t ignore_index, int64_t axis) {
  const Scores scores(input, axis);
  Value loss = cross_entropy(input, label, std::nullopt, soft_label ? -100 : ignore_index, "none",
                             soft_label, axis, use_softmax, 0);
  if (loss.rank() < input.rank()) loss = prim::unsqueeze(loss, scores.axis);
  const Value chances = use_softmax ? softmax_over(scores.x, {scores.axis}) : scores.x;
  return Results::tuple({prim::cast(chances, input.dtype()), loss});
}
PROA_OP(cross_entropy_with_softmax,
        "_C_ops.cross_entropy_with_softmax(input, label, soft_label=False, use_softmax=True, "
        "numeric_stable_mode=True, ignore_index=-100, axis=-1)",
        "The probabilities, and `cross_entropy` of each sample. It is stable in either mode.");

Results softmax_with_cross_entropy(const Value& logits, const Value& label, bool soft_label,
                                   int64_t ignore_index, bool stable, bool return_softmax,
                                   int64_t axis) {
  const Values both =
      cross_entropy_with_softmax(logits, label, soft_label, true, stable, ignore_index, axis)
          .values;
  return return_softmax ? Results::tuple({both[1], both[0]}) : both[1];
}
PROA_OP(softmax_with_cross_entropy,
        "nn.functional.softmax_with_cross_entropy(logits, label, soft_label=False, "
        "ignore_index=-100, numeric_stable_mode=True, return_softmax=False, axis=-1)",
        "cross_entropy of each sample, keeping `axis` with size 1, and the softmax too if "
        "`return_softmax`. It is stable in either mode.");

Results nll_loss_and_weight(const Value& input, const Value& label,
                            const std::optional<Value>& weight, int64_t ignore_index,
                            const std::string& reduction) {
  require(input.rank() >= 2, "input must have at least 2 axes, got shape {}", input.shape());
  check_integer("label", label);
  const Scores scores(input, 1);
  const Labels labels(scores, label, ignore_index, ErrorKind::Value);
  const auto [values, weights] = of_labels(-scores.at(labels.index), scores, labels, weight);
  const Value counted = reduction == "none" ? prim::full_like(weights, 0) : prim::detach(weights);
  return Results::tuple(
      {reduced_loss(prim::squeeze(values, {1}), reduction, input.dtype(), weights),
       reduced_loss(counted, "sum", input.dtype())});
}
PROA_OP(nll_loss_and_weight,
        "_C_ops.nll_loss(input, label, weight=None, ignore_index=-100, reduction='mean')",
        "`nll_loss`, and the total weight of the labels that it reduced.");

Value nll_loss(const Value& input, const Value& label, const std::optional<Value>& weight,
               int64_t ignore_index, const std::string& reduction) {
  return nll_loss_and_weight(input, label, weight, ignore_index, reduction).values[0];
}
PROA_OP(nll_loss,
        "nn.functional.nll_loss(input, label, weight=None, ignore_index=-100, reduction='mean', "
        "name=None)",
        "Minus the log-probability in `input` of each label, with the classes on axis 1. The rest "
        "is as in cross_entropy.");

}  // namespace
}  // namespace proa::ops
