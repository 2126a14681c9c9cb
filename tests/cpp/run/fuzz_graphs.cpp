#include "fuzz_graphs.h"

#include <algorithm>

#include "graph/differentiate.h"
#include "graph/loop.h"
#include "graph/prim.h"

namespace proa::fuzz {

Ints Random::permutation(int64_t count) {
  Ints order = all_axes(count);
  for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[between(0, i)]);
  return order;
}

namespace {

constexpr int64_t kMostAxes = 5;

/// Grows a graph one builder at a time. Each step takes any value, and adapts it to what the
/// builder needs, with sizes that are valid whatever the symbols are.
class Grower {
 public:
  explicit Grower(Random& random) : random_(random) {
    for (const int64_t today : {5, 7, 11, 13}) symbols_.push_back(sizes_.size(today));
  }

  RandomGraph grow(int64_t steps) {
    Shape shape(random_.one_of({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4}));
    for (Dim& size : shape) size = any_size();
    values_.push_back(new_input(any_dtype(), shape));
    for (; steps > 0; --steps) {
      const Value x = random_.one_in(4) ? random_.one_of(values_) : values_.back();
      values_.push_back((this->*random_.one_of(kSteps))(x));
    }
    Graph graph{{}, {values_.back()}, {}};
    graph.outputs.insert(graph.outputs.end(), shown_.begin(), shown_.end());
    while (random_.one_in(3)) graph.outputs.push_back(random_.one_of(values_));
    if (random_.one_in(3)) graph = with_gradients(graph);
    if (random_.one_in(12)) graph.outputs.push_back(where_true(random_.one_of(values_)));
    if (random_.one_in(12)) check(random_.one_of(values_));
    graph.inputs = inputs_;
    graph.effects = scope_.effects;
    return {graph, sizes_.values(), sizes_.guards()};
  }

 private:
  using Step = Value (Grower::*)(Value);
  static const std::vector<Step> kSteps;

  // Ingredients.

  DType any_dtype() {
    if (random_.one_in(2)) return DType::Float32;
    return static_cast<DType>(random_.between(0, kDTypeCount - 1));
  }
  Dim any_size() {
    if (random_.one_in(30)) return 0;
    if (random_.one_in(5)) return random_.one_of({1, 1, 1, 2, 3, 4});
    return random_.one_of(symbols_);
  }
  /// A size that is small beside the others.
  Dim small_size(int64_t least) {
    if (random_.one_in(2)) return random_.between(least, 3);
    return min(random_.one_of(symbols_), 4);
  }
  int64_t any_axis(const Value& x) { return random_.between(0, x.rank() - 1); }
  Ints some_axes(const Value& x) {
    Ints axes = random_.permutation(x.rank());
    axes.resize(random_.one_in(2) ? 1 : random_.between(1, x.rank()));
    std::ranges::sort(axes);
    return axes;
  }
  Combine any_combine(const Value& x) {
    using enum Combine;
    return is_complex(x.dtype()) ? Sum : random_.one_of({Sum, Sum, Sum, Product, Max, Min});
  }

  Value new_input(DType dtype, const Shape& shape) {
    return inputs_.emplace_back(prim::input({dtype, shape}));
  }
  /// An earlier value of this shape, or a new input.
  Value shaped(DType dtype, const Shape& shape) {
    Values fitting = values_;
    std::erase_if(fitting, [&](const Value& x) { return !same(x.shape(), shape); });
    if (fitting.empty() || random_.one_in(2)) return new_input(dtype, shape);
    return prim::cast(random_.one_of(fitting), dtype);
  }
  /// A value that broadcasts to `shape`.
  Value partner(DType dtype, Shape shape) {
    if (random_.one_in(8)) return prim::constant(random_.one_of({-2.0, 0.0, 1.0, 1.5, 3.0}), dtype);
    if (!shape.empty() && random_.one_in(12)) {
      return prim::cast(prim::positions(shape, random_.between(0, std::ssize(shape) - 1)), dtype);
    }
    if (random_.one_in(20)) return prim::size_value(any_size(), dtype);
    if (random_.one_in(2)) {
      for (Dim& size : shape) size = random_.one_in(2) ? 1 : size;
    }
    return shaped(dtype, shape);
  }
  Value partner(const Value& x) { return partner(x.dtype(), x.shape()); }

