// The three passes of a convolution against plain loops.
#include <cmath>
#include <utility>

#include "contract.h"
#include "device/cpu/contraction/winograd/winograd.h"
#include "device/kernel_cache.h"

namespace proa::cpu {
namespace {

using enum DType;
using enum ConvPass;
using Axis = ConvShape::Axis;

constexpr ConvPass kPasses[] = {Forward, InputGrad, WeightGrad};

Axis padded(int64_t inputs, int64_t taps, int64_t stride = 1) {
  return {inputs, (inputs - 1) / stride + 1, taps, stride, 1, taps / 2};
}

ConvShape square(int64_t batch, int64_t channels, int64_t features, Axis axis, int64_t groups = 1) {
  return {Float32, batch, groups, channels, features, {Axis{}, axis, axis}};
}

bool by_winograd(const ConvShape& shape, ConvPass pass, Weight* weight = nullptr) {
  return winograd::best_method(Site({}, weight, false), shape, pass) != winograd::Method::Direct;
}

/// One pass over random arrays, which have the last `rank` axes of the shape's space.
class Problem {
 public:
  /// If it `is_narrow`, its operands are drawn from the narrow dtypes, and an epilogue gives one
  /// too.
  Problem(const ConvShape& shape, int rank, ConvPass pass, Dice& dice, bool is_narrow = false)
      : shape_(shape),
        pass_(pass),
        dice_(dice),
        has_weight_(pass != WeightGrad && dice.one_in(2)),
        is_narrow_(is_narrow) {
    const int64_t features = shape.groups * shape.features;
    Ints x{shape.batch, shape.groups * shape.channels}, y{shape.batch, features};
    Ints w{features, shape.channels};
    for (const Axis& axis : std::span(shape.space).last(rank)) {
      x.push_back(axis.inputs), y.push_back(axis.outputs), w.push_back(axis.taps);
      geometry_.strides.push_back(axis.stride);
      geometry_.dilations.push_back(axis.dilation);
      geometry_.padding.push_back(axis.padding);
    }
    geometry_.groups = shape.groups;
    for (const Ints* sizes : by_role(&x, &w, &y)) add_array(*sizes, sizes == &w, dice);
    for (const GuardedArray& array : arrays) array.randomize(dice);
    if (has_weight_) narrowing_.round(1, arrays[1]);
  }

  void check() const {
    if (arrays[2].bytes().empty()) return;
    SCOPED_TRACE(format("pass {} of {} {} and {} to {}, strides {}, dilations {}, padding {}",
                        static_cast<int>(pass_), shape_.dtype, arrays[0].view().shape,
                        arrays[1].view().shape, arrays[2].view().shape, geometry_.strides,
                        geometry_.dilations, evaluate(geometry_.padding, {})));
    CheckedWeight weight(arrays[1]);
    const auto run = [&](const auto& primitive) {
      const Epilogue epilogue =
          pass_ == WeightGrad ? Epilogue() : random_epilogue(shape_.dtype, dice_);
      Weight* const its_weight = has_weight_ ? &weight : nullptr;
      if (is_narrow_ && pass_ != WeightGrad)
        contract_to_half(primitive, arrays, 1, its_weight, narrowing_, dice_);
      contract_reproducibly(primitive, arrays, 1, epilogue, its_weight, dice_, narrowing_);
    };
    if (pass_ == Forward) run(Conv({geometry_}));
    if (pass_ == InputGrad) run(ConvInputGrad({geometry_}));
    if (pass_ == WeightGrad) run(ConvWeightGrad({geometry_}));
    for (const int operand : {0, 1}) narrowing_.round(operand, arrays[operand]);

    const auto is_filter = by_role(false, true, false);
    const auto a = elements_of(arrays[0], is_filter[0]), b = elements_of(arrays[1], is_filter[1]),
               c = elements_of(arrays[2], is_filter[2]);
    std::vector<double> sums(c.size()), magnitudes(c.size());
    each_term([&](int64_t x, int64_t w, int64_t y) {
      const auto [in_a, in_b, in_c] = by_role(x, w, y);
      sums[in_c] += a[in_a] * b[in_b];
      magnitudes[in_c] += std::abs(a[in_a] * b[in_b]);
    });
    // Winograd's error is relative to a whole tile's terms, not to one sum's.
    const double slack = by_winograd(shape_, pass_, has_weight_ ? &weight : nullptr) ? 1e-4 : 0;
    const double precision = shape_.dtype == Float32 ? 2e-6 : 1e-14;
    for (size_t at = 0; at < c.size(); ++at) {
      if (std::isfinite(sums[at])) {
        ASSERT_NEAR(c[at], sums[at], magnitudes[at] * precision + slack) << at;
      } else {
        ASSERT_TRUE(std::isnan(sums[at]) ? std::isnan(c[at]) : c[at] == sums[at]) << at;
      }
    }
  }

