#include "ops/nn/dropout.h"

#include <algorithm>

#include "ops/check.h"
#include "ops/nn/image.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/random.h"

namespace proa::ops {
namespace {

using prim::select;

Value checked_chance(const Operand& p) {
  const Value chance = prim::detach(as_scalar("p", p, DType::Float64));
  prim::check((chance >= 0) & (chance <= 1), chance, ErrorKind::Value,
              "p must be from 0 to 1, got {}");
  return chance;
}

/// True with chance 1 - `chance`. A byte of it is cheaper to keep than to draw again.
Value survivors(const Value& chance, const Shape& shape, const Seed& seed) {
  return prim::keep(random_uniform(seed, shape) >= prim::cast(chance, DType::Float32));
}

}  // namespace

Value dropped(const Value& x, const Operand& p, const Shape& mask_shape, const Seed& seed) {
  const Value chance = checked_chance(p);
  const Value scale = prim::cast(select(chance < 1, 1 / (1 - chance), 0), x.dtype());
  return select(survivors(chance, mask_shape, seed), x * scale, 0);
}

namespace {

Value dropout(Value& x, const Operand& p, const std::optional<Ints>& axis, bool training,
              bool inplace, const std::string& mode, const Seed& seed) {
  check_float("x", x);
  const bool upscale =
      checked_choice("mode", mode, {"downscale_in_infer", "upscale_in_train"}) == 1;
  Shape mask_shape = x.shape();
  if (axis && x.rank() > 0) {
    mask_shape.assign(x.rank(), 1);
    for (const int64_t kept : checked_axes("axis", *axis, x.rank())) mask_shape[kept] = x.dim(kept);
  }
  Value out = prim::widen(x);
  if (training && upscale) {
    out = dropped(out, p, mask_shape, seed);
  } else if (const Value chance = checked_chance(p); training) {
    out = select(survivors(chance, mask_shape, seed), out, 0);
  } else if (!upscale) {
    out = out * prim::cast(1 - chance, out.dtype());
  }
  out = training || !upscale ? prim::cast(out, x.dtype()) : x;
  if (inplace) return x = out;
  // Returning `x` itself would give the caller's own tensor, and not a copy.
  const auto unchanged = [](const Value&, const Value& grad) { return Values{grad}; };
  return out.is(x) ? prim::with_gradient(x, {x}, unchanged) : out;
}
PROA_OP(dropout,
        "nn.functional.dropout(x|input, p=0.5, axis=None, training=True, inplace=False, "
        "mode='upscale_in_train', name=None)",
        "Zeroes each element with chance `p` in training; with `axis`, one draw serves all that "
        "share a position on those axes. `mode` keeps the mean by dividing by 1 - p in training, "
        "or by multiplying by it outside.",
        kKeepsLod);

Value dropout_add(Value x, const Value& y, const Operand& p, bool training, const std::string& mode,
                  const Seed& seed) {
  check_same_dtype("x", x, "y", y);
  return dropout(x, p, std::nullopt, training, false, mode, seed) + y;
}
PROA_OP(dropout_add,
        "incubate.nn.functional.fused_dropout_add(x, y, p=0.5, training=True, "
        "mode='upscale_in_train', name=None)",
        "dropout(x) + y.");

Value saved_dropout(Value x, const std::optional<Value>& seed_tensor, const Operand& p,
                    bool is_test, const std::string& mode, const Operand& own_seed, bool fix_seed,
                    const Seed& seed) {
  const bool upscale =
      checked_choice("mode", mode, {"downgrade_in_infer", "upscale_in_train"}) == 1;
  if (is_test && upscale) return x;
  const Value fixed = prim::constant(fix_seed || seed_tensor, DType::Bool);
  return dropout(x, p, std::nullopt, !is_test, false, upscale ? mode : "downscale_in_infer",
                 own_seed_if(fixed, seed_tensor ? *seed_tensor : own_seed, seed));
}
PROA_OP(saved_dropout,
        "_C_ops.dropout(x, seed_tensor=None, p=0.5, is_test=False, mode='downgrade_in_infer', "
        "seed=0, fix_seed=False)",
        "`dropout`. `seed_tensor`, or `seed` with `fix_seed`, gives the same draws on every call.",
        kInPlace);

template <int64_t kRank>
Value channel_dropout(const Value& x, const Operand& p, bool training,
                      const std::string& data_format, const Seed& seed) {
  const int64_t channel_axis = Image(x, data_format, kRank).channels_last() ? kRank + 1 : 1;
  Value input = x;
  return dropout(input, p, Ints{0, channel_axis}, training, false, "upscale_in_train", seed);
}
PROA_OP(channel_dropout<2>,
        "nn.functional.dropout2d(x, p=0.5, training=True, data_format='NCHW', name=None)",
        "Dropout of whole channels of images.");
PROA_OP(channel_dropout<3>,
        "nn.functional.dropout3d(x, p=0.5, training=True, data_format='NCDHW', name=None)",
        "Dropout of whole channels of volumes.");

Value dropout1d(Value& x, const Operand& p, bool training, bool inplace, const Seed& seed) {
  check_rank("input", x, 2, 3);
  return dropout(x, p, all_axes(x.rank() - 1), training, inplace, "upscale_in_train", seed);
}
PROA_OP(dropout1d, "nn.functional.dropout1d(input, p=0.5, training=True, inplace=False)",
        "Dropout of whole channels of [batch, channels, steps], or of [channels, steps].");

template <bool kByChannel>
Value alpha_dropout(const Value& x, const Operand& p, bool training, const Seed& seed) {
  check_float("x", x);
  Shape draws = x.shape();
  if (kByChannel) {
    check_rank("x", x, 2, INT64_MAX);
    std::fill(draws.begin() + 2, draws.end(), 1);
  }
  const Value chance = checked_chance(p);
  if (!training) return x;
  constexpr double kSeluFloor = -1.0507009873554805 * 1.6732632423543772;
  const Value variance = (1 - chance) * (1 + chance * (kSeluFloor * kSeluFloor));
  const Value scale = select(chance < 1, 1 / prim::sqrt(variance), 0);
  const DType dtype = wide_of(x.dtype());
  const Value floored = select(survivors(chance, draws, seed), prim::widen(x), kSeluFloor);
  const Value shift = prim::cast(scale * chance * -kSeluFloor, dtype);
  return prim::cast(prim::fma(floored, prim::cast(scale, dtype), shift), x.dtype());
}
PROA_OP(alpha_dropout<false>, "nn.functional.alpha_dropout(x, p=0.5, training=True, name=None)",
        "Dropout for selu networks: it drops to selu's lowest value, and keeps a mean of 0 and a "
        "variance of 1.");
PROA_OP(alpha_dropout<true>,
        "nn.functional.feature_alpha_dropout(x, p=0.5, training=True, name=None)",
        "`alpha_dropout` of whole channels.");

Value rrelu(const Value& x, double lower, double upper, bool training, const Seed& seed) {
  check_float("x", x);
  require(0 <= lower && lower <= upper && upper <= 1,
          "lower and upper must be in order from 0 to 1, got {} and {}", lower, upper);
  const Value z = prim::widen(x);
  const Value share =
      training ? random_uniform(seed, z.shape(), z.dtype()) : prim::constant(0.5, z.dtype());
  return prim::cast(select(z < 0, z * prim::fma(share, upper - lower, lower), z), x.dtype());
}
PROA_OP(rrelu,
        "nn.functional.rrelu(x, lower=0.125, upper=0.3333333333333333, training=True, name=None)",
        "leaky_relu, with each slope drawn from `lower` to `upper` in training, and else halfway.");

Value saved_rrelu(const Value& x, double lower, double upper, bool is_test, const Seed& seed) {
  return rrelu(x, lower, upper, !is_test, seed);
}
PROA_OP(saved_rrelu, "_C_ops.rrelu(x, lower=0.125, upper=0.3333333333333333, is_test=False)",
        "`rrelu`.");

}  // namespace
}  // namespace proa::ops
