// Dense layers.
#include "ops/check.h"
#include "ops/linalg.h"
#include "ops/nn/activation.h"
#include "ops/op.h"
#include "ops/promotion.h"

namespace proa::ops {
namespace {

/// The wide `product` of tensors like `x`, plus the bias, rounded once.
Value biased(const Value& product, const Value& x, const std::optional<Value>& bias) {
  if (!bias) return prim::cast(product, x.dtype());
  const DType dtype = promoted_dtype(prim::cast(product, x.dtype()), *bias);
  return prim::cast(prim::cast(product, wide_of(dtype)) + prim::cast(*bias, wide_of(dtype)), dtype);
}

Value linear(const Value& x, const Value& weight, const std::optional<Value>& bias) {
  if (x.dtype() != weight.dtype() && (is_complex(x.dtype()) || is_complex(weight.dtype()))) {
    const Promoted both = promote(x, weight);
    return linear(both.x, both.y, bias);
  }
  check_same_dtype("x", x, "weight", weight);
  require(x.rank() > 0 && weight.rank() > 0 &&
              guard(x.dim(-1) == weight.dim(std::max<int64_t>(weight.rank() - 2, 0))),
          "weight must have a row for each feature of x, got shape {} for x of shape {}",
          weight.shape(), x.shape());
  if (x.rank() == 2 || weight.rank() != 2 || (bias && bias->rank() > 1)) {
    return biased(matmul(prim::widen(x), prim::widen(weight)), x, bias);
  }
  // The bias is free only if it meets the product before that is reshaped.
  Shape shape(x.shape().begin(), x.shape().end() - 1);
  const Value rows = linear(prim::reshape(x, {product(shape), x.dim(-1)}), weight, bias);
  shape.push_back(rows.dim(1));
  return prim::reshape(rows, shape);
}
PROA_OP(linear, "nn.functional.linear(x, weight, bias=None, name=None)",
        "x @ weight + bias, for a weight of shape [in_features, out_features].", kKeepsLod);

Value linear_v2(const Value& x, const Value& weight, const std::optional<Value>& bias,
                bool transpose_weight) {
  check_rank("weight", weight, 2);
  return linear(x, transpose_weight ? prim::permute(weight, {1, 0}) : weight, bias);
}
PROA_OP(linear_v2, "_C_ops.linear_v2(input, weight, bias, transpose_weight=False)", "`linear`.",
        kKeepsLod);
PROA_OP(
    linear_v2,
    "incubate.nn.functional.fused_linear(x, weight, bias=None, transpose_weight=False, name=None)",
    "`linear`, whose weight may be [out_features, in_features].");

Value matmul_bias(const Value& x, const Value& y, const std::optional<Value>& bias, bool trans_x,
                  bool trans_y) {
  check_same_dtype("x", x, "y", y);
  return biased(matmul(prim::widen(x), prim::widen(y), trans_x, trans_y), x, bias);
}
PROA_OP(matmul_bias,
        "incubate.nn.functional.fused_matmul_bias(x, y, bias=None, transpose_x=False, "
        "transpose_y=False, name=None)",
        "`matmul`, plus `bias`.");

Value gemm_epilogue(const Value& x, const Value& y, const Value& bias, bool trans_x, bool trans_y,
                    const std::optional<std::string>& activation) {
  const size_t choice =
      checked_choice("activation", activation.value_or("none"), {"none", "relu", "gelu"});
  const Value sum = matmul_bias(x, y, bias, trans_x, trans_y);
  return choice == 0 ? sum : choice == 1 ? relu(sum) : gelu(sum, {Scalar(true)});
}
PROA_OP(gemm_epilogue,
        "_C_ops.fused_gemm_epilogue incubate.nn.functional.fused_linear_activation(x, y, bias, "
        "trans_x=False, trans_y=False, activation=None)",
        "`fused_matmul_bias`, and then 'relu', or 'gelu' as approximated by tanh.");

Results add_linear_gradients(const Value& x, const Value& dout, Value* dweight, Value* dbias,
                             bool multi_precision, bool has_bias) {
  const auto rows = [](std::string_view name, const Value& v) {
    check_float(name, v);
    check_rank(name, v, 1, INT64_MAX);
    const Dim count = product(Shape(v.shape().begin(), v.shape().end() - 1));
    return prim::widen(prim::reshape(prim::detach(v), {count, v.dim(-1)}));
  };
  const auto added = [&](const Value& sum, Value* total) {
    if (!total) return multi_precision ? sum : prim::cast(sum, x.dtype());
    require(guard_same(total->shape(), sum.shape()), "the gradient so far must be {}, got shape {}",
            sum.shape(), total->shape());
    return *total = prim::detach(prim::cast(sum + prim::cast(*total, sum.dtype()), total->dtype()));
  };
  const Value slopes = rows("dout", dout);
  return Results::tuple(
      {added(matmul(rows("x", x), slopes, true), dweight),
       has_bias ? added(prim::squeeze(prim::sum(slopes, {0}), {0}), dbias) : Value()});
}
PROA_OP(add_linear_gradients,
        "_C_ops.fused_linear_param_grad_add(x, dout, dweight=None, dbias=None, "
        "multi_precision=True, has_bias=True)",
        "Adds the gradients of `linear`'s weight and bias into `dweight` and `dbias`, and returns "
        "those. One that is None starts at zero, in float32 or wider if `multi_precision`.");

Value bilinear(const Value& x1, const Value& x2, const Value& weight,
               const std::optional<Value>& bias) {
  check_float("x1", x1);
  check_rank("x1", x1, 2);
  check_rank("weight", weight, 3);
  check_same_dtype("x1", x1, "x2", x2);
  check_same_dtype("x1", x1, "weight", weight);
  require(guard(x1.dim(1) == weight.dim(1)) && guard_same(x2.shape(), {x1.dim(0), weight.dim(2)}),
          "x1, x2 and weight must be [n, a], [n, b] and [o, a, b], got {}, {} and {}", x1.shape(),
          x2.shape(), weight.shape());
  const Value halfway = prim::matmul(prim::widen(x1), prim::widen(weight));
  const Value product = prim::squeeze(prim::sum(halfway * prim::widen(x2), {2}), {2});
  return biased(prim::permute(product, {1, 0}), x1, bias);
}
PROA_OP(bilinear,
        "nn.functional.bilinear _C_ops.bilinear(x1|x, x2|y, weight, bias=None, name=None)",
        "out[n, o] = x1[n] @ weight[o] @ x2[n] + bias[0, o].");

}  // namespace
}  // namespace proa::ops
