// Dense layers whose weights are stored as 8-bit or 4-bit integers, in Paddle's layouts.
#include "ops/check.h"
#include "ops/linalg.h"
#include "ops/op.h"

namespace proa::ops {
namespace {

using OptionalValue = std::optional<Value>;
using prim::cast;
using prim::reshape;

/// How the levels of an [in, out] matrix lie in int8 of [out / per_byte, in].
struct Packing {
  Packing(const std::string& algo, std::optional<int64_t> arch, int64_t group_size)
      // A file that Paddle's CPU build wrote has 0 for no arch.
      : arch(arch.value_or(0) != 0 ? *arch : 80), group_size(group_size) {
    const size_t choice =
        checked_choice("algo", algo, {"weight_only_int8", "weight_only_int4", "llm.int8"});
    per_byte = choice == 1 ? 2 : 1;
    plain = choice == 2;
    require(lists({70, 75, 80, 86, 89, 90, 100}, this->arch),
            "arch must be 70, 75, 80, 86, 89, 90 or 100, got {}", this->arch);
    require(group_size == -1 || (!plain && lists({64, 128}, group_size)),
            "group_size must be -1, or for weights alone 64 or 128, got {}", group_size);
  }

  int64_t highest() const { return per_byte == 1 ? 127 : 7; }

  /// The matrix, cut into `pieces`, is stored with those axes in `order`.
  struct Tiling {
    Shape pieces;
    Ints order;
  };
  Tiling tiling(const Dim& in, const Dim& out) const {
    if (plain) return {{in, out}, {1, 0}};
    require(guard(in % 64 == 0) && guard(out % 16 == 0),
            "the weight's sizes must be multiples of 64 and 16, got {} and {}", in, out);
    const int64_t run = 2 * per_byte;
    if (arch == 70) return {{in, out / (2 * run), run, 2}, {0, 1, 3, 2}};
    return {{in / 64, 8 / run, run, 8, out / run, run}, {4, 0, 5, 1, 3, 2}};
  }

  /// From int32 levels.
  Value packed(const Value& levels) const {
    const auto [pieces, order] = tiling(levels.dim(0), levels.dim(1));
    const Value bytes = reshape(prim::permute(reshape(levels, pieces), order),
                                {levels.dim(1) / per_byte, levels.dim(0), per_byte});
    const Value shifts = cast(prim::iota(per_byte) * 4, DType::Int32);
    return cast(prim::squeeze(prim::sum((bytes + offset()) << shifts, {2}), {2}), DType::Int8);
  }

  Value levels(const Value& weight) const {
    check_rank("weight", weight, 2);
    require(weight.dtype() == DType::Int8, "weight must be int8, got {}", weight.dtype());
    if (plain) return transposed(weight);
    const Shape matrix{weight.dim(1), weight.dim(0) * per_byte};
    const auto [pieces, order] = tiling(matrix[0], matrix[1]);
    Shape stored;
    for (const int64_t axis : order) stored.push_back(pieces[axis]);
    const Value shifts = cast(prim::iota(per_byte) * 4, DType::Int32);
    const Value fields =
        (prim::unsqueeze(cast(weight, DType::Int32), 2) >> shifts) & (2 * highest() + 1);
    const Value bytes = cast(fields - offset(), DType::Int8);
    return reshape(prim::permute(reshape(bytes, stored), inverse_order(order)), matrix);
  }

  /// [groups, rows, out]: each group of rows shares its scales.
  Value grouped(const Value& x) const {
    if (group_size == -1) return prim::unsqueeze(x, 0);
    require(x.dim(0) % group_size == 0, "group_size {} must divide the weight's {} rows",
            group_size, x.dim(0));
    return reshape(x, {x.dim(0) / group_size, group_size, x.dim(1)});
  }

  /// [groups, 1, out], for `grouped` levels.
  static Value scales_of(const Value& groups, const Value& scale) {
    const Shape shape{groups.dim(0), 1, groups.dim(2)};
    require(scale.numel() == product(shape), "the scale must hold {} values, got shape {}",
            product(shape), scale.shape());
    // Sizes that are known to agree let a kernel read the scales where they are.
    const bool is_matrix = guard_same(scale.shape(), {shape[0], shape[2]});
    return cast(is_matrix ? prim::unsqueeze(scale, 1) : reshape(scale, shape), groups.dtype());
  }

  Value dequantized(const Value& weight, const Value& scale, DType dtype) const {
    const Value whole = cast(levels(weight), dtype), groups = grouped(whole);
    return reshape(groups * scales_of(groups, scale), whole.shape());
  }

  /// One scale for a whole column is applied to its sum.
  Value times(const Value& x, const Value& weight, const Value& scale) const {
    if (group_size != -1) return matmul(x, dequantized(weight, scale, x.dtype()));
    const Value whole = cast(levels(weight), x.dtype());
    return matmul(x, whole) * prim::squeeze(scales_of(grouped(whole), scale), {0, 1});
  }

