// Activations. The piecewise ones select, so that each kink has Paddle's one-sided gradient, and
// test for the flat pieces, so that NaN falls through to the others.
#include "ops/nn/activation.h"

#include <numbers>

#include "ops/arithmetic.h"
#include "ops/check.h"
#include "ops/nn/image.h"
#include "ops/op.h"
#include "ops/unary.h"
#include "ops/views.h"

namespace proa::ops {

using prim::select;

SoftRamps soft_ramps(const Value& x) {
  const Value tail = prim::log1p(prim::exp(-prim::abs(x)));
  const auto ramp = [&](const Value& z) {
    return with_slope(prim::maximum(z, 0) + tail, z, [z](const Value&) { return sigmoid(z); });
  };
  return {ramp(x), ramp(-x)};
}

FirstMaximum first_maximum(const Value& x, const Ints& axes, const Value& numbers) {
  const Value top = prim::reduce(x, Combine::Max, axes);
  const Value tied =
      select((x == top) | prim::is_nan(x), numbers, Scalar::highest(numbers.dtype()));
  const Value first = prim::keep(prim::reduce(tied, Combine::Min, axes));
  const auto rule = [=](const Value&, const Value& grad) -> Values {
    return {select(numbers == first, grad, 0)};
  };
  return {prim::with_gradient(top, {x}, rule), first};
}

FirstMaximum first_maximum(const Value& x, const Ints& axes) {
  Shape shape(x.rank(), 1);
  for (const int64_t axis : axes) shape[axis] = x.dim(axis);
  const Dim count = product(shape);
  const DType dtype = provable(count <= 127) ? DType::Int8 : DType::Int64;
  return first_maximum(x, axes, prim::cast(prim::reshape(prim::iota(count), shape), dtype));
}

Value relu(const Value& x) {
  check_float("x", x);
  // The rule reads the result, which the next layer holds anyway, and lets the input go.
  return prim::with_gradient(
      prim::maximum(x, 0), {x},
      [](const Value& out, const Value& grad) -> Values { return {select(out > 0, grad, 0)}; });
}
PROA_OP(relu, "nn.functional.relu _C_ops.relu(x, name=None)", "max(x, 0). NaN stays.",
        kInPlace | kKeepsLod);

namespace {

/// `x`, which must be a float, in the dtype to compute in.
Value wide(const Value& x) {
  check_float("x", x);
  return prim::widen(x);
}

/// Clips, with no gradient at the bounds. The rule reads the result alone.
Value clipped(const Value& x, double low, double high) {
  const auto rule = [=](const Value& out, const Value& grad) -> Values {
    return {select((out <= low) | (out >= high), 0, grad)};
  };
  const Value held = clamped(x, prim::constant(low, x.dtype()), prim::constant(high, x.dtype()));
  return prim::with_gradient(held, {x}, rule);
}

/// x where it is positive, and otherwise alpha * (exp(x / width) - 1).
Value exponential_linear(const Value& x, double alpha, double width = 1) {
  // The piece that is not taken must not overflow, or its gradient would be 0 * inf.
  const Value negative = select(x > 0, 0, x);
  return select(x > 0, x, prim::expm1(negative * (1 / width)) * alpha);
}

Value relu6(const Value& x) { return prim::cast(clipped(wide(x), 0, 6), x.dtype()); }
PROA_OP(relu6, "nn.functional.relu6 _C_ops.relu6(x, name=None)", "x, clipped to between 0 and 6.");

Value leaky_relu(const Value& x, double negative_slope) {
  const Value z = wide(x);
  return prim::cast(select(z < 0, z * negative_slope, z), x.dtype());
}
PROA_OP(leaky_relu, "nn.functional.leaky_relu _C_ops.leaky_relu(x, negative_slope=0.01, name=None)",
        "x, times `negative_slope` where it is negative.", kInPlace);

Value sloped(const Value& x, const Value& slope) {
  const Value z = wide(x);
  return prim::cast(select(z > 0, z, z * prim::cast(slope, z.dtype())), x.dtype());
}

Value prelu(const Value& x, const Value& weight, const std::string& data_format) {
  check_rank("weight", weight, 0, 1);
  check_float("weight", weight);
  Shape shape(x.rank(), 1);
  if (guard(weight.numel() != 1)) {
    const int64_t axis = has_channels_last(data_format) ? x.rank() - 1 : 1;
    if (x.rank() < 2 || !guard(x.dim(axis) == weight.dim(0))) {
      fail(ErrorKind::Assertion, "weight must hold 1 value or one per channel, got {} for shape {}",
           weight.dim(0), x.shape());
    }
    shape[axis] = weight.dim(0);
  }
  return sloped(x, prim::reshape(weight, shape));
}
PROA_OP(prelu, "nn.functional.prelu(x, weight, data_format='NCHW', name=None)",
        "x, times `weight` where it is not positive: one slope, or one for each channel.");

Value saved_prelu(const Value& x, const Value& alpha, const std::string& data_format,
                  const std::string& mode) {
  if (checked_choice("mode", mode, {"all", "channel", "element"}) < 2) {
    require(mode == "channel" || guard(alpha.numel() == 1), "alpha must hold 1 value, got shape {}",
            alpha.shape());
    return prelu(x, ravel(alpha), data_format);
  }
  check_rank("x", x, 1, INT64_MAX);
  check_float("alpha", alpha);
  const Shape sample = spliced(x.shape(), 0, 1, {});
  require(alpha.numel() == product(sample),
          "alpha must hold a value for each element of {}, got shape {}", sample, alpha.shape());
  return sloped(x, prim::reshape(alpha, sample));
}
PROA_OP(
    saved_prelu, "_C_ops.prelu(x, alpha, data_format='NCHW', mode='all')",
    "`prelu`, with one slope in 'all', or one for each 'channel' or each 'element' of a sample.");

Value elu(const Value& x, double alpha) {
  return prim::cast(exponential_linear(wide(x), alpha), x.dtype());
}
PROA_OP(elu, "nn.functional.elu _C_ops.elu(x, alpha=1.0, name=None)",
        "x where it is positive, and otherwise alpha * (exp(x) - 1).", kInPlace);

Value selu(const Value& x, double scale, double alpha) {
  require(scale > 1, "scale must be over 1, got {}", scale);
  require(alpha >= 0, "alpha must not be negative, got {}", alpha);
  return prim::cast(exponential_linear(wide(x), alpha) * scale, x.dtype());
}
PROA_OP(selu,
        "nn.functional.selu _C_ops.selu(x, scale=1.0507009873554805, alpha=1.6732632423543772, "
        "name=None)",
        "scale * elu(x, alpha). The defaults keep a mean of 0 and a variance of 1.");

Value celu(const Value& x, double alpha) {
  if (alpha == 0) fail(ErrorKind::ZeroDivision, "alpha must not be 0");
  return prim::cast(exponential_linear(wide(x), alpha, alpha), x.dtype());
}
PROA_OP(celu, "nn.functional.celu _C_ops.celu(x, alpha=1.0, name=None)",
        "x where it is positive, and otherwise alpha * (exp(x / alpha) - 1).");

Value exact_gelu(const Value& x) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  const Value below = prim::fma(prim::erf(x * (1 / sqrt2)), 0.5, 0.5);
  return with_slope(x * below, x, [=](const Value&) {
    const Value density = prim::exp(x * x * -0.5) * (inv_sqrtpi / sqrt2);
    return prim::fma(x, density, below);
  });
}

Value tanh_gelu(const Value& x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel.
  constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  // Far out the sigmoid is flat, and an overflow in the cubic would make its gradient 0 * inf.
  const Value near = prim::minimum(prim::maximum(x, -1e4), 1e4);
  return x * sigmoid(near * prim::fma(near * near, 0.044715 * kLinear, kLinear));
}

}  // namespace

