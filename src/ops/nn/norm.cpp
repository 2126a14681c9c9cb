// Normalisation layers.
#include "ops/check.h"
#include "ops/nn/image.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

using OptionalValue = std::optional<Value>;

/// The sets of elements that are normalised together: those along `axes`, and with `groups` those
/// in a run of channels too.
struct Slices {
  Ints axes;
  std::optional<int64_t> groups;

  Dim length(const Value& x) const {
    Dim count = 1;
    for (const int64_t axis : axes) count *= x.dim(axis);
    return count;
  }

  /// Each channel's value replaced by its group's mean. Reducing by channel first keeps the large
  /// passes vectorised in any layout.
  Value pooled(const Value& x) const {
    if (!groups) return x;
    const Value runs = prim::reshape(x, {x.dim(0), *groups, x.dim(1) / *groups});
    return prim::reshape(prim::expand(prim::sum(runs, {2}) / runs.dim(2), runs.shape()), x.shape());
  }

  Value mean(const Value& x) const { return pooled(prim::sum(x, axes) / max(length(x), 1)); }
};

struct Moments {
  Value mean, variance;
};

/// In two passes: for slices that stay in the cache between them.
Moments moments(const Value& x, const Slices& slices) {
  const Value mean = slices.mean(x);
  const Value centred = x - mean;
  return {mean, slices.mean(centred * centred)};
}

/// In one pass, if float64 has the bits to spare for the cancellation.
Moments streamed_moments(const Value& x, const Slices& slices) {
  if (x.dtype() == DType::Float64) return moments(x, slices);
  const Value wide = prim::cast(x, DType::Float64);
  const Value mean = slices.mean(wide);
  const Value variance = prim::maximum(slices.mean(wide * wide) - mean * mean, 0);
  return {prim::cast(mean, x.dtype()), prim::cast(variance, x.dtype())};
}

/// A weight and a bias, which broadcast to the input. Either may be undefined.
struct Affine {
  Value weight, bias;

  Value scaled(const Value& x) const { return weight.defined() ? x * weight : x; }
  Value operator()(const Value& x) const {
    if (!bias.defined()) return scaled(x);
    return weight.defined() ? prim::fma(x, weight, bias) : x + bias;
  }
};

Affine channel_affine(const Image& image, const OptionalValue& weight, const OptionalValue& bias) {
  return {weight ? image.per_channel("weight", *weight, image.channels()) : Value(),
          bias ? image.per_channel("bias", *bias, image.channels()) : Value()};
}

/// `x` at mean 0 and variance 1, given its own moments, then through an `affine` that is the same
/// all along the slices' axes. The gradient takes two sums in one pass, and then one more pass.
Value standardized(const Value& x, const Slices& slices, const Moments& moments, double epsilon,
                   const Affine& affine = {}) {
  const Value centred = x - prim::keep(moments.mean);
  const Value inverse = prim::keep(1 / prim::sqrt(moments.variance + epsilon));
  const Value gain = affine.scaled(inverse);
  Values inputs{x};
  for (const Value& input : {affine.weight, affine.bias}) {
    if (input.defined()) inputs.push_back(input);
  }
  const auto rule = [=](const Value&, const Value& grad) {
    // A group's mean is a kernel of its own, which would take these sums again.
    const auto sum_of = [&](const Value& terms) {
      const Value sum = prim::sum(terms, slices.axes);
      return slices.groups ? prim::materialize(sum) : sum;
    };
    const Value total = sum_of(grad), along = sum_of(grad * centred) * inverse;
    const auto share = [&](const Value& sum) {
      return slices.pooled(affine.scaled(sum)) * inverse / -slices.length(x);
    };
    Values grads{prim::fma(centred, share(along) * inverse, prim::fma(grad, gain, share(total)))};
    if (affine.weight.defined()) grads.push_back(prim::sum_to(along, affine.weight.shape()));
    if (affine.bias.defined()) grads.push_back(prim::sum_to(total, affine.bias.shape()));
    return grads;
  };
  return prim::with_gradient(Affine{gain, affine.bias}(centred), inputs, rule);
}

/// Standardises each sample over its space, by channel or by group.
Value by_sample(const Image& image, std::optional<int64_t> groups, double epsilon,
                const Affine& affine) {
  const Value x = prim::widen(image.value());
  const Slices slices{axis_range(2, x.rank()), groups};
  return image.restored(standardized(x, slices, streamed_moments(x, slices), epsilon, affine));
}

