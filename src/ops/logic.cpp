// Comparisons, logic, operations on bits, and choosing by a condition.
#include <functional>

#include "ops/check.h"
#include "ops/indexing.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/unary.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

using prim::cast;

template <class Test>
Value compare(const Operand& x, const Operand& y) {
  DType dtype = promoted_dtype(x, y);
  // A number beyond a narrow integer's range must not wrap into it.
  if (is_integer(dtype) && (x.is_number || y.is_number)) dtype = DType::Int64;
  return Test()(as_dtype(x, dtype), as_dtype(y, dtype));
}
PROA_OP(compare<std::equal_to<>>, "equal eq _C_ops.equal(x|input, y|other, name=None, *, out=None)",
        "x == y.", kElementwise);
PROA_OP(compare<std::not_equal_to<>>,
        "not_equal ne _C_ops.not_equal(x|input, y|other, name=None, *, out=None)", "x != y.",
        kElementwise);

/// Complex numbers are ordered by their real parts, then by their imaginary parts.
template <class Test>
Value order(const Operand& x, const Operand& y) {
  const auto [a, b, dtype] = promote(x, y);
  if (!is_complex(dtype)) return compare<Test>(x, y);
  return prim::select(prim::real(a) == prim::real(b), Test()(prim::imag(a), prim::imag(b)),
                      Test()(prim::real(a), prim::real(b)));
}
PROA_OP(order<std::less<>>,
        "less_than less lt _C_ops.less_than(x|input, y|other, name=None, *, out=None)", "x < y.",
        kElementwise);
PROA_OP(order<std::less_equal<>>,
        "less_equal le _C_ops.less_equal(x|input, y|other, name=None, *, out=None)", "x <= y.",
        kElementwise);
PROA_OP(order<std::greater<>>,
        "greater_than greater gt _C_ops.greater_than(x|input, y|other, name=None, *, out=None)",
        "x > y.", kElementwise);
PROA_OP(order<std::greater_equal<>>,
        "greater_equal ge _C_ops.greater_equal(x|input, y|other, name=None, *, out=None)",
        "x >= y.", kElementwise);

void assert_true(const Value& cond, const std::optional<Values>& data, int64_t /*summarize*/) {
  const Value holds = as_scalar("cond", cond, DType::Bool);
  if (!data || data->empty() || guard(data->front().numel() == 0)) {
    return prim::check(holds, holds, ErrorKind::Value, "the model's assertion is {}");
  }
  const Value first = prim::slice(ravel(prim::real(data->front())), 0, {0, 1});
  prim::check(holds, prim::reshape(first, {}), ErrorKind::Value,
              "the model's assertion failed, on data that starts with {}");
}
PROA_OP(assert_true, "_C_ops.assert(cond, data=None, summarize=-1)",
        "Raises unless `cond` holds. The message shows the first element of `data`.");

Value all_true(const Value& x) {
  return prim::reshape(prim::reduce(x, Combine::Min, all_axes(x.rank())), {});
}

Value equal_all(const Value& x, const Value& y) {
  check_same_dtype("x", x, "y", y);
  return guard_same(x.shape(), y.shape()) ? all_true(x == y) : prim::constant(false, DType::Bool);
}
PROA_OP(equal_all, "equal_all _C_ops.equal_all(x, y, name=None)",
        "Whether `x` and `y` have the same shape and elements, as a 0-d tensor.", kMethod);

Value isclose(const Value& x, const Value& y, const Operand& rtol, const Operand& atol,
              bool equal_nan) {
  check_same_dtype("x", x, "y", y);
  const DType dtype = is_complex(x.dtype()) ? DType::Complex128 : DType::Float64;
  const Value a = cast(x, dtype);
  const Value b = cast(y, dtype);
  const Value allowed = as_scalar("atol", atol, DType::Float64) +
                        as_scalar("rtol", rtol, DType::Float64) * prim::abs(b);
  const Value close = (x == y) | (is_finite(a - b) & (prim::abs(a - b) <= allowed));
  return equal_nan ? close | (prim::is_nan(x) & prim::is_nan(y)) : close;
}
PROA_OP(
    isclose,
    "isclose _C_ops.isclose(x|input, y|other, rtol=1e-05, atol=1e-08, equal_nan=False, name=None)",
    "Whether abs(x - y) <= atol + rtol * abs(y). An infinity is close only to itself.",
    kMethod | kKeepsLod);

Value allclose(const Value& x, const Value& y, const Operand& rtol, const Operand& atol,
               bool equal_nan) {
  return all_true(isclose(x, y, rtol, atol, equal_nan));
}
PROA_OP(allclose,
        "allclose _C_ops.allclose(x|input, y|other, rtol=1e-05, atol=1e-08, equal_nan=False, "
        "name=None)",
        "Whether `isclose` holds everywhere, as a 0-d tensor.", kMethod);

