// Rotary position embedding: x * cos + turn(x) * sin, where turn maps each pair (a, b) to (-b, a).
#include <numbers>

#include "ops/check.h"
#include "ops/op.h"

namespace proa::ops {
namespace {

using OptionalValue = std::optional<Value>;

/// How the last of four axes splits into pairs: neighbours, or one feature from each half.
struct Pairing {
  Dim count;
  bool neighbours;

  /// After `split`: the axis of size 2, and the axis of the pairs.
  int64_t axis() const { return neighbours ? 4 : 3; }
  int64_t count_axis() const { return neighbours ? 3 : 4; }
  Shape split(Shape shape) const {
    shape[3] = count;
    shape.insert(shape.begin() + axis(), 2);
    return shape;
  }
  Value split(const Value& x) const { return prim::reshape(x, split(x.shape())); }
};

/// Each is [batch or 1, steps, 1, features], split into pairs.
struct Tables {
  Value sin, cos;
};

/// Whole turns are dropped in float64: a float32 angle is off by a thousandth after 16384 steps.
Tables tables_from_base(double base, const Value& positions, const Pairing& pairing, DType dtype) {
  require(base > 0, "rotary_emb_base must be positive, got {}", base);
  constexpr double kTurn = 2 * std::numbers::pi;
  const Shape shape = pairing.split({positions.dim(0), positions.dim(1), 1, 0});
  const Value pair = prim::cast(prim::positions(shape, pairing.count_axis()), DType::Float64);
  const Value steps = prim::reshape(positions, {shape[0], shape[1], 1, 1, 1});
  const Value turns =
      prim::cast(steps, DType::Float64) * (prim::pow(base, -pair / pairing.count) / kTurn);
  const Value angles = prim::cast((turns - prim::round(turns)) * kTurn, dtype);
  return {prim::materialize(prim::sin(angles)), prim::materialize(prim::cos(angles))};
}

/// The rows of a given table for `steps` steps, or those that `ids` names.
Value table_rows(const Value& table, const Dim& batch, const Dim& steps, const OptionalValue& ids,
                 const Pairing& pairing) {
  check_float("sin and cos", table);
  const Value full =
      table.rank() == 2 ? prim::reshape(table, {1, table.dim(0), 1, table.dim(1)}) : table;
  require(full.rank() == 4 && (guard(full.dim(0) == 1) || guard(full.dim(0) == batch)) &&
              guard(full.dim(2) == 1) && guard(full.dim(3) == pairing.count * 2),
          "sin and cos must be [steps, {}] or [1, steps, 1, {}], got shape {}", pairing.count * 2,
          pairing.count * 2, table.shape());
  const Dim rows = full.dim(1);
  if (!ids) {
    require(rows >= steps, "sin and cos must cover {} steps, got shape {}", steps, table.shape());
    return pairing.split(prim::slice(full, 1, {0, steps}));
  }
  const Value index = checked_index("position_ids", *ids, rows, Negatives::Refused);
  return pairing.split(prim::gather(prim::expand(full, {batch, rows, 1, full.dim(3)}), {1},
                                    {prim::reshape(index, {batch, steps, 1, 1})}));
}

/// `pairs` and turn(pairs), both from one reading of each member.
std::pair<Value, Value> plain_and_turned(const Value& pairs, int64_t axis) {
  const auto member = [&](int64_t which) {
    return prim::expand(prim::slice(pairs, axis, {which, 1}), pairs.shape());
  };
  const Value a = member(0), b = member(1);
  const Value is_second = prim::cast(prim::positions(pairs.shape(), axis), DType::Bool);
  return {prim::select(is_second, b, a), prim::select(is_second, a, -b)};
}

Value rotated(const Value& x, const Tables& tables, const Pairing& pairing) {
  const int64_t axis = pairing.axis();
  const Value pairs = pairing.split(prim::widen(x));
  const Value sin = prim::cast(tables.sin, pairs.dtype());
  const Value cos = prim::cast(tables.cos, pairs.dtype());
  const auto [plain, turned] = plain_and_turned(pairs, axis);
  // The gradient is the same pass, turning back.
  const auto rule = [=](const Value&, const Value& grad) -> Values {
    const auto [plain_grad, turned_grad] = plain_and_turned(grad, axis);
    return {plain_grad * cos - turned_grad * prim::flip(sin, {axis}),
            prim::sum_to(grad * turned, sin.shape()), prim::sum_to(grad * pairs, cos.shape())};
  };
  // With no fma, it has the very bits of the separate ops that it replaces.
  const Value out = prim::with_gradient(plain * cos + turned * sin, {pairs, sin, cos}, rule);
  return prim::reshape(prim::cast(out, x.dtype()), x.shape());
}

Results fused_rotary_position_embedding(const Value& q, const OptionalValue& k,
                                        const OptionalValue& v, const OptionalValue& sin,
                                        const OptionalValue& cos, const OptionalValue& position_ids,
                                        bool use_neox_rotary_style, bool time_major, double base) {
  check_rank("q", q, 4);
  const Ints order = time_major ? Ints{1, 0, 2, 3} : all_axes(4);
  const Dim batch = q.dim(order[0]), steps = q.dim(order[1]);
  require(q.dim(3) % 2 == 0, "q must have an even last size, got shape {}", q.shape());
  const Pairing pairing{q.dim(3) / 2, use_neox_rotary_style};
  if (position_ids) {
    check_integer("position_ids", *position_ids);
    require(guard_same(position_ids->shape(), {batch, steps}),
            "position_ids must have shape [{}, {}], got {}", batch, steps, position_ids->shape());
  }
  require(sin.has_value() == cos.has_value(), "sin and cos must be given together");
  Tables tables;
  if (sin) {
    require(guard_same(sin->shape(), cos->shape()),
            "sin and cos must have the same shape, got {} and {}", sin->shape(), cos->shape());
    tables = {table_rows(*sin, batch, steps, position_ids, pairing),
              table_rows(*cos, batch, steps, position_ids, pairing)};
  } else {
    const Value counted = prim::unsqueeze(prim::iota(steps), 0);
    const DType dtype = q.dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
    tables = tables_from_base(base, position_ids.value_or(counted), pairing, dtype);
  }

  const auto turn = [&](std::string_view name, const OptionalValue& x) -> Value {
    if (!x) return {};
    check_float(name, *x);
    check_same_dtype("q", q, name, *x);
    require(x->rank() == 4 && guard_same(x->shape(), {q.dim(0), q.dim(1), x->dim(2), q.dim(3)}),
            "{} may differ from q {} only in its number of heads, got shape {}", name, q.shape(),
            x->shape());
    return prim::permute(rotated(prim::permute(*x, order), tables, pairing), order);
  };
  return Results::tuple({turn("q", q), turn("k", k), turn("v", v)});
}
PROA_OP(fused_rotary_position_embedding,
        "incubate.nn.functional.fused_rotary_position_embedding(q, k=None, v=None, sin=None, "
        "cos=None, position_ids=None, use_neox_rotary_style=True, time_major=False, "
        "rotary_emb_base=10000.0)",
        "Turns the pairs of features of `q`, `k` and `v`, each [batch, steps, heads, features], or "
        "steps first if `time_major`. Pair i of n turns by position * rotary_emb_base ** (-i / n), "
        "or as the tables `sin` and `cos` say. `position_ids` is [batch, steps]. "
        "`use_neox_rotary_style` pairs neighbours; False pairs the two halves. Returns three "
        "results, with None for each absent input.");

}  // namespace
}  // namespace proa::ops