  /// `x`, cast to `otherwise` unless its kind is from `least` to `most`.
  static Value of_kind(const Value& x, NumberKind least, NumberKind most, DType otherwise) {
    const NumberKind kind = kind_of(x.dtype());
    return kind >= least && kind <= most ? x : prim::cast(x, otherwise);
  }
  static Value number(const Value& x) {
    return of_kind(x, NumberKind::Integer, NumberKind::Complex, DType::Int32);
  }
  static Value floating(const Value& x) {
    return of_kind(x, NumberKind::Float, NumberKind::Float, DType::Float32);
  }
  /// `x` with from `least` to `most` axes.
  Value ranked(Value x, int64_t least, int64_t most = kMostAxes) {
    while (x.rank() < least) x = broadcast(x);
    while (x.rank() > most) x = merge(x);
    return x;
  }

  Range any_range(const Dim& size) {
    const Dim start = min(random_.one_in(2) ? Dim(random_.between(0, 2)) : any_size() / 2, size);
    const Dim span = max(size - start - random_.between(0, 1), 0);
    const Dim step = random_.one_in(2) ? 1 : small_size(1);
    const Dim count = ceil_div(span, step);
    return random_.one_in(4) ? Range{size - 1 - start, count, -step} : Range{start, count, step};
  }
  std::vector<Range> any_region(const Shape& shape) {
    std::vector<Range> ranges;
    for (const Dim& size : shape) {
      ranges.push_back(random_.one_in(2) ? Range{0, size} : any_range(size));
    }
    return ranges;
  }
  std::vector<Window> any_windows(const Value& x) {
    std::vector<Window> windows;
    for (const int64_t axis : some_axes(x)) {
      if (windows.size() == 2) break;
      Window window{axis, small_size(1), 0, random_.between(1, 3), random_.one_of({1, 1, 2})};
      const Dim reach = (window.size - 1) * window.dilation + 1;
      window.count = max((x.dim(axis) - reach) / window.stride + 1, 0);
      windows.push_back(window);
    }
    return windows;
  }
  /// Indices along `axes` of `x`, a few of them to be clamped, and the shape that they select.
  std::pair<Values, Shape> any_indices(const Value& x, const Ints& axes) {
    Shape shape = x.shape();
    for (const int64_t axis : axes) {
      if (provable(shape[axis] > 0)) shape[axis] = any_size();
    }
    Values indices;
    for (const int64_t axis : axes) {
      Shape own = shape;
      for (const int64_t other : all_axes(x.rank())) {
        if (other != axis && !random_.one_in(3)) own[other] = 1;
      }
      const Value index = shaped(DType::Int64, own);
      indices.push_back(random_.one_in(3) ? index : index * 7 % x.dim(axis));
    }
    return {indices, shape};
  }

  // Elementwise steps.

  Value cast(Value x) { return prim::cast(x, any_dtype()); }
  Value bitcast(Value x) {
    x = number(prim::real(x));
    DType to = any_dtype();
    while (to == DType::Bool || is_complex(to) || size_of(to) != size_of(x.dtype())) {
      to = any_dtype();
    }
    return prim::bitcast(x, to);
  }
  Value unary(Value x) {
    using namespace prim;
    if (random_.one_in(4)) return random_.one_in(2) ? -number(x) : abs(number(x));
    if (is_complex(x.dtype())) return random_.one_of({conj, real, imag, exp, log, sqrt})(x);
    return random_.one_of({floor, ceil, round, trunc, sign, is_nan, sqrt, exp, expm1, log, log1p,
                           sin, cos, tanh, erf})(floating(x));
  }
  Value arithmetic(Value x) {
    x = number(x);
    Value y = partner(x);
    if (random_.one_in(2)) std::swap(x, y);
    switch (random_.between(0, is_complex(x.dtype()) ? 4 : 9)) {
      case 0: return x + y;
      case 1: return x - y;
      case 2: return x * y;
      case 3: return x / y;
      case 4: return prim::fma(x, y, partner(x));
      case 5: return x % y;
      case 6: return prim::maximum(x, y);
      case 7: return prim::minimum(x, y);
      case 8: return prim::pow(floating(x), floating(y));
      default: return prim::atan2(floating(x), floating(y));
    }
  }
  Value bitwise(Value x) {
    x = of_kind(x, NumberKind::Bool, NumberKind::Integer, DType::Int32);
    const Value y = partner(x);
    switch (random_.between(0, x.dtype() == DType::Bool ? 3 : 5)) {
      case 0: return ~x;
      case 1: return x & y;
      case 2: return x | y;
      case 3: return x ^ y;
      case 4: return x << y;
      default: return x >> y;
    }
  }
  Value compare(Value x) {
    const Value y = partner(x);
    switch (random_.between(0, is_complex(x.dtype()) ? 1 : 3)) {
      case 0: return x == y;
      case 1: return x != y;
      case 2: return x < y;
      default: return x >= y;
    }
  }
  Value select(Value x) {
    const Value condition = random_.one_in(2) ? compare(x) : partner(DType::Bool, x.shape());
    return prim::select(condition, x, partner(x));
  }
  Value complex(Value x) {
    if (is_complex(x.dtype())) return prim::as_real(ranked(x, 0, kMostAxes - 1));
    x = prim::widen(floating(x));
    if (random_.one_in(2)) return prim::complex(x, shaped(x.dtype(), x.shape()));
    Shape pairs = x.shape();
    pairs.emplace_back(2);
    return prim::as_complex(prim::unsqueeze(x, x.rank()) * shaped(x.dtype(), pairs));
  }