  std::vector<GuardedArray> arrays;

 private:
  template <class T>
  std::array<T, 3> by_role(T x, T w, T y) const {
    if (pass_ == WeightGrad) return {x, y, w};
    return pass_ == Forward ? std::array{x, w, y} : std::array{y, w, x};
  }

  /// The axes of a packed array, innermost first.
  static Ints inside_out(size_t rank, bool is_filter) {
    Ints axes = is_filter ? Ints{0, 1} : Ints{1};
    for (size_t axis = rank - 1; axis >= 2; --axis) axes.push_back(axis);
    if (!is_filter) axes.push_back(0);
    return axes;
  }

  /// A weight has its axes in any order, and an image may be part of a wider one.
  void add_array(const Ints& sizes, bool is_filter, Dice& dice) {
    Ints axes = inside_out(sizes.size(), is_filter), strides(sizes.size());
    for (size_t i = 1; i < axes.size() && is_filter && has_weight_; ++i)
      std::swap(axes[i], axes[dice.between(0, i)]);
    int64_t stride = 1;
    for (int64_t axis : axes) {
      strides[axis] = stride, stride *= sizes[axis];
      if (!is_filter && axis == 1 && pass_ != WeightGrad)
        stride += is_narrow_ ? dice.pick({0, 0, 2, 5}) : dice.pick({0, 0, 0, 5});
    }
    const int index = static_cast<int>(arrays.size());
    DType dtype = is_narrow_ && index < 2 ? narrowing_.draw(index, dice) : shape_.dtype;
    if (is_filter && has_weight_ && is_half(dtype))
      narrowing_.rounded[1] = std::exchange(dtype, Float32);
    arrays.emplace_back(index, dtype, sizes, strides, dice);
  }

  /// In the order in which they would be packed.
  static std::vector<double> elements_of(const GuardedArray& array, bool is_filter) {
    const BoundView& view = array.view();
    Ints offsets{0};
    for (int64_t axis : inside_out(view.shape.size(), is_filter)) {
      const Ints inner = std::exchange(offsets, {});
      for (int64_t i = 0; i < view.shape[axis]; ++i) {
        for (int64_t at : inner) offsets.push_back(at + i * view.strides[axis]);
      }
    }
    std::vector<double> elements;
    for (int64_t at : offsets) elements.push_back(array.get(at).real());
    return elements;
  }

  /// Visits the offsets in x, w and y of every product.
  template <class Visit>
  void each_term(const Visit& visit) const {
    const int64_t groups = shape_.groups, channels = shape_.channels, features = shape_.features;
    std::vector<std::array<int64_t, 3>> places;
    for (int64_t sample = 0; sample < shape_.batch; ++sample) places.push_back({sample, 0, sample});
    for (const Axis& axis : shape_.space) {
      for (const auto& [x, w, y] : std::exchange(places, {})) {
        for (int64_t output = 0; output < axis.outputs; ++output) {
          for (int64_t tap = 0; tap < axis.taps; ++tap) {
            const int64_t input = output * axis.stride + tap * axis.dilation - axis.padding;
            if (input < 0 || input >= axis.inputs) continue;
            places.push_back(
                {x * axis.inputs + input, w * axis.taps + tap, y * axis.outputs + output});
          }
        }
      }
    }
    const int64_t all_features = groups * features;
    for (const auto& [x, w, y] : places) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (int64_t group = 0, feature = 0; group < groups; ++group) {
          for (; feature < (group + 1) * features; ++feature) {
            visit((x * groups + group) * channels + channel,
                  (w * channels + channel) * all_features + feature, y * all_features + feature);
          }
        }
      }
    }
  }

  ConvShape shape_;
  ConvPass pass_;
  Dice& dice_;
  bool has_weight_, is_narrow_;
  Narrowing narrowing_;
  ConvGeometry geometry_;
};

void check_passes(const ConvShape& shape, int rank, Dice& dice) {
  for (ConvPass pass : kPasses) Problem(shape, rank, pass, dice).check();
}

