#include "fuzz_oracle.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <unordered_map>

#include "graph/loop.h"
#include "graph/primitives.h"

namespace proa::fuzz {
namespace {

constexpr double kUnknown = INFINITY;
/// The slack of a zero whose sign is open.
constexpr double kEitherZero = DBL_MIN;
constexpr double kTranscendentalUnits = 4;

struct Precision {
  double epsilon, least_normal, greatest;
};

Precision precision(DType dtype) {
  if (dtype == DType::Float16) return {0x1p-10, 0x1p-14, 65504};
  if (dtype == DType::BFloat16) return {0x1p-7, FLT_MIN, 0x1.fep127};
  if (dtype == DType::Float32) return {FLT_EPSILON, FLT_MIN, FLT_MAX};
  return {DBL_EPSILON, DBL_MIN, DBL_MAX};
}

/// 0 between NaNs and between equal infinities.
double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a - b) ? std::abs(a - b) : kUnknown;
}

Array tabulated(const Ints& shape, const std::function<double(size_t)>& element) {
  Array array{DType::Float64, shape, std::vector<Scalar>(element_count(shape))};
  for (size_t i = 0; i < array.elements.size(); ++i) array.elements[i] = element(i);
  return array;
}

/// The slack of one value's elements, from its operands' estimates.
struct Propagation {
  const Value& value;
  const std::vector<const Estimate*>& in;
  const Array& out;
  Ints& symbols;

  bool exact_from(size_t first) const {
    return std::none_of(in.begin() + first, in.end(), [](auto* x) { return x->slack.has_value(); });
  }
  Array everywhere(double slack) const {
    return tabulated(out.shape, [&](size_t) { return slack; });
  }
  /// The operands that hold data; the rest are indices.
  size_t data_count() const {
    if (value.as<Gather>() || value.as<CustomGradient>()) return 1;
    return value.as<Scatter>() ? 2 : in.size();
  }
  /// `primitive` in double, on a function of each data element and its slack.
  Array applied(const Primitive& primitive, double (*function)(double x, double slack)) const {
    std::vector<Array> operands;
    for (const Estimate* x : in) {
      const auto element = [&](size_t i) {
        return function(x->value.elements[i].real(), x->slack_at(i));
      };
      operands.push_back(operands.size() < data_count() ? tabulated(x->value.shape, element)
                                                        : x->value);
    }
    return evaluate(primitive, DType::Float64, out.shape, operands, symbols);
  }

  /// How far an element moves as its operands go to the ends of their ranges.
  double spread(ElementOp op, size_t i) const {
    using enum ElementOp;
    const auto x = [&](size_t k) { return in[k]->value.elements[i].real(); };
    const auto slack = [&](size_t k) { return in[k]->slack_at(i); };
    if (op == Select) return slack(0) > 0 ? kUnknown : slack(x(0) != 0 ? 1 : 2);
    if (op == Bitcast && (std::isnan(x(0)) || std::isnan(out.elements[i].real()))) return kUnknown;
    double total = 0;
    for (size_t k = 0; k < in.size(); ++k) total += slack(k);
    if (total == 0 || total == kUnknown) return total;

    // Between the ends, these may go further than at either.
    if (op == Sin || op == Cos) return total;
    if (op == Cast && is_integer(out.dtype) && total > 0.5) return kUnknown;
    if (op == Cast && out.dtype == DType::Bool && std::abs(x(0)) <= total) return kUnknown;
    if (op == Mod || op == Bitcast || (op == Equal && distance(x(0), x(1)) <= total) ||
        (op == Div && slack(1) > 0 && std::abs(x(1)) <= slack(1)) ||
        (op == Atan2 && slack(0) > 0 && std::abs(x(0)) <= slack(0) && x(1) <= slack(1)) ||
        (op == Pow && (std::abs(x(0)) <= slack(0) || (x(0) < 0 && slack(1) > 0)))) {
      return kUnknown;
    }
    double furthest = 0;
    std::vector<Scalar> corner(in.size());
    for (unsigned signs = 0; signs < 1U << in.size(); ++signs) {
      for (size_t k = 0; k < in.size(); ++k) {
        corner[k] = slack(k) == 0 ? x(k) : x(k) + ((signs >> k & 1) != 0 ? slack(k) : -slack(k));
      }
      const DType to = is_float(out.dtype) ? DType::Float64 : out.dtype;
      const double moved = evaluate(op, DType::Float64, to, corner).to(out.dtype).real();
      furthest = std::max(furthest, distance(moved, out.elements[i].real()));
    }
    if (!is_float(out.dtype)) return furthest > 0 ? kUnknown : 0;
    return std::max(furthest, kEitherZero);
  }