  // Movement.

  Value broadcast(Value x) {
    if (x.rank() >= kMostAxes) return merge(x);
    const int64_t axis = random_.between(0, x.rank());
    x = prim::unsqueeze(x, axis);
    Shape shape = x.shape();
    shape[axis] = any_size();
    return random_.one_in(2) ? prim::expand(x, shape)
                             : prim::select(shaped(DType::Bool, shape), x, 1);
  }
  Value merge(Value x) {
    if (x.rank() < 2) return broadcast(x);
    const int64_t axis = random_.between(1, x.rank() - 1);
    Shape shape = x.shape();
    shape[axis - 1] *= shape[axis];
    shape.erase(shape.begin() + axis);
    return prim::reshape(x, shape);
  }
  Value split(Value x) {
    x = ranked(x, 1, kMostAxes - 1);
    const int64_t axis = any_axis(x);
    const Dim factor = small_size(2);
    Shape shape = x.shape();
    shape[axis] = shape[axis] / factor;
    x = prim::slice(x, axis, {0, shape[axis] * factor});
    shape.insert(shape.begin() + axis + random_.between(0, 1), factor);
    return prim::reshape(x, shape);
  }
  /// The same sizes in another order, which neither splits nor merges alone can give.
  Value regroup(Value x) {
    return prim::reshape(x, prim::permute(x, random_.permutation(x.rank())).shape());
  }
  Value permute(Value x) { return prim::permute(x, random_.permutation(x.rank())); }
  Value flip(Value x) {
    x = ranked(x, 1);
    return prim::flip(x, some_axes(x));
  }
  Value slice(Value x) { return prim::slice(x, any_region(x.shape())); }
  Value diagonal(Value x) {
    x = ranked(x, 2);
    const Ints axes = random_.permutation(x.rank());
    const Range common{0, min(x.dim(axes[0]), x.dim(axes[1]))};
    x = prim::slice(prim::slice(x, axes[0], common), axes[1], common);
    return prim::diagonal(x, axes[0], axes[1]);
  }
  Value update(Value x) {
    const std::vector<Range> region = any_region(x.shape());
    const Value old = prim::slice(x, region);
    // A part that is read from the base itself must survive being written in place.
    if (old.rank() > 0 && random_.one_in(3)) return prim::update(x, region, flip(old));
    return prim::update(x, region, partner(old));
  }
  Value pad(Value x) {
    Dims before(x.rank()), after(x.rank());
    for (const int64_t axis : all_axes(x.rank())) {
      if (random_.one_in(2)) continue;
      before[axis] = random_.one_in(5) ? -min(x.dim(axis), 1) : small_size(0);
      after[axis] = random_.one_in(5) ? -min(x.dim(axis) / 2, 1) : small_size(0);
    }
    return prim::pad(x, before, after, random_.one_of({0, 0, 3}));
  }
  Value concat(Value x) {
    x = ranked(x, 1);
    const int64_t axis = any_axis(x);
    Values parts{x};
    do {
      Shape shape = x.shape();
      if (random_.one_in(2)) shape[axis] = any_size();
      parts.insert(parts.begin() + random_.between(0, std::ssize(parts)), shaped(x.dtype(), shape));
    } while (random_.one_in(3));
    return prim::concat(parts, axis);
  }
  Value unfold(Value x) {
    x = ranked(x, 1, kMostAxes - 2);
    const Value windows = prim::unfold(x, any_windows(x));
    Ints taps = all_axes(windows.rank());
    taps.erase(taps.begin(), taps.begin() + x.rank());
    if (random_.one_in(2)) return windows;
    return prim::squeeze(prim::reduce(windows, any_combine(x), taps), taps);
  }
  Value fold(Value x) {
    x = number(ranked(x, 1, kMostAxes - 2));
    const std::vector<Window> windows = any_windows(x);
    const Value taps = prim::unfold(x, windows);
    return prim::fold(random_.one_in(2) ? taps * partner(taps) : shaped(x.dtype(), taps.shape()),
                      windows, x.shape());
  }
  Value arrange(Value x) {
    if (random_.one_in(4)) return prim::detach(x);
    return random_.one_in(2) ? prim::materialize(x)
                             : prim::arrange(x, random_.permutation(x.rank()));
  }

