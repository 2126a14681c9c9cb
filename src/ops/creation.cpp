// Tensors made from sizes and numbers, and the patterns of a matrix.
#include "ops/arithmetic.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

using prim::cast;
using prim::select;
using MaybeDType = std::optional<DType>;

Value full(const Dims& shape, const Operand& fill_value, MaybeDType dtype) {
  check_sizes("shape", shape);
  const DType given = fill_value.value.dtype();
  const bool kept = is_complex(given) || (given == DType::Bool && fill_value.is_number);
  const DType own = kept ? given : default_dtype();
  return prim::expand(prim::detach(as_scalar("fill_value", fill_value, dtype.value_or(own))),
                      shape);
}
PROA_OP(full,
        "full(shape|size, fill_value, dtype=None, name=None, *, out=None, device=None, "
        "requires_grad=False, pin_memory=False)",
        "A tensor that holds one value throughout. An integer fill gives floats too."
        R"(

>>> paddle.full([3], 0.5).tolist()
[0.5, 0.5, 0.5]
)");
PROA_OP(full, "_C_ops.full(shape, value, dtype='float32', device|place=None)", "`full`.");

Value full_in_place(Value& output, const Dims& shape, const Operand& value, MaybeDType dtype) {
  return output = full(shape, value, dtype);
}
PROA_OP(full_in_place, "_C_ops.full_(output, shape, value, dtype='float32', device|place=None)",
        "`full`, put in `output`.");

Value full_with_tensor(const Operand& value, const Dims& shape, MaybeDType dtype) {
  return full(shape, value, dtype);
}
PROA_OP(full_with_tensor, "_C_ops.full_with_tensor(value, shape, dtype='float32')",
        "`full`, with the value first.");

Value full_batch_size_like(const Value& input, Dims shape, DType dtype, const Operand& value,
                           int64_t input_axis, int64_t output_axis) {
  require(input.rank() > 0 && !shape.empty(), "input and shape need an axis, got {} and {}",
          input.shape(), shape);
  shape[checked_axis("output_dim_idx", output_axis, std::ssize(shape))] =
      input.dim(checked_axis("input_dim_idx", input_axis, input.rank()));
  return full(shape, value, dtype);
}
PROA_OP(full_batch_size_like,
        "_C_ops.full_batch_size_like(input, shape, dtype, value, input_dim_idx=0, "
        "output_dim_idx=0, device|place=None)",
        "`full`, with one size taken from `input`.");

PROA_OP(prim::size_values, "_C_ops.full_int_array(value, dtype='int64', device|place=None)",
        "A list of integers as a vector.");

Value full_like(const Value& x, const Operand& fill_value, MaybeDType dtype) {
  return full(x.shape(), fill_value, dtype.value_or(x.dtype()));
}
PROA_OP(full_like,
        "full_like(x|input, fill_value, dtype=None, name=None, *, device=None, "
        "requires_grad=False, pin_memory=False)",
        "`full`, with the shape and dtype of `x`.");
PROA_OP(full_like, "_C_ops.full_like(x, value, dtype=None, device|place=None)", "`full_like`.");
PROA_OP(full_like, "_C_ops.fill(x, value, *, dtype=None)", "`full_like`.", kInPlace);

template <int kFill>
Value filled(const Dims& shape, MaybeDType dtype) {
  return full(shape, Operand::number(kFill), dtype);
}
PROA_OP(filled<0>,
        "zeros(shape|size..., dtype=None, name=None, *, out=None, device=None, "
        "requires_grad=False, pin_memory=False)",
        "A tensor of zeros."
        R"(

>>> paddle.zeros([2, 2], dtype='int32').tolist()
[[0, 0], [0, 0]]
)");
PROA_OP(filled<1>,
        "ones(shape|size..., dtype=None, name=None, *, out=None, device=None, "
        "requires_grad=False, pin_memory=False)",
        "A tensor of ones.");
PROA_OP(filled<0>,
        "empty(shape|size..., dtype=None, name=None, *, out=None, device=None, "
        "requires_grad=False, pin_memory=False)",
        "A tensor whose elements are still to be written. It starts as zeros.");
PROA_OP(filled<0>, "_C_ops.zeros _C_ops.empty(shape, dtype='float32', device|place=None)",
        "`zeros`.");