/// Gives the shape random axes, with any padding at either end, and returns how many.
int add_random_space(ConvShape& shape, Dice& dice) {
  const int rank = static_cast<int>(dice.between(1, 3));
  for (Axis& axis : std::span(shape.space).last(rank)) {
    axis = {.inputs = dice.between(1, 24 / rank - 2),
            .taps = dice.between(1, 6 - rank),
            .stride = dice.pick({1, 1, 1, 2, 2, 3, 4}),
            .dilation = dice.pick({1, 1, 1, 2, 3}),
            .padding = dice.one_in(5) ? dice.between(-2, 7) : dice.between(0, 1)};
    axis.outputs = dice.between(1, axis.inputs / axis.stride + 2);
  }
  return rank;
}

TEST(Conv, RandomGeometries) {
  Dice dice(1);
  const auto width = [&] { return dice.between(1, dice.pick({1, 4, 20, 70})); };
  for (int i = 0; i < 300 && !HasFailure(); ++i) {
    ConvShape shape{dice.pick({Float32, Float32, Float64}), dice.between(1, 3),
                    dice.pick({1, 1, 1, 2, 3}), width(), width()};
    check_passes(shape, add_random_space(shape, dice), dice);
  }
}

TEST(Conv, RandomNarrowOperands) {
  Dice dice(11);
  const auto width = [&] { return dice.pick({1, 2, 2}) * dice.between(1, dice.pick({2, 10, 35})); };
  for (int i = 0; i < 60 && !HasFailure(); ++i) {
    ConvShape shape{Float32, dice.between(1, 3), dice.pick({1, 1, 1, 2, 3}), width(), width()};
    if (dice.one_in(6)) shape = {Float32, shape.batch, width() + 1, 1, 1};
    const int rank = add_random_space(shape, dice);
    for (ConvPass pass : kPasses) Problem(shape, rank, pass, dice, true).check();
  }
  for (const ConvShape& shape :
       {square(3, 32, 48, padded(12, 3)), square(5, 160, 20, padded(9, 3, 2)),
        square(2, 30, 70, padded(9, 1)), square(2, 3, 24, padded(20, 3, 2))}) {
    for (int i = 0; i < 6; ++i) Problem(shape, 2, kPasses[i % 3], dice, true).check();
  }
}

TEST(Conv, RandomDepthwise) {
  Dice dice(2);
  for (int i = 0; i < 120 && !HasFailure(); ++i) {
    ConvShape shape{dice.pick({Float32, Float32, Float64}), dice.between(1, 3),
                    dice.between(2, 150), 1, dice.pick({1, 1, 1, 2, 3})};
    check_passes(shape, add_random_space(shape, dice), dice);
  }
}

TEST(Conv, RandomNarrowResults) {
  Dice dice(8);
  for (int i = 0; i < 60 && !HasFailure(); ++i) {
    ConvShape shape{dice.pick({Float32, Float64}), dice.between(1, 3), dice.pick({1, 1, 2}),
                    dice.between(1, 4), 16 * dice.between(1, 5)};
    if (dice.one_in(2)) std::swap(shape.channels, shape.features);
    check_passes(shape, add_random_space(shape, dice), dice);
  }
}

TEST(Conv, TransposedWithTapsThatDoNotOverlap) {
  Dice dice(9);
  for (int i = 0; i < 80 && !HasFailure(); ++i) {
    const int64_t side = dice.between(1, 20), taps = dice.between(2, 4);
    const Axis axis{side * taps, side, taps, taps};
    Problem(square(dice.between(1, 2), dice.pick({1, 3, 24, 50}), dice.pick({5, 24, 32}), axis), 2,
            InputGrad, dice)
        .check();
  }
}

TEST(Conv, LongLinesOfFewChannels) {
  Dice dice(10);
  for (int i = 0; i < 40 && !HasFailure(); ++i) {
    const int64_t outputs = dice.between(30, 150), narrow = dice.pick({1, 2, 4, 8, 12});
    const Axis down{6, 3, 2, 2},
        across = dice.pick({Axis{2 * outputs, outputs, 2, 2}, padded(outputs, 3)});
    Problem({Float32, 1, 1, narrow, 24, {Axis{}, down, across}}, 2, InputGrad, dice).check();
    Problem({Float32, 1, 1, 24, narrow, {Axis{}, down, across}}, 2, Forward, dice).check();
  }
}

