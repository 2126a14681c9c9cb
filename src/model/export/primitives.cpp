// One rule for each primitive: a saved op, or else other primitives.
//
// A trace takes a free size to be at least 1, but it may be 0 when the model runs. Primitives are
// defined there and Paddle's ops are not, so the rules keep those from meeting it.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/evaluate.h"
#include "graph/extern.h"
#include "graph/loop.h"
#include "graph/primitives.h"
#include "graph/queries.h"
#include "graph/suppress.h"
#include "model/export/routes.h"
#include "ops/matrices/factors.h"
#include "ops/random.h"
#include "ops/signature.h"
#include "ops/views.h"

namespace proa::model {
namespace {

using enum DType;
using ops::ravel;

constexpr int64_t kLow32 = 0xffffffff;

/// Paddle computes nothing in the wide unsigned dtypes, which random numbers are made in.
DType stored(DType dtype) { return dtype == UInt32 || dtype == UInt64 ? Int64 : dtype; }

VariableType declared(const Type& type) {
  VariableType fixed{stored(type.dtype)};
  for (const Dim& size : type.shape) fixed.shape.push_back(size.constant().value_or(-1));
  return fixed;
}

[[noreturn]] void refuse(const Value& value) {
  fail(ErrorKind::NotImplemented, "Paddle's files have no op for its primitive '{}' on {}",
       value.primitive().describe(),
       value.inputs().empty() ? value.dtype() : value.input(0).dtype());
}

Value along(const Value& row, int64_t axis, int64_t rank) {
  return prim::reshape(row, ops::spliced(Shape(rank, 1), axis, axis + 1, row.shape()));
}

Value positions_of(const Range& range) {
  return prim::iota(range.count) * range.step + range.start;
}

Value picked(const Value& x, int64_t axis, const Value& positions) {
  return prim::gather(x, {axis}, {along(positions, axis, x.rank())});
}

Value clamped(const Value& index, const Dim& size) {
  return prim::minimum(prim::maximum(index, 0), size - 1);
}

/// Where each element that the indices name stands among all of those of `x`.
Value flat_positions(const Value& x, const Ints& axes, std::span<const Value> indices) {
  Value flat;
  for (const int64_t axis : all_axes(x.rank())) {
    const size_t which = std::ranges::find(axes, axis) - axes.begin();
    const Value index = which < axes.size() ? clamped(indices[which], x.dim(axis))
                                            : prim::positions(x.shape(), axis);
    flat = axis == 0 ? index : flat * x.dim(axis) + index;
  }
  return ravel(prim::expand(flat, indices[0].shape()));
}

Value numbered(const Shape& shape) { return prim::reshape(prim::iota(product(shape)), shape); }

Value scattered(const Value& base, const Value& places, const Value& updates, Combine combine) {
  return prim::reshape(prim::scatter(ravel(base), {0}, {ravel(places)}, ravel(updates), combine),
                       base.shape());
}

/// With one more element at the end of `axis`. Paddle's `pad` would leave an empty tensor empty.
Value extended(const Value& x, int64_t axis, Scalar fill) {
  const Shape end = ops::spliced(x.shape(), axis, axis + 1, {1});
  return prim::concat({x, prim::full(end, fill, x.dtype())}, axis);
}

bool steps_forward(const attributes::Region& region) {
  return std::ranges::all_of(region.ranges,
                             [](const Range& range) { return provable(range.step > 0); });
}

/// A float's bits, by arithmetic that is exact in float64. A NaN loses its sign and payload.
struct FloatBits {
  explicit FloatBits(DType dtype)
      : fraction(dtype == Float64   ? 52
                 : dtype == Float32 ? 23
                 : dtype == Float16 ? 10
                                    : 7),
        bias((int64_t{1} << (8 * size_of(dtype) - fraction - 2)) - 1) {}

  int64_t fraction, bias;
  int64_t unit = int64_t{1} << fraction, infinity = (2 * bias + 1) * unit;

