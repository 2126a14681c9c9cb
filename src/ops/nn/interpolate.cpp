// Resizing images.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/check.h"
#include "ops/nn/taps.h"
#include "ops/op.h"
#include "ops/promotion.h"

namespace proa::ops {
namespace {

using prim::select;

enum class Mode : uint8_t { Linear, Bilinear, Trilinear, Bicubic, Nearest, Area };

struct Fraction {
  int64_t numerator, denominator;
};

/// The simplest fraction that is `factor` in float32, so that a scaled size stays symbolic. These
/// are the convergents of its continued fraction.
Fraction as_fraction(double factor) {
  Fraction previous{0, 1}, current{1, 0};
  for (double rest = factor;; rest = 1 / (rest - std::floor(rest))) {
    const auto whole = static_cast<int64_t>(rest);
    previous = std::exchange(current, {whole * current.numerator + previous.numerator,
                                       whole * current.denominator + previous.denominator});
    const double value =
        static_cast<double>(current.numerator) / static_cast<double>(current.denominator);
    if (static_cast<float>(value) == static_cast<float>(factor)) return current;
  }
}

/// How one spatial axis is resized.
struct Resizing {
  Dim from, to;
  /// The scale factor, unless it follows from the sizes.
  std::optional<Fraction> factor;

  /// The distance between neighbours of the result, in pixels of the input. Paddle takes a lone
  /// pixel from the start, and not from the middle, unless it is `centred_alone`.
  Value step(bool align_corners, DType dtype, bool centred_alone = false) const {
    const auto ratio = [&](const Dim& a, const Dim& b) { return prim::size_value(a, dtype) / b; };
    Value plain = align_corners ? ratio(from - 1, to - 1)
                  : factor      ? ratio(factor->denominator, factor->numerator)
                                : ratio(from, to);
    if (align_corners || !centred_alone) plain = select(prim::size_value(to) == 1, 0, plain);
    return select(prim::size_value(to) == from, 1, plain);
  }
};

/// Each spatial axis of the image, scaled by one factor, or by its own.
std::vector<Resizing> scaled_axes(const Image& image, const Attribute& scale_factor) {
  const Shape from = image.space();
  std::vector<Resizing> axes;
  for (const Scalar& number :
       per_axis("scale_factor", numbers_in("scale_factor", scale_factor), image.spatial_rank())) {
    require(number.real() > 1e-9 && number.real() < 1e9,
            "scale_factor must hold positive numbers under 1e9, got {}", scale_factor);
    const Fraction factor = as_fraction(number.real());
    const Dim& size = from[axes.size()];
    axes.push_back({size, size * factor.numerator / factor.denominator, factor});
  }
  return axes;
}

std::vector<Resizing> sized_axes(const Image& image, const Dims& size) {
  std::vector<Resizing> axes;
  for (const Dim& to : per_axis("size", size, image.spatial_rank(), 1)) {
    axes.push_back({image.space()[axes.size()], to, std::nullopt});
  }
  return axes;
}

/// How often each pixel is repeated along the axis, if that is a fixed whole number.
std::optional<int64_t> whole_factor(const Resizing& axis) {
  if (axis.factor && axis.factor->denominator != 1) return std::nullopt;
  const auto times = axis.factor ? axis.factor->numerator : (axis.to / axis.from).constant();
  return times && axis.to.same(axis.from * *times) ? times : std::nullopt;
}

/// Whole factors repeat each pixel, which needs no gather, nor a scatter in the gradient.
Value repeated(const Value& x, const std::vector<Resizing>& axes) {
  Shape spaced{x.dim(0), x.dim(1)}, repeats = spaced, shape = spaced;
  for (const Resizing& axis : axes) {
    spaced.insert(spaced.end(), {axis.from, 1});
    repeats.insert(repeats.end(), {axis.from, *whole_factor(axis)});
    shape.push_back(axis.to);
  }
  return prim::reshape(prim::expand(prim::reshape(x, spaced), repeats), shape);
}

Value nearest(const Image& image, const std::vector<Resizing>& axes, bool align_corners) {
  const auto is_whole = [](const Resizing& axis) { return whole_factor(axis).has_value(); };
  if (!align_corners && std::ranges::all_of(axes, is_whole)) return repeated(image.value(), axes);
  const int64_t rank = image.value().rank();
  Values indices;
  for (const Resizing& axis : axes) {
    // In float32, where Paddle's rounding decides which neighbour is taken.
    const Value place = positions_along(rank, 2 + std::ssize(indices), axis.to);
    Value source = prim::cast(place, DType::Float32) * axis.step(align_corners, DType::Float32);
    if (align_corners) source = source + 0.5;
    indices.push_back(prim::minimum(prim::cast(source, DType::Int64), axis.from - 1));
  }
  return prim::gather(ready_to_gather(image), axis_range(2, rank), indices);
}

/// The weight of a pixel at some distance.
struct Filter {
  /// The distance from which it is 0: 1 for the linear filter, 2 for the cubic.
  int64_t radius;
  /// The cubic's slope at distance 1.
  double slope;

