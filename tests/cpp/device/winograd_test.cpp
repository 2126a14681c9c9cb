// Winograd's convolution against plain loops: with weights, epilogues and slices of channels.
#include "device/cpu/contraction/winograd/winograd.h"

#include <cmath>
#include <map>

#include "contract.h"
#include "device/cpu/contraction/conv.h"
#include "device/cpu/scratch.h"
#include "device/kernel_cache.h"

namespace proa::cpu::winograd {
namespace {

using enum ConvPass;
using Axis = ConvShape::Axis;
using Numbers = std::vector<double>;

/// The last two add a bias and an image, and then apply a cheap or a costly function.
enum class Finish : uint8_t { None, Relu, Tanh };

Epilogue epilogue_of(Finish finish) {
  if (finish == Finish::None) return {};
  using enum Expr::Kind;
  constexpr DType dtype = DType::Float32;
  return {{Epilogue::Access::Column, Epilogue::Access::Element},
          {{.kind = Load, .dtype = dtype, .slot = 0},
           {.kind = Load, .dtype = dtype, .slot = 1},
           {.kind = Load, .dtype = dtype, .slot = 2},
           {.kind = Constant, .dtype = dtype, .number = 0.0},
           {.kind = Apply, .dtype = dtype, .operands = {0, 1}, .op = ElementOp::Add},
           {.kind = Apply, .dtype = dtype, .operands = {4, 2}, .op = ElementOp::Add},
           finish == Finish::Relu
               ? Expr{.kind = Apply, .dtype = dtype, .operands = {5, 3}, .op = ElementOp::Max}
               : Expr{.kind = Apply, .dtype = dtype, .operands = {5}, .op = ElementOp::Tanh}}};
}

double finished(Finish finish, double sum, double added) {
  if (finish == Finish::None) return sum;
  return finish == Finish::Relu ? std::max(sum + added, 0.0) : std::tanh(sum + added);
}

Numbers numbers_of(const GuardedArray& array) {
  Numbers numbers;
  array.each_offset([&](int64_t at) { numbers.push_back(array.get(at).real()); });
  return numbers;
}

/// x and y are [batch, height, width, channels], and w [3, 3, channels, features].
void plain_conv(const ConvShape& shape, ConvPass pass, Numbers& x, Numbers& w, Numbers& y) {
  const Axis &down = shape.space[1], &across = shape.space[2];
  for (int64_t out = 0; out < shape.batch * down.outputs * across.outputs; ++out) {
    for (int64_t tap = 0; tap < 9; ++tap) {
      const int64_t row = out / across.outputs % down.outputs + tap / 3 - down.padding;
      const int64_t column = out % across.outputs + tap % 3 - across.padding;
      if (row < 0 || row >= down.inputs || column < 0 || column >= across.inputs) continue;
      const int64_t sample = out / across.outputs / down.outputs;
      double* xs = &x[((sample * down.inputs + row) * across.inputs + column) * shape.channels];
      double *ws = &w[tap * shape.channels * shape.features], *ys = &y[out * shape.features];
      for (int64_t c = 0; c < shape.channels; ++c) {
        for (int64_t f = 0; f < shape.features; ++f, ++ws) {
          if (pass == Forward) ys[f] += xs[c] * *ws;
          if (pass == InputGrad) xs[c] += ys[f] * *ws;
          if (pass == WeightGrad) *ws += xs[c] * ys[f];
        }
      }
    }
  }
}

ConvShape square(int64_t batch, int64_t channels, int64_t features, int64_t side) {
  const Axis axis{.inputs = side, .outputs = side, .taps = 3, .padding = 1};
  return {DType::Float32, batch, 1, channels, features, {Axis{}, axis, axis}};
}

struct Options {
  ConvPass pass = Forward;
  bool has_weight = true, sizes_vary = false;
  Finish finish = Finish::None;
};

/// A filter and its call site, to which images of any size can be given.
class Layer {
 public:
  Layer(int64_t channels, int64_t features, Options options, Dice& dice)
      : w(1, DType::Float32, {3, 3, channels, features},
          options.has_weight ? Ints{3, 1, 9, 9 * channels}
                             : Ints{3 * channels * features, channels * features, features, 1},
          dice),
        weight(w),
        site(epilogue_of(options.finish), options.has_weight ? &weight : nullptr,
             options.sizes_vary),
        options_(options),
        dice_(dice) {
    const double scale = std::sqrt(2.0 / (options.pass == Forward ? channels : features) / 3);
    w.each_offset([&](int64_t at) { w.set(at, dice.element(DType::Float32).real() * scale); });
  }