  // Reductions, indexing, contractions and externs.

  Value reduce(Value x) {
    x = ranked(x, 1);
    const Ints axes = some_axes(x);
    const Value reduced = prim::reduce(x, any_combine(x), axes);
    // As in a softmax or a norm, the result often meets its own operand again.
    if (random_.one_in(3)) return number(x) - number(reduced);
    return random_.one_in(2) ? reduced : prim::squeeze(reduced, axes);
  }
  Value scan(Value x) {
    x = ranked(x, 1);
    return prim::scan(x, any_combine(x), any_axis(x));
  }
  Value gather(Value x) {
    x = ranked(x, 1);
    const Ints axes = some_axes(x);
    return prim::gather(x, axes, any_indices(x, axes).first);
  }
  Value scatter(Value x) {
    x = ranked(x, 1);
    const Ints axes = some_axes(x);
    const auto [indices, shape] = any_indices(x, axes);
    // As with an update, what is scattered may be read from the very places that it goes to.
    const Value updates = random_.one_in(3)
                              ? prim::gather(shaped(x.dtype(), x.shape()), axes, indices)
                              : prim::expand(partner(x.dtype(), shape), shape);
    return prim::scatter(x, axes, indices, updates,
                         random_.one_in(3) ? Combine::Replace : any_combine(x));
  }
  Value matmul(Value x) {
    x = number(ranked(x, 2, 4));
    const bool on_left = random_.one_in(2);
    Shape shape = x.shape();
    for (Dim& size : shape) size = random_.one_in(2) ? 1 : size;
    shape.end()[on_left ? -2 : -1] = x.dim(on_left ? -1 : -2);
    shape.end()[on_left ? -1 : -2] = any_size();
    const Value other = shaped(x.dtype(), shape);
    const Value product = on_left ? prim::matmul(x, other) : prim::matmul(other, x);
    return random_.one_in(3) ? product + shaped(x.dtype(), {product.dim(-1)}) : product;
  }
  Value conv(Value x) {
    x = floating(ranked(x, random_.between(3, 4)));
    const bool depthwise = random_.one_in(3) && provable(x.dim(1) > 0);
    const bool transposed = random_.one_in(3);
    ConvGeometry geometry;
    geometry.groups = depthwise ? x.dim(1) : random_.one_of({1, 1, 2});
    const Dim inner = depthwise ? 1 : x.dim(1) / geometry.groups;
    const Dim outer = depthwise ? random_.one_of({1, 1, 2}) : any_size();
    x = prim::slice(x, 1, {0, inner * geometry.groups});
    Shape filters =
        transposed ? Shape{inner * geometry.groups, outer} : Shape{outer * geometry.groups, inner};
    Shape space;
    for (int64_t axis = 2; axis < x.rank(); ++axis) {
      const int64_t stride = geometry.strides.emplace_back(random_.one_of({1, 1, 2, 3}));
      const int64_t dilation = geometry.dilations.emplace_back(random_.one_of({1, 1, 2}));
      const Dim padding = geometry.padding.emplace_back(random_.between(0, 2));
      const Dim lost = (filters.emplace_back(small_size(1)) - 1) * dilation - padding * 2;
      const Dim last = x.dim(axis) - 1;
      space.push_back(max((transposed ? last * stride + lost : (last - lost) / stride) + 1, 0));
    }
    const Value y = (transposed ? prim::conv_transpose : prim::conv)(x, shaped(x.dtype(), filters),
                                                                     geometry, space);
    Shape channels(y.rank() - 1, 1);
    channels[0] = y.dim(1);
    return random_.one_in(3) ? y + shaped(y.dtype(), channels) : y;
  }
  Value fft(Value x) {
    x = ranked(x, 1);
    return prim::fft(prim::cast(x, complex_of(x.dtype())), random_.one_in(2));
  }
  Value sort(Value x) {
    x = prim::real(ranked(x, 1));
    const Dim count = random_.one_in(2) ? x.dim(-1) : min(x.dim(-1), any_size());
    const Value order = prim::arg_sort(x, count, random_.one_in(2));
    return random_.one_in(2) ? order : prim::gather(x, {x.rank() - 1}, {order});
  }