  int64_t offset() const { return plain ? 0 : highest() + 1; }

  int64_t arch, group_size, per_byte;
  bool plain;
};

/// The nearest whole number of `step`s. Ties go away from zero.
Value steps_in(const Value& x, const Value& step, int64_t highest) {
  const Value ratio = prim::select(step == 0, 0, x / step);
  return prim::sign(ratio) * prim::minimum(prim::floor(prim::abs(ratio) + 0.5), highest);
}

Results weight_quantize(const Value& x, const std::string& algo, std::optional<int64_t> arch,
                        int64_t group_size) {
  check_float("x", x);
  check_rank("x", x, 2);
  const Packing packing(algo, arch, group_size);
  const Value groups = packing.grouped(prim::widen(prim::detach(x)));
  const Value scale = cast(prim::reduce(prim::abs(groups), Combine::Max, {1}) / packing.highest(),
                           packing.plain ? DType::Float32 : x.dtype());
  const Value levels = steps_in(groups, cast(scale, groups.dtype()), packing.highest());
  return Results::tuple({packing.packed(reshape(cast(levels, DType::Int32), x.shape())),
                         prim::squeeze(scale, group_size == -1 ? Ints{0, 1} : Ints{1})});
}
PROA_OP(weight_quantize,
        "nn.quant.weight_quantize _C_ops.weight_quantize(x, algo='weight_only_int8', arch=None, "
        "group_size=-1)",
        "An [in, out] weight as integers, and the scale of each column, or of each `group_size` "
        "rows of it. The bytes lie as Paddle lays them out for the GPU `arch`, by default 80.");

Value weight_dequantize(const Value& x, const Value& scale, const std::string& algo,
                        std::optional<DType> out_dtype, int64_t group_size) {
  check_float("scale", scale);
  return cast(Packing(algo, std::nullopt, group_size).dequantized(x, scale, wide_of(scale.dtype())),
              out_dtype.value_or(scale.dtype()));
}
PROA_OP(weight_dequantize,
        "nn.quant.weight_dequantize _C_ops.weight_dequantize(x, scale, algo='weight_only_int8', "
        "out_dtype=None, group_size=-1)",
        "Undoes `weight_quantize` for any `arch` but 70. By default it has the scale's dtype.");

Value dense(const Value& x, const Packing& packing, const Value& weight, const OptionalValue& bias,
            const OptionalValue& scale, DType dtype) {
  require(scale.has_value(), "weight_scale must be given");
  check_rank("x", x, 1, INT64_MAX);
  // An epilogue must meet the product before that is reshaped.
  Shape shape(x.shape().begin(), x.shape().end() - 1);
  const Value rows = packing.times(reshape(x, {product(shape), x.dim(-1)}), weight, *scale);
  shape.push_back(rows.dim(1));
  if (bias && bias->rank() > 1) return cast(reshape(rows, shape) + cast(*bias, x.dtype()), dtype);
  return reshape(cast(bias ? rows + cast(*bias, x.dtype()) : rows, dtype), shape);
}

Value weight_only_linear(const Value& x, const Value& weight, const OptionalValue& bias,
                         const OptionalValue& weight_scale, const std::string& weight_dtype,
                         std::optional<int64_t> arch, int64_t group_size) {
  check_float("x", x);
  checked_choice("weight_dtype", weight_dtype, {"int8", "int4"});
  return dense(prim::widen(x), Packing("weight_only_" + weight_dtype, arch, group_size), weight,
               bias, weight_scale, x.dtype());
}
PROA_OP(weight_only_linear,
        "nn.quant.weight_only_linear _C_ops.weight_only_linear(x, weight, bias=None, "
        "weight_scale=None, weight_dtype='int8', arch=None, group_size=-1)",
        "`linear`, with a weight and a scale from `weight_quantize`.");

Value llm_int8_linear(const Value& x, const Value& weight, const OptionalValue& bias,
                      const OptionalValue& weight_scale, double threshold) {
  check_float("x", x);
  check_rank("x", x, 1, INT64_MAX);
  const Value z = prim::widen(prim::detach(x)), size = prim::abs(z);
  const Value large = size > threshold;
  const Value step = prim::reduce(prim::select(large, 0, size), Combine::Max, {z.rank() - 1}) / 127;
  const Value exact = prim::reduce(large, Combine::Max, all_axes(z.rank() - 1));
  return dense(prim::select(exact, z, steps_in(z, step, 127) * step),
               Packing("llm.int8", std::nullopt, -1), weight, bias, weight_scale, x.dtype());
}
PROA_OP(llm_int8_linear,
        "nn.quant.llm_int8_linear _C_ops.llm_int8_linear(x, weight, bias=None, weight_scale=None, "
        "threshold=6.0)",
        "`linear`, with an 'llm.int8' weight. Each row of `x` is rounded to 8 bits too, but for "
        "the features that pass `threshold` in any row. No gradient reaches `x`.");

}  // namespace
}  // namespace proa::ops