  Value operator()(const Value& offset) const {
    const Value d = prim::abs(offset);
    if (radius == 1) return prim::maximum(1 - d, 0);
    const Value near = ((slope + 2) * d - (slope + 3)) * d * d + 1;
    const Value far = (((d - 5) * d + 8) * d - 4) * slope;
    return select(d < 1, near, select(d < 2, far, 0));
  }
};

struct Sampling {
  Filter filter;
  bool align_corners;
  /// Whether pixels stand at their centres, rather than at their first corners.
  bool centred;
  bool antialias;
};

/// The nearest pixels on each side, where the edge repeats.
Taps point_taps(const Image& image, int64_t axis, const Resizing& sizes, const Sampling& sampling) {
  const DType dtype = wide_of(image.value().dtype());
  const int64_t radius = sampling.filter.radius;
  const double half = sampling.centred ? 0.5 : 0;
  const Value place = prim::cast(place_numbers(image, axis, sizes.to), dtype);
  const Value step = sizes.step(sampling.align_corners, dtype, image.spatial_rank() != 2);
  const Value source = (place + half) * step - half;
  const Value index = prim::cast(prim::floor(source - (radius - 1)), DType::Int64) +
                      tap_numbers(image, axis, 2 * radius);
  return {prim::minimum(prim::maximum(index, 0), sizes.from - 1),
          sampling.filter(prim::cast(index, dtype) - source), Value()};
}

/// All pixels under the filter, which widens as the image shrinks, and stops at the edge.
Taps antialiased_taps(const Image& image, int64_t axis, const Resizing& sizes,
                      const Sampling& sampling) {
  const DType dtype = wide_of(image.value().dtype());
  const int64_t radius = sampling.filter.radius;
  const Dim steps = sampling.align_corners ? max(sizes.to - 1, 1) : sizes.to;
  const Value step = sampling.align_corners ? sizes.step(true, dtype)
                     : sizes.factor && guard(sizes.to > 1)
                         ? sizes.step(false, dtype)
                         : prim::size_value(sizes.from, dtype) / sizes.to;
  const Value width = prim::maximum(step, 1);
  const Value centre = (prim::cast(place_numbers(image, axis, sizes.to), dtype) + 0.5) * step;
  const Value first = prim::cast(prim::maximum(centre - width * radius + 0.5, 0), DType::Int64);
  const Dim count = max(ceil_div(sizes.from * 2 * radius, steps), 2 * radius) + 1;
  const Value index = first + tap_numbers(image, axis, count);
  const Value offset = (prim::cast(index, dtype) + 0.5 - centre) / width;
  const Value weight = select(index < sizes.from, sampling.filter(offset), 0);
  return {prim::minimum(index, sizes.from - 1), weight / prim::sum(weight, {tap_axes(image)[axis]}),
          Value()};
}

Value filtered(const Image& image, const std::vector<Resizing>& axes, const Sampling& sampling) {
  std::vector<Taps> taps;
  for (const Resizing& sizes : axes) {
    taps.push_back((sampling.antialias ? antialiased_taps : point_taps)(image, std::ssize(taps),
                                                                        sizes, sampling));
  }
  return resampled_by_axes(image, taps);
}

Mode checked_mode(std::string_view name, const std::string& word) {
  return static_cast<Mode>(checked_choice(
      name, upper_case(word), {"LINEAR", "BILINEAR", "TRILINEAR", "BICUBIC", "NEAREST", "AREA"}));
}

Value resized(const Image& image, const std::vector<Resizing>& axes, Mode mode, bool align_corners,
              int64_t align_mode, bool antialias) {
  const Value& x = image.value();
  check_real("x", x);
  require(align_mode == 0 || align_mode == 1, "align_mode must be 0 or 1, got {}", align_mode);
  require(!antialias || mode == Mode::Bilinear || mode == Mode::Bicubic,
          "antialias needs mode 'bilinear' or 'bicubic'");
  require(product(image.space()) > 0, "x must have pixels, got sizes {}", image.space());
  for (const Resizing& axis : axes) {
    require(axis.to > 0, "scale_factor leaves nothing of sizes {}", image.space());
  }
  if (mode == Mode::Nearest) return image.restored(nearest(image, axes, align_corners));

  const Image real(to_inexact(image.value()), "NC");
  if (mode == Mode::Area) {
    Shape space;
    for (const Resizing& axis : axes) space.push_back(axis.to);
    return image.restored(adaptive_average(real, space));
  }
  const bool cubic = mode == Mode::Bicubic;
  check_rank("x", x, cubic ? 4 : 3 + static_cast<int64_t>(mode));
  const Sampling sampling{.filter = {cubic ? 2 : 1, antialias ? -0.5 : -0.75},
                          .align_corners = align_corners,
                          .centred = !align_corners && (cubic || align_mode == 0),
                          .antialias = antialias};
  const Value out = filtered(real, axes, sampling);
  if (is_float(x.dtype())) return image.restored(out);
  // A cubic overshoots, which must not wrap around.
  const Value above = prim::maximum(antialias ? prim::round(out) : out, Scalar::lowest(x.dtype()));
  return image.restored(prim::minimum(above, Scalar::highest(x.dtype())));
}

Value interpolate(const Value& x, const std::optional<Dims>& size, const Attribute& scale_factor,
                  const std::string& mode_name, bool align_corners, int64_t align_mode,
                  const std::optional<std::string>& data_format,
                  std::optional<bool> recompute_scale_factor, bool antialias) {
  const Mode mode = checked_mode("mode", mode_name);
  const bool recompute = recompute_scale_factor.value_or(false);
  check_rank("x", x, 3, 5);
  require(!align_corners || mode < Mode::Nearest, "align_corners has no meaning in mode '{}'",
          mode_name);
  require(size.has_value() == std::holds_alternative<std::monostate>(scale_factor.content),
          "exactly one of size and scale_factor must be given");
  require(!size || !recompute, "recompute_scale_factor has no meaning with size");
  const Image image = data_format ? Image(x, *data_format, x.rank() - 2) : Image(x, "NC");
  std::vector<Resizing> axes = size ? sized_axes(image, *size) : scaled_axes(image, scale_factor);
  if (recompute) {
    for (Resizing& axis : axes) axis.factor.reset();
  }
  return resized(image, axes, mode, align_corners, align_mode, antialias);
}
PROA_OP(interpolate,
        "nn.functional.interpolate(x|input, size=None, scale_factor=None, mode='nearest', "
        "align_corners=False, align_mode=0, data_format=None, recompute_scale_factor=None, "
        "antialias=False, name=None)",
        "Resizes the spatial axes to `size`, or by `scale_factor`. `mode` is 'nearest', 'linear', "
        "'bilinear', 'trilinear', 'bicubic' or 'area'. `align_corners` lines up the centres of the "
        "corner pixels; otherwise `align_mode` 0 lines up the edges, and 1 the first pixels. "
        "`antialias` widens the filter when shrinking."
        R"(

>>> F.interpolate(paddle.ones([1, 3, 8, 6]), scale_factor=2, mode='bilinear').shape
paddle.Size([1, 3, 16, 12])
)");

Value upsample(const Value& x, const std::optional<Dims>& size, const Attribute& scale_factor,
               const std::string& mode, bool align_corners, int64_t align_mode,
               const std::optional<std::string>& data_format) {
  return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format,
                     std::nullopt, false);
}
PROA_OP(upsample,
        "nn.functional.upsample(x, size=None, scale_factor=None, mode='nearest', "
        "align_corners=False, align_mode=0, data_format=None, name=None)",
        "Another name for interpolate.");

/// The sizes come from the first of these that is given: `size_tensor`, `out_size`, `scale_tensor`,
/// `scale`, and the three integers.
template <bool kAntialias>
Value saved_interpolate(const Value& x, const std::optional<Dims>& out_size,
                        const std::optional<Dims>& size_tensor, const Attribute& scale_tensor,
                        const std::string& data_format, const Dim& out_d, const Dim& out_h,
                        const Dim& out_w, const Attribute& scale, const std::string& method,
                        bool align_corners, int64_t align_mode) {
  check_rank("x", x, 3, 5);
  const Image image(x, saved_format(data_format, 2));
  const Attribute& factors =
      numbers_in("scale_tensor", scale_tensor).empty() ? scale : scale_tensor;
  std::vector<Resizing> axes;
  if (size_tensor && !size_tensor->empty()) {
    axes = sized_axes(image, *size_tensor);
  } else if (numbers_in("scale", factors).empty()) {
    const Dims sizes{out_d, out_h, out_w};
    axes =
        sized_axes(image, out_size.value_or(Dims(sizes.end() - image.spatial_rank(), sizes.end())));
  } else {
    axes = scaled_axes(image, factors);
    // With both, the factors still set the distance between pixels.
    for (size_t i = 0; out_size && i < axes.size(); ++i)
      axes[i].to = sized_axes(image, *out_size)[i].to;
  }
  return resized(image, axes, checked_mode("interp_method", method), align_corners, align_mode,
                 kAntialias);
}

#define PROA_SAVED_INTERPOLATE(name, method, antialias)                                  \
  PROA_OP(saved_interpolate<antialias>,                                                  \
          "_C_ops." name                                                                 \
          "(x, out_size=None, size_tensor=None, scale_tensor=None, data_format='NCHW', " \
          "out_d=0, out_h=0, out_w=0, scale=[], interp_method='" method                  \
          "', align_corners=True, align_mode=1)",                                        \
          "`interpolate`.")
PROA_SAVED_INTERPOLATE("nearest_interp", "nearest", false);
PROA_SAVED_INTERPOLATE("linear_interp", "linear", false);
PROA_SAVED_INTERPOLATE("bilinear_interp", "bilinear", false);
PROA_SAVED_INTERPOLATE("trilinear_interp", "trilinear", false);
PROA_SAVED_INTERPOLATE("bicubic_interp", "bicubic", false);
PROA_SAVED_INTERPOLATE("interp_antialias", "bilinear", true);

}  // namespace
}  // namespace proa::ops