/// The image by statistics that were gathered earlier.
Value by_running_statistics(const Image& image, const Value& mean, const Value& variance,
                            double epsilon, const Affine& affine) {
  const Value centre = image.per_channel("running_mean", mean, image.channels());
  const Value spread = image.per_channel("running_var", variance, image.channels());
  const Value gain = affine.scaled(1 / prim::sqrt(spread + epsilon));
  return image.restored(Affine{gain, affine.bias}(prim::widen(image.value()) - centre));
}

/// The result, and the batch's own moments if it used them.
std::pair<Value, Moments> by_batch(const Value& x, Value& running_mean, Value& running_var,
                                   const OptionalValue& weight, const OptionalValue& bias,
                                   bool use_running, const Operand& momentum, double epsilon,
                                   const std::string& data_format) {
  check_float("x", x);
  const Image image(x, data_format);
  const Affine affine = channel_affine(image, weight, bias);
  if (use_running) {
    return {by_running_statistics(image, running_mean, running_var, epsilon, affine), {}};
  }
  const Value z = prim::widen(image.value());
  Slices slices{all_axes(z.rank())};
  slices.axes.erase(slices.axes.begin() + 1);
  // One value has no spread, and Paddle lets it through.
  if (guard(slices.length(z) <= 1)) return {x, {}};

  const Moments batch = streamed_moments(z, slices);
  const Value old_share = as_scalar("momentum", momentum, z.dtype());
  const auto update = [&](std::string_view name, Value& running, const Value& latest) {
    const Value old = image.per_channel(name, running, image.channels());
    const Value mixed = prim::fma(old, old_share, latest * (1 - old_share));
    running = prim::detach(prim::cast(prim::reshape(mixed, running.shape()), running.dtype()));
  };
  update("running_mean", running_mean, batch.mean);
  update("running_var", running_var, batch.variance);
  return {image.restored(standardized(z, slices, batch, epsilon, affine)), batch};
}

Value batch_norm(const Value& x, Value& running_mean, Value& running_var,
                 const OptionalValue& weight, const OptionalValue& bias, bool training,
                 const Operand& momentum, double epsilon, const std::string& data_format,
                 std::optional<bool> use_global_stats) {
  return by_batch(x, running_mean, running_var, weight, bias, use_global_stats.value_or(!training),
                  momentum, epsilon, data_format)
      .first;
}
PROA_OP(batch_norm,
        "nn.functional.batch_norm(x, running_mean, running_var, weight=None, bias=None, "
        "training=False, momentum=0.9, epsilon=1e-05, data_format='NCHW', use_global_stats=None, "
        "name=None)",
        "Standardises each channel, then scales and shifts it. Training uses the batch's mean and "
        "biased variance, and mixes them into the running ones, which keep a share of `momentum`. "
        "`use_global_stats` overrides that choice.",
        kKeepsLod);

Results saved_batch_norm(const Value& x, Value& mean, Value& variance, const OptionalValue& scale,
                         const OptionalValue& bias, bool is_test, const Operand& momentum,
                         double epsilon, const std::string& data_format, bool use_global_stats,
                         bool trainable_statistics) {
  const auto [out, batch] = by_batch(x, mean, variance, scale, bias,
                                     use_global_stats || (is_test && !trainable_statistics),
                                     momentum, epsilon, saved_format(data_format, 2));
  if (!batch.mean.defined()) return Results::tuple({out, mean, variance, {}, {}, {}});
  const auto kept = [](const Value& statistic) { return prim::detach(ravel(statistic)); };
  return Results::tuple(
      {out, mean, variance, kept(batch.mean), kept(1 / prim::sqrt(batch.variance + epsilon)), {}});
}
PROA_OP(saved_batch_norm,
        "_C_ops.batch_norm _C_ops.sync_batch_norm_(x, mean, variance, scale=None, bias=None, "
        "is_test=False, momentum=0.9, epsilon=1e-05, data_format='NCHW', use_global_stats=False, "
        "trainable_statistics=False)",
        "`batch_norm`, the running statistics, the batch's mean and inverse deviation if it used "
        "them, and None.");