  // Motifs: the shapes of real ops, which single steps would seldom chance on.

  /// At times makes `x` an output too, as an op does with what its gradient needs.
  Value shown(const Value& x) {
    if (random_.one_in(2)) shown_.push_back(x);
    return x;
  }
  /// Softmax, the norms and the losses: reductions that meet their operand again, in a chain.
  Value normalize(Value x) {
    x = prim::widen(floating(ranked(x, 2)));
    const Ints axes = random_.one_in(2) ? Ints{x.rank() - 1} : some_axes(x);
    const auto total = [&](const Value& parts) { return shown(prim::sum(parts, axes)); };
    if (random_.one_in(3)) {
      const Value count = prim::size_value(x.dim(axes.back()), x.dtype());
      const Value centred = shown(x - total(x) / count);
      const Value scale = shown(1 / prim::sqrt(total(centred * centred) / count + 1));
      return prim::fma(shown(centred * scale), partner(x), partner(x));
    }
    const Value shifted = x - shown(prim::detach(prim::reduce(x, Combine::Max, axes)));
    const Value powers = shown(prim::exp(shifted));
    const Value sum = total(powers);
    shown(prim::log(sum) - prim::sum(random_.one_of({x, shifted, powers}) * partner(x), axes));
    return random_.one_in(2) ? powers / sum : shifted - prim::log(sum);
  }
  /// Pooling: padded windows, reduced.
  Value pool(Value x) {
    x = prim::real(ranked(x, 1, kMostAxes - 2));
    Dims margins(x.rank());
    std::vector<Window> windows;
    Ints taps;
    for (int64_t axis = std::max<int64_t>(x.rank() - 2, 0); axis < x.rank(); ++axis) {
      const int64_t size = random_.between(2, 3);
      const int64_t stride = random_.between(1, 2);
      margins[axis] = random_.between(0, 1);
      const Dim count = max((x.dim(axis) + margins[axis] * 2 - size) / stride + 1, 0);
      windows.push_back({axis, size, count, stride});
      taps.push_back(x.rank() + std::ssize(taps));
    }
    const Combine combine = random_.one_of({Combine::Max, Combine::Sum});
    const Value padded = prim::pad(x, margins, margins, identity(combine, x.dtype()));
    return prim::squeeze(prim::reduce(prim::unfold(padded, windows), combine, taps), taps);
  }