template <class Connective>
Value logical(const Operand& x, const Operand& y) {
  const auto [a, b, dtype] = promote(x, y);
  return Connective()(cast(a, DType::Bool), cast(b, DType::Bool));
}
PROA_OP(logical<std::bit_and<>>,
        "logical_and _C_ops.logical_and(x|input, y|other, name=None, *, out=None)",
        "Whether both are nonzero.", kElementwise);
PROA_OP(logical<std::bit_or<>>,
        "logical_or _C_ops.logical_or(x|input, y|other, name=None, *, out=None)",
        "Whether either is nonzero.", kElementwise);
PROA_OP(logical<std::bit_xor<>>,
        "logical_xor _C_ops.logical_xor(x|input, y|other, name=None, *, out=None)",
        "Whether exactly one is nonzero.", kElementwise);

Value logical_not(const Value& x) { return ~cast(x, DType::Bool); }
PROA_OP(logical_not, "logical_not _C_ops.logical_not(x|input, name=None, *, out=None)",
        "Whether each element is zero.", kElementwise);

void check_bits(std::string_view name, const Value& x) {
  if (x.dtype() != DType::Bool) check_integer(name, x);
}

Promoted bit_operands(const Operand& x, const Operand& y) {
  check_bits("x", x.value);
  check_bits("y", y.value);
  if (!x.is_number && !y.is_number && x.value.rank() > 0 && y.value.rank() > 0) {
    check_same_dtype("x", x.value, "y", y.value);
  }
  return promote(x, y);
}

template <class Connective>
Value bitwise(const Operand& x, const Operand& y) {
  const auto [a, b, dtype] = bit_operands(x, y);
  return Connective()(a, b);
}
PROA_OP(bitwise<std::bit_and<>>,
        "bitwise_and _C_ops.bitwise_and(x|input, y|other, out=None, name=None)", "x & y.",
        kElementwise);
PROA_OP(bitwise<std::bit_or<>>,
        "bitwise_or _C_ops.bitwise_or(x|input, y|other, out=None, name=None)", "x | y.",
        kElementwise);
PROA_OP(bitwise<std::bit_xor<>>,
        "bitwise_xor _C_ops.bitwise_xor(x|input, y|other, out=None, name=None)", "x ^ y.",
        kElementwise);

Value bitwise_not(const Value& x) {
  check_bits("x", x);
  return ~x;
}
PROA_OP(bitwise_not, "bitwise_not bitwise_invert _C_ops.bitwise_not(x|input, out=None, name=None)",
        "~x.", kElementwise);

Value shift_left(const Operand& x, const Operand& y, bool /*is_arithmetic*/) {
  const auto [a, b, dtype] = bit_operands(x, y);
  check_integer("x", a);
  return a << b;
}
PROA_OP(
    shift_left,
    "bitwise_left_shift _C_ops.bitwise_left_shift(x, y, is_arithmetic=True, out=None, name=None)",
    "x << y. To the left, arithmetic and logical shifts are the same.", kElementwise);

Value shift_right(const Operand& x, const Operand& y, bool is_arithmetic) {
  const auto [a, b, dtype] = bit_operands(x, y);
  check_integer("x", a);
  if (is_arithmetic || is_unsigned(dtype)) return a >> b;
  const DType bits = *dtype_named("u" + to_text(dtype));
  return cast(cast(a, bits) >> cast(b, bits), dtype);
}
PROA_OP(
    shift_right,
    "bitwise_right_shift _C_ops.bitwise_right_shift(x, y, is_arithmetic=True, out=None, name=None)",
    "x >> y. An arithmetic shift brings in the sign, and a logical one zeros.", kElementwise);

Value chosen(const Value& condition, const Operand& x, const Operand& y) {
  require(condition.dtype() == DType::Bool, "condition must have dtype bool, got {}",
          condition.dtype());
  const auto [a, b, dtype] = promote(x, y);
  return prim::select(condition, a, b);
}

Results where(const Value& condition, const std::optional<Operand>& x,
              const std::optional<Operand>& y) {
  require(x.has_value() == y.has_value(), "give both x and y, or neither");
  return x ? Results(chosen(condition, *x, *y)) : nonzero(condition, true);
}
PROA_OP(where, "where _C_ops.where(condition, x|input=None, y|other=None, name=None, *, out=None)",
        "`x` where the condition holds and `y` elsewhere. With neither, the condition's true "
        "positions, as one tensor for each axis."
        R"(

>>> x = paddle.to_tensor([-1.0, 2.0])
>>> paddle.where(x > 0, x, 0.0).tolist()
[0.0, 2.0]
)",
        kMethod);

Value where_in_place(const Value& condition, Value& x, const Operand& y) {
  const Value result = chosen(condition, x, y);
  require(guard_same(result.shape(), x.shape()), "the result has shape {}, but x has shape {}",
          result.shape(), x.shape());
  return x = result;
}
PROA_OP(where_in_place, "where_ _C_ops.where_(condition, x, y, name=None)",
        "Writes `y` into `x` where the condition does not hold.", kMethod);

}  // namespace
}  // namespace proa::ops
