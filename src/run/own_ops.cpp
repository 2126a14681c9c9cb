#include "run/own_ops.h"

#include <algorithm>

#include "graph/prim.h"
#include "ops/signature.h"
#include "run/dispatch.h"
#include "run/history.h"

namespace proa {
namespace {

void require_same_type(const Value& a, const Value& b) {
  require(a.dtype() == b.dtype() && guard_same(a.shape(), b.shape()),
          "expected {} of shape {}, got {} of shape {}", a.dtype(), a.shape(), b.dtype(),
          b.shape());
}

void copy_op(Value& target, const Value& source) {
  require_same_type(target, source);
  target = source;
}

Value add_op(const Value& a, const Value& b) {
  require_same_type(a, b);
  return a.dtype() == DType::Bool ? a | b : a + b;
}

void accumulate_op(Value& total, const Value& addend) { total = add_op(total, addend); }

void accumulate_rows_op(Value& total, const Value& ids, const Value& rows) {
  require(total.rank() == 2 && rows.rank() == 2 && ids.rank() == 1 && ids.dtype() == DType::Int64 &&
              guard_same(rows.shape(), {ids.dim(0), total.dim(1)}),
          "rows of shape {} at ids of shape {} do not fit {}", rows.shape(), ids.shape(),
          total.shape());
  total = prim::scatter(total, {0}, {prim::unsqueeze(ids, 1)}, prim::cast(rows, total.dtype()),
                        Combine::Sum);
}

Value convert_op(const Value& x, DType dtype) { return prim::cast(x, dtype); }

Value clone_op(const Value& x) { return x; }

Value fill_op(Value& x, const ops::Operand& value) {
  require(value.value.numel() == 1, "value must be one number, got shape {}", value.value.shape());
  return x = prim::expand(prim::cast(prim::reshape(value.value, {}), x.dtype()), x.shape());
}

Value zero_op(Value& x) { return x = prim::full_like(x, 0); }

// A view and its base are related through their places in a row of `length` real numbers. A place
// is a stride for each axis, then the offset.

Value parts(const Value& x) { return is_complex(x.dtype()) ? prim::as_real(x) : x; }

Value from_parts(const Value& x, DType dtype) {
  return is_complex(dtype) ? prim::as_complex(x) : x;
}

Value flat(const Value& x) { return prim::reshape(x, {x.numel()}); }

Value positions_in_row(const Shape& shape, const Dims& place) {
  require(place.size() == shape.size() + 1, "the place {} does not fit shape {}", place, shape);
  Value positions = prim::size_value(place.back());
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    positions = positions + prim::positions(shape, axis) * place[axis];
  }
  return flat(prim::expand(positions, shape));
}

Value written(const Value& row, const Value& x, const Dims& place) {
  const Value real = parts(x);
  require(real.dtype() == row.dtype(), "{} is no view of {}", x.dtype(), row.dtype());
  return prim::scatter(row, {0}, {positions_in_row(real.shape(), place)}, flat(real),
                       Combine::Replace);
}

Value read(const Value& row, const Type& type, const Dims& place) {
  Shape shape = type.shape;
  if (is_complex(type.dtype)) shape.push_back(2);
  const Value real = prim::gather(row, {0}, {positions_in_row(shape, place)});
  return from_parts(prim::reshape(real, shape), type.dtype);
}

/// A base with no place is the whole row, in order.
Value row_of(const Value& base, const std::optional<Dims>& place, const Dim& length) {
  if (!place) return flat(parts(base));
  return written(prim::full({length}, 0, real_of(base.dtype())), base, *place);
}

Value write_view_op(const Value& base, const std::optional<Dims>& base_place, const Dim& length,
                    const Dims& place, const Value& value) {
  const Value row = written(row_of(base, base_place, length), value, place);
  if (base_place) return read(row, base.type(), *base_place);
  return from_parts(prim::reshape(row, parts(base).shape()), base.dtype());
}

Value read_view_op(const Value& base, const std::optional<Dims>& base_place, const Dim& length,
                   const Dims& place, const Dims& shape, DType dtype) {
  return read(row_of(base, base_place, length), {dtype, shape}, place);
}

PROA_OP(copy_op, "_C_ops.copy_elements(target, source)", "Copies `source` into `target`.");
PROA_OP(add_op, "_C_ops.add_gradients(a, b)", "Adds two tensors of one type.");
PROA_OP(accumulate_op, "_C_ops.accumulate(total, addend)", "Adds `addend` to `total` in place.");
PROA_OP(accumulate_rows_op, "_C_ops.accumulate_rows(total, ids, rows)",
        "Adds each of `rows` to the row of `total` that its id names, in place.");
PROA_OP(convert_op, "_C_ops.convert(x, dtype)", "Converts `x` to `dtype`.");
PROA_OP(clone_op, "clone(x|input, name=None)", "Copies `x`. Gradients flow through the copy.",
        ops::kMethod | ops::kKeepsLod);
PROA_OP(fill_op, "Tensor.fill_(x, value)", "Sets every element of `x` to `value`.");
PROA_OP(zero_op, "Tensor.zero_(x)", "Sets every element of `x` to zero.");
PROA_OP(write_view_op, "_C_ops.write_view(base, base_place, length, place, value)",
        "Replaces the elements of `base` that a view aliases.");
PROA_OP(read_view_op, "_C_ops.read_view(base, base_place, length, place, shape, dtype)",
        "Reads the elements of `base` that a view aliases.");

Ints place_of(const TensorState& x, int64_t start) {
  const int64_t part_count = is_complex(x.dtype()) ? 2 : 1;
  Ints place;
  for (const int64_t stride : x.geometry.strides()) place.push_back(stride * part_count);
  if (part_count == 2) place.push_back(1);
  place.push_back((x.offset - start) / size_of(real_of(x.dtype())));
  return place;
}

/// Adds the four arguments that the two ops on views start with.
OpCall& add_places(OpCall& call, const Tensor& base, const TensorState& view) {
  const auto [begin, end] = base->geometry.extent();
  const auto [view_begin, view_end] = view.geometry.extent();
  const int64_t start = std::min(base->offset + begin, view.offset + view_begin);
  const int64_t bytes = std::max(base->offset + end, view.offset + view_end) - start;
  call.tensor(base);
  if (base->geometry.is_row_major() && bytes == base->geometry.bytes()) {
    call.none();
  } else {
    call.sizes(place_of(*base, start));
  }
  return call.size(bytes / size_of(real_of(base->dtype()))).sizes(place_of(view, start));
}

}  // namespace