TEST(Conv, SizesThatAreBlocked) {
  Dice dice(3);
  for (const ConvShape& shape :
       {square(5, 1, 20, padded(40, 3)), square(2, 3, 70, padded(45, 7, 2)),
        square(3, 150, 130, padded(9, 3, 2)), square(32, 140, 130, padded(2, 3)),
        square(2, 1100, 20, padded(1, 3)), square(1, 300, 5, padded(3, 5)),
        square(4, 20, 70, padded(24, 3, 2)), square(3, 40, 70, padded(21, 1)),
        square(3, 40, 70, padded(21, 1, 2)), square(3, 1, 1, padded(30, 5), 70),
        square(2, 4, 4, padded(20, 3), 40), square(8, 16, 24, padded(24, 3))}) {
    check_passes(shape, 2, dice);
  }
  check_passes({Float32, 1, 1, 2, 3, {Axis{}, Axis{}, padded(1500, 1301)}}, 1, dice);
}

TEST(Conv, SumsOfNothingAreZero) {
  Dice dice(4);
  for (const ConvShape& shape :
       {square(0, 20, 5, padded(4, 3)), square(0, 3, 5, padded(4, 3)),
        square(0, 3, 5, padded(4, 1)), square(2, 0, 5, padded(4, 3)), square(2, 3, 0, padded(4, 3)),
        square(2, 3, 5, {.inputs = 0, .outputs = 2, .taps = 3, .padding = 2}),
        square(2, 20, 5, {.inputs = 2, .outputs = 0, .taps = 3}),
        square(2, 20, 5, {.inputs = 2, .outputs = 2, .taps = 3, .padding = 9})}) {
    check_passes(shape, 2, dice);
  }
}

TEST(Conv, WhatIsNotFiniteReachesOnlyTheSumsThatReadIt) {
  Dice dice(6);
  const ConvShape tiled = square(2, 32, 32, padded(16, 3));
  ASSERT_TRUE(by_winograd(tiled, Forward));
  for (const ConvShape& shape :
       {tiled, square(2, 3, 5, padded(9, 3, 2)), square(2, 1, 1, padded(9, 3), 20)}) {
    for (ConvPass pass : kPasses) {
      for (int operand : {0, 1}) {
        for (double number : {INFINITY, NAN}) {
          Problem problem(shape, 2, pass, dice);
          problem.arrays[operand].set(1, number);
          problem.check();
        }
      }
    }
  }
}

TEST(Conv, AnotherImageSizeCompilesNothing) {
  const Dim batch = Dim::symbol(0, 1), side = Dim::symbol(1, 1), half = (side + 1) / 2;
  const auto view = [](int buffer, const Shape& shape, const Ints& order) {
    return View{buffer, Float32, shape, dense_strides(shape, order)};
  };
  Dice dice(7);
  for (const int64_t groups : {1, 40}) {
    const int64_t channels = 40 / groups;
    const View x = view(0, {batch, 40, side, side}, {0, 2, 3, 1});
    const View w = view(1, {120 / (groups > 1 ? 3 : 1), channels, 3, 3}, {2, 3, 1, 0});
    const View y = view(2, {batch, w.shape[0], half, half}, {0, 2, 3, 1});
    const ConvGeometry geometry{
        .strides = {2, 2}, .dilations = {1, 1}, .padding = {1, 1}, .groups = groups};
    const BoundView filter = proa::bind(w, {});
    CheckedWeight weight({1, Float32, filter.shape, filter.strides, dice});
    const Call forward{std::make_shared<Conv>(Conv({geometry})), {x, w}, y};
    const Call backward{std::make_shared<ConvInputGrad>(ConvInputGrad({geometry})), {y, w}, x};
    const Call for_weights{std::make_shared<ConvWeightGrad>(ConvWeightGrad({geometry})), {x, y}, w};
    for (const auto& [call, its_weight] :
         std::initializer_list<std::pair<const Call*, Weight*>>{{&forward, nullptr},
                                                                {&forward, &weight},
                                                                {&backward, nullptr},
                                                                {&backward, &weight},
                                                                {&for_weights, nullptr}}) {
      const std::unique_ptr<Kernel> kernel = cpu_device().compile(*call, its_weight);
      kernel->bind(Ints{1, 3});
      const KernelCounts before = kernel_counts();
      for (const Ints& sizes : {Ints{5, 2}, {2, 37}, {9, 80}}) kernel->bind(sizes);
      EXPECT_EQ(kernel_counts().compiled, before.compiled);
      EXPECT_EQ(kernel_counts().read_from_disk, before.read_from_disk);
    }
  }
}

}  // namespace
}  // namespace proa::cpu
