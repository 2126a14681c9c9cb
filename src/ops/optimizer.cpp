// The optimizers' updates, each one pass over a parameter and its state, and gradient scaling.
//
// Every update starts with the same five arguments. `master` is the float32 twin of a half
// parameter, if it has one, and `decay` is the coefficient of L2 regularization.
#include <limits>

#include <cmath>

#include "ops/check.h"
#include "ops/op.h"
#include "ops/promotion.h"

namespace proa::ops {
namespace {

using prim::fma;
using prim::sqrt;
using OptionalOperand = std::optional<Operand>;

/// What all updates share: the checks, the working precision, regularization and master weights.
class Step {
 public:
  Step(Value& param, const Value& grad, Value* master, const Operand& rate,
       const OptionalOperand& decay)
      : param_(param), master_(master), dtype_(wide_of(param.dtype())) {
    check_float("param", param);
    weight = master ? read("master", *master) : prim::widen(param);
    this->grad = read("grad", grad);
    this->rate = number("rate", rate);
    if (decay) this->grad = fma(number("decay", *decay), weight, this->grad);
  }

  Value number(std::string_view name, const Operand& x) const { return as_scalar(name, x, dtype_); }

  /// A tensor that has an element for each of the parameter's.
  Value read(std::string_view name, const Value& x) const {
    check_float(name, x);
    require(guard_same(x.shape(), param_.shape()), "{} has shape {}, but the parameter has {}",
            name, x.shape(), param_.shape());
    return prim::cast(x, dtype_);
  }

  /// Makes `state` into state * keep + added, and returns that.
  Value accumulate(std::string_view name, Value& state, const Value& keep,
                   const Value& added) const {
    const Value next = fma(read(name, state), keep, added);
    // Under a zero gradient the state would sink to a subnormal and stay there, and arithmetic on
    // those is a hundred times slower.
    const double least = dtype_ == DType::Float32 ? std::numeric_limits<float>::min()
                                                  : std::numeric_limits<double>::min();
    return write(state, prim::select(prim::abs(next) < least, 0, next));
  }

  /// Moves the running average `state` towards `sample`, and returns it.
  Value average(std::string_view name, Value& state, const Value& keep, const Value& sample) const {
    return accumulate(name, state, keep, (1 - keep) * sample);
  }

  /// The weight that an average has gathered so far: 1 - power. Advances `power` by one step.
  Value correction(std::string_view name, Value& power, const Value& beta) const {
    check_float(name, power);
    const Value now = number(name, power);
    write(power, prim::reshape(now * beta, power.shape()));
    return 1 - now;
  }

  /// The number that fills `state`, which Paddle's files give the parameter's shape.
  Value filling(std::string_view name, const Value& state) const {
    std::vector<Range> first;
    for (const Dim& size : state.shape()) first.push_back({0, size.is(0) ? 0 : 1});
    return prim::slice(read(name, state), first);
  }
  static Value refill(Value& state, const Value& next) {
    write(state, prim::expand(next, state.shape()));
    return next;
  }

  static Value write(Value& state, const Value& next) {
    state = prim::cast(next, state.dtype());
    return next;
  }

  /// Ends the step: the parameter becomes weight - size * direction.
  void descend(const Value& size, const Value& direction) {
    const Value next = write(param_, fma(-size, direction, weight));
    if (master_) write(*master_, next);
  }

  Value weight;
  Value grad;
  Value rate;

