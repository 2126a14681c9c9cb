// Copies, changes of dtype, and the parts of complex numbers.
#include "ops/check.h"
#include "ops/op.h"
#include "ops/promotion.h"

namespace proa::ops {
namespace {

PROA_OP(prim::cast, "cast _C_ops.cast(x, dtype)",
        "A copy of `x` in `dtype`. Floats round to nearest even, or truncate to integers; integers "
        "wrap; a complex number gives its real part; only zero is false."
        R"(

>>> paddle.cast(paddle.to_tensor([-1.7, 2.7]), 'int32').tolist()
[-1, 2]
)",
        kMethod | kInPlace | kKeepsLod);

Value assign(const Value& x, Value* output) { return output ? *output = x : x; }
PROA_OP(assign, "_C_ops.assign _C_ops.assign_out_(x, output=None)",
        "A copy of `x`, put in `output` if that is given.", kKeepsLod);

Value complex(const Value& real, const Value& imag) {
  check_float("real", real);
  check_same_dtype("real", real, "imag", imag);
  return prim::complex(real, imag);
}
PROA_OP(complex, "complex _C_ops.complex(real, imag, name=None, *, out=None)", "real + i * imag.");

Value polar(const Value& abs, const Value& angle) {
  check_float("abs", abs);
  check_float("angle", angle);
  const auto [length, turn, dtype] = promote(abs, angle);
  return prim::complex(length * prim::cos(turn), length * prim::sin(turn));
}
PROA_OP(polar, "polar(abs, angle, name=None, *, out=None)", "abs * exp(i * angle).", kMethod);

Value real(const Value& x) {
  // Only complex values are viewed, so a real tensor must be computed anew.
  return is_complex(x.dtype()) ? prim::real(x) : prim::select(x == x, x, x);
}
PROA_OP(real, "real _C_ops.real(x|input, name=None)",
        "A view of the real parts, or a copy of a real tensor.", kMethod | kView | kKeepsLod);
PROA_OP(prim::imag, "imag _C_ops.imag(x|input, name=None)", "A view of the imaginary parts.",
        kMethod | kView | kKeepsLod);
PROA_OP(prim::conj, "conj _C_ops.conj(x|input, name=None)", "The complex conjugate.",
        kMethod | kKeepsLod);

Value angle(const Value& x) {
  check_inexact("x", x);
  return prim::atan2(prim::imag(x), prim::real(x));
}
PROA_OP(angle, "angle _C_ops.angle(x|input, name=None)", "The phase in radians, from -pi to pi.",
        kMethod | kKeepsLod);

Value as_real(const Value& x) {
  if (!is_complex(x.dtype())) {
    fail(ErrorKind::Runtime, "x must have a complex dtype, got {}", x.dtype());
  }
  return prim::as_real(x);
}
PROA_OP(as_real, "as_real _C_ops.as_real(x|input, name=None)",
        "A view of complex `x` as floats, with a last axis for the two parts.", kMethod | kView);
PROA_OP(as_real, "view_as_real(input)", "`as_real`.", kMethod | kView);

Value as_complex(const Value& x) {
  if (x.dtype() != DType::Float32 && x.dtype() != DType::Float64) {
    fail(ErrorKind::Runtime, "x must have dtype float32 or float64, got {}", x.dtype());
  }
  require(x.rank() > 0 && guard(x.dim(-1) == 2), "x needs a last axis of size 2, got shape {}",
          x.shape());
  Shape pairs = x.shape();
  pairs.back() = 2;
  return prim::as_complex(prim::reshape(x, pairs));
}
PROA_OP(as_complex, "as_complex _C_ops.as_complex(x|input, name=None)",
        "A view of the pairs along the last axis as complex numbers.", kMethod | kView);
PROA_OP(as_complex, "view_as_complex(input)", "`as_complex`.", kMethod | kView);

}  // namespace
}  // namespace proa::ops