Value affine_channel(const Value& x, const Value& scale, const Value& bias,
                     const std::string& data_layout) {
  check_float("x", x);
  const Image image(x, saved_format(data_layout, 2));
  return image.restored(channel_affine(image, scale, bias)(prim::widen(image.value())));
}
PROA_OP(affine_channel, "_C_ops.affine_channel(x, scale, bias, data_layout='AnyLayout')",
        "Scales and shifts each channel.", kInPlace);

Value instance_norm(const Value& x, const OptionalValue& running_mean,
                    const OptionalValue& running_var, const OptionalValue& weight,
                    const OptionalValue& bias, bool use_input_stats, const Operand& /*momentum*/,
                    double eps, const std::string& data_format) {
  check_float("x", x);
  const Image image(x, data_format);
  const Affine affine = channel_affine(image, weight, bias);
  if (!use_input_stats) {
    require(running_mean && running_var,
            "running_mean and running_var are needed when use_input_stats is False");
    return by_running_statistics(image, *running_mean, *running_var, eps, affine);
  }
  return by_sample(image, std::nullopt, eps, affine);
}
PROA_OP(instance_norm,
        "nn.functional.instance_norm(x, running_mean=None, running_var=None, weight=None, "
        "bias=None, use_input_stats=True, momentum=0.9, eps=1e-05, data_format='NCHW', name=None)",
        "Standardises each channel of each sample, then scales and shifts it. As in Paddle, the "
        "running statistics are never updated, so `momentum` has no effect.");

Value saved_instance_norm(const Value& x, const OptionalValue& scale, const OptionalValue& bias,
                          double epsilon) {
  return instance_norm(x, {}, {}, scale, bias, true, Operand::number(0), epsilon, "NC");
}
PROA_OP(saved_instance_norm, "_C_ops.instance_norm(x, scale=None, bias=None, epsilon=1e-05)",
        "`instance_norm`.");

Value group_norm(const Value& x, int64_t num_groups, double epsilon, const OptionalValue& weight,
                 const OptionalValue& bias, const std::string& data_format) {
  check_float("x", x);
  const Image image(x, data_format);
  require(num_groups > 0 && guard(image.channels() % num_groups == 0),
          "num_groups must divide the {} channels, got {}", image.channels(), num_groups);
  return by_sample(image, num_groups, epsilon, channel_affine(image, weight, bias));
}
PROA_OP(group_norm,
        "nn.functional.group_norm group_norm(x|input, num_groups, epsilon|eps=1e-05, weight=None, "
        "bias=None, data_format='NCHW', name=None)",
        "Standardises each group of channels of each sample, then scales and shifts each channel.");

Value reordered_group_norm(const Value& x, int64_t num_groups, const OptionalValue& weight,
                           const OptionalValue& bias, double eps) {
  return group_norm(x, num_groups, eps, weight, bias, "NCHW");
}
PROA_OP(reordered_group_norm,
        "nn.functional.group_norm group_norm(x|input, num_groups, weight=None, bias=None, "
        "eps=1e-05)",
        "The same, with the arguments in PyTorch's order.");

Value saved_group_norm(const Value& x, const OptionalValue& scale, const OptionalValue& bias,
                       double epsilon, int64_t groups, const std::string& data_format) {
  return group_norm(x, groups, epsilon, scale, bias, saved_format(data_format, 2));
}
PROA_OP(saved_group_norm,
        "_C_ops.group_norm(x, scale=None, bias=None, epsilon=1e-05, groups=-1, data_format='NCHW')",
        "`group_norm`.");

/// The last axes of `x`, which must have the sizes of `normalized_shape`.
Ints trailing_axes(const Value& x, const Shape& normalized_shape) {
  check_float("x", x);
  const int64_t first = x.rank() - std::ssize(normalized_shape);
  require(first >= 0 && guard_same({x.shape().begin() + first, x.shape().end()}, normalized_shape),
          "x must end in normalized_shape {}, got shape {}", normalized_shape, x.shape());
  return axis_range(first, x.rank());
}

/// A parameter, flat or not, in the shape of the last `axes` of `x`, and widened.
Value per_feature(std::string_view name, const OptionalValue& given, const Value& x,
                  const Ints& axes) {
  if (!given) return {};
  check_float(name, *given);
  const Shape shape(x.shape().end() - std::ssize(axes), x.shape().end());
  require(given->numel() == product(shape), "{} must hold {} values, got shape {}", name,
          product(shape), given->shape());
  return prim::cast(prim::reshape(*given, shape), wide_of(x.dtype()));
}

