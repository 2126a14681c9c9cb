// The primitives. Ops do not name these: they call the builders in graph/prim.h.
//
// Apart from Input, AsReal and AsComplex, none sees a complex dtype: the builders turn complex
// arithmetic into real arithmetic on the parts.
#pragma once

#include "graph/element_op.h"
#include "graph/prim.h"

namespace proa {

#define PROA_SHAPE_RULE                  \
  std::string describe() const override; \
  Type infer(const Values& inputs) const override

#define PROA_RULES \
  PROA_SHAPE_RULE; \
  Values gradient(const Value& out, const Value& grad) const override

/// A primitive with the attributes `A`, whose first `kPassing` inputs take a gradient.
template <class A, size_t kPassing = SIZE_MAX>
struct Differentiable : Primitive, A {
  explicit Differentiable(A attributes = {}) : A(std::move(attributes)) {}
  bool passes_gradient(size_t input) const override { return input < kPassing; }
};

/// A primitive with the attributes `A` that no gradient goes through.
template <class A>
struct Opaque : Differentiable<A, 0> {
  using Differentiable<A, 0>::Differentiable;
  Values gradient(const Value& /*out*/, const Value& /*grad*/) const final { return {}; }
};

namespace attributes {

struct None {};
struct Typed {
  Type type;
};
struct Number {
  Scalar number;
  DType dtype;
};
struct Size {
  Dim size;
};
struct Sizes {
  Dims sizes;  ///< In row-major order.
  Shape shape;
};
struct Element {
  ElementOp op;
  DType dtype;  ///< Of the result.
};
struct Order {
  Ints order;
};
struct Target {
  Shape shape;
};
struct Regrouping {
  /// A run of axes on each side with equal products. Axes of size 1 are in no group.
  struct Group {
    Ints from, to;
  };
  Shape shape;
  std::vector<Group> groups;
};
struct Region {
  std::vector<Range> ranges;  ///< One for each axis.
};
struct Padding {
  Dims before, after;
  Scalar fill;
};
struct Axis {
  int64_t axis;
};
struct Sliding {
  std::vector<Window> windows;
  Shape unfolded;  ///< The shape of the side without window axes.
};
struct Combining {
  Combine combine;
  Ints axes;  ///< Ascending.
};
struct Indexed {
  Ints axes;
};
struct Convolving {
  ConvGeometry geometry;
  Shape shape;  ///< Of the result.
};
struct Ranking {
  Dim count;
  bool descending;
};
struct Direction {
  bool inverse;
};
struct Rule {
  GradientRule rule;
};
struct Failure {
  ErrorKind kind;
  std::string before, after;  ///< The message, on either side of the witness.
  Dims sizes;                 ///< For the {} in `after`.
};

}  // namespace attributes

// Sources.

struct Input final : Opaque<attributes::Typed> {
  using Opaque::Opaque;
  PROA_SHAPE_RULE;
};
/// A 0-d number.
struct Constant final : Opaque<attributes::Number> {
  using Opaque::Opaque;
  PROA_SHAPE_RULE;
};
/// Sizes, as a small int64 tensor. No kernel makes it: one that reads it has the sizes already.
struct GenerateShape final : Opaque<attributes::Sizes> {
  using Opaque::Opaque;
  PROA_SHAPE_RULE;
};
/// 0 to size - 1, as int64.
struct Iota final : Opaque<attributes::Size> {
  using Opaque::Opaque;
  PROA_SHAPE_RULE;
};

/// Inputs and result have one shape.
struct Elementwise final : Differentiable<attributes::Element> {
  using Differentiable::Differentiable;
  PROA_RULES;
  bool passes_gradient(size_t input) const override;
};

// Movement.

struct Reshape final : Differentiable<attributes::Regrouping> {
  using Differentiable::Differentiable;
  PROA_RULES;
};
/// Axis i of the result is axis order[i] of the input.
struct Permute final : Differentiable<attributes::Order> {
  using Differentiable::Differentiable;
  PROA_RULES;
};
/// Repeats axes of size 1. The rank stays.
struct Expand final : Differentiable<attributes::Target> {
  using Differentiable::Differentiable;
  PROA_RULES;
};
struct Slice final : Differentiable<attributes::Region> {
  using Differentiable::Differentiable;
  PROA_RULES;
};
/// See prim::diagonal.
struct Diagonal final : Differentiable<attributes::Indexed> {
  using Differentiable::Differentiable;
  PROA_RULES;
};
/// (base, part): base, with the region replaced by part.
struct Update final : Differentiable<attributes::Region> {
  using Differentiable::Differentiable;
  PROA_RULES;
};
struct Pad final : Differentiable<attributes::Padding> {
  using Differentiable::Differentiable;
  PROA_RULES;
};
struct Concat final : Differentiable<attributes::Axis> {
  using Differentiable::Differentiable;
  PROA_RULES;
};
/// See prim::unfold.
struct Unfold final : Differentiable<attributes::Sliding> {
  using Differentiable::Differentiable;
  PROA_RULES;
};
/// See prim::fold.
struct Fold final : Differentiable<attributes::Sliding> {
  using Differentiable::Differentiable;
  PROA_RULES;
};
/// (a, b), stacked on a new last axis.
struct Interleave final : Differentiable<attributes::None> {
  PROA_RULES;
};
/// Complex numbers as a new last axis of two parts.
struct AsReal final : Differentiable<attributes::None> {
  PROA_RULES;
};
struct AsComplex final : Differentiable<attributes::None> {
  PROA_RULES;
};
/// The input, held in memory with its axes in `order`, outermost first; in any order if empty.
struct Arrange final : Differentiable<attributes::Order> {
  using Differentiable::Differentiable;
  PROA_RULES;
};

// Reductions.

/// The reduced axes keep a size of 1.
struct Reduce final : Differentiable<attributes::Combining> {
  using Differentiable::Differentiable;
  PROA_RULES;
};
/// Inclusive, along one axis.
struct Scan final : Differentiable<attributes::Combining> {
  using Differentiable::Differentiable;
  PROA_RULES;
};

// Indexing. The indices are int64, and have the shape of what is gathered or scattered.

/// (x, one index for each of `axes`).
struct Gather final : Differentiable<attributes::Indexed, 1> {
  using Differentiable::Differentiable;
  PROA_RULES;
};
/// (base, updates, one index for each of `axes`).
struct Scatter final : Differentiable<attributes::Combining, 2> {
  using Differentiable::Differentiable;
  PROA_RULES;
};

// Contractions. None sees a half dtype or bool.

/// ([batch..., m, k], [batch..., k, n]), with equal batch axes.
struct Matmul final : Differentiable<attributes::None> {
  PROA_RULES;
};
/// (x, w) to y, where x is [n, c, space...], w [o, c / groups, taps...] and y [n, o, space...].
struct Conv final : Differentiable<attributes::Convolving> {
  using Differentiable::Differentiable;
  PROA_RULES;
};
/// (y, w) to x: the gradient of Conv for x, which is also the transposed convolution.
struct ConvInputGrad final : Differentiable<attributes::Convolving> {
  using Differentiable::Differentiable;
  PROA_RULES;
};
/// (x, y) to w: the gradient of Conv for w.
struct ConvWeightGrad final : Differentiable<attributes::Convolving> {
  using Differentiable::Differentiable;
  PROA_RULES;
};

/// The unscaled discrete Fourier transform of [batch..., n, 2] parts, float32 or float64.
struct Fft final : Differentiable<attributes::Direction> {
  using Differentiable::Differentiable;
  PROA_RULES;
};

// Externs.

/// See prim::arg_sort. It sees no half dtype.
struct ArgSort final : Opaque<attributes::Ranking> {
  using Opaque::Opaque;
  PROA_SHAPE_RULE;
};
/// The positions of the `size` true elements of a 1-d mask.
struct TruePositions final : Opaque<attributes::Size> {
  using Opaque::Opaque;
  PROA_SHAPE_RULE;
};

// Gradient control. Each gives its first input unchanged.

struct Detach final : Opaque<attributes::None> {
  PROA_SHAPE_RULE;
};
/// (result, inputs...): see prim::with_gradient.
struct CustomGradient final : Differentiable<attributes::Rule> {
  using Differentiable::Differentiable;
  PROA_RULES;
  bool passes_gradient(size_t input) const override { return input > 0; }
};

// Effects, which the host carries out.

/// (ok, witness), both 0-d: raises unless ok.
struct Check final : Opaque<attributes::Failure> {
  using Opaque::Opaque;
  PROA_SHAPE_RULE;
};
/// Gives the symbol `size` the value of a 0-d int64.
struct ReadSize final : Opaque<attributes::Size> {
  using Opaque::Opaque;
  PROA_SHAPE_RULE;
};

#undef PROA_RULES
#undef PROA_SHAPE_RULE

/// The value of the primitive P with these attributes and inputs.
template <class P, class... Attributes>
Value make(Values inputs, Attributes&&... attributes) {
  if constexpr (sizeof...(Attributes) == 0) {
    return {std::make_shared<const P>(), std::move(inputs)};
  } else {
    return {std::make_shared<const P>(P({std::forward<Attributes>(attributes)...})),
            std::move(inputs)};
  }
}

}  // namespace proa