  /// Makes random arrays for these sizes.
  void prepare(const ConvShape& shape) {
    shape_ = shape;
    const Ints& strides = w.view().strides;
    shape_.w = {{0, strides[0], strides[1]}, strides[2], strides[3]};
    const auto image = [&](int buffer, bool is_x) {
      const auto size = is_x ? &Axis::inputs : &Axis::outputs;
      const int64_t height = shape.space[1].*size, width = shape.space[2].*size;
      const int64_t pitch = is_x ? shape.x_pitch : shape.y_pitch;
      return GuardedArray(buffer, DType::Float32,
                          {shape.batch, height, width, is_x ? shape.channels : shape.features},
                          {height * width * pitch, width * pitch, pitch, 1}, dice_);
    };
    const GuardedArray added = image(4, options_.pass == InputGrad);
    arrays = {image(0, true), w, image(2, false),
              GuardedArray(3, DType::Float32, {added.view().shape[3]}, {1}, dice_), added};
    for (int index : {0, 2, 3, 4}) arrays[index].randomize(dice_);
  }

  Method method() const { return best_method(site, shape_, options_.pass); }
  /// Points cannot be turned back into the weight, so that stays.
  size_t least_copies() const { return method() == Method::KeptPoints ? 2 : 1; }
  const GuardedArray& result() const { return arrays[roles()[2]]; }

  void run() const {
    const auto start = [&](int index) { return Start(arrays[index].view()); };
    const auto [a, b, c] = roles();
    Arrays bound{&site, start(a), start(b), start(c), {DType::Float32}, {DType::Float32}};
    if (options_.finish != Finish::None) bound.epilogue_operands = {start(3), start(4)};
    std::vector<std::byte*> buffers;
    for (const GuardedArray& array : arrays) buffers.push_back(array.buffer());
    if (options_.has_weight) buffers[1] = nullptr;
    result().poison();
    Room room(-1);
    cpu::bind_conv(bound, shape_, options_.pass, room)->run(buffers.data());
    EXPECT_TRUE(result().surroundings_intact());
    // What lies between the pixels of a slice is still poisoned.
    const std::vector<std::byte> bytes = result().bytes();
    const auto floats = std::span(reinterpret_cast<const int32_t*>(bytes.data()), bytes.size() / 4);
    EXPECT_GE(std::ranges::count(floats, -1),
              std::ssize(floats) - std::ssize(numbers_of(result())));
  }

  /// `x` may stand for the first array.
  Numbers expected(const Numbers& x = {}) const {
    std::array numbers{x.empty() ? numbers_of(arrays[0]) : x, numbers_of(w), numbers_of(arrays[2])};
    Numbers& sums = numbers[roles()[2]];
    std::ranges::fill(sums, 0);
    plain_conv(shape_, options_.pass, numbers[0], numbers[1], numbers[2]);
    const Numbers bias = numbers_of(arrays[3]), added = numbers_of(arrays[4]);
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i] = finished(options_.finish, sums[i], bias[i % bias.size()] + added[i % added.size()]);
    }
    return sums;
  }

  void check() const {
    SCOPED_TRACE(format("pass {}, method {}, {} to {}", static_cast<int>(options_.pass),
                        static_cast<int>(method()), arrays[0].view().shape,
                        arrays[2].view().shape));
    const int threads = thread_count();
    std::vector<std::byte> first;
    for (int count : {1, 2, 7}) {
      set_thread_count(count);
      run();
      if (count == 1) first = result().bytes();
      EXPECT_TRUE(result().bytes() == first) << "with " << count << " threads";
    }
    set_thread_count(threads);
    const Numbers wanted = expected(), got = numbers_of(result());
    const double tolerance = options_.pass == WeightGrad ? 1e-4 : 2e-5;
    for (size_t at = 0; at < got.size(); ++at) {
      if (std::isfinite(wanted[at])) {
        ASSERT_NEAR(got[at], wanted[at], tolerance) << at;
      } else {
        ASSERT_TRUE(std::isnan(wanted[at]) ? std::isnan(got[at]) : got[at] == wanted[at]) << at;
      }
    }
  }

  GuardedArray w;
  CheckedWeight weight;
  Site site;
  /// x, w, y, the bias and the image that is added.
  std::vector<GuardedArray> arrays;

 private:
  std::array<int, 3> roles() const {
    if (options_.pass == WeightGrad) return {0, 2, 1};
    return options_.pass == Forward ? std::array{0, 1, 2} : std::array{2, 1, 0};
  }

  Options options_;
  Dice& dice_;
  ConvShape shape_;
};

