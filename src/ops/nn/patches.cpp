// Moving patches of an image into its channels, and back.
#include "ops/check.h"
#include "ops/nn/image.h"
#include "ops/op.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

Value pixel_shuffle(const Value& x, int64_t factor, const std::string& data_format) {
  const Image image(x, data_format, 2);
  const Dim area = Dim(factor) * factor;
  require(factor > 0 && guard(image.channels() % area == 0),
          "the square of upscale_factor must divide the {} channels, got {}", image.channels(),
          factor);
  const Dim n = x.dim(0), c = image.channels() / area, h = image.space()[0], w = image.space()[1];
  const Value split = prim::reshape(image.value(), {n, c, factor, factor, h, w});
  const Value moved = prim::permute(split, {0, 1, 4, 2, 5, 3});
  return image.restored(prim::reshape(moved, {n, c, h * factor, w * factor}));
}
PROA_OP(pixel_shuffle,
        "nn.functional.pixel_shuffle _C_ops.pixel_shuffle(x, upscale_factor, data_format='NCHW', "
        "name=None)",
        "Turns each run of upscale_factor ** 2 channels into a square of pixels.");

Value pixel_unshuffle(const Value& x, int64_t factor, const std::string& data_format) {
  const Image image(x, data_format, 2);
  const Shape space = image.space();
  require(factor > 0 && guard(space[0] % factor == 0) && guard(space[1] % factor == 0),
          "downscale_factor must divide the height and width {}, got {}", space, factor);
  const Dim n = x.dim(0), c = image.channels(), h = space[0] / factor, w = space[1] / factor;
  const Value split = prim::reshape(image.value(), {n, c, h, factor, w, factor});
  const Value moved = prim::permute(split, {0, 1, 3, 5, 2, 4});
  return image.restored(prim::reshape(moved, {n, c * factor * factor, h, w}));
}
PROA_OP(pixel_unshuffle,
        "nn.functional.pixel_unshuffle _C_ops.pixel_unshuffle(x, downscale_factor, "
        "data_format='NCHW', name=None)",
        "Turns each square of pixels into a run of channels: the inverse of pixel_shuffle.");

Value channel_shuffle(const Value& x, int64_t groups, const std::string& data_format) {
  const Image image(x, data_format, 2);
  require(groups > 0 && guard(image.channels() % groups == 0),
          "groups must divide the {} channels, got {}", image.channels(), groups);
  const Shape& shape = image.value().shape();
  const Value split =
      prim::reshape(image.value(), spliced(shape, 1, 2, {groups, shape[1] / groups}));
  return image.restored(prim::reshape(prim::move_axis(split, 1, 2), shape));
}
PROA_OP(channel_shuffle,
        "nn.functional.channel_shuffle _C_ops.channel_shuffle _C_ops.shuffle_channel(x, "
        "groups|group, data_format='NCHW', name=None)",
        "Deals out `groups` runs of channels: the first of each run, then the second, and so on.");

Value temporal_shift(const Value& x, int64_t seg_num, double shift_ratio,
                     const std::string& data_format) {
  const Image image(x, data_format, 2);
  require(seg_num > 0 && guard(x.dim(0) % seg_num == 0),
          "seg_num must divide the {} frames, got {}", x.dim(0), seg_num);
  require(shift_ratio > 0 && shift_ratio <= 0.5,
          "shift_ratio must be over 0 and at most 0.5, got {}", shift_ratio);
  const Shape& shape = image.value().shape();
  const Value clips =
      prim::reshape(image.value(), spliced(shape, 0, 1, {shape[0] / seg_num, seg_num}));
  const auto channels = static_cast<float>(guard_value(image.channels()));
  const auto share = static_cast<float>(shift_ratio);
  const auto late = static_cast<int64_t>(channels * share);
  const auto early = static_cast<int64_t>(channels * 2 * share);
  const auto moved = [&](int64_t first, const Dim& end, int64_t frames) {
    return prim::reshape(prim::pad(prim::slice(clips, 2, {first, end - first}),
                                   {0, frames, 0, 0, 0}, {0, -frames, 0, 0, 0}),
                         spliced(shape, 1, 2, {end - first}));
  };
  return image.restored(
      prim::concat({moved(0, late, 1), moved(late, early, -1), moved(early, shape[1], 0)}, 1));
}
PROA_OP(temporal_shift,
        "nn.functional.temporal_shift(x, seg_num, shift_ratio=0.25, "
        "name=None, data_format='NCHW')",
        "In each run of `seg_num` frames, moves a share of the channels one frame later, and as "
        "many one frame earlier.");
