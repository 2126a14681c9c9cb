// The ops that quantisation leaves in a saved model. They round values, and compute in floats.
#include "ops/check.h"
#include "ops/op.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

using OptionalValue = std::optional<Value>;

/// The whole numbers that values are rounded to. A value as large as its scale becomes `top`.
struct Levels {
  Levels(int64_t bit_length, int64_t round_type, std::optional<int64_t> qmax = {})
      : ties_to_even(round_type == 0) {
    require(bit_length >= 2 && bit_length <= 16, "bit_length must be from 2 to 16, got {}",
            bit_length);
    require(round_type == 0 || round_type == 1, "round_type must be 0 or 1, got {}", round_type);
    top = (int64_t{1} << (bit_length - 1)) - 1;
    if (qmax && *qmax != top) {
      fail(ErrorKind::NotImplemented, "qmax must be {} for {} bits, got {}", top, bit_length,
           *qmax);
    }
  }

  Value nearest(const Value& x, const Value& scale) const {
    const Value step = 1 / prim::select(scale <= 1e-30, scale + 1e-6, scale);
    if (ties_to_even) {
      return prim::minimum(prim::maximum(prim::round(top * step * x), -top - 1), top);
    }
    const Value level = top * step * prim::minimum(prim::maximum(x, -scale), scale);
    const Value whole = prim::trunc(level);
    return whole + prim::trunc((level - whole) * 2);
  }
  Value restored(const Value& level, const Value& scale) const { return level * scale / top; }

  bool ties_to_even;
  int64_t top;
};

/// `scale` shaped to broadcast over `x`: one number, or one for each place along `axis`.
Value checked_scale(const Value& x, const Value& scale, int64_t axis) {
  check_float("scale", scale);
  Shape shape(x.rank(), 1);
  if (axis >= 0) shape[checked_axis("quant_axis", axis, x.rank())] = x.dim(axis);
  require(scale.numel() == product(shape), "scale must have {} elements, got shape {}",
          product(shape), scale.shape());
  return prim::reshape(scale, shape);
}

void check_testing(bool is_test) {
  if (!is_test) fail(ErrorKind::NotImplemented, "is_test must be true: scales are not learned");
}

template <bool kQuantizes>
Value linear(const Value& x, const Value& given_scale, const OptionalValue& zero_point,
             const OptionalValue& /*in_accum*/, const OptionalValue& /*in_state*/,
             int64_t quant_axis, int64_t bit_length, std::optional<int64_t> qmin,
             std::optional<int64_t> qmax, int64_t round_type, bool is_test, bool only_observer) {
  check_testing(is_test);
  check_rank("x", x, 1, 9);
  kQuantizes ? check_float("x", x) : check_real("x", x);
  const Levels levels(bit_length, round_type, qmax);
  require(qmin.value_or(-levels.top - 1) == -levels.top - 1, "qmin must be {}, got {}",
          -levels.top - 1, qmin.value_or(0));
  if (zero_point) {
    check_real("zero_point", *zero_point);
    prim::check(*zero_point == 0, *zero_point, ErrorKind::NotImplemented,
                "zero_point must be 0, got {}");
  }
  if (only_observer) return x;
  const Value scale = checked_scale(x, given_scale, quant_axis);
  return kQuantizes ? levels.nearest(x, prim::cast(scale, x.dtype()))
                    : levels.restored(prim::cast(x, scale.dtype()), scale);
}
#define PROA_LINEAR_PARAMETERS                                                             \
  "(x, scale, zero_point=None, in_accum=None, in_state=None, quant_axis=0, bit_length=8, " \
  "qmin=None, qmax=None, round_type=0, is_test=True, only_observer=False)"
PROA_OP(linear<true>, "_C_ops.quantize_linear" PROA_LINEAR_PARAMETERS,
        "The nearest level to each element, as a float. Ties go to the even one, or with a "
        "`round_type` of 1 away from zero. A `quant_axis` of -1 has one scale for all.");
PROA_OP(linear<false>, "_C_ops.dequantize_linear" PROA_LINEAR_PARAMETERS,
        "The value that each level stands for.");

Results round_trip(const Value& x, const Value& scale, const Levels& levels) {
  return Results::tuple({levels.restored(levels.nearest(x, scale), scale), ravel(scale)});
}

Results by_largest(const Value& x, const Ints& axes, const Levels& levels) {
  check_float("x", x);
  return round_trip(x, prim::reduce(prim::abs(x), Combine::Max, axes), levels);
}

Results by_tensor(const Value& x, int64_t bit_length, int64_t round_type) {
  return by_largest(x, all_axes(x.rank()), {bit_length, round_type});
}
PROA_OP(by_tensor, "_C_ops.fake_quantize_dequantize_abs_max(x, bit_length=8, round_type=1)",
        "`x` rounded to levels that reach its largest magnitude, and that magnitude.");

Results by_channel(const Value& x, int64_t bit_length, int64_t round_type, int64_t quant_axis) {
  Ints axes = all_axes(x.rank());
  std::erase(axes, checked_axis("quant_axis", quant_axis, x.rank()));
  return by_largest(x, axes, {bit_length, round_type});
}
PROA_OP(by_channel,
        "_C_ops.fake_channel_wise_quantize_dequantize_abs_max(x, bit_length=8, round_type=1, "
        "quant_axis=0)",
        "`fake_quantize_dequantize_abs_max` for each place along `quant_axis`.");

Results by_average(const Value& x, const Value& in_scale, const OptionalValue& /*in_accum*/,
                   const OptionalValue& /*in_state*/, double /*moving_rate*/, int64_t bit_length,
                   bool is_test, int64_t round_type) {
  check_testing(is_test);
  check_float("x", x);
  return round_trip(x, prim::cast(checked_scale(x, in_scale, -1), x.dtype()),
                    {bit_length, round_type});
}
PROA_OP(by_average,
        "_C_ops.fake_quantize_dequantize_moving_average_abs_max(x, in_scale, in_accum=None, "
        "in_state=None, moving_rate=0.9, bit_length=8, is_test=False, round_type=1)",
        "`x` rounded to levels that reach `in_scale`, and that scale.");

}  // namespace
}  // namespace proa::ops