PROA_OP(filled<1>, "_C_ops.ones(shape, dtype='float32', device|place=None)", "`ones`.");

template <int kFill>
Value filled_like(const Value& x, MaybeDType dtype) {
  return full_like(x, Operand::number(kFill), dtype);
}
PROA_OP(filled_like<0>,
        "zeros_like(x|input, dtype=None, name=None, *, device=None, requires_grad=False, "
        "pin_memory=False)",
        "`zeros`, with the shape and dtype of `x`.");
PROA_OP(filled_like<1>,
        "ones_like(x|input, dtype=None, name=None, *, device=None, requires_grad=False, "
        "pin_memory=False)",
        "`ones`, with the shape and dtype of `x`.");
PROA_OP(filled_like<0>,
        "empty_like(x|input, dtype=None, name=None, *, device=None, requires_grad=False, "
        "pin_memory=False)",
        "`empty`, with the shape and dtype of `x`.");
PROA_OP(filled_like<0>, "_C_ops.zeros_like _C_ops.empty_like(x, dtype=None, device|place=None)",
        "`zeros_like`.");
PROA_OP(filled_like<1>, "_C_ops.ones_like(x, dtype=None, device|place=None)", "`ones_like`.");

Value new_full(const Value& x, const Dims& size, const Operand& fill_value, MaybeDType dtype) {
  return full(size, fill_value, dtype.value_or(x.dtype()));
}
PROA_OP(new_full,
        "Tensor.new_full(x, size|shape, fill_value, *, dtype=None, device=None, "
        "requires_grad=False, pin_memory=False)",
        "`full`, with the dtype of `x`.");

template <int kFill>
Value new_filled(const Value& x, const Dims& size, MaybeDType dtype) {
  return new_full(x, size, Operand::number(kFill), dtype);
}
PROA_OP(new_filled<0>,
        "Tensor.new_zeros Tensor.new_empty(x, size|shape..., *, dtype=None, device=None, "
        "requires_grad=False, pin_memory=False)",
        "`zeros`, with the dtype of `x`.");
PROA_OP(new_filled<1>,
        "Tensor.new_ones(x, size|shape..., *, dtype=None, device=None, requires_grad=False, "
        "pin_memory=False)",
        "`ones`, with the dtype of `x`.");

Value arange_of_sizes(const Dim& start, const Dim& end, const Dim& step, MaybeDType dtype) {
  require(step != 0, "step must not be 0");
  const Dim count = guard(step > 0) ? ceil_div(end - start, step) : ceil_div(start - end, -step);
  return cast(prim::iota(max(count, 0)) * step + start, dtype.value_or(DType::Int64));
}
PROA_OP(arange_of_sizes,
        "_C_ops.arange_of_sizes(start, end, step, dtype=None, *, out=None, device=None, "
        "requires_grad=False, pin_memory=False)",
        "`arange` of Python integers, whose length is known without running a kernel.");

template <bool kWithEnd>
Value arange_of_data(const Operand& start, const Operand& end, const Operand& step,
                     MaybeDType asked) {
  const bool fractional = is_inexact(start.value.dtype()) || is_inexact(end.value.dtype()) ||
                          is_inexact(step.value.dtype());
  const DType dtype = asked.value_or(fractional ? default_dtype() : DType::Int64);
  // Paddle counts in the result's precision, so arange(0, 2.1, 0.3) has 7 float32s and 8 float64s.
  const DType counted = fractional && is_inexact(dtype) ? wide_of(real_of(dtype)) : DType::Int64;
  const Value first = as_scalar("start", start, counted);
  const Value limit = as_scalar("end", end, counted);
  const Value span = limit - first;
  prim::check((span > 0) == (limit > first), limit, ErrorKind::Value,
              "end is {}, too far from start");
  const Value stride = as_scalar("step", step, counted);
  prim::check(stride != 0, stride, ErrorKind::Value, "step must not be {}");
  const Value count = kWithEnd ? prim::floor(span / stride) + 1 : -prim::floor(-span / stride);
  prim::check(count < int64_t{1} << 62, count, ErrorKind::Value, "the range has {} elements");
  const Value steps = prim::iota(prim::read_size(cast(prim::maximum(count, 0), DType::Int64)));
  const DType exact = is_float(counted) ? DType::Float64 : DType::Int64;
  const Value out =
      as_scalar("start", start, exact) + cast(steps, exact) * as_scalar("step", step, exact);
  return prim::detach(cast(out, dtype));
}
PROA_OP(arange_of_data<false>,
        "_C_ops.arange(start, end, step, dtype=None, device|place=None, *, out=None, "
        "requires_grad=False, pin_memory=False)",
        "`arange` of floats or tensors, whose length a kernel computes.");

