// Losses that compare element with element.
#include "ops/nn/loss.h"

#include <numbers>

#include "ops/arithmetic.h"
#include "ops/check.h"
#include "ops/nn/activation.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/unary.h"

namespace proa::ops {
namespace {

using prim::select;

Value total(const Value& x) { return prim::reshape(prim::sum(x, all_axes(x.rank())), {}); }

}  // namespace

Value reduced_loss(const Value& losses, const std::string& reduction, DType dtype,
                   const Value& weights) {
  checked_choice("reduction", reduction, {"mean", "sum", "none"});
  if (reduction != "mean") return prim::cast(reduction == "sum" ? total(losses) : losses, dtype);
  Value divisor = prim::size_value(losses.numel(), losses.dtype());
  if (weights.defined()) {
    // A batch in which nothing counts has a loss of 0.
    const Value weight = total(weights);
    divisor = select(weight == 0, divisor, weight);
  }
  return prim::cast(total(losses) / divisor, dtype);
}

DType weighted_dtype(DType dtype, const std::optional<Value>& weight) {
  const bool counts = weight && weight->rank() > 0 && is_float(weight->dtype());
  return counts ? common_dtype(dtype, weight->dtype()) : dtype;
}

namespace {

/// The input and the label in one wide float dtype. They broadcast.
Promoted paired(const Value& input, const Value& label) {
  Promoted pair = promote_wide(input, label);
  check_float("input", pair.x);
  return pair;
}

/// The same, for a loss whose label must have the input's shape.
Promoted matched(const Value& input, const Value& label) {
  require(guard_same(input.shape(), label.shape()), "label must have the input's shape {}, got {}",
          input.shape(), label.shape());
  return paired(input, label);
}

/// The same, for a label that is a probability. As in Paddle, no gradient reaches it, so a target
/// that a network made need not be detached.
Promoted with_target(const Value& input, const Value& label) {
  return matched(input, prim::detach(label));
}

Value weighted(const Value& losses, const std::optional<Value>& weight) {
  return weight ? losses * prim::cast(*weight, losses.dtype()) : losses;
}

/// The loss that is `cost` of the error, in any numeric dtype. As in `sum`, int32 adds up to int64.
Value of_error(const Value& input, const Value& label, const std::string& reduction,
               Value (*cost)(const Value&)) {
  const auto [x, y, dtype] = promote_wide(input, label);
  check_numeric("input", x);
  const Value losses = cost(x - y);
  const DType kept = is_complex(dtype) ? losses.dtype() : dtype;
  const bool widens = kept == DType::Int32 && reduction == "sum";
  return reduced_loss(is_integer(kept) ? prim::cast(losses, DType::Int64) : losses, reduction,
                      widens ? DType::Int64 : kept);
}

Value mse_loss(const Value& input, const Value& label, const std::string& reduction) {
  return of_error(input, label, reduction, [](const Value& error) { return error * error; });
}
PROA_OP(mse_loss, "nn.functional.mse_loss(input, label, reduction='mean', name=None)",
        "(input - label) ** 2. `reduction` is 'mean', 'sum' or 'none'.");

Value square_error_cost(const Value& input, const Value& label) {
  return mse_loss(input, label, "none");
}
PROA_OP(square_error_cost, "nn.functional.square_error_cost(input, label)",
        "(input - label) ** 2.");

Value l1_loss(const Value& input, const Value& label, const std::string& reduction) {
  return of_error(input, label, reduction, [](const Value& error) { return prim::abs(error); });
}
PROA_OP(l1_loss, "nn.functional.l1_loss(input, label, reduction='mean', name=None)",
        "|input - label|. `reduction` is 'mean', 'sum' or 'none'.");

Value smooth_l1_loss(const Value& input, const Value& label, const std::string& reduction,
                     double delta, bool is_huber) {
  require(delta >= 0, "delta must not be negative, got {}", delta);
  const auto [x, y, dtype] = matched(input, label);
  const Value error = x - y;
  if (!is_huber && delta == 0) return reduced_loss(prim::abs(error), reduction, dtype);
  const Value slope = prim::minimum(prim::maximum(error, -delta), delta);
  const Value huber = with_slope(slope * prim::fma(slope, -0.5, error), error,
                                 [slope](const Value&) { return slope; });
  return reduced_loss(is_huber ? huber : huber / delta, reduction, dtype);
}
PROA_OP(smooth_l1_loss,
        "nn.functional.smooth_l1_loss(input, label, reduction='mean', delta=1.0, is_huber=True, "
        "name=None)",
        "Half the squared error up to an error of `delta`, and linear from there. Unless "
        "`is_huber`, it is divided by `delta`.");

Value huber_loss(const Value& input, const Value& label, double delta) {
  return smooth_l1_loss(input, label, "none", delta, true);
}
PROA_OP(huber_loss, "_C_ops.huber_loss(input, label, delta)", "`smooth_l1_loss` of each element.");

Value kl_div(const Value& input, const Value& label, const std::string& reduction,
             bool log_target) {
  checked_choice("reduction", reduction, {"mean", "batchmean", "sum", "none"});
  const auto [x, y, dtype] = with_target(input, label);
  const Value chance = log_target ? prim::exp(y) : y;
  const Value absent = chance <= 0;
  const Value log_chance = log_target ? y : prim::log(y);
  const Value losses = chance * select(absent, 0, log_chance - x);
  if (reduction != "batchmean") return reduced_loss(losses, reduction, dtype);
  return prim::cast(total(losses) / (x.rank() > 0 ? x.dim(0) : 1), dtype);
}
PROA_OP(
    kl_div,
    "nn.functional.kl_div _C_ops.kldiv_loss(input|x, label, reduction='mean', log_target=False, "
    "name=None)",
    "label * (log(label) - input), or 0 where the label is not positive. With `log_target`, "
    "the label is a logarithm too. 'batchmean' divides the sum by the first size.");

Value binary_cross_entropy(const Value& input, const Value& label,
                           const std::optional<Value>& weight, const std::string& reduction) {
  const auto [x, y, dtype] = with_target(input, label);
  prim::check((x >= 0) & (x <= 1), x, ErrorKind::Value, "input must be from 0 to 1, got {}");
  // The two bounds belong to the loss's definition: they let a saturated sigmoid train on.
  const Value log_yes = prim::maximum(prim::log(x), -100);
  const Value log_no = prim::maximum(prim::log1p(-x), -100);
  const auto rule = [=](const Value&, const Value& grad) -> Values {
    return {grad * (x - y) / prim::maximum(x * (1 - x), 1e-12)};
  };
  const Value losses = prim::with_gradient((y - 1) * log_no - y * log_yes, {x}, rule);
  return reduced_loss(weighted(losses, weight), reduction, weighted_dtype(dtype, weight));
}
PROA_OP(
    binary_cross_entropy,
    "nn.functional.binary_cross_entropy(input, label, weight=None, reduction='mean', name=None)",
    "-weight * (label * log(input) + (1 - label) * log(1 - input)), with each logarithm at "
    "least -100.");

Value bce_loss(const Value& input, const Value& label) {
  return binary_cross_entropy(input, label, std::nullopt, "none");
}
PROA_OP(bce_loss, "_C_ops.bce_loss(input, label)", "`binary_cross_entropy` of each element.",
        kInPlace);

/// Wide, with `positive` times the loss of the positive class, and 0 where the label is `ignored`.
Value logit_losses(const Promoted& pair, const Value& positive, int64_t ignored) {
  const auto [rising, falling] = soft_ramps(pair.x);
  return select(pair.y == ignored, 0,
                prim::fma(prim::detach(positive), falling, (1 - pair.y) * rising));
}

Value sigmoid_cross_entropy(const Value& x, const Value& label,
                            const std::optional<Value>& pos_weight, bool normalize,
                            int64_t ignore_index) {
  const Promoted pair = with_target(x, label);
  // The saved weight is 1 + (w - 1) * label, for the function's w.
  const Value positive = pos_weight ? prim::cast(*pos_weight, pair.y.dtype()) - 1 + pair.y : pair.y;
  const Value losses = logit_losses(pair, positive, ignore_index);
  const Value counted = total(prim::cast(pair.y != ignore_index, losses.dtype()));
  return prim::cast(normalize ? losses / prim::maximum(counted, 1) : losses, pair.dtype);
}
PROA_OP(sigmoid_cross_entropy,
        "_C_ops.sigmoid_cross_entropy_with_logits(x, label, pos_weight=None, normalize=False, "
        "ignore_index=-100)",
        "The loss of each logit; with `normalize`, over the number of labels that count.",
        kInPlace);

Value binary_cross_entropy_with_logits(const Value& logit, const Value& label,
                                       const std::optional<Value>& weight,
                                       const std::string& reduction,
                                       const std::optional<Value>& pos_weight) {
  const Promoted pair = with_target(logit, label);
  return reduced_loss(weighted(logit_losses(pair, weighted(pair.y, pos_weight), -100), weight),
                      reduction, weighted_dtype(pair.dtype, weight));
}
PROA_OP(binary_cross_entropy_with_logits,
        "nn.functional.binary_cross_entropy_with_logits(logit, label, weight=None, "
        "reduction='mean', pos_weight=None, name=None)",
        "The binary cross entropy of sigmoid(logit), accurate at any magnitude. `pos_weight` "
        "scales the term of the positive class. A label of -100 has a loss of 0.");

Value sigmoid_focal_loss(const Value& logit, const Value& label,
                         const std::optional<Value>& normalizer, double alpha, double gamma,
                         const std::string& reduction) {
  const auto [x, y, dtype] = matched(logit, label);
  const auto mixed = [&](const Literal& yes, const Literal& no) {
    return prim::fma(y, yes, (1 - y) * no);
  };
  const auto [rising, falling] = soft_ramps(x);
  // The bound keeps the slope of a fractional power finite.
  const Value miss = prim::maximum(mixed(sigmoid(-x), sigmoid(x)), 1e-30);
  const Value target = prim::detach(y);
  const Value entropy = prim::fma(target, falling, (1 - target) * rising);
  Value losses = mixed(alpha, 1 - alpha) * power(miss, gamma) * entropy;
  if (normalizer) losses = losses / as_scalar("normalizer", *normalizer, x.dtype());
  return reduced_loss(losses, reduction, dtype);
}
PROA_OP(sigmoid_focal_loss,
        "nn.functional.sigmoid_focal_loss(logit, label, normalizer=None, alpha=0.25, gamma=2.0, "
        "reduction='sum', name=None)",
        "The binary cross entropy of sigmoid(logit), times the chance of a miss to the power "
        "`gamma`, times `alpha` for positives and 1 - alpha for negatives, over `normalizer`.");

Value margin_ranking_loss(const Value& input, const Value& other, const Value& label, double margin,
                          const std::string& reduction) {
  const auto [x, y, dtype] = paired(input, other);
  return reduced_loss(relu(prim::fma(y - x, prim::cast(label, x.dtype()), margin)), reduction,
                      weighted_dtype(dtype, label));
}
PROA_OP(margin_ranking_loss,
        "nn.functional.margin_ranking_loss(input, other, label, margin=0.0, reduction='mean', "
        "name=None)",
        "max(0, margin - label * (input - other)), for labels of 1 or -1.");

Value log_loss(const Value& input, const Value& label, double epsilon) {
  const auto [x, y, dtype] = with_target(input, label);
  return prim::cast((y - 1) * prim::log(1 - x + epsilon) - y * prim::log(x + epsilon), dtype);
}
PROA_OP(log_loss, "nn.functional.log_loss _C_ops.log_loss(input, label, epsilon=0.0001, name=None)",
        "-label * log(input + epsilon) - (1 - label) * log(1 - input + epsilon).");

Value soft_margin_loss(const Value& input, const Value& label, const std::string& reduction) {
  check_float("input", input);
  const auto [x, y, dtype] = matched(input, prim::cast(label, input.dtype()));
  return reduced_loss(soft_ramps(x * y).falling, reduction, dtype);
}
PROA_OP(soft_margin_loss,
        "nn.functional.soft_margin_loss(input, label, reduction='mean', name=None)",
        "log(1 + exp(-label * input)), for labels of 1 or -1.");

Value multi_label_soft_margin_loss(const Value& input, const Value& label,
                                   const std::optional<Value>& weight,
                                   const std::string& reduction) {
  check_rank("input", input, 1, INT64_MAX);
  const auto [x, y, dtype] = matched(input, label);
  const auto [rising, falling] = soft_ramps(x);
  const Value losses = weighted(prim::fma(y, falling, (1 - y) * rising), weight);
  const Ints last{losses.rank() - 1};
  return reduced_loss(prim::squeeze(prim::sum(losses, last), last) / losses.dim(-1), reduction,
                      weighted_dtype(dtype, weight));
}
PROA_OP(multi_label_soft_margin_loss,
        "nn.functional.multi_label_soft_margin_loss(input, label, weight=None, reduction='mean', "
        "name=None)",
        "The binary cross entropy of sigmoid(input), averaged over the last axis.");

Value poisson_nll_loss(const Value& input, const Value& label, bool log_input, bool full,
                       double epsilon, const std::string& reduction) {
  require(epsilon > 0, "epsilon must be positive, got {}", epsilon);
  const auto [x, y, dtype] = matched(input, label);
  const Value losses = log_input ? prim::exp(x) - y * x : x - y * prim::log(x + epsilon);
  if (!full) return reduced_loss(losses, reduction, dtype);
  const Value n = select(y > 1, y, 1);
  const Value stirling = n * prim::log(n) - n + prim::log(n * (2 * std::numbers::pi)) / 2;
  return reduced_loss(losses + select(y > 1, stirling, 0), reduction, dtype);
}
PROA_OP(poisson_nll_loss,
        "nn.functional.poisson_nll_loss(input, label, log_input=True, full=False, epsilon=1e-08, "
        "reduction='mean', name=None)",
        "rate - label * log(rate), where `input` is the rate or with `log_input` its logarithm. "
        "`full` adds Stirling's estimate of log(label!).");

Value gaussian_nll_loss(const Value& input, const Value& label, const Value& variance, bool full,
                        double epsilon, const std::string& reduction) {
  const auto [x, y, dtype] = paired(input, label);
  Value spread = prim::cast(variance, x.dtype());
  if (spread.rank() == x.rank() - 1) spread = prim::unsqueeze(spread, spread.rank());
  require(spread.rank() == x.rank() &&
              guard_same(broadcast_shapes(spread.shape(), x.shape()), x.shape()),
          "variance must fit the input's shape {}, got {}", x.shape(), variance.shape());
  prim::check(~(spread < 0), spread, ErrorKind::Value, "variance must not be negative, got {}");
  spread = clamped(spread, prim::constant(epsilon, x.dtype()), {});
  const Value scale = full ? spread * (2 * std::numbers::pi) : spread;
  return reduced_loss((prim::log(scale) + (x - y) * (x - y) / spread) / 2, reduction, dtype);
}
PROA_OP(gaussian_nll_loss,
        "nn.functional.gaussian_nll_loss(input, label, variance, full=False, epsilon=1e-06, "
        "reduction='mean', name=None)",
        "(log(v) + (input - label) ** 2 / v) / 2, for v = max(variance, epsilon), which may lack "
        "the last axis. `full` adds log(2 pi) / 2.");

}  // namespace
}  // namespace proa::ops