TEST(Winograd, RandomLayers) {
  Dice dice(1);
  std::map<Method, int> uses;
  for (int i = 0; i < 120 && !HasFailure(); ++i) {
    const int64_t least = dice.pick({16, 16, 130});
    const auto width = [&] { return least + dice.between(0, dice.pick({10, 64, 160})); };
    ConvShape shape = square(dice.between(1, 3), width(), width(), 0);
    shape.x_pitch += dice.pick({0, 0, 5}), shape.y_pitch += dice.pick({0, 0, 19});
    const int64_t longest = shape.channels * shape.features > 10'000 ? 13 : 26;
    for (Axis& axis : std::span(shape.space).last(2)) {
      axis.padding = dice.pick({-1, 0, 0, 1, 1, 1, 1, 2, 7});
      axis.outputs = dice.between(dice.pick({1, 6}), longest);
      axis.inputs = std::max<int64_t>(axis.outputs + 2 - 2 * axis.padding, 1);
    }
    Options options{dice.pick({Forward, Forward, InputGrad, WeightGrad}), false};
    if (options.pass != WeightGrad) {
      options = {options.pass, !dice.one_in(4), dice.one_in(3),
                 dice.pick({Finish::None, Finish::Relu, Finish::Tanh})};
    }
    Layer layer(shape.channels, shape.features, options, dice);
    layer.prepare(shape);
    ++uses[layer.method()];
    if (layer.method() == Method::Direct) continue;
    // What an earlier call left behind must not set off the fall-back, which makes another form.
    constexpr int64_t kScratchBytes = 4 << 20;
    std::memset(Scratch(kScratchBytes).data(), 0xff, kScratchBytes);
    layer.check();
    EXPECT_EQ(layer.weight.copies(), options.has_weight ? layer.least_copies() : 0);
  }
  for (Method method : {Method::Points, Method::KeptPoints, Method::Taps}) {
    EXPECT_GE(uses[method], 5) << static_cast<int>(method);
  }
}

TEST(Winograd, SizesThatAreBlocked) {
  Dice dice(2);
  for (const ConvShape& shape :
       {square(1, 256, 255, 14), square(3, 200, 130, 13), square(9, 160, 160, 7),
        square(1, 1100, 33, 7), square(1, 170, 150, 37), square(2, 96, 24, 41),
        square(1, 33, 20, 50)}) {
    Layer layer(shape.channels, shape.features, {.finish = Finish::Relu}, dice);
    layer.prepare(shape);
    EXPECT_NE(layer.method(), Method::Direct);
    layer.check();
  }
}

TEST(Winograd, AWeightIsHeldOnceWhereItsPointsWouldOutweighASmallMap) {
  Dice dice(6);
  for (const ConvShape& shape : {square(1, 128, 128, 13), square(1, 256, 80, 13)}) {
    Layer layer(shape.channels, shape.features, {}, dice);
    layer.prepare(shape);
    layer.check();
    EXPECT_EQ(layer.method(), Method::Taps);
    EXPECT_EQ(layer.weight.copies(), 1);
  }
}

TEST(Winograd, OnlyWhatIsNotFiniteNeedsASecondFormOfTheWeight) {
  Dice dice(3);
  for (const ConvShape& shape : {square(1, 32, 32, 18), square(1, 160, 160, 10)}) {
    for (double number : {INFINITY, NAN}) {
      Layer layer(shape.channels, shape.features, {.finish = Finish::Relu}, dice);
      layer.prepare(shape);
      layer.check();
      EXPECT_EQ(layer.weight.copies(), layer.least_copies());
      const int64_t count = std::ssize(numbers_of(layer.arrays[0]));
      for (int64_t at : {int64_t{0}, count / 2, count - 1}) {
        layer.prepare(shape);
        layer.arrays[0].set(at, number);
        layer.check();
      }
      EXPECT_EQ(layer.weight.copies(), layer.least_copies() + 1);
    }
  }
}

TEST(Winograd, ChangingSizesNeedNoNewCodeAndSeldomANewForm) {
  Dice dice(4);
  for (const auto& [channels, features] : {std::pair{96, 24}, {64, 64}, {160, 192}}) {
    Layer layer(channels, features, {.sizes_vary = true, .finish = Finish::Relu}, dice);
    const auto run = [&](int64_t batch, int64_t side) {
      layer.prepare(square(batch, layer.w.view().shape[2], layer.w.view().shape[3], side));
      layer.run();
      return kernel_counts().compiled + kernel_counts().read_from_disk;
    };
    const int64_t fetched = run(1, 4);
    for (int64_t side : {7, 8, 9, 16}) EXPECT_EQ(run(1 + side % 3, side), fetched);
    EXPECT_EQ(layer.weight.copies(), layer.least_copies());
    // Beside a large image, the points of any weight are little.
    EXPECT_EQ(run(1, 50), fetched);
    EXPECT_EQ(layer.method(), Method::KeptPoints);
  }
}

TEST(Winograd, ErrorStaysSmallOverADeepStack) {
  Dice dice(5);
  for (const ConvShape& shape : {square(1, 48, 48, 20), square(1, 160, 160, 7)}) {
    Numbers exact, rounded;
    for (int depth = 0; depth < 40; ++depth) {
      Layer layer(shape.channels, shape.features, {.finish = Finish::Relu}, dice);
      layer.prepare(shape);
      ASSERT_NE(layer.method(), Method::Direct);
      for (size_t at = 0; at < rounded.size(); ++at) layer.arrays[0].set(at, rounded[at]);
      layer.run();
      exact = layer.expected(exact);
      rounded = numbers_of(layer.result());
    }
    double error = 0;
    for (size_t at = 0; at < exact.size(); ++at) {
      error = std::max(error, std::abs(rounded[at] - exact[at]));
    }
    EXPECT_LT(error / std::ranges::max(exact), 1e-5);
  }
}

}  // namespace
}  // namespace proa::cpu::winograd