Value gelu(const Value& x, const Attribute& approximate) {
  const auto* flag = std::get_if<Scalar>(&approximate.content);
  const bool use_tanh = flag ? flag->truth() : is_word(approximate, "TANH");
  require(flag || use_tanh || is_word(approximate, "NONE"),
          "approximate must be a bool, 'tanh' or 'none', got {}", approximate);
  return prim::cast(use_tanh ? tanh_gelu(wide(x)) : exact_gelu(wide(x)), x.dtype());
}
PROA_OP(gelu, "nn.functional.gelu _C_ops.gelu(x|input, approximate=False, name=None)",
        "x times the chance that a standard normal number is below x, or its approximation by "
        "tanh.");

namespace {

Value swish(const Value& x) {
  check_inexact("x", x);
  const Value z = prim::widen(x);
  const auto slope = [z](const Value&) {
    const Value gate = sigmoid(z);
    return gate * (1 + z * (1 - gate));
  };
  return prim::cast(with_slope(z / (1 + prim::exp(-z)), z, slope), x.dtype());
}
PROA_OP(swish, "nn.functional.swish _C_ops.swish(x, name=None)", "x * sigmoid(x).");

Value silu(Value& x, bool inplace) { return inplace ? x = swish(x) : swish(x); }
PROA_OP(silu, "nn.functional.silu(x|input, inplace=False, name=None)", "x * sigmoid(x).");
PROA_OP(swish, "_C_ops.silu(x)", "`silu`.", kInPlace);

Value mish_up_to(const Value& x, double threshold) {
  // With e = exp(x), tanh(log(1 + e)) is n / (n + 2) for n = e * (e + 2), and is 1 past x = 20.
  const Value z = wide(x);
  const Value e = prim::exp(prim::minimum(z, 20));
  const Value n = e * (e + 2);
  Value gate = n / (n + 2);
  if (threshold < 20) gate = select(z > threshold, prim::tanh(z), gate);
  return prim::cast(select(z > 20, z, z * gate), x.dtype());
}
PROA_OP(mish_up_to, "_C_ops.mish(x, threshold|lambda=20.0)",
        "`mish`, where softplus(x) is x above `threshold`.");

Value mish(const Value& x) { return mish_up_to(x, 20); }
PROA_OP(mish, "nn.functional.mish(x, name=None)", "x * tanh(softplus(x)).");

Value hardsigmoid(const Value& x, double slope, double offset) {
  return prim::cast(clipped(prim::fma(wide(x), slope, offset), 0, 1), x.dtype());
}
PROA_OP(hardsigmoid,
        "nn.functional.hardsigmoid _C_ops.hardsigmoid(x, slope=0.1666667, offset=0.5, name=None)",
        "slope * x + offset, clipped to between 0 and 1.");

Value hardswish(const Value& x) {
  if (is_complex(x.dtype())) {
    return x * select(prim::real(x) < -3, 0, select(prim::real(x) > 3, 1, x / 6 + 0.5));
  }
  const Value z = wide(x);
  const auto slope = [=](const Value&) {
    return select(z <= -3, 0, select(z >= 3, 1, prim::fma(z, 1.0 / 3, 0.5)));
  };
  const Value gate = clipped(prim::fma(z, 1.0 / 6, 0.5), 0, 1);
  return prim::cast(with_slope(z * gate, z, slope), x.dtype());
}
PROA_OP(hardswish, "nn.functional.hardswish _C_ops.hardswish(x, name=None)",
        "x * relu6(x + 3) / 6.");

Value hardtanh(const Value& x, double min, double max) {
  return prim::cast(clipped(wide(x), std::min(min, max), max), x.dtype());
}
PROA_OP(hardtanh, "nn.functional.hardtanh(x, min=-1.0, max=1.0, name=None)",
        "x, clipped to between `min` and `max`.", kInPlace);
PROA_OP(hardtanh, "_C_ops.hardtanh(x, t_min=0.0, t_max=24.0)", "`hardtanh`.", kInPlace);

Value hardshrink(const Value& x, double threshold) {
  return select(prim::abs(wide(x)) < threshold, 0, x);
}
PROA_OP(hardshrink,
        "nn.functional.hardshrink _C_ops.hardshrink(x|input, threshold|lambd=0.5, name=None)",
        "x, or 0 where it is nearer to 0 than `threshold`.");

Value softshrink(const Value& x, double threshold) {
  require(threshold >= 0, "threshold must not be negative, got {}", threshold);
  const Value z = wide(x);
  const Value moved = select(z < 0, z + threshold, z - threshold);
  return prim::cast(select(prim::abs(z) <= threshold, 0, moved), x.dtype());
}
PROA_OP(softshrink,
        "nn.functional.softshrink _C_ops.softshrink(x|input, threshold|lambd=0.5, name=None)",
        "x, moved towards 0 by `threshold`, and no further than 0.");

Value tanhshrink(const Value& x) {
  const Value z = wide(x);
  return prim::cast(z - prim::tanh(z), x.dtype());
}
PROA_OP(tanhshrink, "nn.functional.tanhshrink _C_ops.tanh_shrink(x, name=None)", "x - tanh(x).");

Value softplus(const Value& x, double beta, double threshold) {
  if (is_complex(x.dtype())) {
    const Value is_straight = prim::real(x) * beta > threshold;
    return select(is_straight, x, prim::log1p(prim::exp(select(is_straight, 0, x) * beta)) / beta);
  }
  const Value z = wide(x);
  const Value scaled = z * beta;
  const Value curve = soft_ramps(scaled).rising * (1 / beta);
  return prim::cast(select(scaled > threshold, z, curve), x.dtype());
}
PROA_OP(softplus,
        "nn.functional.softplus _C_ops.softplus(x|input, beta=1, threshold=20, name=None)",
        "log(1 + exp(beta * x)) / beta, or x itself where beta * x is over `threshold`.");

Value softsign(const Value& x) {
  if (is_complex(x.dtype())) return x / prim::cast(prim::abs(x) + 1, x.dtype());
  const Value z = wide(x);
  const Value divisor = prim::abs(z) + 1;
  const auto slope = [=](const Value&) { return 1 / (divisor * divisor); };
  return prim::cast(with_slope(z / divisor, z, slope), x.dtype());
}
PROA_OP(softsign, "nn.functional.softsign _C_ops.softsign(x, name=None)", "x / (1 + |x|).");

Value log_sigmoid(const Value& x) {
  if (is_complex(x.dtype())) return -prim::log1p(prim::exp(-x));
  return prim::cast(-soft_ramps(wide(x)).falling, x.dtype());
}
PROA_OP(log_sigmoid,
        "nn.functional.log_sigmoid nn.functional.logsigmoid _C_ops.logsigmoid(x|input, name=None)",
        "log(sigmoid(x)), accurate at any magnitude.");

Value thresholded_relu(const Value& x, double threshold, double value) {
  return select(wide(x) <= threshold, value, x);
}
PROA_OP(thresholded_relu,
        "nn.functional.thresholded_relu _C_ops.thresholded_relu(x, threshold=1.0, value=0.0, "
        "name=None)",
        "x where it is over `threshold`, and otherwise `value`.", kInPlace);

std::pair<Value, Value> halves(const Value& x, int64_t axis) {
  require(x.rank() > 0, "x must have at least 1 axis");
  axis = checked_axis("axis", axis, x.rank());
  require(x.dim(axis) % 2 == 0, "x needs an even size along axis {}, got shape {}", axis,
          x.shape());
  const Dim half = x.dim(axis) / 2;
  return {prim::slice(x, axis, {0, half}), prim::slice(x, axis, {half, half})};
}

Value glu(const Value& x, int64_t axis) {
  const auto [first, second] = halves(x, axis);
  return prim::cast(wide(first) * sigmoid(wide(second)), x.dtype());
}
PROA_OP(glu, "nn.functional.glu(x|input, axis|dim=-1, name=None)",
        "Halves `x` along `axis` into a and b, and returns a * sigmoid(b).");

Value swiglu(const Value& x, const std::optional<Value>& y) {
  if (y) {
    check_same_dtype("x", x, "y", *y);
    return prim::cast(wide(x) * sigmoid(wide(x)) * wide(*y), x.dtype());
  }
  const auto [first, second] = halves(x, -1);
  return swiglu(first, second);
}
PROA_OP(swiglu,
        "nn.functional.swiglu incubate.nn.functional.swiglu _C_ops.swiglu(x, y=None, name=None)",
        "silu(x) * y. Without `y`, the two are the halves of `x` along its last axis.");

Value bias_act(const Value& x, const std::optional<Value>& bias,
               const std::optional<Value>& dequant_scales, const std::optional<Value>& shift,
               const std::optional<Value>& smooth, const std::string& method,
               const std::string& /*compute_dtype*/, double quant_scale, int64_t /*round_type*/,
               double /*most*/, double /*least*/) {
  if (dequant_scales || shift || smooth || quant_scale > 0) {
    fail(ErrorKind::NotImplemented,
         "dequant_scales, shift, smooth and quant_scale are not supported");
  }
  const size_t choice = checked_choice("act_method", method, {"gelu", "geglu", "swiglu"});
  const Value z = bias ? wide(x) + prim::cast(*bias, wide_of(x.dtype())) : wide(x);
  if (choice == 0) return prim::cast(exact_gelu(z), x.dtype());
  const auto [gate, other] = halves(z, -1);
  return prim::cast(choice == 1 ? exact_gelu(gate) * other : swiglu(gate, other), x.dtype());
}
PROA_OP(bias_act,
        "incubate.nn.functional.fused_bias_act(x, bias=None, dequant_scales=None, shift=None, "
        "smooth=None, act_method='gelu', compute_dtype='default', quant_scale=-1, "
        "quant_round_type=0, quant_max_bound=0, quant_min_bound=0)",
        "'gelu' of x + bias; or for 'geglu' and 'swiglu', its first half activated, times its "
        "second. What follows `act_method` is for quantised tensors, which are not supported.");

Value maxout(const Value& x, int64_t groups, int64_t axis) {
  check_float("x", x);
  check_rank("x", x, 4);
  require(axis == 1 || axis == 3 || axis == -1, "axis must be 1, 3 or -1, got {}", axis);
  axis = checked_axis("axis", axis, 4);
  require(groups > 0 && guard(x.dim(axis) % groups == 0),
          "groups must divide the {} channels, got {}", x.dim(axis), groups);
  Shape shape = x.shape();
  shape[axis] = x.dim(axis) / groups;
  shape.insert(shape.begin() + axis + 1, groups);
  return prim::squeeze(first_maximum(prim::reshape(x, shape), {axis + 1}).value, {axis + 1});
}
PROA_OP(maxout, "nn.functional.maxout _C_ops.maxout(x, groups, axis=1, name=None)",
        "The greatest of each run of `groups` channels.");

}  // namespace
}  // namespace proa::ops