Value range(const Operand& start, const std::optional<Operand>& end, const Operand& step,
            MaybeDType dtype) {
  return arange_of_data<true>(end ? start : Operand::number(0), end.value_or(start), step,
                              dtype.value_or(default_dtype()));
}
PROA_OP(range,
        "range(start=0, end=None, step=1, dtype=None, *, out=None, device=None, "
        "requires_grad=False, name=None)",
        "`arange` up to and with `end`, in the default dtype.");
PROA_OP(range, "_C_ops.range_v2(start, end, step, dtype=None, device|place=None)", "`range`.");

Value linspace(const Operand& start, const Operand& stop, const Dim& num, MaybeDType asked) {
  require(num >= 0, "num must not be negative, got {}", num);
  const DType dtype = asked.value_or(default_dtype());
  const DType exact = is_complex(dtype) ? DType::Complex128 : DType::Float64;
  const DType ends = is_inexact(dtype) ? exact : dtype;
  const Value first = cast(as_scalar("start", start, ends), exact);
  const Value last = cast(as_scalar("stop", stop, ends), exact);
  const Dim gaps = max(num - 1, 1);
  const Value index = prim::iota(num);
  const Value inside = first + cast(index, exact) * (last - first) / gaps;
  return prim::detach(cast(select(index == gaps, last, inside), dtype));
}
PROA_OP(linspace,
        "linspace(start, stop|end, num|steps, dtype=None, name=None, *, out=None, device=None, "
        "requires_grad=False)",
        "`num` evenly spaced values, from `start` to exactly `stop`."
        R"(

>>> paddle.linspace(0, 1, 5).tolist()
[0.0, 0.25, 0.5, 0.75, 1.0]
)");
PROA_OP(linspace, "_C_ops.linspace(start, stop, number, dtype=None, device|place=None)",
        "`linspace`.");

Value logspace(const Operand& start, const Operand& stop, const Dim& num, const Operand& base,
               MaybeDType asked) {
  const DType dtype = asked.value_or(default_dtype());
  const Value powers = prim::pow(as_scalar("base", base, DType::Float64),
                                 linspace(start, stop, num, DType::Float64));
  // A whole power that came out a little short must not truncate to one less.
  return prim::detach(cast(is_integer(dtype) ? powers * (1 + 0x1p-51) : powers, dtype));
}
PROA_OP(logspace, "logspace(start, stop|end, num|steps, base=10.0, dtype=None, name=None)",
        "`base` to the powers that `linspace` gives.");
PROA_OP(logspace, "_C_ops.logspace(start, stop, num, base, dtype=None, device|place=None)",
        "`logspace`.");

/// For each element of the matrices over the last two axes, how far it is above the diagonal.
Value diagonal_offsets(const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  return prim::positions(shape, rank - 1) - prim::positions(shape, rank - 2);
}

Value eye(const Dim& num_rows, const std::optional<Dim>& num_columns, MaybeDType dtype) {
  const Shape shape{num_rows, num_columns.value_or(num_rows)};
  check_sizes("the matrix", shape);
  return cast(diagonal_offsets(shape) == 0, dtype.value_or(default_dtype()));
}
PROA_OP(eye,
        "eye(num_rows|n, num_columns|m=None, dtype=None, name=None, *, out=None, device=None, "
        "requires_grad=False, pin_memory=False)",
        "A matrix with ones on its diagonal and zeros elsewhere.");

Value saved_eye(const Dim& num_rows, const Dim& num_columns, MaybeDType dtype) {
  return eye(num_rows, guard(num_columns == -1) ? num_rows : num_columns, dtype);
}
PROA_OP(saved_eye, "_C_ops.eye(num_rows, num_columns=-1, dtype='float32', device|place=None)",
        "`eye`, which -1 columns make square.");