Value layer_norm(const Value& x, const Dims& normalized_shape, const OptionalValue& weight,
                 const OptionalValue& bias, double epsilon) {
  const Ints axes = trailing_axes(x, normalized_shape);
  const Affine affine{per_feature("weight", weight, x, axes), per_feature("bias", bias, x, axes)};
  const Value z = prim::widen(x);
  return prim::cast(affine(standardized(z, {axes}, moments(z, {axes}), epsilon)), x.dtype());
}
PROA_OP(layer_norm,
        "nn.functional.layer_norm layer_norm(x|input, normalized_shape, weight=None, bias=None, "
        "epsilon|eps=1e-05, name=None)",
        "Standardises over the last axes, which have `normalized_shape`, then scales and shifts "
        "each element.",
        kKeepsLod);

Value saved_layer_norm(const Value& x, const OptionalValue& scale, const OptionalValue& bias,
                       double epsilon, int64_t first) {
  first = checked_axis("begin_norm_axis", first, x.rank());
  return layer_norm(x, spliced(x.shape(), 0, first, {}), scale, bias, epsilon);
}
PROA_OP(saved_layer_norm,
        "_C_ops.layer_norm(x, scale=None, bias=None, epsilon=1e-05, begin_norm_axis=1)",
        "`layer_norm` over the axes from `begin_norm_axis` on.");

Results rms_norm(const Value& x, const Dims& normalized_shape, const OptionalValue& weight,
                 double eps) {
  const Ints axes = trailing_axes(x, normalized_shape);
  const Affine affine{per_feature("weight", weight, x, axes), Value()};
  const Value z = prim::widen(x);
  const Value inverse = 1 / prim::sqrt(prim::keep(Slices{axes}.mean(z * z)) + eps);
  return Results::tuple({prim::cast(affine(z * inverse), x.dtype()), prim::squeeze(inverse, axes)});
}
PROA_OP(rms_norm,
        "nn.functional.rms_norm(input, normalized_shape, weight=None, eps=1e-05, name=None)",
        "Divides by the root mean square over the last axes, then scales each element. Returns "
        "that, and the inverse of each root, in float32 or wider.");

Results saved_rms_norm(const Value& x, const OptionalValue& scale, const Dims& normalized_shape,
                       double epsilon) {
  return rms_norm(x, normalized_shape, scale, epsilon);
}
PROA_OP(saved_rms_norm, "_C_ops.rms_norm(x, scale, normalized_shape, epsilon=1e-05)",
        "`rms_norm`.");

Results last_rms_norm(const Value& x, const Value& scale, double epsilon) {
  check_rank("x", x, 1, INT64_MAX);
  check_float("x", x);
  const Values both = rms_norm(prim::widen(x), {x.dim(-1)}, scale, epsilon).values;
  return Results::tuple({prim::cast(both[0], scale.dtype()), ravel(both[1])});
}
PROA_OP(last_rms_norm,
        "incubate.nn.functional.fused_rms_norm_ext "
        "_C_ops.fused_rms_norm_ext(x, scale, epsilon=1e-05, name=None)",
        "`rms_norm` over the last axis. The result has the dtype of `scale`, and the inverses are "
        "flat.");

/// What the fused norms do before and after normalising.
struct FusedNorm {
  DType dtype;
  /// Wide.
  Value total;
  Shape features;

  FusedNorm(const Value& x, int64_t first, const OptionalValue& bias, const OptionalValue& residual,
            double alpha = 1)
      : dtype(x.dtype()),
        total(prim::widen(x)),
        features(spliced(x.shape(), 0, checked_axis("begin_norm_axis", first, x.rank()), {})) {
    const Ints axes = trailing_axes(x, features);
    if (residual) {
      require(guard_same(residual->shape(), x.shape()), "residual must have shape {}, got {}",
              x.shape(), residual->shape());
      total = total + prim::cast(*residual, total.dtype()) * alpha;
    }
    if (bias) total = total + per_feature("bias", bias, x, axes);
  }

