// Decides when Winograd's convolution pays, and backs it with the direct one.
#include "device/cpu/contraction/winograd/winograd.h"

#include "device/cpu/contraction/direct_conv.h"
#include "device/cpu/contraction/vectors.h"
#include "device/cpu/contraction/winograd/image_pass.h"
#include "device/cpu/contraction/winograd/products.h"

namespace proa::cpu::winograd {
namespace {

/// How many weights one tap may have, if each call is to transform them all.
constexpr int64_t kMostTransformed = 512 * 768;
/// And how many if its points are always worth keeping. More outgrow the second cache.
constexpr int64_t kAlwaysKept = 64 * 128;

/// Such a weight's points take a few megabytes at most.
bool is_small(const ConvShape& shape) { return shape.channels * shape.features <= 128 * 192; }

/// A model must not need much more memory than its weights and its images do.
bool may_keep_points(const ConvShape& shape, const Tiling& tiling) {
  constexpr double kMostTimesImages = 3;
  const double images =
      1.0 * tiling.tiles * kTileSide * kTileSide * (shape.channels + shape.features);
  const int64_t weights = shape.channels * shape.features;
  return weights <= kAlwaysKept || kPoints * weights <= kMostTimesImages * images;
}

/// Of the direct convolution, which skips the padding.
struct DirectWork {
  explicit DirectWork(const ConvShape& shape) : taps(1), terms(shape.batch) {
    for (const ConvShape::Axis& axis : shape.space) {
      int64_t used = 0, total = 0;
      for (int64_t tap = 0; tap < axis.taps; ++tap) {
        const int64_t outputs =
            steps_within(tap - axis.padding, 1, axis.outputs, {0, axis.inputs}).size();
        used += outputs > 0, total += outputs;
      }
      taps *= used, terms *= total;
    }
  }

  /// For each channel and feature: how many weights it reads, and how many it multiplies.
  double taps, terms;
};

double direct_cycles(const ConvShape& shape) {
  const DirectWork work(shape);
  const double each = std::max(work.terms / 2 / contraction_lanes(kDType),
                               work.taps * kSize / kCacheLine * kWeightLineCycles);
  return each * shape.channels * shape.features;
}

/// The transforms would spread a NaN or an infinity to outputs that do not depend on it. So if any
/// sum is not finite, a direct convolution runs after all.
class CheckedLaunch final : public Launch {
 public:
  CheckedLaunch(std::unique_ptr<Pass> pass, const Arrays& arrays, const ConvShape& shape,
                ConvPass kind)
      : pass_(std::move(pass)), arrays_(arrays), shape_(shape), kind_(kind) {}

  void run(std::byte* const* buffers) const override {
    if (!pass_->run(buffers)) bind_direct_conv(arrays_, shape_, kind_)->run(buffers);
  }
  int64_t work() const override {
    return static_cast<int64_t>(DirectWork(shape_).terms) * shape_.channels * shape_.features;
  }

 private:
  std::unique_ptr<Pass> pass_;
  Arrays arrays_;
  ConvShape shape_;
  ConvPass kind_;
};

}  // namespace

Method best_method(const Site& site, const ConvShape& shape, ConvPass pass, double direct_speed) {
  const auto suits = [](const ConvShape::Axis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const auto [least, most] = std::minmax(shape.channels, shape.features);
  if (shape.dtype != kDType || shape.groups != 1 || shape.space[0] != ConvShape::Axis{} ||
      !suits(shape.space[1]) || !suits(shape.space[2]) || least < kLeastChannels) {
    return Method::Direct;
  }
  const Tiling tiling(shape, pass);
  const int64_t depth = tiling.input.channels, columns = tiling.output.channels;

  // Rounding is worse, so a small gain is not taken.
  constexpr double kLeastGain = 1.2;
  const double direct = direct_cycles(shape) / direct_speed;
  double least_cycles = direct / kLeastGain;
  if (tiling.tiles == 0 || least_cycles == 0) return Method::Direct;
  // Changing method means more code and one more form of a weight, which must save some time.
  constexpr double kCyclesWorthAForm = 100'000;
  const bool settles = site.weight() && site.sizes_vary();
  if (settles) least_cycles = direct * kLeastGain + kCyclesWorthAForm;

  Method best = Method::Direct;
  const auto consider = [&](Method method, double more_cycles = 0) {
    const double cycles = cycles_of(method, depth, tiling.tiles, columns) + more_cycles;
    if (cycles < least_cycles) best = method, least_cycles = cycles;
  };
  if (site.weight()) {
    const bool has_one_form = settles && is_small(shape);
    if (depth <= kMostChannels && (has_one_form || may_keep_points(shape, tiling)))
      consider(Method::KeptPoints);
    if (depth >= TapProduct::kTerms && !has_one_form) consider(Method::Taps);
  } else if (most <= kMostChannels && least * most <= kMostTransformed) {
    // Each task of a weight gradient transforms its own copy of the tiles.
    const double copies = std::max(least * most / 64.0 / (least + most) - 1, 0.0);
    const double again = copies * cycles_of(Method::Points, least + most, tiling.tiles, 0);
    consider(Method::Points, pass == ConvPass::WeightGrad ? again : 0);
  }
  return best;
}

std::unique_ptr<Launch> bind_conv(const Arrays& arrays, const ConvShape& shape, ConvPass pass) {
  const Method method = best_method(*arrays.site, shape, pass);
  if (method == Method::Direct) return nullptr;
  const Tiling tiling(shape, pass);
  const Site& site = *arrays.site;
  if (site.weight() && site.sizes_vary() && !is_small(shape)) {
    // Another size may need the other method.
    fetch_point_code(site, tiling);
    TapProduct{site};
  }
  auto bound = pass == ConvPass::WeightGrad ? bind_weight_pass(arrays, tiling)
               : method == Method::Taps     ? bind_tap_pass(arrays, tiling)
                                            : bind_point_pass(arrays, tiling, method);
  return std::make_unique<CheckedLaunch>(std::move(bound), arrays, shape, pass);
}

}  // namespace proa::cpu::winograd
