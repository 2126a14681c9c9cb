// Gather, scatter and the externs that give positions: their rules and their builders.
#include <algorithm>

#include "graph/primitives.h"
#include "graph/queries.h"

namespace proa {
namespace {

using prim::select;

Values inputs_from(const Value& out, int64_t first) {
  return {out.inputs().begin() + first, out.inputs().end()};
}

/// The shape of what is gathered from `x`, or scattered into it.
Shape indexed_shape(const Value& x, const Ints& axes, const Values& others) {
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape.at(axis) = 1;
  for (const Value& other : others) shape = broadcast_shapes(shape, other.shape());
  PROA_INVARIANT(std::ssize(shape) == x.rank(), "indices of shape {} into {}", shape, x.shape());
  return shape;
}

Values with_indices(Values inputs, const Values& indices, const Shape& shape) {
  for (const Value& index : indices) {
    PROA_INVARIANT(index.dtype() == DType::Int64, "an index of {}", index.dtype());
    inputs.push_back(prim::expand(index, shape));
  }
  return inputs;
}

/// Of several updates to one place, only the last reaches the result. It is found once for all the
/// places that share their indices, as a row's do.
Value is_last_update(const Value& scatter, const Ints& axes) {
  const Value& updates = scatter.input(1);
  Values indices = inputs_from(scatter, 2);
  for (Value& index : indices) index = Value(unexpanded(index));
  Shape places = scatter.shape();
  Value turn = prim::constant(0, DType::Int64);
  Dim turns = 1;
  for (const int64_t axis : all_axes(updates.rank())) {
    if (lists(axes, axis)) {
      turn = turn * updates.dim(axis) + prim::positions(updates.shape(), axis);
      turns *= updates.dim(axis);
    } else if (std::ranges::all_of(indices, [&](const Value& x) { return x.dim(axis).is(1); })) {
      places[axis] = 1;
    }
  }
  if (!SizeScope::current().depends_on_data(turns) && guard(turns <= INT32_MAX)) {
    turn = prim::cast(turn, DType::Int32);
  }
  const Value last =
      prim::scatter(prim::full(places, 0, turn.dtype()), axes, indices, turn, Combine::Max);
  return prim::gather(last, axes, indices) == turn;
}

Values for_both_parts(Values indices) {
  for (Value& index : indices) index = prim::unsqueeze(index, index.rank());
  return indices;
}

}  // namespace

std::string Gather::describe() const { return format("gather {}", axes); }

Type Gather::infer(const Values& inputs) const {
  PROA_INVARIANT(!axes.empty() && inputs.size() == axes.size() + 1, "indices for axes {}", axes);
  return {inputs[0].dtype(), inputs[1].shape()};
}

Values Gather::gradient(const Value& out, const Value& grad) const {
  const Value zeros = prim::full_like(out.input(0), 0);
  return {prim::scatter(zeros, axes, inputs_from(out, 1), grad, Combine::Sum)};
}

std::string Scatter::describe() const { return format("scatter {} {}", combine, axes); }

Type Scatter::infer(const Values& inputs) const {
  PROA_INVARIANT(inputs.size() == axes.size() + 2, "indices for axes {}", axes);
  PROA_INVARIANT(inputs[0].dtype() == inputs[1].dtype(), "{} into {}", inputs[1].dtype(),
                 inputs[0].dtype());
  return inputs[0].type();
}

Values Scatter::gradient(const Value& out, const Value& grad) const {
  const Value& base = out.input(0);
  const Value& updates = out.input(1);
  const Values indices = inputs_from(out, 2);
  const auto pick = [&](const Value& x) { return prim::gather(x, axes, indices); };
  const auto put = [&](const Value& into, const Value& what, Combine how) {
    return prim::scatter(into, axes, indices, what, how);
  };
  const auto count = [&](const Value& in_base, const Value& in_updates) {
    return put(prim::cast(in_base, base.dtype()), prim::cast(in_updates, base.dtype()),
               Combine::Sum);
  };
  if (combine == Combine::Sum) return {grad, pick(grad)};
  if (combine == Combine::Replace) {
    return {put(grad, prim::full_like(updates, 0), combine),
            select(is_last_update(out, axes), pick(grad), 0)};
  }
  if (combine == Combine::Product) {
    const Value zero = updates == 0;
    const Value safe = select(zero, 1, updates);
    const Value zeros = pick(count(prim::full_like(base, 0), zero));
    const Value others = pick(grad * put(base, safe, combine)) / safe;
    return {put(grad, updates, combine),
            select(zeros == prim::cast(zero, base.dtype()), others, 0)};
  }
  const Value base_wins = base == out;
  const Value update_wins = updates == pick(out);
  const Value share = grad / prim::maximum(count(base_wins, update_wins), 1);
  return {select(base_wins, share, 0), select(update_wins, pick(share), 0)};
}

std::string ArgSort::describe() const { return descending ? "arg_sort descending" : "arg_sort"; }

Type ArgSort::infer(const Values& inputs) const {
  PROA_INVARIANT(inputs[0].rank() > 0, "a sort needs an axis");
  Shape shape = inputs[0].shape();
  shape.back() = count;
  return {DType::Int64, shape};
}

std::string TruePositions::describe() const { return "true_positions"; }

Type TruePositions::infer(const Values& inputs) const {
  PROA_INVARIANT(inputs[0].rank() == 1 && inputs[0].dtype() == DType::Bool, "a mask of {} {}",
                 inputs[0].dtype(), inputs[0].shape());
  return {DType::Int64, {size}};
}

namespace prim {

Value gather(const Value& x, const Ints& axes, const Values& indices) {
  if (is_complex(x.dtype())) return as_complex(gather(as_real(x), axes, for_both_parts(indices)));
  return make<Gather>(with_indices({x}, indices, indexed_shape(x, axes, indices)), axes);
}

Value scatter(const Value& base, const Ints& axes, const Values& indices, const Value& updates,
              Combine combine) {
  const DType dtype = base.dtype();
  if (is_complex(dtype)) {
    if (combine != Combine::Sum && combine != Combine::Replace) {
      fail(ErrorKind::NotImplemented, "{} values can be assigned or added, not combined by {}",
           dtype, combine);
    }
    return as_complex(
        scatter(as_real(base), axes, for_both_parts(indices), as_real(updates), combine));
  }
  if (is_half(dtype) && (combine == Combine::Sum || combine == Combine::Product)) {
    return cast(scatter(widen(base), axes, indices, widen(updates), combine), dtype);
  }
  Values shaped = indices;
  shaped.push_back(updates);
  const Shape shape = indexed_shape(base, axes, shaped);
  return make<Scatter>(with_indices({base, expand(updates, shape)}, indices, shape), combine, axes);
}

Value arg_sort(const Value& x, const Dim& count, bool descending) {
  if (is_complex(x.dtype())) fail(ErrorKind::Runtime, "{} has no order", x.dtype());
  return make<ArgSort>({widen(x)}, count, descending);
}

Value true_positions(const Value& mask) {
  const Value held = materialize(mask);
  return make<TruePositions>({held}, read_size(reshape(sum(cast(held, DType::Int64), {0}), {})));
}

}  // namespace prim
}  // namespace proa