void copy_elements(const Tensor& target, const Tensor& source) {
  static const ops::Op& op = ops::find_op("_C_ops.copy_elements");
  if (target->geometry.numel == 0) return;
  const GradMode no_grad(false);
  OpCall call(op);
  dispatch(call.tensor(alias(target)).tensor(alias(source)));
}

void accumulate(const Tensor& total, const Tensor& addend) {
  static const ops::Op& op = ops::find_op("_C_ops.accumulate");
  const GradMode no_grad(false);
  OpCall call(op);
  call.atomic = true;
  dispatch(call.tensor(total).tensor(addend));
}

void accumulate_rows(const Tensor& total, const Rows& rows) {
  static const ops::Op& op = ops::find_op("_C_ops.accumulate_rows");
  const GradMode no_grad(false);
  OpCall call(op);
  call.atomic = true;
  dispatch(call.tensor(total).tensor(rows.ids).tensor(rows.values));
}

Tensor added(const Tensor& a, const Tensor& b) {
  static const ops::Op& op = ops::find_op("_C_ops.add_gradients");
  OpCall call(op);
  return dispatch_one(call.tensor(a).tensor(b));
}

Tensor converted(const Tensor& x, DType dtype) {
  static const ops::Op& op = ops::find_op("_C_ops.convert");
  if (x->dtype() == dtype) return x;
  OpCall call(op);
  return dispatch_one(call.tensor(x).dtype(dtype));
}

Tensor own_copy(const Tensor& x) {
  static const ops::Op& op = ops::find_op("clone");
  if (!grad_enabled() || !needs_gradient(x)) return whole_copy(x);
  OpCall call(op);
  return dispatch_one(call.tensor(x));
}

Tensor contiguous(const Tensor& x) {
  if (x->geometry.is_row_major()) return x;
  Tensor copy = own_copy(x);
  make_plain(copy->storage);
  return copy;
}

Tensor with_view_replaced(const Tensor& base, const Tensor& view, const Tensor& value) {
  static const ops::Op& op = ops::find_op("_C_ops.write_view");
  if (view->geometry.numel == 0) return own_copy(base);
  OpCall call(op);
  return dispatch_one(add_places(call, base, *view).tensor(value));
}

Tensor view_read_again(const Tensor& base, const Tensor& view) {
  static const ops::Op& op = ops::find_op("_C_ops.read_view");
  OpCall call(op);
  return dispatch_one(
      add_places(call, base, *view).sizes(view->geometry.shape()).dtype(view->dtype()));
}

Tensor strided_view(const Tensor& x, IntSpan shape, IntSpan strides, int64_t offset) {
  const Ints listed(strides.begin(), strides.end());
  require(shape.size() == strides.size(), "as_strided: {} sizes need as many strides, got {}",
          shape.size(), listed);
  const Geometry geometry = Geometry::strided(x->dtype(), shape, strides);
  const auto [begin, end] = geometry.extent();
  const int64_t bytes = x->storage->bytes();
  require(offset % size_of(x->dtype()) == 0,
          "as_strided: offset counts bytes, so it must be a multiple of {}, got {}",
          size_of(x->dtype()), offset);
  require(offset >= -begin && offset <= bytes - end,
          "as_strided: shape {} with strides {} and offset {} leaves a storage of {} bytes",
          geometry.shape_list(), listed, offset, bytes);
  Tensor view = make_ref<TensorState>(geometry, x->storage, offset);
  tie_to_base(view, x);
  if (view->base && needs_gradient(x)) replay_view(view);
  return view;
}

Tensor reinterpreted(const Tensor& x, DType dtype) {
  const int64_t from = size_of(x->dtype());
  const int64_t to = size_of(dtype);
  Ints shape = x->geometry.shape_list();
  Ints strides(x->geometry.strides().begin(), x->geometry.strides().end());
  if (from != to) {
    const auto check = [&](bool ok) {
      require(ok, "view: {} of shape {} and strides {} cannot be seen as {}", x->dtype(),
              x->geometry.shape_list(),
              Ints(x->geometry.strides().begin(), x->geometry.strides().end()), dtype);
    };
    const auto rescale = [&](int64_t& count) {
      check(count * from % to == 0);
      count = count * from / to;
    };
    check(!shape.empty() && strides.back() == 1 && x->offset % to == 0);
    rescale(shape.back());
    std::for_each(strides.begin(), strides.end() - 1, rescale);
  }
  return make_ref<TensorState>(Geometry::strided(dtype, shape, strides), x->storage, x->offset);
}

}  // namespace proa