  Value of(const Value& given, DType dtype) const {
    const Value x = prim::cast(given, Float64), size = prim::abs(x);
    const Value is_finite = size <= Scalar::highest(Float64);
    const Value plain = prim::select(is_finite, size, 0);
    const Value normal = prim::maximum(plain, std::ldexp(1.0, static_cast<int>(1 - bias)));
    const Value guess = prim::minimum(prim::round(prim::log(normal) * std::numbers::log2e),
                                      static_cast<double>(bias));
    const Value exponent = prim::select(normal < prim::pow(2.0, guess), guess - 1, guess);
    const Value digits = plain / prim::pow(2.0, exponent) * static_cast<double>(unit);
    const Value bits = prim::select(
        is_finite, (prim::cast(exponent, Int64) + (bias - 1)) * unit + prim::cast(digits, Int64),
        prim::cast(prim::is_nan(x), Int64) * (unit / 2) + infinity);
    const Value is_negative = (x < 0) | (1 / x < 0);
    return prim::cast(prim::select(is_negative, bits + Scalar::lowest(dtype), bits), dtype);
  }

  Value read(const Value& given, DType dtype) const {
    const Value bits = prim::cast(given, Int64), rest = bits & (unit - 1);
    const Value field = (bits & infinity) / unit;
    const Value digits = prim::cast(prim::select(field == 0, rest, rest + unit), Float64);
    const Value power = prim::pow(2.0, prim::cast(prim::maximum(field, 1) - bias, Float64));
    const Value size = prim::select((field == 2 * bias + 1) & (rest != 0), std::nan(""),
                                    digits / static_cast<double>(unit) * power);
    return prim::cast(prim::select(bits < 0, -size, size), dtype);
  }
};

Value swapped_rows(const Value& rows, const Value& swaps) {
  const GraphScope unused;  // A loop keeps values for its gradient.
  const auto turn = [&](const Values& order, const Values& items) {
    const Value here = prim::expand(items[0], {rows.dim(0), 1});
    const Value there = prim::unsqueeze(items[1], 1) - 1, all = prim::positions(rows.shape(), 1);
    const Value source = prim::select(all == here, there, prim::select(all == there, here, all));
    return Values{prim::gather(order[0], {1}, {source})};
  };
  return prim::loop({rows}, {prim::iota(swaps.dim(1)), ops::transposed(swaps)}, false, turn)
      .last[0];
}

/// Whether it is what a loop carries after its last turn.
bool is_last_of_loop(const Value& value) {
  const auto* slice = value.as<Slice>();
  const auto* result = slice ? value.input(0).as<RecurrenceResult>() : nullptr;
  if (!result) return false;
  const Recurrence& loop = *value.input(0).input(0).as<Recurrence>();
  return result->index < loop.carried && slice->ranges[0].start.same(loop.turns * loop.after()) &&
         same(value.shape(), ops::spliced(value.input(0).shape(), 0, 1, {1}));
}

/// What a primitive comes to, unless it is written as an op of its own.
std::optional<Value> decomposed(const Value& value) {
  if (value.inputs().empty()) return std::nullopt;
  if (value.numel().is(0) && !is_complex(value.dtype())) return prim::constant(0, value.dtype());
  Value x = value.input(0);
  const std::span<const Value> inputs = value.inputs();
  if (is_one_of<Arrange, Detach, CustomGradient>(value)) return x;
  if (const auto* reduce = value.as<Reduce>(); reduce && x.numel().is(0)) {
    return prim::constant(identity(reduce->combine, value.dtype()), value.dtype());
  }
  if (const auto* function = value.as<Extern>(); function && function->name == ops::kSwapRows) {
    return swapped_rows(x, inputs[1]);
  }
  if (const auto* function = value.as<Extern>(); function && function->name == ops::kShuffle) {
    return prim::arg_sort(x, x.dim(1), false);
  }
  if (value.as<Interleave>()) {
    return make<Concat>({prim::unsqueeze(x, x.rank()), prim::unsqueeze(inputs[1], x.rank())},
                        x.rank());
  }
  if (const auto* diagonal = value.as<Diagonal>()) {
    return prim::gather(x, {diagonal->axes[1]}, {prim::positions(x.shape(), diagonal->axes[0])});
  }
  if (const auto* slice = value.as<Slice>(); slice && !steps_forward(*slice)) {
    for (int64_t axis = 0; const Range& range : slice->ranges) {
      x = provable(range.step > 0) ? prim::slice(x, axis, range)
                                   : picked(x, axis, positions_of(range));
      ++axis;
    }
    return x;
  }
  if (const auto* update = value.as<Update>(); update && !steps_forward(*update)) {
    return scattered(x, prim::slice(numbered(x.shape()), update->ranges), inputs[1],
                     Combine::Replace);
  }
  if (const auto* unfold = value.as<Unfold>()) {
    for (const auto& [axis, size, count, stride, dilation] : unfold->windows) {
      const Value taps =
          prim::unsqueeze(positions_of({0, count, stride}), 1) + positions_of({0, size, dilation});
      x = prim::reshape(picked(x, axis, ravel(taps)),
                        ops::spliced(x.shape(), axis, axis + 1, {count, size}));
      x = prim::move_axis(x, axis + 1, x.rank() - 1);
    }
    return x;
  }
  if (const auto* fold = value.as<Fold>()) {
    return scattered(prim::full_like(value, 0),
                     prim::unfold(numbered(value.shape()), fold->windows), x, Combine::Sum);
  }
  if (const auto* pad = value.as<Pad>()) {
    const auto is_plain = [](const Dim& size) { return size.constant() && size.offset() >= 0; };
    if (std::ranges::all_of(pad->before, is_plain) && std::ranges::all_of(pad->after, is_plain)) {
      return std::nullopt;
    }
    for (const int64_t axis : all_axes(x.rank())) {
      if (pad->before[axis].is(0) && pad->after[axis].is(0)) continue;
      // A place past the end is clamped to the fill.
      const Value place = positions_of({-pad->before[axis], value.dim(axis)});
      x = picked(extended(x, axis, pad->fill), axis, prim::select(place < 0, x.dim(axis), place));
    }
    return x;
  }
  if (const auto* gather = value.as<Gather>()) {
    const Value& index = unexpanded(inputs[1]);
    if (inputs.size() == 2 && index.numel().same(value.dim(gather->axes[0])) &&
        index.numel().same(index.dim(gather->axes[0]))) {
      return std::nullopt;
    }
    return prim::reshape(picked(ravel(x), 0, flat_positions(x, gather->axes, inputs.subspan(1))),
                         value.shape());
  }
  if (const auto* scatter = value.as<Scatter>(); scatter && x.rank() > 1) {
    return scattered(x, flat_positions(x, scatter->axes, inputs.subspan(2)), inputs[1],
                     scatter->combine);
  }
  return std::nullopt;
}

/// A minus if there is none.
std::string_view saved_name(ElementOp op, DType dtype) {
  static const std::vector<std::string_view> names = ops::words_of(
      "cast - - abs bitwise_not floor ceil round trunc sqrt exp expm1 log log1p sin cos tanh erf "
      "add subtract multiply divide remainder maximum minimum elementwise_pow atan2 bitwise_and "
      "bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift equal less_than less_equal - "
      "where",
      ' ');
  PROA_INVARIANT(names.size() == static_cast<size_t>(ElementOp::Select) + 1, "a name is missing");
  if (op == ElementOp::Div && !is_float(dtype)) return "floor_divide";
  // As int64, those with the highest bit would be negative.
  const bool orders = op == ElementOp::Less || op == ElementOp::LessEqual ||
                      (op >= ElementOp::Div && op <= ElementOp::Min);
  return dtype == UInt64 && orders ? "-" : names[static_cast<size_t>(op)];
}

}  // namespace

PrimitiveWriter::PrimitiveWriter(PirWriter& pir, const Graph& graph,
                                 std::function<Variable(size_t)> input,
                                 std::function<Variable(int)> symbol)
    : pir_(pir), graph_(graph), input_(std::move(input)), symbol_(std::move(symbol)) {}

Variable PrimitiveWriter::atom(const Dim::Atom& atom) {
  if (atom.kind != Dim::Atom::Kind::Symbol) {
    constexpr std::array kNames{"", "floor_divide", "minimum", "maximum"};
    const std::string_view name = kNames[static_cast<size_t>(atom.kind)];
    const Variable b = name == "floor_divide" ? divisor(size(atom.b), atom.b) : size(atom.b);
    return pir_.call(name, {size(atom.a), b}, {Int64});
  }
  for (const Value& effect : graph_.effects) {
    const auto* read = effect.as<ReadSize>();
    if (read && read->size.as_symbol() == atom.id) return exact(effect.input(0));
  }
  return symbol_(atom.id);
}

Variable PrimitiveWriter::divisor(Variable x, const Dim& size) {
  if (size.constant() > 0 || !provable(size >= 0)) return x;
  return pir_.call("maximum", {x, 1}, pir_.type(x));
}

Variable PrimitiveWriter::size(const Dim& size) {
  const std::string key = spelling(size);
  if (const auto found = sizes_.find(key); found != sizes_.end()) return found->second;
  if (size.constant()) return sizes_[key] = pir_.number(size.offset(), Int64);
  const Dim::Term& term = size.terms()[0];
  const auto combined = [&](std::string_view op, const Dim& a, const Dim& b) {
    return sizes_[key] = pir_.call(op, {this->size(a), this->size(b)}, {Int64});
  };
  if (!size.same(Dim::of(term))) return combined("add", Dim::of(term), size - Dim::of(term));
  const Dim rest = Dim::of({term.coefficient, {term.factors.begin() + 1, term.factors.end()}});
  if (!rest.is(1)) return combined("multiply", Dim::of({1, {term.factors[0]}}), rest);
  return sizes_[key] = atom(*term.factors[0]);
}

Item PrimitiveWriter::sizes(const Dims& sizes) {
  Argument::List items;
  for (const Dim& item : sizes)
    items.push_back(item.constant() ? Item(item.offset()) : Item(size(item)));
  return items;
}

Variable PrimitiveWriter::reshaped(Variable x, const Type& type) {
  const Ints shape = declared(type).shape;
  const bool is_implied = std::ranges::count(shape, -1) <= 1 && !lists(shape, 0);
  return pir_.call("reshape", {x, is_implied ? Item(shape) : sizes(type.shape)}, declared(type));
}

Variable PrimitiveWriter::exact(const Value& value) {
  const Loose found = loose(value);
  if (same(found.shape, value.shape())) return found.variable;
  if (!expanded_.contains(value.node())) {
    expanded_[value.node()] =
        pir_.call("expand", {found.variable, sizes(value.shape())}, declared(value.type()));
  }
  return expanded_[value.node()];
}

PrimitiveWriter::Loose PrimitiveWriter::loose(const Value& value) {
  if (const auto found = loose_.find(value.node()); found != loose_.end()) return found->second;
  const bool only_adds_axes =
      value.as<Reshape>() &&
      same(ops::with_rank(value.input(0), value.rank()).shape(), value.shape());
  Loose result;
  if (value.as<Expand>() || only_adds_axes) {
    result = loose(value.input(0));
  } else if (value.as<Elementwise>()) {
    result = elementwise(value);
  } else if (const std::optional<Value> simpler = decomposed(value)) {
    result = loose(*simpler);
  } else {
    result = {value, whole(value), value.shape()};
  }
  result.of = value;
  return loose_[value.node()] = result;
}

PrimitiveWriter::Loose PrimitiveWriter::elementwise(const Value& value) {
  const ElementOp op = value.as<Elementwise>()->op;
  const Values& x = value.inputs();
  if (op == ElementOp::Cast && constant_in(x[0])) {
    return loose(prim::constant(constant_in(x[0])->to(value.dtype()), value.dtype()));
  }
  if (op == ElementOp::Neg) return loose(x[0] * -1);
  if (op == ElementOp::Bitcast && is_float(x[0].dtype()) != is_float(value.dtype())) {
    return loose(is_float(value.dtype()) ? FloatBits(value.dtype()).read(x[0], value.dtype())
                                         : FloatBits(x[0].dtype()).of(x[0], value.dtype()));
  }
  if (op == ElementOp::Fma) return loose(x[0] * x[1] + x[2]);
  const std::string_view name = saved_name(op, x.back().dtype());
  if (name == "-") refuse(value);
  Items arguments;
  Shape shape;
  for (const Value& input : x) {
    // These two do not broadcast.
    const bool is_exact = op == ElementOp::Select || op == ElementOp::Atan2;
    const Loose operand = is_exact ? Loose{input, exact(input), input.shape()} : loose(input);
    arguments.push_back(operand.variable);
    if (shape.size() < operand.shape.size())
      shape.insert(shape.begin(), operand.shape.size() - shape.size(), 1);
    auto joint = shape.end() - std::ssize(operand.shape);
    for (const Dim& size : operand.shape) {
      *joint = joint->is(1) ? size : size.is(1) ? *joint : max(*joint, size);
      ++joint;
    }
  }
  const VariableType type = declared({value.dtype(), shape});
  if ((op == ElementOp::Div || op == ElementOp::Mod) && is_integer(value.dtype())) {
    Value source = x[1];
    while (is_one_of<Expand, Reshape>(source)) source = Value(source.input(0));
    if (const auto* given = source.as<GenerateShape>(); given && given->sizes.size() == 1)
      arguments[1] = divisor(loose(x[1]).variable, given->sizes[0]);
  }
  if (op == ElementOp::ShiftRight) arguments.push_back(value.dtype() != UInt64);
  Variable result = op == ElementOp::Cast ? pir_.cast(loose(x[0]).variable, type.dtype)
                                          : pir_.call(name, arguments, type);
  if (value.dtype() == UInt32) result = pir_.call("bitwise_and", {result, kLow32}, type);
  return {value, result, shape};
}

Variable PrimitiveWriter::sliced(const Value& value) {
  const Value& x = value.input(0);
  Ints axes;
  Dims starts, ends, steps;
  for (const int64_t axis : all_axes(x.rank())) {
    const auto& [start, count, step] = value.as<attributes::Region>()->ranges[axis];
    if (start.is(0) && step.is(1) && count.same(x.dim(axis))) continue;
    axes.push_back(axis);
    starts.push_back(start);
    ends.push_back(start + count * step);
    steps.push_back(step);
  }
  Items arguments{exact(x), axes, sizes(starts), sizes(ends)};
  const bool is_strided = !same(steps, Dims(steps.size(), 1));
  if (value.as<Update>()) arguments.insert(arguments.begin() + 1, exact(value.input(1)));
  if (value.as<Update>() || is_strided) arguments.push_back(sizes(steps));
  return pir_.call(value.as<Update>() ? "set_value_with_tensor"
                   : is_strided       ? "strided_slice"
                                      : "slice",
                   arguments, declared(value.type()));
}

/// Paddle's op knows no groups, so each is moved clear of the others.
Variable PrimitiveWriter::suppressed(const Value& value) {
  const Suppress& suppress = *value.as<Suppress>();
  if (suppress.decay != 1 || suppress.extra != 0 || suppress.most != INT64_MAX) refuse(value);
  Value boxes = value.input(0);
  if (!constant_in(value.input(1))) {
    boxes = prim::cast(boxes, Float64);
    const Value span = prim::reduce(prim::abs(boxes), Combine::Max, {0, 1}) * 2 + 1;
    boxes = boxes + prim::unsqueeze(prim::cast(value.input(1), Float64), 1) * span;
  }
  const Variable kept = pir_.call("nms", {exact(boxes), suppress.threshold}, {Int64, {-1}});
  const Variable ones = pir_.call("equal", {kept, kept}, {Bool, {-1}});
  return pir_.call("put_along_axis", {exact(prim::full_like(value, false)), kept, ones, 0},
                   declared(value.type()));
}

Value PrimitiveWriter::standing_for(Variable x, const Type& type) {
  const Value value = prim::input(type);
  loose_[value.node()] = {value, x, type.shape};
  return value;
}

/// Paddle's op for a routine of LAPACK, with its results laid out as the extern's are.
Value PrimitiveWriter::factored(const Value& value, ops::Routine routine) {
  using enum ops::Routine;
  Values matrices;
  Items arguments;
  for (const Value& x : value.inputs()) {
    matrices.push_back(ops::transposed(x.rank() == 4 ? prim::as_complex(x) : x));
    arguments.push_back(exact(matrices.back()));
  }
  const Value& x = matrices[0];
  const Dim batch = x.dim(0), m = x.dim(1), n = x.dim(2), k = min(m, n);
  const DType own = x.dtype(), real = real_of(own);
  const DType dtype = value.rank() == 2 ? real : real == Float32 ? Complex64 : Complex128;
  const auto call = [&](std::string_view op, const Items& options, const std::vector<Type>& types) {
    MaybeTypes results;
    for (const Type& type : types) results.emplace_back(declared(type));
    arguments.insert(arguments.end(), options.begin(), options.end());
    Values values;
    for (const Variable result : pir_.call_for_all(op, arguments, results))
      values.push_back(standing_for(result, types[values.size()]));
    return values;
  };
  Values results;
  if (routine == Lu) {
    results = call("lu", {true}, {x.type(), {Int32, {batch, k}}, {Int32, {batch}}});
  } else if (routine == Cholesky) {
    results = call("cholesky", {false}, {x.type()});
  } else if (routine <= FullQr) {
    const Dim inner = routine == Qr ? k : m;
    results = call("qr", {routine == Qr ? "reduced" : "complete"},
                   {{own, {batch, m, inner}}, {own, {batch, inner, n}}});
    results[1] = prim::pad(results[1], {0, 0, 0}, {0, m - inner, 0});
  } else if (routine <= SingularValues) {
    const bool full = routine == FullSvd;
    results = call(
        "svd", {full},
        {{own, {batch, m, full ? m : k}}, {real, {batch, k}}, {own, {batch, full ? n : k, n}}});
    std::swap(results[0], results[1]);
  } else if (routine <= HermitianValues) {
    results = call("eigh", {"L"}, {{real, {batch, n}}, x.type()});
  } else if (routine <= EigenValues) {
    results = call("eig", {}, {{dtype, {batch, n}}, {dtype, x.shape()}});
  } else {
    const bool is_upper = routine == Upper || routine == UnitUpper;
    results =
        call("triangular_solve", {is_upper, false, routine >= UnitLower}, {matrices[1].type()});
  }
  if (routine == SingularValues || routine == HermitianValues || routine == EigenValues)
    results.resize(1);
  // The other ops raise where LAPACK would report a failure.
  if (routine != Lu) results.push_back(prim::full({batch}, 0, real));
  for (Value& part : results) {
    const Dim count = product(ops::spliced(part.shape(), 0, 1, {}));
    part = prim::reshape(prim::cast(part.rank() == 3 ? ops::transposed(part) : part, dtype),
                         {batch, count});
    if (is_complex(dtype)) part = prim::as_real(part);
  }
  return prim::concat(results, 1);
}

/// A `while` that carries the number of the turn, what the loop carries, and the history if wanted.
Variable PrimitiveWriter::looped(const Value& result, bool only_last) {
  const Values& operands = result.input(0).inputs();
  const Recurrence& loop = *result.input(0).as<Recurrence>();
  const size_t index = result.as<RecurrenceResult>()->index;
  const bool has_first = index < loop.carried;
  Variables given;
  for (const Value& operand : operands) given.push_back(exact(operand));
  Variables first(given.begin(), given.begin() + static_cast<int64_t>(loop.carried));
  if (!only_last) {
    first.push_back(exact(has_first ? prim::expand(operands[index], result.shape())
                                    : prim::full_like(result, 0)));
  }
  const Variable turns = size(loop.turns);
  first.push_back(pir_.number(0, Int64));
  std::vector<VariableType> types;
  for (const Variable x : first) types.push_back(pir_.type(x));

  const auto plus = [&](Variable x, int64_t step) { return pir_.call("add", {x, step}, {Int64}); };
  const auto goes_on = [&](Variable turn) { return pir_.call("less_than", {turn, turns}, {Bool}); };
  const auto body = [&](const Variables& carried) {
    const Variable turn = plus(carried.back(), 1);
    const Variable item =
        loop.reversed ? pir_.call("subtract", {turns, turn}, {Int64}) : carried.back();
    // What the body writes is not in scope after it.
    PrimitiveWriter inner = *this;
    for (size_t place = 0; const Value& input : loop.body.inputs) {
      Variable x = place < loop.carried ? carried[place] : given[place];
      if (place >= loop.carried && place < loop.carried + loop.sequences)
        x = pir_.call("slice", {x, 0, item, plus(item, 1), 0}, declared(input.type()));
      inner.loose_[input.node()] = {input, x, input.shape()};
      ++place;
    }
    Variables next{goes_on(turn)};
    for (const Value& output : std::span(loop.body.outputs).first(loop.carried))
      next.push_back(inner.exact(output));
    if (!only_last) {
      const Variable at = plus(item, has_first ? loop.after() : 0);
      const Variable part = inner.exact(prim::unsqueeze(loop.body.outputs[index], 0));
      next.push_back(pir_.call("set_value_with_tensor",
                               {carried[loop.carried], part, 0, at, plus(at, 1), 1},
                               types[loop.carried]));
    }
    next.push_back(turn);
    return next;
  };
  return pir_.loop(goes_on(first.back()), first, types, body)[only_last ? index : loop.carried];
}

Variable PrimitiveWriter::whole(const Value& value) {
  const VariableType type = declared(value.type());
  const auto call = [&](std::string_view name, Items arguments) {
    return pir_.call(name, std::move(arguments), type);
  };
  if (value.as<Input>()) {
    const auto place = std::ranges::find(graph_.inputs, value.node(), &Value::node);
    return pir_.cast(input_(place - graph_.inputs.begin()), type.dtype);
  }
  if (const auto* constant = value.as<Constant>()) return pir_.number(constant->number, type.dtype);
  if (const auto* iota = value.as<Iota>()) {
    return call("arange", {size(0), size(iota->size), size(1), Int64});
  }
  Variables parts;
  if (const auto* generated = value.as<GenerateShape>()) {
    for (const Dim& item : generated->sizes) parts.push_back(size(item));
    if (parts.size() < 2)
      return parts.empty() ? pir_.number(0, Int64, type.shape) : pir_.reshape(parts[0], type.shape);
    return pir_.reshape(pir_.call("stack", {parts, 0}, {Int64, {std::ssize(parts)}}), type.shape);
  }
  if (is_last_of_loop(value)) return call("unsqueeze", {looped(value.input(0), true), 0});
  if (is_one_of<Slice, Update>(value)) return sliced(value);
  if (value.as<Suppress>()) return suppressed(value);
  if (value.as<RecurrenceResult>()) return looped(value, false);
  if (const auto* function = value.as<Extern>()) {
    const std::optional<ops::Routine> routine = ops::routine_named(function->name);
    if (routine) return exact(factored(value, *routine));
  }

  const Value& first = value.input(0);
  const Variable x = exact(first);
  const int64_t last = first.rank() - 1;
  if (value.as<Reshape>()) return reshaped(x, value.type());
  if (const auto* permute = value.as<Permute>()) return call("transpose", {x, permute->order});
  if (value.as<AsReal>()) return call("as_real", {x});
  if (value.as<AsComplex>()) return call("as_complex", {x});
  if (value.as<Matmul>()) return call("matmul", {x, exact(value.input(1))});
  if (const auto* concat = value.as<Concat>()) {
    for (const Value& part : value.inputs()) parts.push_back(exact(part));
    return call("concat", {parts, concat->axis});
  }
  if (const auto* pad = value.as<Pad>()) {
    Dims margins;
    for (const int64_t axis : all_axes(value.rank())) {
      margins.insert(margins.end(), {pad->before[axis], pad->after[axis]});
    }
    return call("pad", {x, sizes(margins), pad->fill});
  }
  if (const auto* reduce = value.as<Reduce>()) {
    constexpr std::array kNames{"sum", "prod", "max", "min"};
    const std::string_view name = kNames.at(static_cast<size_t>(reduce->combine));
    const Items arguments{x, reduce->axes, true};
    if (type.dtype == Bool)
      return call(identity(reduce->combine, Bool).truth() ? "all" : "any", arguments);
    // An extreme along some axes is left to raise, since a copy would slow every attention.
    if (reduce->combine > Combine::Product && value.numel().is(1) && !has_constant_shape(first)) {
      const Value all = extended(ravel(first), 0, identity(reduce->combine, value.dtype()));
      const Variable extreme = pir_.call(name, {exact(all), Ints{0}, true}, {type.dtype, {1}});
      return pir_.reshape(extreme, type.shape);
    }
    // Paddle sums narrower integers in int64.
    const bool widens = reduce->combine == Combine::Sum && !is_float(type.dtype);
    return pir_.cast(pir_.call(name, arguments, {widens ? Int64 : type.dtype, type.shape}),
                     type.dtype);
  }
  if (const auto* scan = value.as<Scan>(); scan && scan->combine <= Combine::Product) {
    return call(scan->combine == Combine::Sum ? "cumsum" : "cumprod", {x, scan->axes[0]});
  }
  if (const auto* scan = value.as<Scan>()) {
    return pir_.call_for_all(scan->combine == Combine::Max ? "cummax" : "cummin",
                             {x, scan->axes[0], Int64},
                             {pir_.type(x), declared({Int64, first.shape()})})[0];
  }
  if (const auto* gather = value.as<Gather>()) {
    const int64_t axis = gather->axes[0];
    return call("gather",
                {x, exact(clamped(ravel(unexpanded(value.input(1))), first.dim(axis))), axis});
  }
  if (const auto* scatter = value.as<Scatter>()) {
    constexpr std::array kNames{"add", "mul", "amax", "amin", "assign"};
    return call("put_along_axis",
                {x, exact(clamped(value.input(2), first.dim(0))), exact(value.input(1)), 0,
                 kNames[static_cast<size_t>(scatter->combine)]});
  }
  if (const auto* fft = value.as<Fft>()) {
    const Value numbers = prim::as_complex(first);
    // Each of these leaves its own direction unscaled.
    const char* scaling = fft->inverse ? "forward" : "backward";
    return call("as_real",
                {pir_.call("fft_c2c", {exact(numbers), Ints{last - 1}, scaling, !fft->inverse},
                           declared(numbers.type()))});
  }
  if (const auto* sort = value.as<ArgSort>()) {
    const Variable order = pir_.call_for_all("argsort", {x, last, sort->descending, true},
                                             {pir_.type(x), declared({Int64, first.shape()})})[1];
    if (sort->count.same(first.dim(last))) return order;
    return call("slice", {order, Ints{last}, Ints{0}, sizes({sort->count})});
  }
  if (value.as<TruePositions>()) {
    return call("squeeze", {pir_.call("nonzero", {x}, {Int64, {-1, 1}}), Ints{1}});
  }
  refuse(value);
}

void PrimitiveWriter::write_checks() {
  for (const Value& effect : graph_.effects) {
    if (!effect.as<Check>()) continue;
    const Graph check{.effects = {effect}};
    const auto varies = [](const Value& value) {
      return is_one_of<Input, GenerateShape>(value) || !has_constant_shape(value);
    };
    if (Ints no_symbols; std::ranges::none_of(check.sorted(), varies)) {
      evaluate(check, {}, no_symbols);
    } else {
      const Variable ok = exact(effect.input(0));
      pir_.call_for_all("assert", {ok, Variables{ok}}, {});
    }
  }
}

}  // namespace proa::model
