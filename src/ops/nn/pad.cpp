// Padding, with a constant or with the tensor's own elements.
#include "ops/nn/pad.h"

#include <algorithm>

#include "ops/check.h"
#include "ops/nn/image.h"
#include "ops/op.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

enum class PadMode : uint8_t { Constant, Reflect, Replicate, Circular };

/// The margins of every axis of `x`, from pairs that count in one of Paddle's three ways.
Margins margins_of(const Value& x, const Dims& pad, PadMode mode,
                   const std::optional<std::string>& data_format, bool from_left) {
  const int64_t rank = x.rank();
  const int64_t pairs = std::ssize(pad) / 2;
  require(pad.size() % 2 == 0 && pairs <= rank,
          "pad must hold a pair for each of at most {} axes, got {}", rank, pad);
  const bool spatial = pairs == rank - 2 && rank >= 3 && rank <= 5;
  require(
      spatial || mode == PadMode::Constant,
      "this mode needs x of 3 to 5 axes and a pair for each spatial one, got shape {} and pad {}",
      x.shape(), pad);
  const bool skip_last = spatial && data_format && Image(x, *data_format, pairs).channels_last();
  Margins margins{Dims(rank, 0), Dims(rank, 0)};
  for (int64_t i = 0; i < pairs; ++i) {
    const int64_t axis = pairs == rank && from_left ? i : rank - (skip_last ? 2 : 1) - i;
    margins.before[axis] = pad[2 * i];
    margins.after[axis] = pad[2 * i + 1];
    require(x.dim(axis) + pad[2 * i] + pad[2 * i + 1] >= 0,
            "pad {} removes more than all of shape {}", pad, x.shape());
  }
  return margins;
}

/// The element of an axis of `size` that stands at `position`, which may be outside it.
Value source_of(const Value& position, const Dim& size, PadMode mode) {
  if (mode == PadMode::Circular) return position % size;
  if (mode == PadMode::Replicate) return prim::minimum(prim::maximum(position, 0), size - 1);
  return (size - 1) - prim::abs((size - 1) - prim::abs(position));
}

}  // namespace

Value pad(const Value& x, const Dims& amounts, const std::string& mode_name, Scalar value,
          const std::optional<std::string>& data_format, bool pad_from_left_axis) {
  const auto mode = static_cast<PadMode>(
      checked_choice("mode", mode_name, {"constant", "reflect", "replicate", "circular"}));
  const auto [before, after] = margins_of(x, amounts, mode, data_format, pad_from_left_axis);
  if (mode == PadMode::Constant) return prim::pad(x, before, after, value);

  Ints axes;
  Values sources;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (before[axis].is(0) && after[axis].is(0)) continue;
    const Dim size = x.dim(axis);
    require(size > 0, "x has nothing to repeat along axis {}, given shape {}", axis, x.shape());
    require(mode != PadMode::Reflect || guard(max(before[axis], after[axis]) < size),
            "pad must be less than the size that it reflects, got {} for shape {}", amounts,
            x.shape());
    const Value places = positions_along(x.rank(), axis, before[axis] + size + after[axis]);
    axes.push_back(axis);
    sources.push_back(source_of(places - before[axis], size, mode));
  }
  if (axes.empty()) return x;
  const int64_t last = axes.back();
  if (!provable(min(before[last], after[last]) >= 0)) return prim::gather(x, axes, sources);
  // Between its margins, each row is copied whole.
  const Value places = sources.back();
  const auto margin = [&](const Dim& start, const Dim& count) {
    sources.back() = prim::slice(places, last, {start, count});
    return prim::gather(x, axes, sources);
  };
  const Value rows = axes.size() == 1 ? x
                                      : prim::gather(x, {axes.begin(), axes.end() - 1},
                                                     {sources.begin(), sources.end() - 1});
  return prim::concat(
      {margin(0, before[last]), rows, margin(before[last] + x.dim(last), after[last])}, last);
}
PROA_OP(
    pad,
    "nn.functional.pad(x|input, pad, mode='constant', value=0.0, data_format=None, "
    "pad_from_left_axis=True, name=None)",
    "Extends `x` by `value`, or as `mode` says: 'reflect', 'replicate' or 'circular'. `pad` "
    "holds (before, after) pairs from the last axis backwards, which skip the channels if there "
    "is one for each spatial axis. A pair for every axis counts from the first, unless "
    "`pad_from_left_axis` is False. A negative amount crops."
    R"(

>>> x = paddle.to_tensor([[[1.0, 2.0, 3.0]]])
>>> F.pad(x, [2, 1], mode='reflect', data_format='NCL').tolist()
[[[3.0, 2.0, 1.0, 2.0, 3.0, 2.0]]]
)");

namespace {

Value pad_every_axis(const Value& x, const Dims& paddings, Scalar value) {
  require(std::ssize(paddings) == 2 * x.rank(),
          "paddings must hold a pair for each axis of shape {}, got {}", x.shape(), paddings);
  return pad(x, paddings, "constant", value, std::nullopt, true);
}
PROA_OP(pad_every_axis, "_C_ops.pad(x, paddings, pad_value=0.0)",
        "`pad`, with a pair for each axis.");

Value pad3d(const Value& x, const Dims& paddings, const std::string& mode, Scalar value,
            const std::string& data_format) {
  check_rank("x", x, 5);
  require(paddings.size() == 6, "paddings must hold 6 numbers, got {}", paddings);
  return pad(x, paddings, mode, value, saved_format(data_format, 3), true);
}
PROA_OP(pad3d, "_C_ops.pad3d(x, paddings, mode='constant', pad_value=0.0, data_format='NCDHW')",
        "`pad` of volumes.");

Value zeropad2d(const Value& x, const Dims& padding, const std::string& data_format) {
  check_rank("x", x, 4);
  return pad(x, per_axis("padding", padding, 4), "constant", 0, data_format, true);
}
PROA_OP(zeropad2d, "nn.functional.zeropad2d(x, padding, data_format='NCHW', name=None)",
        "Adds zeros to the left, right, top and bottom of images.");

Value pad_from_last(const Value& x, const Dims& amounts, const std::string& mode, Scalar value) {
  if (mode == "constant") return pad(x, amounts, mode, value, std::nullopt, false);
  const int64_t pairs = std::ssize(amounts) / 2;
  check_rank("input", x, pairs + 1, 5);
  Dims spatial = amounts;
  spatial.resize(amounts.size() + 2 * std::max<int64_t>(3 - pairs, 0), 0);
  const Value out = pad(with_rank(x, 5), spatial, mode, value, std::nullopt, false);
  return prim::squeeze(out, all_axes(5 - x.rank()));
}
PROA_OP(pad_from_last, "compat.nn.functional.pad(input, pad, mode='constant', value=0.0)",
        "nn.functional.pad, with pairs that always count from the last axis.");

}  // namespace
}  // namespace proa::ops