  Value narrowed(const Value& x, double scale = 0, int64_t round_type = 0, double most = 0,
                 double least = 0) const {
    if (scale <= 0) return prim::cast(x, dtype);
    const Value z = prim::detach(x) * (scale * most);
    const Value levels =
        round_type == 0 ? prim::round(z) : prim::sign(z) * prim::floor(prim::abs(z) + 0.5);
    return prim::cast(prim::minimum(prim::maximum(levels, least), most), DType::Int8);
  }
};

Results fused_rms_norm(const Value& x, const Value& weight, const OptionalValue& shift,
                       double epsilon, int64_t first, const OptionalValue& bias,
                       const OptionalValue& residual, double scale, int64_t round_type, double most,
                       double least) {
  const FusedNorm norm(x, first, bias, residual);
  const Affine shifted{{}, per_feature("norm_bias", shift, x, trailing_axes(x, norm.features))};
  const Value out = shifted(rms_norm(norm.total, norm.features, weight, epsilon).values[0]);
  return Results::tuple({norm.narrowed(out, scale, round_type, most, least),
                         residual ? norm.narrowed(norm.total) : Value()});
}
PROA_OP(fused_rms_norm,
        "incubate.nn.functional.fused_rms_norm(x, norm_weight, norm_bias, epsilon, "
        "begin_norm_axis=1, bias=None, residual=None, quant_scale=-1, quant_round_type=0, "
        "quant_max_bound=0, quant_min_bound=0)",
        "`rms_norm` of x + bias + residual, plus `norm_bias`; and that sum if there is a residual. "
        "A positive `quant_scale` multiplies the result by itself and the upper bound, and rounds "
        "it to int8: halves to even, or with `quant_round_type` 1 away from zero.");

Results fused_layer_norm(const Value& x, const OptionalValue& weight, const OptionalValue& shift,
                         double epsilon, double alpha, int64_t first, const OptionalValue& bias,
                         const OptionalValue& residual, double scale, int64_t round_type,
                         double most, double least) {
  const FusedNorm norm(x, first, bias, residual, alpha);
  const Value& total = norm.total;
  const Value out =
      weight || shift ? layer_norm(total, norm.features, weight, shift, epsilon) : total;
  const auto [mean, variance] = moments(total, {trailing_axes(x, norm.features)});
  return Results::tuple({norm.narrowed(out, scale, round_type, most, least),
                         residual ? norm.narrowed(total) : Value(), ravel(mean),
                         ravel(1 / prim::sqrt(variance + epsilon))});
}
PROA_OP(fused_layer_norm,
        "incubate.nn.functional.fused_layer_norm(x, norm_weight, norm_bias, epsilon, "
        "residual_alpha=1.0, begin_norm_axis=1, bias=None, residual=None, quant_scale=-1, "
        "quant_round_type=0, quant_max_bound=0, quant_min_bound=0)",
        "As `fused_rms_norm`, with `layer_norm` of x + bias + residual_alpha * residual, unless it "
        "has no weight and no bias. Also returns each row's mean and inverse deviation.");

Value local_response_norm(const Value& x, int64_t size, double alpha, double beta, double k,
                          const std::string& data_format) {
  check_float("x", x);
  require(x.rank() >= 3, "x must have at least 3 axes, got shape {}", x.shape());
  require(size > 0, "size must be positive, got {}", size);
  const Image image(x, data_format);
  const Value z = prim::widen(image.value());
  Dims before(z.rank(), 0), after = before;
  // A window that reaches past all the channels only adds zeros.
  const bool fits = guard(image.channels() >= size / 2);
  before[1] = fits ? Dim(size / 2) : image.channels();
  after[1] = fits ? Dim((size - 1) / 2) : image.channels();
  const Value taps =
      prim::unfold(prim::pad(z, before, after), {{1, before[1] + 1 + after[1], image.channels()}});
  const Value power =
      prim::squeeze(prim::reduce(taps * taps, Combine::Sum, {z.rank()}), {z.rank()});
  return image.restored(z *
                        prim::pow(prim::fma(power, alpha / static_cast<double>(size), k), -beta));
}
PROA_OP(local_response_norm,
        "nn.functional.local_response_norm(x, size, alpha=0.0001, beta=0.75, k=1.0, "
        "data_format='NCHW', name=None)",
        "x / (k + alpha * m) ** beta, where m is the mean square of the `size` nearest channels.");

}  // namespace
}  // namespace proa::ops