PROA_OP(temporal_shift, "_C_ops.temporal_shift(x, seg_num, shift_ratio=0.25, data_format='NCHW')",
        "`temporal_shift`.");

template <int64_t kRank>
Value max_unpool(const Value& x, const Value& indices, const Ints& kernel_size,
                 const std::optional<Ints>& stride, const Ints& padding,
                 const std::string& data_format, const std::optional<Dims>& output_size) {
  require(!Image(x, data_format, kRank).channels_last(),
          "data_format must have the channels first, got '{}'", data_format);
  require(guard_same(x.shape(), indices.shape()), "indices must have the shape {}, got {}",
          x.shape(), indices.shape());
  const Ints kernel = per_axis("kernel_size", kernel_size, kRank, 1);
  const Ints strides = per_axis("stride", stride.value_or(kernel), kRank, 1);
  const Ints margins = per_axis("padding", padding, kRank, 0);
  Shape space = output_size.value_or(Dims{});
  if (space.empty()) {
    for (int64_t i = 0; i < kRank; ++i) {
      space.push_back((x.dim(2 + i) - 1) * strides[i] + kernel[i] - Dim(2) * margins[i]);
    }
  }
  if (space.size() == kRank + 2) space = spliced(space, 0, 2, {});
  require(space.size() == kRank, "output_size must hold {} sizes, got {}", kRank, space);
  check_sizes("output_size", space);
  const Shape rows{x.dim(0), x.dim(1), product(spliced(x.shape(), 0, 2, {}))};
  const Value places = checked_index("indices", indices, product(space), Negatives::Refused);
  const Value zeros = prim::full(spliced(rows, 2, 3, {product(space)}), 0, x.dtype());
  const Value filled = prim::scatter(zeros, {2}, {prim::reshape(places, rows)},
                                     prim::reshape(x, rows), Combine::Replace);
  return prim::reshape(filled, spliced(rows, 2, 3, space));
}
PROA_OP(max_unpool<1>,
        "nn.functional.max_unpool1d(x, indices, kernel_size, stride=None, padding=0, "
        "data_format='NCL', output_size=None, name=None)",
        "max_unpool2d over one spatial axis.");
PROA_OP(max_unpool<2>,
        "nn.functional.max_unpool2d(x, indices, kernel_size, stride=None, padding=0, "
        "data_format='NCHW', output_size=None, name=None)",
        "Puts each maximum back where max_pool2d's mask says it was found, among zeros.");
PROA_OP(max_unpool<3>,
        "nn.functional.max_unpool3d(x, indices, kernel_size, stride=None, padding=0, "
        "data_format='NCDHW', output_size=None, name=None)",
        "max_unpool2d over three spatial axes.");

template <int64_t kRank>
Value unpool(const Value& x, const Value& indices, const Ints& ksize, const Ints& strides,
             const Ints& padding, const Dims& output_size, const std::string& data_format) {
  return max_unpool<kRank>(x, indices, ksize, strides, padding, data_format, output_size);
}
PROA_OP(unpool<2>, "_C_ops.unpool(x, indices, ksize, strides, padding, output_size, data_format)",
        "`max_unpool2d`.");
PROA_OP(unpool<3>,
        "_C_ops.unpool3d(x, indices, ksize, strides, paddings, output_size, data_format)",
        "`max_unpool3d`.");

