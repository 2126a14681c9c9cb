// Decides when Winograd's convolution pays, and backs it with the direct one.
#include "device/cpu/contraction/winograd/winograd.h"

#include "device/cpu/contraction/conv_product.h"
#include "device/cpu/contraction/winograd/tiling.h"

namespace proa::cpu::winograd {
namespace {

/// The transformed filters are four times the size of the weights, and each call makes them anew.
constexpr int64_t kMostWeightsPerTap = 512 * 768;
/// A sum over the channels is not blocked.
constexpr int64_t kMostChannels = 1024;

/// In multiplications of the tile kernel.
double cost_of(const Tiling& tiling, ConvPass pass) {
  constexpr double kPerImagePoint = 6, kPerFilterPoint = 12;
  const double in = tiling.input.channels, out = tiling.output.channels;
  double image_points = in + out;
  // Each task of a weight gradient transforms its own copy of the tiles.
  if (pass == ConvPass::WeightGrad) image_points = std::max(image_points, in * out / 64);
  return tiling.points *
         (tiling.tiles * (in * out + kPerImagePoint * image_points) + kPerFilterPoint * in * out);
}

class CheckedLaunch final : public Launch {
 public:
  CheckedLaunch(std::unique_ptr<Pass> pass, std::unique_ptr<Launch> direct)
      : pass_(std::move(pass)), direct_(std::move(direct)) {}

  void run(std::byte* const* buffers) const override {
    if (!pass_->run(buffers)) direct_->run(buffers);
  }
  int64_t work() const override { return direct_->work(); }

 private:
  std::unique_ptr<Pass> pass_;
  std::unique_ptr<Launch> direct_;
};

}  // namespace

int best_tile(const ConvShape& shape, ConvPass pass) {
  const auto suits = [](const ConvShape::Axis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const auto [least, most] = std::minmax(shape.channels, shape.features);
  if (shape.dtype != kDType || shape.groups != 1 || shape.space[0] != ConvShape::Axis{} ||
      !suits(shape.space[1]) || !suits(shape.space[2]) || least < kLeastChannels ||
      most > kMostChannels || least * most > kMostWeightsPerTap) {
    return 0;
  }
  // Rounding is worse, so a small gain is not taken.
  constexpr double kLeastGain = 1.2;
  double least_cost = ConvProduct(shape, ConvPass::Forward).terms * shape.features / kLeastGain;
  int best = 0;
  for (int m : {2, 4}) {
    const double cost = cost_of(Tiling(shape, pass, m), pass);
    if (cost < least_cost) best = m, least_cost = cost;
  }
  return best;
}

std::unique_ptr<Launch> bind_conv(const Arrays& arrays, const ConvShape& shape, ConvPass pass,
                                  int tile, std::unique_ptr<Launch> direct) {
  const auto bind_pass = pass == ConvPass::WeightGrad ? bind_weight_pass : bind_image_pass;
  return std::make_unique<CheckedLaunch>(bind_pass(arrays, Tiling(shape, pass, tile)),
                                         std::move(direct));
}

}  // namespace proa::cpu::winograd
