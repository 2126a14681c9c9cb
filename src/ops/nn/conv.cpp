// Convolutions and their transposes, over one to three spatial axes.
#include "ops/check.h"
#include "ops/nn/image.h"
#include "ops/op.h"

namespace proa::ops {
namespace {

/// The checked arguments that both directions share.
struct Convolution {
  ConvGeometry geometry;
  /// For each spatial axis, the dilated kernel's length less both margins.
  Dims reach;

  Convolution(const Image& image, const Value& weight, const Ints& stride, const Attribute& padding,
              const Ints& dilation, const Dim& groups) {
    const int64_t rank = image.spatial_rank();
    check_float("x", image.value());
    check_rank("weight", weight, rank + 2);
    check_same_dtype("x", image.value(), "weight", weight);
    require(guard(groups > 0) && guard(weight.dim(0) % groups == 0),
            "groups must divide the first size of weight {}, got {}", weight.shape(), groups);
    const Dims kernel(weight.shape().begin() + 2, weight.shape().end());
    require(product(kernel) > 0, "weight must have taps, got shape {}", weight.shape());
    const Ints strides = per_axis("stride", stride, rank, 1);
    Ints dilations = per_axis("dilation", dilation, rank, 1);
    // Paddle drops the dilation here, and weights that were trained there expect that.
    if (is_word(padding, "SAME")) dilations.assign(rank, 1);
    const auto [before, after] = checked_padding(padding, image, kernel, strides);
    geometry = {strides, dilations, before, groups};
    for (int64_t i = 0; i < rank; ++i) {
      reach.push_back((kernel[i] - 1) * dilations[i] + 1 - before[i] - after[i]);
    }
  }
};

Value biased(const Image& image, const Value& out, const std::optional<Value>& bias) {
  return image.restored(bias ? out + image.per_channel("bias", *bias, out.dim(1)) : out);
}

template <int64_t kRank>
Value conv(const Value& x, const Value& weight, const std::optional<Value>& bias,
           const Ints& stride, const Attribute& padding, const Ints& dilation, const Dim& groups,
           const std::string& data_format) {
  const Image image(x, data_format, kRank);
  const auto [geometry, reach] = Convolution(image, weight, stride, padding, dilation, groups);
  require(image.channels() == weight.dim(1) * groups,
          "x has {} channels, but weight {} with {} groups takes {}", image.channels(),
          weight.shape(), groups, weight.dim(1) * groups);
  Shape space = image.space();
  for (int64_t i = 0; i < kRank; ++i) {
    space[i] = window_count(space[i] - reach[i], geometry.strides[i]);
  }
  const Value out = prim::conv(prim::widen(image.value()), prim::widen(weight), geometry, space);
  return biased(image, out, bias);
}
PROA_OP(conv<1>,
        "nn.functional.conv1d conv1d(x|input, weight, bias=None, stride=1, padding=0, dilation=1, "
        "groups=1, data_format='NCL', name=None)",
        "conv2d over one spatial axis.");
PROA_OP(
    conv<2>,
    "nn.functional.conv2d conv2d(x|input, weight, bias=None, stride=1, padding=0, dilation=1, "
    "groups=1, data_format='NCHW', name=None)",
    "The cross-correlation of `x` with a weight of [out_channels, in_channels / groups, h, w]. "
    "`padding` is one number, one or two for each spatial axis, a pair for every axis, 'VALID', "
    "or 'SAME', which also makes the dilation 1."
    R"(

>>> image, filters = paddle.ones([1, 3, 32, 32]), paddle.ones([8, 3, 3, 3])
>>> F.conv2d(image, filters, stride=2, padding='SAME').shape
paddle.Size([1, 8, 16, 16])
)");
PROA_OP(conv<3>,
        "nn.functional.conv3d conv3d(x|input, weight, bias=None, stride=1, padding=0, dilation=1, "
        "groups=1, data_format='NCDHW', name=None)",
        "conv2d over three spatial axes.");

template <int64_t kRank>
Value conv_transpose(const Value& x, const Value& weight, const std::optional<Value>& bias,
                     const Ints& stride, const Attribute& padding, const Ints& output_padding,
                     const Dim& groups, const Ints& dilation,
                     const std::optional<Dims>& output_size, const std::string& data_format) {
  const Image image(x, data_format, kRank);
  const auto [geometry, reach] = Convolution(image, weight, stride, padding, dilation, groups);
  require(image.channels() == weight.dim(0), "x has {} channels, but weight {} takes {}",
          image.channels(), weight.shape(), weight.dim(0));
  const Ints extra = per_axis("output_padding", output_padding, kRank, 0);
  Shape space = image.space();
  for (int64_t i = 0; i < kRank; ++i) {
    const int64_t step = geometry.strides[i];
    const Dim least = (space[i] - 1) * step + reach[i];
    require(extra[i] < std::max(step, geometry.dilations[i]),
            "output_padding must be less than the stride or the dilation, got {}", extra);
    space[i] = least + extra[i];
    if (!output_size) continue;
    require(extra[i] == 0, "output_padding and output_size cannot both be given");
    space[i] = per_axis("output_size", *output_size, kRank)[i];
    require(guard(space[i] >= least) && guard(space[i] < least + step),
            "output_size must be from {} to {} on spatial axis {}, got {}", least, least + step - 1,
            i, *output_size);
  }
  check_sizes("the result", space);
  const Value out =
      prim::conv_transpose(prim::widen(image.value()), prim::widen(weight), geometry, space);
  return biased(image, out, bias);
}
PROA_OP(conv_transpose<1>,
        "nn.functional.conv1d_transpose(x, weight, bias=None, stride=1, padding=0, "
        "output_padding=0, groups=1, dilation=1, output_size=None, data_format='NCL', name=None)",
        "conv2d_transpose over one spatial axis.");
PROA_OP(conv_transpose<3>,
        "nn.functional.conv3d_transpose(x, weight, bias=None, stride=1, padding=0, "
        "output_padding=0, groups=1, dilation=1, output_size=None, data_format='NCDHW', name=None)",
        "conv2d_transpose over three spatial axes.");

/// Alone among the three, it has the dilation before the groups.
Value conv2d_transpose(const Value& x, const Value& weight, const std::optional<Value>& bias,
                       const Ints& stride, const Attribute& padding, const Ints& output_padding,
                       const Ints& dilation, const Dim& groups,
                       const std::optional<Dims>& output_size, const std::string& data_format) {
  return conv_transpose<2>(x, weight, bias, stride, padding, output_padding, groups, dilation,
                           output_size, data_format);
}
PROA_OP(
    conv2d_transpose,
    "nn.functional.conv2d_transpose(x, weight, bias=None, stride=1, padding=0, "
    "output_padding=0, dilation=1, groups=1, output_size=None, data_format='NCHW', name=None)",
    "The adjoint of conv2d, for a weight of [in_channels, out_channels / groups, h, w]. A "
    "stride leaves several sizes possible: `output_padding` or `output_size` picks a larger one.");

// As files have them: with no bias.

template <int64_t kRank>
Value saved_conv(const Value& x, const Value& filter, const Ints& strides,
                 const Attribute& paddings, const std::string& algorithm, const Dim& groups,
                 const Ints& dilations, const std::string& data_format) {
  return conv<kRank>(x, filter, std::nullopt, strides, saved_padding(paddings, algorithm),
                     dilations, groups, saved_format(data_format, kRank));
}
PROA_OP(saved_conv<2>,
        "_C_ops.depthwise_conv2d(input, filter, strides=[1, 1], paddings=[0, 0], "
        "padding_algorithm='EXPLICIT', groups=1, dilations=[1, 1], data_format='NCHW')",
        "`conv2d`.");
PROA_OP(saved_conv<3>,
        "_C_ops.conv3d(input, filter, strides=[1, 1, 1], paddings=[0, 0, 0], "
        "padding_algorithm='EXPLICIT', groups=1, dilations=[1, 1, 1], data_format='NCDHW')",
        "`conv3d`.");

Value saved_conv2d(const Value& x, const Value& filter, const Ints& strides,
                   const Attribute& paddings, const std::string& algorithm, const Ints& dilations,
                   const Dim& groups, const std::string& data_format) {
  return saved_conv<2>(x, filter, strides, paddings, algorithm, groups, dilations, data_format);
}
PROA_OP(saved_conv2d,
        "_C_ops.conv2d(input, filter, strides=[1, 1], paddings=[0, 0], "
        "padding_algorithm='EXPLICIT', dilations=[1, 1], groups=1, data_format='NCHW')",
        "`conv2d`.");

template <int64_t kRank>
Value saved_conv_transpose(const Value& x, const Value& filter, const Ints& strides,
                           const Attribute& paddings, const Ints& output_padding,
                           const Dims& output_size, const std::string& algorithm, const Dim& groups,
                           const Ints& dilations, const std::string& data_format) {
  const bool sized = !output_size.empty();
  return conv_transpose<kRank>(x, filter, std::nullopt, strides, saved_padding(paddings, algorithm),
                               sized || output_padding.empty() ? Ints{0} : output_padding, groups,
                               dilations, sized ? std::optional(output_size) : std::nullopt,
                               saved_format(data_format, kRank));
}
PROA_OP(saved_conv_transpose<2>,
        "_C_ops.conv2d_transpose _C_ops.depthwise_conv2d_transpose(x, filter, strides=[1, 1], "
        "paddings=[0, 0], output_padding=[], output_size=[], padding_algorithm='EXPLICIT', "
        "groups=1, dilations=[1, 1], data_format='NCHW')",
        "`conv2d_transpose`, where `output_size` overrides `output_padding`.");
PROA_OP(saved_conv_transpose<3>,
        "_C_ops.conv3d_transpose(x, filter, strides=[1, 1, 1], paddings=[0, 0, 0], "
        "output_padding=[], output_size=[], padding_algorithm='EXPLICIT', groups=1, dilations=[1, "
        "1, 1], data_format='NCDHW')",
        "`conv3d_transpose`, where `output_size` overrides `output_padding`.");

}  // namespace
}  // namespace proa::ops