  Array elementwise(ElementOp op) const {
    return tabulated(out.shape, [&](size_t i) {
      double size = std::abs(out.elements[i].real());
      if (op == ElementOp::Fma && is_float(out.dtype)) {
        size += std::abs(in[0]->value.elements[i].real() * in[1]->value.elements[i].real());
        if (!(size < precision(out.dtype).greatest)) return kUnknown;
      } else if (!is_transcendental(op) || !std::isfinite(size)) {
        return spread(op, i);
      }
      const Precision limits = precision(out.dtype);
      return spread(op, i) + kTranscendentalUnits * limits.epsilon * size + limits.least_normal;
    });
  }

  /// Sums, and sums of products. Their rounding is relative to the same sum of magnitudes.
  Array sums() const {
    const Primitive& primitive = value.primitive();
    // Whether an infinity meets a zero of the padding, or of a partial product, is left open.
    const bool multiplies = data_count() == 2 && !value.as<Scatter>();
    const Array open = applied(primitive, [](double x, double) { return x - x; });
    const Array terms = applied(primitive, [](double, double) { return 1.0; });
    const Array least = applied(primitive, [](double x, double) { return magnitude(x, 0); });
    const Array most = applied(primitive, [](double x, double s) { return magnitude(x, 0) + s; });
    const Precision limits = precision(out.dtype);
    return tabulated(out.shape, [&](size_t i) {
      const double size = most.elements[i].real();
      if (!(size < limits.greatest) || (multiplies && open.elements[i].truth())) return kUnknown;
      // Long sums are blocked, so their error grows slowly; but not the plain one, in double.
      const double count = terms.elements[i].real();
      const bool blocked = out.dtype != DType::Float64 && !value.as<Scatter>();
      const double units = blocked ? std::min(count, 64 + std::sqrt(count)) : count;
      return size - least.elements[i].real() + units * limits.epsilon * size + limits.least_normal;
    });
  }
  static double magnitude(double x, double otherwise) {
    return std::isfinite(x) ? std::abs(x) : otherwise;
  }

  /// In some order, a partial product might overflow or vanish.
  Array products() const {
    const Primitive& primitive = value.primitive();
    const Array growth = applied(primitive, [](double x, double s) {
      return (1 + 2 * FLT_EPSILON) * (s == 0 ? 1 : 1 + s / magnitude(x, 1));
    });
    const Array high =
        applied(primitive, [](double x, double) { return std::max(magnitude(x, 1), 1.0); });
    const Array low = applied(
        primitive, [](double x, double) { return x == 0 ? 1 : std::min(magnitude(x, 1), 1.0); });
    const Precision limits = precision(out.dtype);
    const double coarseness = std::max(limits.epsilon / FLT_EPSILON, 1.0);
    return tabulated(out.shape, [&](size_t i) {
      const double error = (growth.elements[i].real() - 1) * coarseness;
      const bool safe = error < 1 && high.elements[i].real() < limits.greatest / 2 &&
                        low.elements[i].real() > limits.least_normal;
      return safe ? error * magnitude(out.elements[i].real(), 0) + kEitherZero : kUnknown;
    });
  }

