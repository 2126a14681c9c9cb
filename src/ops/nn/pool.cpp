// Pooling over sliding windows, adaptive ones and fractional ones.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "ops/arithmetic.h"
#include "ops/check.h"
#include "ops/nn/activation.h"
#include "ops/nn/taps.h"
#include "ops/op.h"
#include "ops/random.h"
#include "ops/reduction.h"

namespace proa::ops {
namespace {

/// Where the sliding windows of an image lie.
class Pooling {
 public:
  Pooling(const Image& image, const Ints& kernel_size, const std::optional<Ints>& stride,
          const Attribute& padding, bool ceil_mode)
      : shape_(image.value().shape()) {
    check_float("x", image.value());
    require(!ceil_mode || !is_word(padding, "VALID"),
            "ceil_mode must be False for padding 'VALID'");
    const int64_t rank = image.spatial_rank();
    kernel_ = per_axis("kernel_size", kernel_size, rank, 1);
    const Ints strides = per_axis("stride", stride.value_or(kernel_), rank, 1);
    const auto [before, after] =
        checked_padding(padding, image, {kernel_.begin(), kernel_.end()}, strides);
    for (int64_t i = 0; i < rank; ++i) {
      const Dim slack = before[i] + shape_[2 + i] + after[i] - kernel_[i];
      const Dim count = window_count(ceil_mode ? slack + strides[i] - 1 : slack, strides[i]);
      // A window longer than the padded axis stops at its end.
      const Dim size = guard(slack < 0) ? max(slack + kernel_[i], 1) : kernel_[i];
      const Dim overhang = (count - 1) * strides[i] + size - (slack + kernel_[i]);
      const bool may_overhang = ceil_mode || guard(slack < 0);
      margins_.before.push_back(before[i]);
      margins_.after.push_back(after[i] + (may_overhang ? max(overhang, 0) : 0));
      windows_.push_back({2 + i, size, count, strides[i]});
    }
  }

  /// The windows of `x`, as [n, c, places..., taps...], with `fill` outside the image.
  Value taps(const Value& x, Scalar fill) const {
    return prim::unfold(prim::pad(x, margins_.before, margins_.after, fill), windows_);
  }

  /// Whether so many windows share each pixel that a pass along each axis does far less work.
  bool overlap_much() const {
    return windows_.size() > 1 && std::ranges::all_of(windows_, [&](const Window& window) {
             return kernel_[window.axis - 2] >= 4 * window.stride;
           });
  }

  /// The last axis goes first, so the first of equal elements is still the row-major one.
  Value maxima_by_axes(Value x, Scalar fill) const {
    for (const Window& window : std::views::reverse(windows_)) {
      Dims before(x.rank()), after(x.rank());
      before[window.axis] = margins_.before[window.axis];
      after[window.axis] = margins_.after[window.axis];
      const Value lines = prim::unfold(prim::pad(x, before, after, fill), {window});
      const Ints taps{x.rank()};
      x = prim::squeeze(first_maximum(lines, taps).value, taps);
      if (window.axis > 2) x = prim::materialize(x);
    }
    return x;
  }

  Dim window_size() const { return product(Dims(kernel_.begin(), kernel_.end())); }

  /// How many taps of each window count in its mean: those in the image, and those in the padding
  /// unless `exclusive`. As in Paddle, the far margin counts for as much as the near one.
  Value counts(bool exclusive, DType dtype) const {
    Value counts = prim::constant(1, dtype);
    for (const auto& [axis, size, count, stride, dilation] : windows_) {
      const Dim before = margins_.before[axis];
      if (before.is(0) && margins_.after[axis].is(0)) {
        counts = counts * size;
        continue;
      }
      const Dim margin = exclusive ? 0 : before;
      const Value start = positions_along(std::ssize(shape_), axis, count) * stride - before;
      const Value length = prim::minimum(start + kernel_[axis - 2], shape_[axis] + margin) -
                           prim::maximum(start, -margin);
      counts = counts * prim::cast(prim::maximum(length, 1), dtype);
    }
    return counts;
  }

