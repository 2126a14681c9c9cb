#include "graph/evaluate.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>
#include <unordered_map>

#include "graph/extern.h"
#include "graph/loop.h"
#include "graph/primitives.h"
#include "graph/suppress.h"

namespace proa {

int64_t element_count(const Ints& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

void for_each_index(const Ints& shape, const std::function<void(const Ints&)>& visit) {
  Ints index(shape.size());
  for (int64_t left = element_count(shape); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
}

namespace {

bool inside(const Array& array, const Ints& index) {
  return std::ranges::equal(index, array.shape,
                            [](int64_t place, int64_t size) { return place >= 0 && place < size; });
}

template <class A>
auto& at(A& array, const Ints& index) {
  PROA_INVARIANT(inside(array, index), "index {} is outside shape {}", index, array.shape);
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    offset = offset * array.shape[axis] + index[axis];
  }
  return array.elements[offset];
}

/// Fills `out` for one primitive. There is one `apply` for each.
struct Evaluation {
  const std::vector<Array>& in;
  Ints& symbols;
  Array out;

  /// What partial sums and products are held in.
  DType wide() const { return is_float(out.dtype) ? DType::Float64 : out.dtype; }
  Scalar combined(Combine combine, const Scalar& a, const Scalar& b) const {
    if (combine == Combine::Replace) return b;
    return evaluate(element_op(combine, wide()), wide(), wide(), std::array{a, b});
  }
  void combine_at(const Ints& index, Combine combine, const Scalar& element) {
    at(out, index) = combined(combine, at(out, index), element);
  }
  void add_product(const Ints& index, const Scalar& a, const Scalar& b) {
    combine_at(index, Combine::Sum, combined(Combine::Product, a, b));
  }
  void round() {
    for (Scalar& element : out.elements) element = element.to(out.dtype);
  }
  void fill(const std::function<Scalar(Ints)>& element) {
    for_each_index(out.shape, [&](const Ints& index) { at(out, index) = element(index); });
  }

  // Sources and elementwise primitives.

  void apply(const Constant& p) { out.elements = {p.number.to(p.dtype)}; }
  void apply(const GenerateShape& p) {
    std::ranges::copy(evaluate(p.sizes, symbols), out.elements.begin());
  }
  void apply(const Iota& /*p*/) {
    fill([](const Ints& index) { return index[0]; });
  }
  void apply(const Elementwise& p) {
    std::vector<Scalar> operands(in.size());
    for (size_t i = 0; i < out.elements.size(); ++i) {
      for (size_t k = 0; k < in.size(); ++k) operands[k] = in[k].elements[i];
      out.elements[i] = evaluate(p.op, in.back().dtype, out.dtype, operands);
    }
  }

  // Movement.

  void apply(const Reshape& /*p*/) { out.elements = in[0].elements; }
  void apply(const Arrange& /*p*/) { out.elements = in[0].elements; }
  void apply(const Detach& /*p*/) { out.elements = in[0].elements; }
  void apply(const CustomGradient& /*p*/) { out.elements = in[0].elements; }
  void apply(const Permute& p) {
    fill([&](const Ints& index) {
      Ints source(index.size());
      for (size_t axis = 0; axis < index.size(); ++axis) source[p.order[axis]] = index[axis];
      return at(in[0], source);
    });
  }
  void apply(const Expand& /*p*/) {
    fill([&](Ints index) {
      for (size_t axis = 0; axis < index.size(); ++axis) index[axis] %= in[0].shape[axis];
      return at(in[0], index);
    });
  }
  Ints in_region(const std::vector<Range>& ranges, Ints index) const {
    for (size_t axis = 0; axis < index.size(); ++axis) {
      const Range& range = ranges[axis];
      index[axis] = range.start.evaluate(symbols) + index[axis] * range.step.evaluate(symbols);
    }
    return index;
  }
  void apply(const Slice& p) {
    fill([&](const Ints& index) { return at(in[0], in_region(p.ranges, index)); });
  }
  void apply(const Diagonal& p) {
    fill([&](Ints index) {
      index[p.axes[1]] = index[p.axes[0]];
      return at(in[0], index);
    });
  }
  void apply(const Update& p) {
    out.elements = in[0].elements;
    for_each_index(in[1].shape, [&](const Ints& index) {
      at(out, in_region(p.ranges, index)) = at(in[1], index);
    });
  }
  void apply(const Pad& p) {
    const Ints before = evaluate(p.before, symbols);
    fill([&](Ints index) {
      for (size_t axis = 0; axis < index.size(); ++axis) index[axis] -= before[axis];
      return inside(in[0], index) ? at(in[0], index) : p.fill.to(out.dtype);
    });
  }
  void apply(const Concat& p) {
    fill([&](Ints index) {
      const Array* part = in.data();
      for (; index[p.axis] >= part->shape[p.axis]; ++part) index[p.axis] -= part->shape[p.axis];
      return at(*part, index);
    });
  }
  /// The element that an index with window axes reads.
  static Ints tapped(const std::vector<Window>& windows, Ints index) {
    const size_t rank = index.size() - windows.size();
    for (size_t k = 0; k < windows.size(); ++k) {
      const Window& window = windows[k];
      index[window.axis] = index[window.axis] * window.stride + index[rank + k] * window.dilation;
    }
    index.resize(rank);
    return index;
  }
  void apply(const Unfold& p) {
    fill([&](const Ints& index) { return at(in[0], tapped(p.windows, index)); });
  }
  void apply(const Fold& p) {
    for_each_index(in[0].shape, [&](const Ints& index) {
      combine_at(tapped(p.windows, index), Combine::Sum, at(in[0], index));
    });
    round();
  }
  void apply(const Interleave& /*p*/) {
    for (size_t i = 0; i < out.elements.size(); ++i) out.elements[i] = in[i % 2].elements[i / 2];
  }
  void apply(const AsReal& /*p*/) {
    for (size_t i = 0; i < out.elements.size(); ++i) {
      const Scalar& number = in[0].elements[i / 2];
      out.elements[i] = i % 2 == 0 ? number.real() : number.imag();
    }
  }
  void apply(const AsComplex& /*p*/) {
    for (size_t i = 0; i < out.elements.size(); ++i) {
      out.elements[i] = {in[0].elements[2 * i].real(), in[0].elements[2 * i + 1].real()};
    }
  }

  // Reductions and indexing.

  void apply(const Reduce& p) {
    std::ranges::fill(out.elements, identity(p.combine, wide()));
    for_each_index(in[0].shape, [&](const Ints& index) {
      Ints target = index;
      for (const int64_t axis : p.axes) target[axis] = 0;
      combine_at(target, p.combine, at(in[0], index));
    });
    round();
  }
  void apply(const Scan& p) {
    fill([&](Ints index) {
      const Scalar element = at(in[0], index);
      return index[p.axes[0]]-- == 0 ? element : combined(p.combine, at(out, index), element);
    });
    round();
  }
  /// `index`, with the clamped indices from operand `first` on in place of `axes`.
  Ints looked_up(const Ints& axes, size_t first, const Ints& index) const {
    Ints place = index;
    for (size_t k = 0; k < axes.size(); ++k) {
      const int64_t last = in[0].shape[axes[k]] - 1;
      place[axes[k]] = std::max<int64_t>(std::min(at(in[first + k], index).integer(), last), 0);
    }
    return place;
  }
  void apply(const Gather& p) {
    fill([&](const Ints& index) { return at(in[0], looked_up(p.axes, 1, index)); });
  }
  void apply(const Scatter& p) {
    out.elements = in[0].elements;
    for_each_index(in[1].shape, [&](const Ints& index) {
      combine_at(looked_up(p.axes, 2, index), p.combine, at(in[1], index));
    });
    round();
  }

  // Contractions.

  void apply(const Matmul& /*p*/) {
    for_each_index(out.shape, [&](const Ints& index) {
      Ints left = index;
      Ints right = index;
      for (int64_t k = 0; k < in[0].shape.back(); ++k) {
        left.back() = right.end()[-2] = k;
        add_product(index, at(in[0], left), at(in[1], right));
      }
    });
    round();
  }
  /// Visits the indices into x, w and y of every product in a convolution.
  void convolve(const ConvGeometry& geometry, const Array& x, const Array& w, const Array& y,
                const std::function<void(const Ints&, const Ints&, const Ints&)>& visit) {
    const Ints padding = evaluate(geometry.padding, symbols);
    const int64_t groups = geometry.groups.evaluate(symbols);
    Ints one_filter = w.shape;
    one_filter[0] = 1;
    for_each_index(y.shape, [&](const Ints& at_y) {
      Ints at_x = at_y;
      Ints at_w;
      for_each_index(one_filter, [&](const Ints& tap) {
        at_w = tap;
        at_w[0] = at_y[1];
        at_x[1] = at_y[1] / (y.shape[1] / groups) * w.shape[1] + tap[1];
        for (size_t k = 0; k < padding.size(); ++k) {
          at_x[k + 2] =
              at_y[k + 2] * geometry.strides[k] + tap[k + 2] * geometry.dilations[k] - padding[k];
        }
        if (inside(x, at_x)) visit(at_x, at_w, at_y);
      });
    });
    round();
  }
  void apply(const Conv& p) {
    convolve(p.geometry, in[0], in[1], out, [&](const Ints& x, const Ints& w, const Ints& y) {
      add_product(y, at(in[0], x), at(in[1], w));
    });
  }
  void apply(const ConvInputGrad& p) {
    convolve(p.geometry, out, in[1], in[0], [&](const Ints& x, const Ints& w, const Ints& y) {
      add_product(x, at(in[0], y), at(in[1], w));
    });
  }
  void apply(const ConvWeightGrad& p) {
    convolve(p.geometry, in[0], out, in[1], [&](const Ints& x, const Ints& w, const Ints& y) {
      add_product(w, at(in[0], x), at(in[1], y));
    });
  }
  void apply(const Fft& p) {
    const int64_t n = out.shape.end()[-2];
    const double turn = (p.inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(n);
    for (int64_t i = 0; i < std::ssize(out.elements) / 2; ++i) {
      const Scalar* row = &in[0].elements[2 * (i - i % n)];
      std::complex<double> sum;
      for (int64_t k = 0; k < n; ++k) {
        sum += std::complex(row[2 * k].real(), row[2 * k + 1].real()) *
               std::polar(1.0, turn * static_cast<double>(i * k % n));
      }
      out.elements[2 * i] = sum.real();
      out.elements[2 * i + 1] = sum.imag();
    }
    round();
  }

  // Externs and effects.

  bool sorts_before(const Scalar& a, const Scalar& b) const {
    if (std::isnan(b.real())) return !std::isnan(a.real());
    return evaluate(ElementOp::Less, in[0].dtype, DType::Bool, std::array{a, b}).truth();
  }
  void apply(const ArgSort& p) {
    const int64_t size = in[0].shape.back();
    const int64_t count = out.shape.back();
    for (int64_t row = 0; row * count < std::ssize(out.elements); ++row) {
      const Scalar* keys = &in[0].elements[row * size];
      Ints order = all_axes(size);
      std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
        return p.descending ? sorts_before(keys[b], keys[a]) : sorts_before(keys[a], keys[b]);
      });
      std::copy_n(order.begin(), count, &out.elements[row * count]);
    }
  }
  void apply(const TruePositions& /*p*/) {
    out.elements.clear();
    for (size_t i = 0; i < in[0].elements.size(); ++i) {
      if (in[0].elements[i].truth()) out.elements.emplace_back(i);
    }
    PROA_INVARIANT(std::ssize(out.elements) == out.shape[0], "the mask was miscounted");
  }
  void apply(const Suppress& p) { out = evaluate(p, in[0], in[1]); }
  void apply(const Extern& p) { out = evaluate(p, in, out); }
  void apply(const Check& p) const {
    if (in[0].elements[0].truth()) return;
    std::string after = p.after;
    for (const int64_t size : evaluate(p.sizes, symbols)) {
      after.replace(after.find("{}"), 2, to_text(size));
    }
    raise_error(p.kind, p.before + (in.size() > 1 ? to_text(in[1].elements[0]) : "") + after);
  }
  void apply(const ReadSize& p) { symbols[*p.size.as_symbol()] = in[0].elements[0].integer(); }

  template <class... Primitives>
  bool apply_one_of(const Primitive& primitive) {
    const auto attempt = [this](const auto* p) { return p && (this->apply(*p), true); };
    return (attempt(dynamic_cast<const Primitives*>(&primitive)) || ...);
  }
};

/// Each of a loop's results.
std::vector<Array> evaluate_loop(const Recurrence& loop, const std::vector<Array>& operands,
                                 Ints& symbols) {
  const int64_t turns = loop.turns.evaluate(symbols);
  std::vector<Array> results;
  for (const Value& output : loop.body.outputs) {
    Ints shape = evaluate(output.shape(), symbols);
    shape.insert(shape.begin(), turns + (results.size() < loop.carried ? 1 : 0));
    results.push_back({output.dtype(), shape, std::vector<Scalar>(element_count(shape))});
  }
  const auto store = [&](size_t index, int64_t place, const Array& item) {
    std::ranges::copy(item.elements,
                      results[index].elements.begin() + place * std::ssize(item.elements));
  };
  std::vector<Array> inputs = operands;
  for (size_t i = 0; i < loop.carried; ++i) store(i, turns * loop.before(), inputs[i]);
  for (int64_t turn = 0; turn < turns; ++turn) {
    const int64_t place = loop.reversed ? turns - 1 - turn : turn;
    for (size_t i = loop.carried; i < loop.carried + loop.sequences; ++i) {
      inputs[i].shape = evaluate(loop.body.inputs[i].shape(), symbols);
      const int64_t count = element_count(inputs[i].shape);
      const auto first = operands[i].elements.begin() + place * count;
      inputs[i].elements.assign(first, first + count);
    }
    const std::vector<Array> outputs = evaluate(loop.body, inputs, symbols);
    for (size_t i = 0; i < outputs.size(); ++i) {
      store(i, place + (i < loop.carried ? loop.after() : 0), outputs[i]);
      if (i < loop.carried) inputs[i] = outputs[i];
    }
  }
  return results;
}

}  // namespace

Array evaluate(const Primitive& primitive, DType dtype, const Ints& shape,
               const std::vector<Array>& operands, Ints& symbols) {
  Evaluation evaluation{
      operands, symbols, {dtype, shape, std::vector(element_count(shape), Scalar().to(dtype))}};
  const bool known =
      evaluation.apply_one_of<Constant, GenerateShape, Iota, Elementwise, Reshape, Arrange, Detach,
                              CustomGradient, Permute, Expand, Slice, Diagonal, Update, Pad, Concat,
                              Unfold, Fold, Interleave, AsReal, AsComplex, Reduce, Scan, Gather,
                              Scatter, Matmul, Conv, ConvInputGrad, ConvWeightGrad, Fft, ArgSort,
                              TruePositions, Suppress, Extern, Check, ReadSize>(primitive);
  PROA_INVARIANT(known, "{} has no plain evaluation", primitive.describe());
  return std::move(evaluation.out);
}

std::vector<Array> evaluate(const Graph& graph, const std::vector<Array>& inputs, Ints& symbols) {
  std::unordered_map<const Node*, Array> known;
  for (size_t i = 0; i < inputs.size(); ++i) known.emplace(graph.inputs[i].node(), inputs[i]);
  const auto arrays = [&](const Values& values) {
    std::vector<Array> found;
    for (const Value& value : values) found.push_back(known.at(value.node()));
    return found;
  };
  std::unordered_map<const Node*, std::vector<Array>> loops;
  for (const Value& value : graph.sorted()) {
    if (known.contains(value.node())) continue;
    if (const auto* loop = value.as<Recurrence>()) {
      loops.emplace(value.node(), evaluate_loop(*loop, arrays(value.inputs()), symbols));
    } else if (const auto* result = value.as<RecurrenceResult>()) {
      known.emplace(value.node(), loops.at(value.input(0).node())[result->index]);
    } else {
      known.emplace(value.node(),
                    evaluate(value.primitive(), value.dtype(), evaluate(value.shape(), symbols),
                             arrays(value.inputs()), symbols));
    }
  }
  return arrays(graph.outputs);
}

}  // namespace proa
