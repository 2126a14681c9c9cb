#include "ops/nn/softmax.h"

#include "ops/check.h"
#include "ops/nn/activation.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/random.h"

namespace proa::ops {

Value softmax_over(const Value& x, const Ints& axes) {
  const Value powers = prim::exp(x - prim::reduce(x, Combine::Max, axes));
  const auto rule = [axes](const Value& out, const Value& grad) -> Values {
    return {out * (grad - prim::sum(grad * out, axes))};
  };
  return prim::with_gradient(powers * (1 / prim::sum(powers, axes)), {x}, rule);
}

LogSumExp log_sum_exp(const Value& x, const Ints& axes) {
  const Value top = prim::detach(prim::reduce(x, Combine::Max, axes));
  return {top, prim::log(prim::sum(prim::exp(x - top), axes))};
}

Value log_softmax_over(const Value& x, const Ints& axes) {
  const auto [top, rest] = log_sum_exp(x, axes);
  const auto rule = [axes](const Value& out, const Value& grad) -> Values {
    return {prim::fma(prim::exp(out), -prim::sum(grad, axes), grad)};
  };
  return prim::with_gradient(x - top - rest, {x}, rule);
}

namespace {

/// The one axis, or none for a 0-d tensor.
Ints class_axes(const Value& x, int64_t axis) {
  axis = checked_axis("axis", axis, x.rank());
  return x.rank() == 0 ? Ints{} : Ints{axis};
}

template <Value (*kOver)(const Value&, const Ints&)>
Value along_axis(const Value& x, int64_t axis, std::optional<DType> dtype) {
  const Value z = prim::cast(x, dtype.value_or(x.dtype()));
  check_float("x", z);
  return prim::cast(kOver(prim::widen(z), class_axes(x, axis)), z.dtype());
}
PROA_OP(along_axis<softmax_over>,
        "nn.functional.softmax _C_ops.softmax(x|input, axis|dim=-1, dtype=None, name=None, *, "
        "out=None)",
        "exp(x), divided by its sum along `axis`. `x` is first cast to `dtype`."
        R"(

>>> F.softmax(paddle.to_tensor([0.0, 0.0, -paddle.inf])).tolist()
[0.5, 0.5, 0.0]
)",
        kInPlace | kKeepsLod);
PROA_OP(along_axis<log_softmax_over>,
        "nn.functional.log_softmax _C_ops.log_softmax(x, axis=-1, dtype=None, name=None)",
        "log(softmax(x)), accurate however small the softmax is.");

Value implicit_softmax(const Value& x, std::optional<int64_t> dim, std::optional<DType> dtype) {
  const int64_t implied = x.rank() <= 1 || x.rank() == 3 ? 0 : 1;
  return along_axis<softmax_over>(x, dim.value_or(implied), dtype);
}
PROA_OP(implicit_softmax, "softmax(input, dim=None, dtype=None, *, out=None)",
        "nn.functional.softmax with PyTorch's default axis: 0 for ranks 0, 1 and 3, and else 1.",
        kMethod);

Value masked_softmax(const Value& x, const Value& mask) {
  check_float("x", x);
  check_same_dtype("x", x, "mask", mask);
  const Value z = prim::widen(x) + prim::widen(mask);
  return prim::cast(softmax_over(z, class_axes(z, -1)), x.dtype());
}
PROA_OP(masked_softmax, "incubate.softmax_mask_fuse _C_ops.fused_softmax_mask(x, mask, name=None)",
        "softmax(x + mask) along the last axis.");

Value causal_softmax(const Value& x) {
  check_float("x", x);
  check_rank("x", x, 4);
  const Value seen = prim::positions(x.shape(), 3) <= prim::positions(x.shape(), 2);
  return along_axis<softmax_over>(prim::select(seen, x, Scalar::lowest(x.dtype())), -1,
                                  std::nullopt);
}
PROA_OP(
    causal_softmax,
    "incubate.softmax_mask_fuse_upper_triangle _C_ops.fused_softmax_mask_upper_triangle(x|X)",
    "The softmax of each row of [batch, heads, steps, steps] up to the diagonal, and 0 beyond.");

Value gumbel_softmax(const Value& x, const Operand& temperature, bool hard, int64_t axis,
                     const Seed& seed) {
  check_float("x", x);
  const Ints axes = class_axes(x, axis);
  const Value z = prim::widen(x);
  const Value divisor = as_scalar("temperature", temperature, z.dtype());
  prim::check(divisor > 0, divisor, ErrorKind::Value, "temperature must be positive, got {}");
  const Value uniform = prim::maximum(random_uniform(seed, x.shape(), z.dtype()), 0x1p-54);
  const Value soft = softmax_over((z - prim::log(-prim::log(uniform))) / divisor, axes);
  if (!hard || axes.empty()) return prim::cast(soft, x.dtype());
  const Value classes = prim::positions(x.shape(), axes[0]);
  const Value chosen = classes == first_maximum(soft, axes, classes).number;
  const auto straight_through = [](const Value&, const Value& grad) -> Values { return {grad}; };
  return prim::cast(prim::with_gradient(prim::cast(chosen, z.dtype()), {soft}, straight_through),
                    x.dtype());
}
PROA_OP(gumbel_softmax,
        "nn.functional.gumbel_softmax _C_ops.gumbel_softmax(x, temperature=1.0, hard=False, "
        "axis=-1, name=None)",
        "softmax((x + Gumbel noise) / temperature). With `hard`, the one-hot form of that, which "
        "has the same gradient.");

}  // namespace
}  // namespace proa::ops
