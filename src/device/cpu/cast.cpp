// Conversions between dtypes, which agree with Scalar::to.
#include "device/cpu/instructions.h"
#include "device/cpu/target.h"

namespace proa::cpu {
namespace {

using enum DType;

Reg magnitude_of(const Reg& x) { return apply(ElementOp::Abs, {x}); }
bool is_long_integer(DType dtype) { return dtype == Int64 || dtype == UInt64; }
bool converts_float16() { return target().name != "sse2"; }

Reg truncated(const Reg& x, DType dtype) {
  const DType through = size_of(dtype) == 8 || dtype == UInt32 ? Int64 : Int32;
  const Reg fits = magnitude_of(x) < (through == Int64 ? 0x1p63 : 0x1p31);
  return cast(select(fits, converted(x, through), constant(Scalar::lowest(through), through)),
              dtype);
}

Reg from_half(const Reg& x) {
  if (x.dtype() == Float16 && converts_float16()) return converted(x, Float32);
  const Reg bits = cast(bitcast(x, UInt16), Int32);
  if (x.dtype() == BFloat16) return bitcast(bits << 16, Float32);
  const Reg magnitude = bits & 0x7fff;
  const Reg normal = (magnitude << 13) + ((127 - 15) << 23);
  const Reg subnormal = bitcast(cast(magnitude, Float32) * 0x1p-24, Int32);
  const Reg wide =
      select(magnitude < 0x400, subnormal, select(magnitude < 0x7c00, normal, normal | 0x7f800000));
  return bitcast(wide | ((bits ^ magnitude) << 16), Float32);
}

/// Drops the last `count` bits, rounding to nearest even.
Reg without_last_bits(const Reg& bits, int count) {
  return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

Reg to_half(const Reg& x, DType dtype) {
  if (dtype == Float16 && converts_float16()) return converted(x, dtype);
  const Reg bits = bitcast(x, Int32);
  Reg half;
  if (dtype == BFloat16) {
    half = select(x == x, without_last_bits(bits, 16), (bits >> 16) | 0x40);
  } else {
    const Reg magnitude = magnitude_of(x);
    const Reg normal = without_last_bits(bitcast(magnitude, Int32) - ((127 - 15) << 23), 13);
    // The last place of 0.5 is the least float16, so the sum is rounded as a subnormal should be.
    const Reg subnormal = bitcast(magnitude + 0.5, Int32) - 0x3f000000;
    half = select(magnitude < 0x1p-14, subnormal, select(magnitude < 0x1p16, normal, 0x7c00));
    half = select(x == x, half, 0x7e00) | ((bits >> 16) & 0x8000);
  }
  return bitcast(cast(half, Int16), dtype);
}

// To round to odd is to set the last bit of an inexact result. It is then never mistaken for a
// tie, so rounding it again, to a narrower float, gives what rounding once would.

Reg odd_float64(const Reg& x) {
  const Reg nearest = cast(x, Float64);
  if (!is_long_integer(x.dtype())) return nearest;
  const Reg shortened = (x | ((x & 0x7ff) + 0x7ff)) & ~0x7ff;
  return select(magnitude_of(nearest) < 0x1p53, nearest, cast(shortened, Float64));
}

Reg odd_float32(Reg x) {
  if (size_of(x.dtype()) <= 2 || x.dtype() == Float32) return cast(x, Float32);
  x = odd_float64(x);
  const Reg nearest = cast(x, Float32);
  const Reg back = cast(nearest, Float64);
  const Reg toward_zero =
      bitcast(nearest, Int32) - cast(magnitude_of(back) > magnitude_of(x), Int32);
  return bitcast(toward_zero | cast(back != x, Int32), Float32);
}

}  // namespace

Reg cast(const Reg& x, DType dtype) {
  if (x.is_literal()) return constant(*uniform_value(x), dtype);
  if (x.dtype() == dtype) return x;
  if (is_half(x.dtype())) return cast(from_half(x), dtype);
  if (dtype == Bool) return x != 0;
  if (x.dtype() == Bool && is_float(dtype)) return select(x, constant(1, dtype), 0);
  if (is_half(dtype)) return to_half(odd_float32(x), dtype);
  if (is_float(x.dtype()) && is_integer(dtype)) return truncated(x, dtype);
  if (is_long_integer(x.dtype()) && dtype == Float32 && target().name == "neon") {
    // LLVM would take a vector through the nearest float64, and so round twice.
    return converted(odd_float64(x), dtype);
  }
  return converted(x, dtype);
}

}  // namespace proa::cpu