/// Where the patches of an image of [n, c, h, w] lie.
struct Patches {
  Margins margins{Dims(4, 0), Dims(4, 0)};
  std::vector<Window> windows;

  Patches(const Shape& space, const Ints& kernel_sizes, const Ints& given_strides,
          const Ints& paddings, const Ints& given_dilations) {
    const Ints kernel = per_axis("kernel_sizes", kernel_sizes, 2, 1);
    const Ints strides = per_axis("strides", given_strides, 2, 1);
    const Ints dilations = per_axis("dilations", given_dilations, 2, 1);
    const Ints sides = per_axis("paddings", paddings, paddings.size() == 4 ? 4 : 2, 0);
    for (int64_t i = 0; i < 2; ++i) {
      const Dim before = margins.before[2 + i] = sides[i];
      const Dim after = margins.after[2 + i] = sides[sides.size() - 2 + i];
      const Dim slack = before + space[i] + after - Dim(kernel[i] - 1) * dilations[i] - 1;
      require(slack >= 0, "kernel_sizes {} do not fit in an image of {}", kernel, space);
      windows.push_back({2 + i, kernel[i], slack / strides[i] + 1, strides[i], dilations[i]});
    }
  }

  Dim area() const { return windows[0].size * windows[1].size; }
  Dim count() const { return windows[0].count * windows[1].count; }
};

/// Exchanges the places and the taps of [n, c, a, b, p, q].
Value exchanged(const Value& x) { return prim::permute(x, {0, 1, 4, 5, 2, 3}); }

Value unfold(const Value& x, const Ints& kernel_sizes, const Ints& strides, const Ints& paddings,
             const Ints& dilations) {
  check_rank("x", x, 4);
  const Patches patches({x.dim(2), x.dim(3)}, kernel_sizes, strides, paddings, dilations);
  const Value padded = prim::pad(x, patches.margins.before, patches.margins.after);
  return prim::reshape(exchanged(prim::unfold(padded, patches.windows)),
                       {x.dim(0), x.dim(1) * patches.area(), patches.count()});
}
PROA_OP(unfold,
        "nn.functional.unfold _C_ops.unfold(x, kernel_sizes, strides=1, paddings=0, dilations=1, "
        "name=None)",
        "The sliding patches of [n, c, h, w] as the columns of [n, c * patch size, patches]. Four "
        "`paddings` are the top, left, bottom and right.");

Value fold(const Value& x, const Dims& output_sizes, const Ints& kernel_sizes, const Ints& strides,
           const Ints& paddings, const Ints& dilations) {
  check_rank("x", x, 3);
  check_inexact("x", x);
  const Shape space = per_axis("output_sizes", output_sizes, 2, 1);
  const Patches patches(space, kernel_sizes, strides, paddings, dilations);
  require(guard(x.dim(1) % patches.area() == 0) && guard(x.dim(2) == patches.count()),
          "x must be [n, c * {}, {}] for these patches, got shape {}", patches.area(),
          patches.count(), x.shape());
  const auto& [before, after] = patches.margins;
  const Window &down = patches.windows[0], &across = patches.windows[1];
  const Dim n = x.dim(0), c = x.dim(1) / patches.area();
  const Value taps = exchanged(
      prim::reshape(prim::widen(x), {n, c, down.size, across.size, down.count, across.count}));
  const Value padded =
      prim::fold(taps, patches.windows,
                 {n, c, before[2] + space[0] + after[2], before[3] + space[1] + after[3]});
  return prim::cast(
      prim::slice(padded, {{0, n}, {0, c}, {before[2], space[0]}, {before[3], space[1]}}),
      x.dtype());
}
PROA_OP(
    fold,
    "nn.functional.fold _C_ops.fold(x|input, output_sizes|output_size, kernel_sizes|kernel_size, "
    "strides|stride=1, paddings|padding=0, dilations|dilation=1, name=None)",
    "Adds each column of `x` to the patch that unfold would take it from.");

}  // namespace
}  // namespace proa::ops