  /// A recurrence along the first axis, with any other step in its body.
  Value loop(Value x) {
    x = floating(ranked(x, random_.one_of({1, 3, 3}), kMostAxes - 1));
    const Shape shape(x.shape().begin() + 1, x.shape().end());
    Values first{shaped(x.dtype(), shape)};
    if (random_.one_in(2)) first.push_back(prim::expand(partner(x.dtype(), shape), shape));
    const Values outer_values = values_, outer_shown = shown_;
    const auto body = [&](const Values& carried, const Values& items) {
      Value h = carried.back();
      if (h.rank() > 1) h = prim::matmul(h, shaped(h.dtype(), {h.dim(-1), h.dim(-1)}));
      h = prim::tanh(h * partner(h) + items[0]);
      if (random_.one_in(2)) prim::keep(h);
      Values results{h * partner(h)};
      if (carried.size() > 1) results.push_back(random_.one_of({carried[0], items[0], h}));
      values_.insert(values_.end(), {h, carried[0], items[0]});
      if (random_.one_in(2)) results.push_back(prim::real((this->*random_.one_of(kSteps))(h)));
      return results;
    };
    const prim::LoopResults results = prim::loop(first, {x}, random_.one_in(2), body);
    values_ = outer_values;
    shown_ = outer_shown;
    shown(random_.one_of(results.last));
    shown(GraphScope::current().kept.back());
    return results.stacked.back();
  }
  /// Work on the rows of one batched product, and a product of that.
  Value attention(Value x) {
    x = floating(ranked(x, 3, 4));
    Shape shape = x.shape();
    shape.end()[-2] = any_size();
    const Value keys = shaped(x.dtype(), shape);
    const Value scores = prim::matmul(x, prim::move_axis(keys, x.rank() - 1, x.rank() - 2));
    Value weights = scores + partner(scores);
    if (random_.one_in(2)) weights = weights - prim::reduce(weights, Combine::Max, {x.rank() - 1});
    return prim::matmul(weights, shaped(x.dtype(), shape));
  }
  /// Layers with weights of fixed sizes, and any other step among them.
  Value network(Value x) {
    x = floating(ranked(x, 2, 4));
    x = prim::sum(x, {x.rank() - 1});
    for (int layer = 0; layer < 6; ++layer) {
      const Value weight = new_input(x.dtype(), {x.dim(-1), random_.between(1, 3)});
      x = prim::matmul(x, weight);
      if (layer == 0) x = floating(ranked((this->*random_.one_of(kSteps))(x), 2, 4));
    }
    return x;
  }

  // Endings.

  Value where_true(const Value& x) {
    const Value row = prim::reshape(x, {x.numel()});
    const Value places = prim::true_positions(prim::expand(compare(row), row.shape()));
    return random_.one_in(2) ? places : prim::gather(row, {0}, {places});
  }
  void check(const Value& x) {
    const Value witness = prim::cast(x, DType::Int64);
    prim::check(witness != random_.one_of({3, 1000}), witness, ErrorKind::Index, "found {}");
  }
  /// The gradients with the results; or the backward graph alone, cut at those.
  Graph with_gradients(Graph graph) {
    graph.inputs = inputs_;
    std::vector<bool> wanted;
    for (const Value& x : inputs_) wanted.push_back(is_inexact(x.dtype()) && !random_.one_in(4));
    const std::vector<bool> reached = differentiable_outputs(graph, wanted);
    Values seeds(reached.size());
    for (size_t i = 0; i < seeds.size(); ++i) {
      if (reached[i]) seeds[i] = new_input(graph.outputs[i].dtype(), graph.outputs[i].shape());
    }
    Values gradients = differentiate(graph, seeds, wanted);
    std::erase_if(gradients, [](const Value& x) { return !x.defined(); });
    if (gradients.empty()) return graph;
    Values& results_to = random_.one_in(2) ? gradients : inputs_;
    results_to.insert(results_to.end(), graph.outputs.begin(), graph.outputs.end());
    return {{}, gradients, {}};
  }

  Random& random_;
  SizeScope sizes_;
  GraphScope scope_;
  Dims symbols_;
  Values inputs_;
  Values values_;
  Values shown_;
};

// A step that is listed again is taken more often.
const std::vector<Grower::Step> Grower::kSteps{
    &Grower::cast,       &Grower::cast,       &Grower::bitcast,    &Grower::unary,
    &Grower::unary,      &Grower::unary,      &Grower::arithmetic, &Grower::arithmetic,
    &Grower::arithmetic, &Grower::arithmetic, &Grower::arithmetic, &Grower::bitwise,
    &Grower::compare,    &Grower::select,     &Grower::complex,    &Grower::broadcast,
    &Grower::merge,      &Grower::split,      &Grower::regroup,    &Grower::permute,
    &Grower::permute,    &Grower::flip,       &Grower::slice,      &Grower::slice,
    &Grower::update,     &Grower::pad,        &Grower::concat,     &Grower::unfold,
    &Grower::fold,       &Grower::arrange,    &Grower::reduce,     &Grower::reduce,
    &Grower::reduce,     &Grower::reduce,     &Grower::scan,       &Grower::gather,
    &Grower::scatter,    &Grower::matmul,     &Grower::conv,       &Grower::fft,
    &Grower::sort,       &Grower::diagonal,   &Grower::normalize,  &Grower::normalize,
    &Grower::pool,       &Grower::loop,       &Grower::attention,  &Grower::network};

}  // namespace

RandomGraph random_graph(Random& random, int64_t most_steps) {
  return Grower(random).grow(random.between(1, most_steps));
}

}  // namespace proa::fuzz