template <bool kUpper>
Value triangle(const Value& x, const Dim& diagonal) {
  require(x.rank() >= 2, "x must have at least 2 axes, got shape {}", x.shape());
  const Value offsets = diagonal_offsets(x.shape());
  return select(kUpper ? offsets >= diagonal : offsets <= diagonal, x, 0);
}
PROA_OP(triangle<false>, "tril _C_ops.tril(x|input, diagonal=0, name=None, *, out=None)",
        "Zeros what is above the given diagonal of each matrix.", kMethod | kInPlace);
PROA_OP(triangle<true>, "triu _C_ops.triu(x|input, diagonal=0, name=None, *, out=None)",
        "Zeros what is below the given diagonal of each matrix."
        R"(

>>> paddle.triu(paddle.ones([2, 3], 'int64'), diagonal=1).tolist()
[[0, 1, 1], [0, 0, 1]]
)",
        kMethod | kInPlace);

Value diag(const Value& x, int64_t offset, const Operand& padding_value) {
  check_rank("x", x, 0, 2);
  if (x.rank() == 2) return diagonal(x, offset, 0, 1);
  const Value by_column = prim::pad(ravel(x), {max(offset, 0)}, {max(-Dim(offset), 0)});
  const Value on_diagonal = diagonal_offsets({by_column.dim(0), by_column.dim(0)}) == offset;
  return select(on_diagonal, by_column, as_scalar("padding_value", padding_value, x.dtype()));
}
PROA_OP(diag, "diag _C_ops.diag(x|input, offset|diagonal=0, padding_value=0, name=None)",
        "The square matrix with a vector on a diagonal, or a copy of a diagonal of a matrix.",
        kMethod);

Values meshgrid(const Values& args, const std::optional<std::string>& indexing) {
  require(!args.empty(), "at least one tensor is needed");
  Ints axes = all_axes(std::ssize(args));
  if (checked_choice("indexing", indexing.value_or("ij"), {"ij", "xy"}) == 1 && args.size() > 1) {
    std::swap(axes[0], axes[1]);
  }
  Shape shape;
  for (const int64_t axis : axes) {
    check_rank("each tensor", args[axis], 0, 1);
    check_same_dtype("the first tensor", args[0], "the others", args[axis]);
    shape.push_back(args[axis].numel());
  }
  Values grids;
  for (const int64_t axis : axes) {
    Shape line(shape.size(), 1);
    line[axis] = shape[axis];
    grids.push_back(prim::expand(prim::reshape(args[grids.size()], line), shape));
  }
  return grids;
}
PROA_OP(meshgrid, "meshgrid _C_ops.meshgrid(args|inputs..., *, indexing='ij', name=None)",
        "Each vector repeated over the grid that they span. 'xy' swaps the grid's first two axes."
        R"(

>>> rows, columns = paddle.meshgrid(paddle.arange(2), paddle.arange(3))
>>> rows.tolist()
[[0, 0, 0], [1, 1, 1]]
)");

template <DType kDType>
Value shape_of(const Value& input) {
  return prim::size_values(input.shape(), kDType);
}
PROA_OP(shape_of<DType::Int64>, "shape _C_ops.shape64(input)",
        "The sizes of `input`, as an int64 tensor.");
PROA_OP(shape_of<DType::Int32>, "_C_ops.shape(input)", "The sizes of `input`, as an int32 tensor.");

Value numel(const Value& x) { return prim::size_value(x.numel()); }
PROA_OP(numel, "numel _C_ops.numel(x|input, name=None)",
        "The number of elements, as a 0-d int64 tensor.", kMethod);

Value is_empty(const Value& x) { return prim::size_value(x.numel()) == 0; }
PROA_OP(is_empty, "is_empty _C_ops.is_empty(x, name=None)",
        "Whether `x` has no elements, as a 0-d bool tensor.", kMethod);

Value rank(const Value& input) { return prim::constant(input.rank(), DType::Int32); }
PROA_OP(rank, "rank(input)", "The number of axes, as a 0-d int32 tensor.", kMethod);

}  // namespace
}  // namespace proa::ops
