// Depthwise convolutions and stems against plain loops, with epilogues, weights and strided images.
#include <numeric>

#include "contract.h"
#include "device/kernel_cache.h"

namespace proa::cpu {
namespace {

using enum DType;

struct Axis {
  int64_t inputs, outputs, taps, stride = 1, dilation = 1, padding = 0;
};

Axis padded(int64_t inputs, int64_t taps, int64_t stride = 1) {
  return {inputs, (inputs - 1) / stride + 1, taps, stride, 1, taps / 2};
}

struct Layer {
  DType dtype;
  int64_t batch;
  /// Zero makes the layer depthwise.
  int64_t stem_channels;
  int64_t features;
  std::vector<Axis> space;
  /// Whether it computes x from y.
  bool is_transposed = false;
  bool has_weight = false;
  /// Of a `chain`.
  int epilogue_rounds = 0;
};

/// With the axes in this order, innermost first, and `gap` elements after each run of the first.
Ints strides_of(const Ints& shape, const Ints& order, int64_t gap = 0) {
  Ints strides(shape.size());
  int64_t stride = 1;
  for (int64_t axis : order) {
    strides[axis] = stride;
    stride = stride * shape[axis] + std::exchange(gap, 0);
  }
  return strides;
}

/// Visits the offsets in x, w and y of every product.
void each_term(const Layer& layer, const BoundView& x, const BoundView& w, const BoundView& y,
               const std::function<void(int64_t, int64_t, int64_t)>& visit) {
  std::vector<std::array<int64_t, 3>> places;
  for (int64_t i = 0; i < layer.batch; ++i)
    places.push_back({i * x.strides[0], 0, i * y.strides[0]});
  for (size_t i = 2; const Axis& axis : layer.space) {
    for (const auto& [in_x, in_w, in_y] : std::exchange(places, {})) {
      for (int64_t output = 0; output < axis.outputs; ++output) {
        for (int64_t tap = 0; tap < axis.taps; ++tap) {
          const int64_t input = output * axis.stride + tap * axis.dilation - axis.padding;
          if (input < 0 || input >= axis.inputs) continue;
          places.push_back({in_x + input * x.strides[i], in_w + tap * w.strides[i],
                            in_y + output * y.strides[i]});
        }
      }
    }
    ++i;
  }
  for (const auto& [in_x, in_w, in_y] : places) {
    for (int64_t feature = 0; feature < layer.features; ++feature) {
      for (int64_t channel = 0; channel < w.shape[1]; ++channel) {
        visit(in_x + (layer.stem_channels > 0 ? channel : feature) * x.strides[1],
              in_w + feature * w.strides[0] + channel * w.strides[1], in_y + feature);
      }
    }
  }
}

void check(const Layer& layer, Dice& dice) {
  const bool is_stem = layer.stem_channels > 0;
  ConvGeometry geometry;
  geometry.groups = is_stem ? 1 : layer.features;
  Ints x_shape{layer.batch, is_stem ? layer.stem_channels : layer.features};
  Ints w_shape{layer.features, is_stem ? layer.stem_channels : 1};
  Ints y_shape{layer.batch, layer.features}, image_order{1, 0}, filter_order{0, 1};
  for (const Axis& axis : layer.space) {
    image_order.insert(image_order.begin() + 1, std::ssize(x_shape));
    filter_order.insert(filter_order.begin() + 2, std::ssize(x_shape));
    x_shape.push_back(axis.inputs), w_shape.push_back(axis.taps), y_shape.push_back(axis.outputs);
    geometry.strides.push_back(axis.stride);
    geometry.dilations.push_back(axis.dilation);
    geometry.padding.push_back(axis.padding);
  }
  Ints row_major(x_shape.size());
  std::iota(row_major.rbegin(), row_major.rend(), 0);
  const auto array = [&](int buffer, const Ints& shape, const Ints& strides) {
    const GuardedArray made(buffer, layer.dtype, shape, strides, dice);
    made.randomize(dice);
    return made;
  };
  const auto image = [&](int buffer, const Ints& shape, const Ints& order) {
    return array(buffer, shape, strides_of(shape, order, dice.pick({0, 0, 3})));
  };
  const int x_buffer = layer.is_transposed ? 2 : 0;
  const GuardedArray x =
      image(x_buffer, x_shape, is_stem && !dice.one_in(3) ? row_major : image_order);
  const GuardedArray y = image(2 - x_buffer, y_shape, image_order);
  const GuardedArray w =
      array(1, w_shape, strides_of(w_shape, layer.has_weight ? row_major : filter_order));
  const GuardedArray &a = layer.is_transposed ? y : x, &c = layer.is_transposed ? x : y;
  SCOPED_TRACE(format("{} {} by {} and {} to {}, strides {}, dilations {}, padding {}", layer.dtype,
                      a.view().shape, a.view().strides, w_shape, c.view().shape, geometry.strides,
                      geometry.dilations, evaluate(geometry.padding, {})));

  using enum Epilogue::Access;
  const int rounds = layer.epilogue_rounds;
  const Epilogue epilogue =
      rounds == 0 ? Epilogue() : chain(layer.dtype, {Column, Scalar, Element}, rounds);
  CheckedWeight checked(w);
  Weight* const weight = layer.has_weight ? &checked : nullptr;
  if (layer.is_transposed) {
    contract_reproducibly(ConvInputGrad({geometry}), {a, w, c}, 1, epilogue, weight, dice);
  } else {
    contract_reproducibly(Conv({geometry}), {a, w, c}, 1, epilogue, weight, dice);
  }
  EXPECT_LE(checked.copies(), 1);

  std::vector<std::byte> gaps = c.bytes();
  const int64_t size = size_of(layer.dtype);
  std::vector<double> sums(gaps.size() / size), magnitudes(sums.size());
  each_term(layer, x.view(), w.view(), y.view(), [&](int64_t in_x, int64_t in_w, int64_t in_y) {
    const int64_t in_a = layer.is_transposed ? in_y : in_x,
                  in_c = layer.is_transposed ? in_x : in_y;
    const double term = a.get(in_a).real() * w.get(in_w).real();
    sums[in_c] += term, magnitudes[in_c] += std::abs(term);
  });
  const double precision = layer.dtype == Float32 ? 2e-6 : 1e-14;
  int64_t wrong = 0;
  c.each_offset([&](int64_t at) {
    wrong += !(std::abs(c.get(at).real() - sums[at]) <= magnitudes[at] * precision);
    std::memset(&gaps[at * size], 0xff, size);
  });
  EXPECT_EQ(wrong, 0);
  EXPECT_EQ(std::ranges::count(gaps, std::byte{0xff}), std::ssize(gaps)) << "a gap is written";
}

Layer random_layer(int64_t stem_channels, Dice& dice) {
  Layer layer{dice.pick({Float32, Float32, Float64}),
              dice.between(1, 3),
              stem_channels,
              dice.one_in(10) ? 128 : dice.between(1, dice.pick({9, 40, 70})),
              std::vector<Axis>(dice.pick({1, 2, 2, 3})),
              stem_channels == 0 && dice.one_in(3),
              dice.one_in(2),
              dice.pick({0, 1, 1, 7})};
  for (Axis& axis : layer.space) {
    const bool is_last = &axis == &layer.space.back();
    axis = {.inputs = dice.between(1, is_last ? 50 : 7),
            .taps = dice.between(1, is_last ? 6 : 4),
            .stride = dice.pick({1, 1, 2, 2, 3}),
            .dilation = dice.pick({1, 1, 1, 2, 3}),
            .padding = dice.one_in(4) ? dice.between(-2, 25) : dice.between(0, 2)};
    if (is_last && stem_channels > 0) axis.taps += axis.stride;
    axis.outputs = dice.between(1, (axis.inputs + axis.padding + 2) / axis.stride + 2);
    if (!is_last) axis.outputs = std::min<int64_t>(axis.outputs, 10);
  }
  return layer;
}

TEST(Strips, RandomDepthwise) {
  Dice dice(1);
  for (int i = 0; i < 100 && !HasFailure(); ++i) check(random_layer(0, dice), dice);
}

TEST(Strips, RandomStems) {
  Dice dice(2);
  for (int i = 0; i < 60 && !HasFailure(); ++i) check(random_layer(dice.between(1, 4), dice), dice);
}

TEST(Strips, WorkIsCutAlongAnyAxis) {
  Dice dice(3);
  check({Float32, 2, 0, 40, {padded(40, 3, 2), padded(60, 3)}, false, true, 1}, dice);
  check({Float32, 1, 0, 48, {padded(50, 3, 2), padded(60, 3, 2)}, true, false, 1}, dice);
  check({Float32, 1, 0, 24, {padded(3000, 5)}, false, true, 1}, dice);
  check({Float32, 1, 0, 24, {padded(3000, 5, 2)}, true, false, 1}, dice);
  check({Float32, 1, 0, 1000, {padded(3, 5), padded(14, 5)}, false, true, 1}, dice);
  check({Float32, 1, 0, 1000, {padded(7, 3, 2), padded(7, 3, 2)}, true, true, 1}, dice);
  check({Float32, 1, 3, 64, {padded(30, 7, 2), padded(70, 7, 2)}, false, true, 1}, dice);
}

TEST(Strips, MoreTapsThanRegisters) {
  Dice dice(4);
  for (int64_t taps : {17, 31, 33}) check({Float32, 2, 0, 20, {padded(70, taps)}}, dice);
  check({Float32, 1, 2, 20, {padded(5, 3), padded(70, 16, 4)}}, dice);
}

TEST(Strips, AnotherImageSizeCompilesNothing) {
  const auto run_layers = [](int64_t batch, int64_t side) {
    // The same seed gives the images the same order of axes.
    Dice dice(5);
    check({Float32, batch, 3, 8, {padded(side, 3, 2), padded(side, 3, 2)}, false, true, 1}, dice);
    check({Float32, batch, 0, 40, {padded(side, 5), padded(side, 5, 2)}, false, true, 1}, dice);
  };
  run_layers(1, 3);
  const KernelCounts before = kernel_counts();
  run_layers(5, 4);
  run_layers(2, 37);
  EXPECT_EQ(kernel_counts().compiled, before.compiled);
  EXPECT_EQ(kernel_counts().read_from_disk, before.read_from_disk);
}

}  // namespace
}  // namespace proa::cpu