 private:
  Shape shape_;
  Ints kernel_;
  Margins margins_{{0, 0}, {0, 0}};
  std::vector<Window> windows_;
};

/// The mask of max pooling numbers the pixels of each channel in row-major order.
constexpr DType kMaskDType = DType::Int32;

Value pixel_numbers(const Image& image) {
  Shape shape = image.value().shape();
  shape[0] = shape[1] = 1;
  return prim::cast(prim::reshape(prim::iota(product(shape)), shape), kMaskDType);
}

/// The maxima, without `axes`, and their pixel numbers if wanted: -1 for a window with no pixel.
Results maxima(const Image& image, const FirstMaximum& best, const Ints& axes, bool return_mask) {
  const Value out = image.restored(prim::squeeze(best.value, axes));
  if (!return_mask) return out;
  const Value mask = prim::select(best.number == Scalar::highest(kMaskDType), -1, best.number);
  return Results::tuple({out, prim::squeeze(mask, axes)});
}

template <int64_t kRank>
Results max_pool(const Value& x, const Ints& kernel_size, const std::optional<Ints>& stride,
                 const Attribute& padding, bool return_mask, bool ceil_mode,
                 const std::string& data_format) {
  const Image image(x, data_format, kRank);
  require(!return_mask || !image.channels_last(),
          "return_mask needs the channels first, got data_format '{}'", data_format);
  const Pooling pooling(image, kernel_size, stride, padding, ceil_mode);
  const Value wide = prim::widen(image.value());
  const Scalar lowest = Scalar::lowest(x.dtype());
  if (!return_mask && pooling.overlap_much())
    return image.restored(pooling.maxima_by_axes(wide, lowest));
  const Value taps = pooling.taps(wide, lowest);
  const Ints axes = tap_axes(image);
  if (!return_mask) return maxima(image, first_maximum(taps, axes), axes, false);
  const Value numbers = pooling.taps(pixel_numbers(image), Scalar::highest(kMaskDType));
  return maxima(image, first_maximum(taps, axes, numbers), axes, true);
}
PROA_OP(max_pool<2>,
        "nn.functional.max_pool2d(x, kernel_size, stride=None, padding=0, return_mask=False, "
        "ceil_mode=False, data_format='NCHW', name=None)",
        "The greatest element of each window, and with `return_mask` its row-major position in its "
        "channel. The first of equal ones takes the gradient. `padding` is as in conv2d, and "
        "`ceil_mode` keeps a last window that overhangs."
        R"(

>>> F.max_pool2d(paddle.arange(8.0).reshape([1, 1, 2, 4]), kernel_size=2).tolist()
[[[[5.0, 7.0]]]]
)");
PROA_OP(max_pool<3>,
        "nn.functional.max_pool3d(x, kernel_size, stride=None, padding=0, return_mask=False, "
        "ceil_mode=False, data_format='NCDHW', name=None)",
        "max_pool2d over three spatial axes.");

Results max_pool1d(const Value& x, const Ints& kernel_size, const std::optional<Ints>& stride,
                   const Attribute& padding, bool return_mask, bool ceil_mode) {
  return max_pool<1>(x, kernel_size, stride, padding, return_mask, ceil_mode, "NCL");
}
PROA_OP(max_pool1d,
        "nn.functional.max_pool1d(x, kernel_size, stride=None, padding=0, return_mask=False, "
        "ceil_mode=False, name=None)",
        "max_pool2d over one spatial axis.");

template <int64_t kRank>
Value avg_pool(const Value& x, const Ints& kernel_size, const std::optional<Ints>& stride,
               const Attribute& padding, bool ceil_mode, bool exclusive,
               std::optional<double> divisor_override, const std::string& data_format) {
  const Image image(x, data_format, kRank);
  const Pooling pooling(image, kernel_size, stride, padding, ceil_mode);
  const Ints axes = tap_axes(image);
  const Value sums = prim::sum(pooling.taps(prim::widen(image.value()), 0), axes);
  Value divisor = pooling.counts(exclusive, sums.dtype());
  if (divisor_override) {
    require(*divisor_override > 0, "divisor_override must be positive, got {}", *divisor_override);
    divisor = divisor / pooling.window_size() * *divisor_override;
  }
  return image.restored(prim::squeeze(sums, axes) / divisor);
}
PROA_OP(avg_pool<2>,
        "nn.functional.avg_pool2d(x, kernel_size, stride=None, padding=0, ceil_mode=False, "
        "exclusive=True, divisor_override=None, data_format='NCHW', name=None)",
        "The mean of each window, which leaves out the padding if `exclusive`. `divisor_override` "
        "multiplies it by the window's size over that number. The rest is as in max_pool2d.");
PROA_OP(avg_pool<3>,
        "nn.functional.avg_pool3d(x, kernel_size, stride=None, padding=0, ceil_mode=False, "
        "exclusive=True, divisor_override=None, data_format='NCDHW', name=None)",
        "avg_pool2d over three spatial axes.");

Value avg_pool1d(const Value& x, const Ints& kernel_size, const std::optional<Ints>& stride,
                 const Attribute& padding, bool exclusive, bool ceil_mode) {
  return avg_pool<1>(x, kernel_size, stride, padding, ceil_mode, exclusive, std::nullopt, "NCL");
}
PROA_OP(avg_pool1d,
        "nn.functional.avg_pool1d(x, kernel_size, stride=None, padding=0, exclusive=True, "
        "ceil_mode=False, name=None)",
        "avg_pool2d over one spatial axis.");

template <int64_t kRank>
Value lp_pool(const Value& x, double p, const Ints& kernel_size, const std::optional<Ints>& stride,
              const Attribute& padding, bool ceil_mode, const std::string& data_format) {
  require(p != 0, "norm_type must not be 0");
  if (std::isinf(p) && p > 0) {
    return max_pool<kRank>(x, kernel_size, stride, padding, false, ceil_mode, data_format)
        .values[0];
  }
  const Image image(x, data_format, kRank);
  const Pooling pooling(image, kernel_size, stride, padding, ceil_mode);
  const Ints axes = tap_axes(image);
  const Value sums = prim::sum(pooling.taps(power(prim::widen(image.value()), p), 0), axes);
  return image.restored(root_of_sum(prim::squeeze(sums, axes), p));
}
PROA_OP(lp_pool<1>,
        "nn.functional.lp_pool1d(x|input, norm_type, kernel_size, stride=None, padding=0, "
        "ceil_mode=False, data_format='NCL', name=None)",
        "lp_pool2d over one spatial axis.");
PROA_OP(lp_pool<2>,
        "nn.functional.lp_pool2d(x|input, norm_type, kernel_size, stride=None, padding=0, "
        "ceil_mode=False, data_format='NCHW', name=None)",
        "sum(x ** p) ** (1 / p) over each window, for p = `norm_type`; the maximum for infinity. "
        "The rest is as in max_pool2d.");

/// One size, or one for each spatial axis, where None stands for the image's own.
Shape checked_output_size(const Image& image, const Attribute& output_size) {
  check_float("x", image.value());
  const auto* list = std::get_if<Attribute::List>(&output_size.content);
  const Attribute::List items =
      per_axis("output_size", list ? *list : Attribute::List{output_size}, image.spatial_rank());
  Shape space = image.space();
  for (size_t i = 0; i < items.size(); ++i) {
    if (std::holds_alternative<std::monostate>(items[i].content)) continue;
    const auto* size = std::get_if<Scalar>(&items[i].content);
    require(size && size->integer() >= 0, "output_size must hold sizes or None, got {}",
            output_size);
    space[i] = size->integer();
  }
  return space;
}

template <int64_t kRank>
Value adaptive_avg_pool(const Value& x, const Attribute& output_size,
                        const std::string& data_format) {
  const Image image(x, data_format, kRank);
  return image.restored(adaptive_average(image, checked_output_size(image, output_size)));
}
PROA_OP(adaptive_avg_pool<2>,
        "nn.functional.adaptive_avg_pool2d(x|input, output_size, data_format='NCHW', name=None)",
        "The means of `output_size` windows that cover each channel evenly: window i of n along an "
        "axis of size s runs from floor(i * s / n) to ceil((i + 1) * s / n). None keeps a size.");
PROA_OP(adaptive_avg_pool<3>,
        "nn.functional.adaptive_avg_pool3d(x|input, output_size, data_format='NCDHW', name=None)",
        "adaptive_avg_pool2d over three spatial axes.");

Value adaptive_avg_pool1d(const Value& x, const Attribute& output_size) {
  return adaptive_avg_pool<1>(x, output_size, "NCL");
}
PROA_OP(adaptive_avg_pool1d,
        "nn.functional.adaptive_avg_pool1d adaptive_avg_pool1d(x|input, output_size, name=None)",
        "adaptive_avg_pool2d over one spatial axis.");

Results maxima_of_taps(const Image& image, const std::vector<Taps>& taps, bool return_mask) {
  const Value& x = image.value();
  Value inside = prim::constant(true, DType::Bool);
  Value pixel = prim::constant(0, DType::Int64);
  for (int64_t i = 0; i < image.spatial_rank(); ++i) {
    inside = inside & taps[i].inside;
    pixel = pixel * x.dim(2 + i) + taps[i].index;
  }
  // Even a few channels make better vectors than the few taps of a window's row.
  const Image by_pixel(prim::arrange(x, channels_last(x.rank())), "NC");
  const Value windows =
      prim::select(inside, gather_taps(by_pixel, taps), Scalar::lowest(x.dtype()));
  const Value numbers =
      prim::select(inside, prim::cast(pixel, kMaskDType), Scalar::highest(kMaskDType));
  const Ints axes = tap_axes(image);
  FirstMaximum best = first_maximum(prim::detach(windows), axes, numbers);
  // The gather's own gradient would scatter every tap, and only one of each window has any.
  const auto to_winners = [x, first = best.number](const Value& /*out*/, const Value& grad) {
    const auto in_planes = [](const Value& y) {
      return prim::reshape(y, {y.dim(0), y.dim(1), product(std::span(y.shape()).subspan(2))});
    };
    const Value planes =
        prim::scatter(prim::full(in_planes(x).shape(), 0, grad.dtype()), {2},
                      {prim::cast(in_planes(first), DType::Int64)}, in_planes(grad), Combine::Sum);
    return Values{prim::cast(prim::reshape(planes, x.shape()), x.dtype())};
  };
  best.value = prim::with_gradient(best.value, {x}, to_winners);
  return maxima(image, best, axes, return_mask);
}

Results adaptive_maxima(const Image& image, const Shape& space, bool return_mask) {
  const std::vector<Taps> taps = adaptive_taps(image, space);
  if (!product(space).is(1)) return maxima_of_taps(image, taps, return_mask);
  const Ints axes = axis_range(2, image.value().rank());
  return maxima(image, first_maximum(image.value(), axes, pixel_numbers(image)), {}, return_mask);
}

template <int64_t kRank>
Results adaptive_max_pool(const Value& x, const Attribute& output_size, bool return_mask) {
  check_rank("x", x, kRank + 2);
  const Image image(x, "NC");
  return adaptive_maxima(image, checked_output_size(image, output_size), return_mask);
}
PROA_OP(adaptive_max_pool<1>,
        "nn.functional.adaptive_max_pool1d(x|input, output_size, return_mask|return_indices=False, "
        "name=None)",
        "adaptive_max_pool2d over one spatial axis.");
PROA_OP(adaptive_max_pool<2>,
        "nn.functional.adaptive_max_pool2d(x|input, output_size, return_mask|return_indices=False, "
        "name=None)",
        "max_pool2d over the windows of adaptive_avg_pool2d.");
PROA_OP(adaptive_max_pool<3>,
        "nn.functional.adaptive_max_pool3d(x|input, output_size, return_mask|return_indices=False, "
        "name=None)",
        "adaptive_max_pool2d over three spatial axes.");

/// `count` windows, a fractional stride apart, from the phase `u`. With a `kernel` of 0, each ends
/// where the next starts. It is all in float32, whose rounding decides where Paddle's windows lie.
Taps fractional_taps(const Image& image, int64_t axis, const Dim& count, int64_t kernel, Value u) {
  const Dim size = image.space()[axis];
  require(guard(count > 0) && guard(count + std::max<int64_t>(kernel - 1, 0) <= size),
          "{} windows with kernel_size {} do not fit a size of {}", count, kernel, size);
  const auto real = [](const Dim& n) { return prim::size_value(n, DType::Float32); };
  const Value stride = real(size - kernel) / real(kernel > 0 ? max(count - 1, 1) : count);
  const Dim least = size / count;
  if (kernel == 0) {
    u = u * prim::minimum(real(least + 2) / stride - 1,
                          real(size + 1 - least) / stride - real(count - 1));
  }
  const auto start = [&](const Value& place) {
    return prim::cast((prim::cast(place, DType::Float32) + u) * stride, DType::Int64) -
           prim::cast(u * stride, DType::Int64);
  };
  const Value place = place_numbers(image, axis, count);
  const Value index = start(place) + tap_numbers(image, axis, kernel > 0 ? kernel : least + 2);
  const Value inside = kernel > 0 ? index < size : index < prim::minimum(start(place + 1), size);
  return {prim::minimum(index, size - 1), {}, inside};
}

template <int64_t kRank>
Results fractional_max_pool(const Value& x, const Attribute& output_size,
                            const std::optional<Ints>& kernel_size, std::optional<double> random_u,
                            bool return_mask, const Seed& seed) {
  check_rank("x", x, kRank + 2);
  const Image image(x, "NC");
  const Shape space = checked_output_size(image, output_size);
  const Ints kernel = per_axis("kernel_size", kernel_size.value_or(Ints{0}), kRank, 0);
  const double given = random_u.value_or(0);
  require(given >= 0 && given < 1, "random_u must be between 0 and 1, got {}", given);
  const Value u = given > 0 ? prim::constant(given, DType::Float32) : random_uniform(seed, {});
  std::vector<Taps> taps(kRank);
  for (int64_t i = 0; i < kRank; ++i) taps[i] = fractional_taps(image, i, space[i], kernel[i], u);
  return maxima_of_taps(image, taps, return_mask);
}
PROA_OP(fractional_max_pool<2>,
        "nn.functional.fractional_max_pool2d _C_ops.fractional_max_pool2d(x, output_size, "
        "kernel_size=None, random_u=None, return_mask=False, name=None)",
        "max_pool2d over `output_size` windows at uneven strides, which touch unless they have a "
        "`kernel_size`. `random_u` fixes their phase, which is otherwise drawn at each call.");
PROA_OP(fractional_max_pool<3>,
        "nn.functional.fractional_max_pool3d _C_ops.fractional_max_pool3d(x, output_size, "
        "kernel_size=None, random_u=None, return_mask=False, name=None)",
        "fractional_max_pool2d over three spatial axes.");

// As files have them: one op for every kind of pooling.

/// The sizes of the result, if the windows follow from those: all of the image is one such window.
std::optional<Shape> adaptive_space(const Image& image, const Dims& kernel_size, bool global,
                                    bool adaptive) {
  check_float("x", image.value());
  if (global) return adaptive ? image.space() : Shape(image.spatial_rank(), 1);
  if (adaptive) return per_axis("kernel_size", kernel_size, image.spatial_rank(), 0);
  return std::nullopt;
}

Ints fixed_sizes(const Dims& sizes) {
  Ints fixed(sizes.size());
  std::ranges::transform(sizes, fixed.begin(), guard_value);
  return fixed;
}

template <int64_t kRank>
Results saved_pool(const Value& x, const Dims& kernel_size, const Ints& strides,
                   const Attribute& paddings, bool ceil_mode, bool exclusive,
                   const std::string& data_format, const std::string& type, bool global,
                   bool adaptive, const std::string& algorithm) {
  const bool average = checked_choice("pooling_type", type, {"max", "avg"}) == 1;
  const std::string format = saved_format(data_format, kRank);
  const Image image(x, format, kRank);
  if (const auto space = adaptive_space(image, kernel_size, global, adaptive)) {
    return average ? image.restored(adaptive_average(image, *space))
                   : adaptive_maxima(image, *space, false);
  }
  const Ints kernel = fixed_sizes(kernel_size);
  const Attribute padding = saved_padding(paddings, algorithm);
  if (!average) return max_pool<kRank>(x, kernel, strides, padding, false, ceil_mode, format);
  return avg_pool<kRank>(x, kernel, strides, padding, ceil_mode, exclusive, std::nullopt, format);
}
PROA_OP(saved_pool<2>,
        "_C_ops.pool2d(x, kernel_size, strides=[1, 1], paddings=[0, 0], ceil_mode=False, "
        "exclusive=True, data_format='NCHW', pooling_type='max', global_pooling=False, "
        "adaptive=False, padding_algorithm='EXPLICIT')",
        "'max' or 'avg' pooling. If it is `adaptive`, `kernel_size` is the size of the result.");
PROA_OP(saved_pool<3>,
        "_C_ops.pool3d(x, kernel_size, strides=[1, 1, 1], paddings=[0, 0, 0], ceil_mode=False, "
        "exclusive=True, data_format='NCDHW', pooling_type='max', global_pooling=False, "
        "adaptive=False, padding_algorithm='EXPLICIT')",
        "`pool2d` over three spatial axes.");

Value saved_lp_pool(const Value& x, const Dims& kernel_size, const Ints& strides,
                    const Attribute& paddings, bool ceil_mode, bool /*exclusive*/,
                    const std::string& data_format, const std::string& /*type*/, bool global,
                    bool adaptive, const std::string& algorithm, double norm_type) {
  require(!global && !adaptive, "global_pooling and adaptive must be False");
  return lp_pool<2>(x, norm_type, fixed_sizes(kernel_size), strides,
                    saved_padding(paddings, algorithm), ceil_mode, saved_format(data_format, 2));
}
PROA_OP(saved_lp_pool,
        "_C_ops.lp_pool2d(x, kernel_size, strides, paddings, ceil_mode, exclusive, data_format, "
        "pooling_type, global_pooling, adaptive, padding_algorithm, norm_type)",
        "`lp_pool2d`.");

template <int64_t kRank>
Results max_pool_with_index(const Value& x, const Dims& kernel_size, const Ints& strides,
                            const Attribute& paddings, bool global, bool adaptive, bool ceil_mode) {
  const std::string format = saved_format("NC", kRank);
  const Image image(x, format, kRank);
  if (const auto space = adaptive_space(image, kernel_size, global, adaptive)) {
    return adaptive_maxima(image, *space, true);
  }
  return max_pool<kRank>(x, fixed_sizes(kernel_size), strides, paddings, true, ceil_mode, format);
}
PROA_OP(max_pool_with_index<2>,
        "_C_ops.max_pool2d_with_index(x, kernel_size, strides=[1, 1], paddings=[0, 0], "
        "global_pooling=False, adaptive=False, ceil_mode=False)",
        "The maxima of `pool2d`, and their positions.");
PROA_OP(max_pool_with_index<3>,
        "_C_ops.max_pool3d_with_index(x, kernel_size, strides=[1, 1, 1], paddings=[0, 0, 0], "
        "global_pooling=False, adaptive=False, ceil_mode=False)",
        "The maxima of `pool3d`, and their positions.");

}  // namespace
}  // namespace proa::ops
