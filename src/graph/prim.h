// The builders of primitives, which ops are written in.
//
// They take what is already valid: axes from 0 to rank - 1, equal dtypes, sizes that fit. All take
// complex values where that has a meaning. Arithmetic on a half dtype rounds after every step, so
// an op with several steps widens first and narrows once.
#pragma once

#include "graph/element_op.h"
#include "graph/value.h"

namespace proa {

/// The `count` positions start, start + step and so on. The step may be negative.
struct Range {
  Dim start;
  Dim count;
  Dim step = 1;
};

/// A window of `size` taps, `dilation` apart, that slides along `axis` to `count` places.
struct Window {
  int64_t axis;
  Dim size;
  Dim count;
  int64_t stride = 1;
  int64_t dilation = 1;
};

/// One entry per spatial axis. Output position p and tap t read p * stride + t * dilation -
/// padding, and zero outside the input; so the padding at the far end follows from the sizes.
struct ConvGeometry {
  Ints strides;
  Ints dilations;
  Dims padding;
  Dim groups = 1;
};

/// Maps a result and its gradient to one gradient for each declared input.
using GradientRule = std::function<Values(const Value& out, const Value& grad)>;

/// 0, 1, ... rank - 1.
Ints all_axes(int64_t rank);
bool lists(const Ints& axes, int64_t axis);
/// [n, space..., channels], of axes listed as [n, channels, space...].
Ints channels_last(int64_t rank);
/// The order that undoes `order`.
Ints inverse_order(const Ints& order);
/// NumPy's broadcasting. Shapes that do not fit are the user's ValueError.
Shape broadcast_shapes(const Shape& a, const Shape& b);

namespace prim {

// Sources.

Value input(Type type);
Value constant(Scalar number, DType dtype);
Value full(const Shape& shape, Scalar number, DType dtype);
Value full_like(const Value& x, Scalar number);
/// A size as a 0-d value.
Value size_value(const Dim& size, DType dtype = DType::Int64);
/// Sizes as a 1-d value.
Value size_values(const Dims& sizes, DType dtype = DType::Int64);
/// 0 to count - 1, as int64.
Value iota(const Dim& count);
/// Each element's position along `axis`, as int64, with size 1 on the other axes of `shape`.
Value positions(const Shape& shape, int64_t axis);

// Elementwise. See also the operators of Value.

Value cast(const Value& x, DType dtype);
Value bitcast(const Value& x, DType dtype);
/// float32 for a half dtype, and otherwise `x`.
Value widen(const Value& x);
Value abs(const Value& x);
Value floor(const Value& x);
Value ceil(const Value& x);
Value round(const Value& x);
Value trunc(const Value& x);
Value sqrt(const Value& x);
Value exp(const Value& x);
Value expm1(const Value& x);
Value log(const Value& x);
Value log1p(const Value& x);
Value sin(const Value& x);
Value cos(const Value& x);
Value tanh(const Value& x);
Value erf(const Value& x);
Value is_nan(const Value& x);
/// -1, 0 or 1; NaN stays. Real dtypes only.
Value sign(const Value& x);
/// NaN wins, and equal operands share the gradient.
Value maximum(const Literal& a, const Literal& b);
Value minimum(const Literal& a, const Literal& b);
/// Floats and complex only.
Value pow(const Literal& base, const Literal& exponent);
Value atan2(const Literal& y, const Literal& x);
/// a * b + c: the only place where a kernel fuses a multiply and an add.
Value fma(const Literal& a, const Literal& b, const Literal& c);
/// At least one of the two choices is a Value.
Value select(const Value& condition, const Literal& if_true, const Literal& if_false);

// Complex numbers. `real`, `imag` and `conj` take real values too.

Value complex(const Value& real, const Value& imag);
Value real(const Value& x);
Value imag(const Value& x);
Value conj(const Value& x);
Value as_real(const Value& x);
Value as_complex(const Value& x);

// Movement. Splitting axes is free anywhere. Merging them is free on what is in memory, if its
// strides allow, and on an op's result; a computed value is otherwise written out first.

Value reshape(const Value& x, const Shape& shape);
/// Inserts an axis of size 1, which becomes axis `axis`.
Value unsqueeze(const Value& x, int64_t axis);
/// Drops `axes`, each of size 1.
Value squeeze(const Value& x, const Ints& axes);
Value permute(const Value& x, const Ints& order);
Value move_axis(const Value& x, int64_t from, int64_t to);
/// Broadcasts to `shape`, adding axes in front if needed.
Value expand(const Value& x, const Shape& shape);
/// One range for each axis.
Value slice(const Value& x, const std::vector<Range>& ranges);
Value slice(const Value& x, int64_t axis, const Range& range);
Value flip(const Value& x, const Ints& axes);
/// The elements whose positions along two axes of one size are equal. They lie along `axis`, and
/// `other` keeps a size of 1.
Value diagonal(const Value& x, int64_t axis, int64_t other);
/// `base` with the region replaced by `part`, which is broadcast to it.
Value update(const Value& base, const std::vector<Range>& ranges, const Value& part);
/// A negative amount crops.
Value pad(const Value& x, const Dims& before, const Dims& after, Scalar fill = 0);
/// Each part is written straight into its place, and so are the parts of a nested concat.
Value concat(const Values& parts, int64_t axis);
/// Sliding windows: each window's axis gets its `count` places, and one new last axis for each
/// window holds its taps. Pooling is a reduction of those.
Value unfold(const Value& x, const std::vector<Window>& windows);
/// The adjoint of unfold: adds each tap to where it came from, in an array of `shape`.
Value fold(const Value& x, const std::vector<Window>& windows, const Shape& shape);
/// `x`, held in memory with its axes in `order`, outermost first. It changes speed, not values.
Value arrange(const Value& x, const Ints& order);
/// `x`, computed once into memory, in the order that suits it.
Value materialize(const Value& x);

// Reductions. They keep the reduced axes, with size 1, start from the identity, and accumulate
// half dtypes in float32. On bool, Sum and Max mean any, and Product and Min all.

/// Ties in Max and Min share the gradient. Complex values take Sum and Product.
Value reduce(const Value& x, Combine combine, const Ints& axes);
Value sum(const Value& x, const Ints& axes);
/// Sums over the axes that broadcasting would add to `shape`.
Value sum_to(const Value& x, const Shape& shape);
/// Inclusive.
Value scan(const Value& x, Combine combine, int64_t axis);

// Indexing. Indices are int64, with the rank of `x`, and broadcast. A kernel clamps them to the
// axis, so an op checks them first (see `check`).

/// out[i, j, k] = x[i, indices[0][i, j, k], k] for axes = {1}, and likewise for several axes. The
/// result has the indices' sizes along `axes`, and those of `x` elsewhere.
Value gather(const Value& x, const Ints& axes, const Values& indices);
/// The reverse of gather: combines each update into `base`, in order of position.
Value scatter(const Value& base, const Ints& axes, const Values& indices, const Value& updates,
              Combine combine);

// Contractions. Half dtypes accumulate in float32. Adding a bias to the result costs nothing.

/// Both have rank 2 or more; the batch axes broadcast.
Value matmul(const Value& a, const Value& b);
/// See the Conv primitive. `space` holds the result's spatial sizes, from one to three of them.
Value conv(const Value& x, const Value& w, const ConvGeometry& geometry, const Shape& space);
/// The transposed convolution: `w` is [c, o / groups, taps...] for an `x` of c channels.
Value conv_transpose(const Value& x, const Value& w, const ConvGeometry& geometry,
                     const Shape& space);

/// The unscaled transform of complex `x` along its last axis.
Value fft(const Value& x, bool inverse);

// Externs.

/// The positions of the first `count` elements along the last axis, in sorted order. It is stable,
/// NaN is the largest value, and the two zeros are equal.
Value arg_sort(const Value& x, const Dim& count, bool descending);
/// The positions of the true elements of a 1-d mask. Their number comes from the data.
Value true_positions(const Value& mask);

// Gradients.

Value detach(const Value& x);
/// `result`, whose gradient goes to `inputs` by `rule` and by no other way. The rule may use any
/// value of the op; it is right at every order if it computes the true gradient from them.
Value with_gradient(const Value& result, const Values& inputs, GradientRule rule);
/// Saves `x` for the backward pass. That otherwise has the op's inputs and results, and computes
/// again whatever else it needs.
Value keep(const Value& x);

// Effects. They run first, in order, whether or not a result uses them.

/// Raises unless all of `ok` is true. The message's first {} is a `witness` where it is false, and
/// any others are `sizes`.
void check(const Value& ok, const Value& witness, ErrorKind kind, std::string_view message,
           Dims sizes = {});
/// A size computed from data: `count` is a 0-d int64 that is not negative.
Dim read_size(const Value& count);

}  // namespace prim
}  // namespace proa