 private:
  Value& param_;
  Value* master_;
  DType dtype_;
};

Value sum_of_squares(const Value& x) {
  return prim::reshape(prim::sum(x * x, all_axes(x.rank())), {});
}

void sgd_step(Value& param, const Value& grad, Value* master, const Operand& rate,
              const OptionalOperand& decay) {
  Step step(param, grad, master, rate, decay);
  step.descend(step.rate, step.grad);
}
PROA_OP(sgd_step, "_C_ops.sgd_step(param, grad, master, rate, decay)",
        "Moves `param` against its gradient.");

void momentum_step(Value& param, const Value& grad, Value* master, const Operand& rate,
                   const OptionalOperand& decay, Value& velocity, const Operand& momentum,
                   const Operand& rescale_grad, bool nesterov) {
  // The gradient is rescaled before it is regularized.
  Step step(param, grad, master, rate, std::nullopt);
  Value push = step.grad * step.number("rescale_grad", rescale_grad);
  if (decay) push = fma(step.number("decay", *decay), step.weight, push);
  const Value keep = step.number("momentum", momentum);
  const Value speed = step.accumulate("velocity", velocity, keep, push);
  step.descend(step.rate, nesterov ? fma(speed, keep, push) : speed);
}
PROA_OP(momentum_step,
        "_C_ops.momentum_step(param, grad, master, rate, decay, velocity, momentum, rescale_grad, "
        "nesterov)",
        "Adds the gradient to a fading velocity, and moves `param` against that.");

/// Advances the moments of Adam and Lamb. Their ratio, corrected for the zeros that they start
/// from, is scale * direction; the scale is one number, so each element costs one division.
struct AdamRatio {
  Value scale;
  Value direction;
};
AdamRatio adam_ratio(const Step& step, Value& moment1, Value& moment2, Value& beta1_pow,
                     Value& beta2_pow, Value* moment2_max, const Operand& beta1,
                     const Operand& beta2, const Operand& epsilon) {
  const Value keep1 = step.number("beta1", beta1);
  const Value keep2 = step.number("beta2", beta2);
  const Value mean = step.average("moment1", moment1, keep1, step.grad);
  Value square = step.average("moment2", moment2, keep2, step.grad * step.grad);
  if (moment2_max) {
    square =
        Step::write(*moment2_max, prim::maximum(step.read("moment2_max", *moment2_max), square));
  }
  const Value root = sqrt(step.correction("beta2_pow", beta2_pow, keep2));
  return {root / step.correction("beta1_pow", beta1_pow, keep1),
          mean / (sqrt(square) + step.number("epsilon", epsilon) * root)};
}

void adam_step(Value& param, const Value& grad, Value* master, const Operand& rate,
               const OptionalOperand& decay, Value& moment1, Value& moment2, Value& beta1_pow,
               Value& beta2_pow, Value* moment2_max, const Operand& beta1, const Operand& beta2,
               const Operand& epsilon, const OptionalOperand& weight_decay) {
  Step step(param, grad, master, rate, decay);
  const auto [scale, direction] =
      adam_ratio(step, moment1, moment2, beta1_pow, beta2_pow, moment2_max, beta1, beta2, epsilon);
  if (weight_decay) {
    step.weight = step.weight * (1 - step.rate * step.number("weight_decay", *weight_decay));
  }
  step.descend(step.rate * scale, direction);
}
PROA_OP(adam_step,
        "_C_ops.adam_step(param, grad, master, rate, decay, moment1, moment2, beta1_pow, "
        "beta2_pow, moment2_max, beta1, beta2, epsilon, weight_decay)",
        "Adam's update. With `moment2_max` it is AMSGrad's, and with `weight_decay` AdamW's.");

void lamb_step(Value& param, const Value& grad, Value* master, const Operand& rate,
               const OptionalOperand& decay, Value& moment1, Value& moment2, Value& beta1_pow,
               Value& beta2_pow, const Operand& beta1, const Operand& beta2, const Operand& epsilon,
               const Operand& weight_decay, bool adapt) {
  Step step(param, grad, master, rate, decay);
  const auto [scale, direction] =
      adam_ratio(step, moment1, moment2, beta1_pow, beta2_pow, nullptr, beta1, beta2, epsilon);
  const Value change =
      fma(step.number("weight_decay", weight_decay), step.weight, scale * direction);
  if (adapt) {
    const Value weight_norm = sqrt(sum_of_squares(step.weight));
    const Value change_norm = sqrt(sum_of_squares(change));
    const Value trust =
        prim::select((weight_norm > 0) & (change_norm > 0), weight_norm / change_norm, 1);
    step.rate = step.rate * trust;
  }
  step.descend(step.rate, change);
}
PROA_OP(lamb_step,
        "_C_ops.lamb_step(param, grad, master, rate, decay, moment1, moment2, beta1_pow, "
        "beta2_pow, beta1, beta2, epsilon, weight_decay, adapt)",
        "AdamW's update, which `adapt` scales to the norm of `param`.");

void adamax_step(Value& param, const Value& grad, Value* master, const Operand& rate,
                 const OptionalOperand& decay, Value& moment, Value& inf_norm, Value& beta1_pow,
                 const Operand& beta1, const Operand& beta2, const Operand& epsilon) {
  Step step(param, grad, master, rate, decay);
  const Value keep = step.number("beta1", beta1);
  const Value mean = step.average("moment", moment, keep, step.grad);
  const Value faded = fma(step.read("inf_norm", inf_norm), step.number("beta2", beta2),
                          step.number("epsilon", epsilon));
  const Value peak = Step::write(inf_norm, prim::maximum(prim::abs(step.grad), faded));
  step.descend(step.rate / step.correction("beta1_pow", beta1_pow, keep), mean / peak);
}
PROA_OP(adamax_step,
        "_C_ops.adamax_step(param, grad, master, rate, decay, moment, inf_norm, beta1_pow, beta1, "
        "beta2, epsilon)",
        "Adam's update with a fading maximum in place of the second moment.");

void adagrad_step(Value& param, const Value& grad, Value* master, const Operand& rate,
                  const OptionalOperand& decay, Value& moment, const Operand& epsilon) {
  Step step(param, grad, master, rate, decay);
  const Value total = Step::write(moment, fma(step.grad, step.grad, step.read("moment", moment)));
  step.descend(step.rate, step.grad / (sqrt(total) + step.number("epsilon", epsilon)));
}
PROA_OP(adagrad_step, "_C_ops.adagrad_step(param, grad, master, rate, decay, moment, epsilon)",
        "Divides the gradient by the root of the sum of its squares so far.");

void adadelta_step(Value& param, const Value& grad, Value* master, const Operand& rate,
                   const OptionalOperand& decay, Value& squared_grad, Value& squared_update,
                   const Operand& rho, const Operand& epsilon) {
  Step step(param, grad, master, rate, decay);
  const Value keep = step.number("rho", rho);
  const Value floor = step.number("epsilon", epsilon);
  const Value square = step.average("squared_grad", squared_grad, keep, step.grad * step.grad);
  const Value change =
      sqrt((step.read("squared_update", squared_update) + floor) / (square + floor)) * step.grad;
  step.average("squared_update", squared_update, keep, change * change);
  step.descend(step.rate, change);
}
PROA_OP(adadelta_step,
        "_C_ops.adadelta_step(param, grad, master, rate, decay, squared_grad, squared_update, rho, "
        "epsilon)",
        "Scales the gradient by the size of recent updates over that of recent gradients.");

void rmsprop_step(Value& param, const Value& grad, Value* master, const Operand& rate,
                  const OptionalOperand& decay, Value& velocity, Value& mean_square,
                  Value* mean_grad, const Operand& rho, const Operand& epsilon,
                  const Operand& momentum) {
  Step step(param, grad, master, rate, decay);
  const Value keep = step.number("rho", rho);
  Value spread = step.average("mean_square", mean_square, keep, step.grad * step.grad);
  if (mean_grad) {
    const Value mean = step.average("mean_grad", *mean_grad, keep, step.grad);
    // Rounding can take the variance of a steady gradient below zero.
    spread = prim::maximum(spread - mean * mean, 0);
  }
  const Value push = step.rate * step.grad / sqrt(spread + step.number("epsilon", epsilon));
  step.descend(prim::full_like(step.rate, 1),
               step.accumulate("velocity", velocity, step.number("momentum", momentum), push));
}
PROA_OP(rmsprop_step,
        "_C_ops.rmsprop_step(param, grad, master, rate, decay, velocity, mean_square, mean_grad, "
        "rho, epsilon, momentum)",
        "Divides the gradient by its recent root mean square, or with `mean_grad` its deviation.");

void nadam_step(Value& param, const Value& grad, Value* master, const Operand& rate,
                const OptionalOperand& decay, Value& decay_pow, Value& beta2_pow, Value& mu_product,
                Value& moment1, Value& moment2, const Operand& beta1, const Operand& beta2,
                const Operand& epsilon, const Operand& momentum_decay) {
  constexpr double kBase = 0.96, kFaint = 1e-30;
  Step step(param, grad, master, rate, decay);
  const Value keep1 = step.number("beta1", beta1);
  const Value keep2 = step.number("beta2", beta2);
  const Value exponent = step.number("momentum_decay", momentum_decay);
  const auto advance = [&](std::string_view name, Value& state, const auto& factor) {
    return Step::refill(state, step.filling(name, state) * factor);
  };
  const Value power = advance("decay_pow", decay_pow, kBase);
  const Value power2 = advance("beta2_pow", beta2_pow, keep2);
  // In float32 the first power underflows after 2,000 steps. The second counts them for longer.
  const Value fading = prim::select(
      (power < kFaint) & (keep2 > kBase),
      prim::pow(power2, exponent * std::log(kBase) / prim::log(keep2)), prim::pow(power, exponent));
  const Value mu = keep1 * (1 - fading / 2);
  const Value next_mu = keep1 * (1 - fading * prim::pow(kBase, exponent) / 2);
  const Value product = advance("mu_product", mu_product, mu);
  const Value root = sqrt(1 - power2);
  const Value mean = step.average("moment1", moment1, keep1, step.grad);
  const Value square = step.average("moment2", moment2, keep2, step.grad * step.grad);
  const Value ahead =
      fma(next_mu / (1 - product * next_mu), mean, (1 - mu) / (1 - product) * step.grad);
  step.descend(step.rate * root, ahead / (sqrt(square) + step.number("epsilon", epsilon) * root));
}
PROA_OP(nadam_step,
        "_C_ops.nadam_step(param, grad, master, rate, decay, decay_pow, beta2_pow, mu_product, "
        "moment1, moment2, beta1, beta2, epsilon, momentum_decay)",
        "Adam's update with Nesterov's momentum, which grows over the steps.");

void radam_step(Value& param, const Value& grad, Value* master, const Operand& rate,
                const OptionalOperand& decay, Value& beta1_pow, Value& beta2_pow, Value& rho,
                Value& moment1, Value& moment2, const Operand& beta1, const Operand& beta2,
                const Operand& epsilon) {
  Step step(param, grad, master, rate, decay);
  const Value keep1 = step.number("beta1", beta1);
  const Value keep2 = step.number("beta2", beta2);
  const Value power1 = Step::refill(beta1_pow, step.filling("beta1_pow", beta1_pow) * keep1);
  const Value power2 = Step::refill(beta2_pow, step.filling("beta2_pow", beta2_pow) * keep2);
  // At step t, rho is t * power2 / (1 - power2). The average spans about `span` gradients.
  const Value lack =
      Step::refill(rho, (step.filling("rho", rho) * (keep2 - power2) + power2) / (1 - power2));
  const Value limit = 2 / (1 - keep2) - 1;
  const Value span = limit - 2 * lack;
  const Value trust =
      sqrt((1 - power2) * (span - 4) * (span - 2) * limit / ((limit - 4) * (limit - 2) * span));
  const Value mean = step.average("moment1", moment1, keep1, step.grad);
  const Value square = step.average("moment2", moment2, keep2, step.grad * step.grad);
  const Value adapted = mean * trust / (sqrt(square) + step.number("epsilon", epsilon));
  step.descend(step.rate / (1 - power1), prim::select(span > 5, adapted, mean));
}
PROA_OP(radam_step,
        "_C_ops.radam_step(param, grad, master, rate, decay, beta1_pow, beta2_pow, rho, moment1, "
        "moment2, beta1, beta2, epsilon)",
        "Adam's update, damped while the second moment rests on few gradients.");

void asgd_step(Value& param, const Value& grad, Value* master, const Operand& rate,
               const OptionalOperand& decay, Value& total, Value& count, Value& oldest,
               const Operand& most) {
  Step step(param, grad, master, rate, decay);
  const Value rest = step.read("total", total) - step.read("oldest", oldest);
  const Value sum = Step::write(total, rest + Step::write(oldest, step.grad));
  const Value seen = Step::refill(count, as_scalar("count", count, DType::Int64) + 1);
  const Value length = prim::minimum(prim::cast(seen, sum.dtype()), step.number("most", most));
  step.descend(step.rate / length, sum);
}
PROA_OP(asgd_step, "_C_ops.asgd_step(param, grad, master, rate, decay, total, count, oldest, most)",
        "Moves `param` against the mean of its last gradients, where `grad` replaces `oldest`.");

void rprop_step(Value& param, const Value& grad, Value* master, const Operand& rate,
                const OptionalOperand& decay, Value& previous, Value& rates, const Operand& least,
                const Operand& most, const Operand& shrink, const Operand& grow) {
  Step step(param, grad, master, rate, decay);
  const Value trend = step.grad * step.read("previous", previous);
  const Value factor = prim::select(trend < 0, step.number("shrink", shrink),
                                    prim::select(trend > 0, step.number("grow", grow), 1));
  const Value size = prim::maximum(step.read("rates", rates) * factor, step.number("least", least));
  step.descend(Step::write(rates, prim::minimum(size, step.number("most", most))),
               prim::sign(Step::write(previous, prim::select(trend < 0, 0, step.grad))));
}
PROA_OP(rprop_step,
        "_C_ops.rprop_step(param, grad, master, rate, decay, previous, rates, least, most, shrink, "
        "grow)",
        "Moves each element by its own rate, which grows while its gradient keeps its sign.");

void unscale(Value& grad, Value& found, const Operand& scale) {
  check_float("grad", grad);
  const Value wide = prim::widen(grad);
  const Value is_bad =
      prim::is_nan(wide) | (prim::abs(wide) == std::numeric_limits<double>::infinity());
  const Value any = prim::reshape(prim::reduce(is_bad, Combine::Max, all_axes(grad.rank())), {});
  Step::refill(found, as_scalar("found", found, DType::Bool) | any);
  Step::write(grad, wide * (1 / as_scalar("scale", scale, wide.dtype())));
}
PROA_OP(unscale, "_C_ops.unscale(grad, found, scale)",
        "Divides `grad` by `scale`, and sets the flag `found` if it held a NaN or an infinity.");

Value add_squares(const Value& x, const Operand& total) {
  check_float("x", x);
  return as_scalar("total", total, DType::Float64) +
         prim::cast(sum_of_squares(prim::widen(x)), DType::Float64);
}
PROA_OP(add_squares, "_C_ops.add_squares(x, total)",
        "`total` plus the sum of the squares of `x`, as a 0-d float64 tensor.");

Value limit_norm(const Value& x, const Operand& squares, const Operand& limit) {
  check_float("x", x);
  const Value norm = sqrt(as_scalar("squares", squares, DType::Float64));
  const Value most = as_scalar("limit", limit, DType::Float64);
  const Value factor = prim::select(norm <= most, 1, most / norm);
  return prim::cast(prim::widen(x) * prim::cast(factor, wide_of(x.dtype())), x.dtype());
}
PROA_OP(limit_norm, "_C_ops.limit_norm(x, squares, limit)",
        "Scales `x` by the factor that brings a norm of sqrt(squares) down to `limit`.", kInPlace);

}  // namespace
}  // namespace proa::ops