  /// Max and Min: off by no more than their worst element, and either of two zeros.
  template <class P>
  Array extremes(P primitive) const {
    primitive.combine = Combine::Max;
    const Array worst = applied(primitive, [](double, double s) { return s; });
    return tabulated(out.shape, [&](size_t i) {
      return std::max(worst.elements[i].real(), out.elements[i].truth() ? 0 : kEitherZero);
    });
  }

  template <class P>
  std::optional<Array> combining(const P& primitive) const {
    if (primitive.combine == Combine::Replace) return moved(primitive);
    if (!is_float(out.dtype)) return exact_or_unknown();
    if (primitive.combine == Combine::Sum) return sums();
    return primitive.combine == Combine::Product ? products() : extremes(primitive);
  }

  Array fourier() const {
    const auto row = static_cast<size_t>(2 * out.shape.end()[-2]);
    const Precision limits = precision(out.dtype);
    double slack = 0;
    return tabulated(out.shape, [&](size_t i) {
      if (i % row != 0) return slack;
      double size = 0;
      slack = limits.least_normal;
      for (size_t k = i; k < i + row; ++k) {
        size += std::abs(in[0]->value.elements[k].real());
        slack += in[0]->slack_at(k);
      }
      return slack = size < limits.greatest / 1e6 ? slack + 16 * limits.epsilon * size : kUnknown;
    });
  }

  std::optional<Array> moved(const Primitive& primitive) const {
    if (exact_from(0)) return std::nullopt;
    return applied(primitive, [](double, double s) { return s; });
  }
  std::optional<Array> exact_or_unknown() const {
    return exact_from(0) ? std::nullopt : std::optional(everywhere(kUnknown));
  }

  std::optional<Array> slack() const {
    if (!value.as<CustomGradient>() && !exact_from(data_count())) return everywhere(kUnknown);
    if (const auto* p = value.as<Elementwise>()) return elementwise(p->op);
    if (const auto* p = value.as<Reduce>()) return combining(*p);
    if (const auto* p = value.as<Scan>()) return combining(*p);
    if (const auto* p = value.as<Scatter>()) return combining(*p);
    if (value.as<Fold>() || value.as<Matmul>() || value.as<Conv>() || value.as<ConvInputGrad>() ||
        value.as<ConvWeightGrad>()) {
      return is_float(out.dtype) ? sums() : exact_or_unknown();
    }
    if (value.as<Fft>()) return fourier();
    if (value.as<ArgSort>() || value.as<TruePositions>()) return exact_or_unknown();
    if (const auto* p = value.as<Pad>()) return moved(Pad({p->before, p->after, 0}));
    // A complex element has one slack, for both parts.
    if (value.as<AsReal>()) {
      return tabulated(out.shape, [&](size_t i) { return in[0]->slack_at(i / 2); });
    }
    if (value.as<AsComplex>()) {
      return tabulated(out.shape, [&](size_t i) {
        return std::max(in[0]->slack_at(2 * i), in[0]->slack_at(2 * i + 1));
      });
    }
    return moved(value.primitive());
  }
};

using Estimates = std::vector<Estimate>;

std::optional<Estimates> propagate(const Graph& graph, const Estimates& inputs, Ints& symbols);

Estimate item_of(const Estimate& sequence, int64_t place) {
  const auto part = [&](const Array& all) {
    const Ints shape(all.shape.begin() + 1, all.shape.end());
    const auto first = all.elements.begin() + place * element_count(shape);
    return Array{all.dtype, shape, {first, first + element_count(shape)}};
  };
  return {part(sequence.value),
          sequence.slack ? std::optional(part(*sequence.slack)) : std::nullopt};
}

Estimate stacked(const Estimates& items, DType dtype, Ints shape) {
  shape.insert(shape.begin(), std::ssize(items));
  Estimate all{{dtype, shape, {}}, Array{DType::Float64, shape, {}}};
  for (const Estimate& item : items) {
    for (size_t i = 0; i < item.value.elements.size(); ++i) {
      all.value.elements.push_back(item.value.elements[i]);
      all.slack->elements.emplace_back(item.slack_at(i));
    }
  }
  if (std::ranges::none_of(all.slack->elements, &Scalar::truth)) all.slack.reset();
  return all;
}

