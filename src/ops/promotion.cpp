#include "ops/promotion.h"

#include <algorithm>

#include "ops/op.h"

namespace proa::ops {
namespace {

/// How much say an operand has in the dtype of a result.
enum class Weight : uint8_t { Number, ZeroD, Tensor };

Weight weight_of(const Operand& x) {
  if (x.is_number) return Weight::Number;
  return x.value.rank() == 0 ? Weight::ZeroD : Weight::Tensor;
}

/// A number has a kind but no width, so a float asks only for float32.
DType asked_by(const Operand& x) {
  const DType dtype = x.value.dtype();
  if (!x.is_number || !is_inexact(dtype)) return dtype;
  return is_complex(dtype) ? DType::Complex64 : DType::Float32;
}

}  // namespace

DType common_dtype(DType a, DType b) {
  const DType low = std::min(a, b);
  const DType high = std::max(a, b);
  if (low == DType::UInt8 && high == DType::Int8) return DType::Int16;
  if (low == DType::Float16 && high == DType::BFloat16) return DType::Float32;
  if (low == DType::Float64 && high == DType::Complex64) return DType::Complex128;
  return high;
}

DType promoted_dtype(const Operand& a, const Operand& b) {
  if (weight_of(a) < weight_of(b)) return promoted_dtype(b, a);
  const DType first = asked_by(a);
  const DType second = asked_by(b);
  if (weight_of(a) > weight_of(b) && kind_of(first) >= kind_of(second)) return first;
  if (a.is_number && is_float(std::max(first, second))) return default_dtype();
  const bool mixes = first == second || (is_float(first) && is_float(second)) ||
                     is_complex(first) || is_complex(second);
  if (weight_of(b) == Weight::Tensor && !mixes) {
    fail(ErrorKind::Type,
         "type promotion works only among floats, or with a complex tensor, got {} and {}; "
         "cast one of them",
         first, second);
  }
  return common_dtype(first, second);
}

Promoted promote(const Operand& x, const Operand& y) {
  const DType dtype = promoted_dtype(x, y);
  return {as_dtype(x, dtype), as_dtype(y, dtype), dtype};
}

Promoted promote_wide(const Operand& x, const Operand& y) {
  const DType dtype = promoted_dtype(x, y);
  return {as_dtype(x, wide_of(dtype)), as_dtype(y, wide_of(dtype)), dtype};
}

Value as_scalar(std::string_view name, const Operand& x, DType dtype) {
  for (const Dim& size : x.value.shape()) {
    require(size == 1, "{} must have one element, got shape {}", name, x.value.shape());
  }
  return prim::cast(prim::reshape(x.value, {}), dtype);
}

}  // namespace proa::ops