Estimates turn_by_turn(const Recurrence& loop, const std::vector<const Estimate*>& operands,
                       Ints& symbols) {
  Estimates inputs;
  for (const Estimate* operand : operands) inputs.push_back(*operand);
  std::vector<Estimates> items(loop.body.outputs.size());
  for (size_t i = 0; i < loop.carried; ++i) items[i].push_back(inputs[i]);
  const int64_t turns = loop.turns.evaluate(symbols);
  for (int64_t turn = 0; turn < turns; ++turn) {
    for (size_t i = loop.carried; i < loop.carried + loop.sequences; ++i) {
      inputs[i] = item_of(*operands[i], loop.reversed ? turns - 1 - turn : turn);
    }
    const Estimates outputs = propagate(loop.body, inputs, symbols).value();
    std::copy_n(outputs.begin(), loop.carried, inputs.begin());
    for (size_t i = 0; i < items.size(); ++i) items[i].push_back(outputs[i]);
  }
  Estimates results;
  for (const Value& output : loop.body.outputs) {
    Estimates& each = items[results.size()];
    if (loop.reversed) std::ranges::reverse(each);
    results.push_back(stacked(each, output.dtype(), evaluate(output.shape(), symbols)));
  }
  return results;
}

std::optional<Estimates> propagate(const Graph& graph, const Estimates& inputs, Ints& symbols) {
  std::unordered_map<const Node*, Estimate> known;
  for (size_t i = 0; i < inputs.size(); ++i) {
    known.emplace(graph.inputs[i].node(), inputs[i]);
  }
  std::unordered_map<const Node*, Estimates> loops;
  for (const Value& value : graph.sorted()) {
    if (known.contains(value.node())) continue;
    if (const auto* result = value.as<RecurrenceResult>()) {
      known.emplace(value.node(), loops.at(value.input(0).node())[result->index]);
      continue;
    }
    std::vector<const Estimate*> operands;
    std::vector<Array> arrays;
    for (const Value& input : value.inputs()) {
      operands.push_back(&known.at(input.node()));
      arrays.push_back(operands.back()->value);
    }
    if (const auto* loop = value.as<Recurrence>()) {
      loops.emplace(value.node(), turn_by_turn(*loop, operands, symbols));
      continue;
    }
    if ((value.as<Check>() || value.as<ReadSize>()) && operands[0]->slack) return std::nullopt;
    Array out = evaluate(value.primitive(), value.dtype(), evaluate(value.shape(), symbols), arrays,
                         symbols);
    std::optional<Array> slack;
    if (!value.as<Check>()) slack = Propagation{value, operands, out, symbols}.slack();
    if (slack && std::ranges::none_of(slack->elements, &Scalar::truth)) slack.reset();
    known.emplace(value.node(), Estimate{std::move(out), std::move(slack)});
  }
  std::vector<Estimate> outputs;
  for (const Value& output : graph.outputs) outputs.push_back(known.at(output.node()));
  return outputs;
}

}  // namespace

bool Estimate::admits(size_t i, const Scalar& got) const {
  const Scalar& want = value.elements[i];
  const double allowed = slack_at(i);
  if (!is_inexact(value.dtype)) return allowed > 0 || got.integer() == want.integer();
  const auto near = [&](double a, double b) {
    if (allowed == 0 && a == 0 && b == 0) return std::signbit(a) == std::signbit(b);
    return distance(a, b) <= allowed;
  };
  return near(got.real(), want.real()) && near(got.imag(), want.imag());
}

std::optional<std::vector<Estimate>> estimate(const Graph& graph, const std::vector<Array>& inputs,
                                              Ints& symbols) {
  Estimates exact;
  for (const Array& input : inputs) exact.push_back({input, std::nullopt});
  return propagate(graph, exact, symbols);
}

}  // namespace proa::fuzz
