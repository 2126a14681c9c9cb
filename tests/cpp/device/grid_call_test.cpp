// An accelerator's calls against their plain evaluation.
#include <cmath>

#include "compile/axis_order.h"
#include "contract.h"
#include "device/accelerator.h"
#include "graph/evaluate.h"
#include "test_device.h"

namespace proa::cpu {
namespace {

using enum DType;

/// Packs the axes in `order`, outermost first, with `gap` elements after each innermost run.
Ints strides_for(const Ints& shape, const Ints& order, int64_t gap = 0) {
  Ints strides(shape.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride = stride * shape[*axis] + std::exchange(gap, 0);
  }
  return strides;
}

class GridCall : public testing::Test {
 protected:
  void SetUp() override {
    if (!device_) GTEST_SKIP() << "TEST_DEVICE names no accelerator";
  }

  void add(DType dtype, const Ints& shape, const Ints& strides) {
    arrays_.emplace_back(arrays_.size(), dtype, shape, strides, dice_).randomize(dice_);
  }

  void check_matmul(DType dtype, const Ints& batch, int64_t m, int64_t n, int64_t k) {
    for (const Ints& matrix : {Ints{m, k}, Ints{k, n}, Ints{m, n}}) {
      Ints shape = batch, order = all_axes(std::ssize(batch) + 2);
      shape.insert(shape.end(), matrix.begin(), matrix.end());
      const bool is_operand = arrays_.size() < 2;
      std::swap(order.end()[is_operand ? -1 : -2],
                order[dice_.between(0, order.size() - 1 - !is_operand)]);
      Ints strides = strides_for(shape, order, dice_.pick({0, 0, 3}));
      for (int64_t& stride : strides) stride *= is_operand ? dice_.pick({1, 1, 1, 1, 1, 0, -1}) : 1;
      add(dtype, shape, strides);
    }
    check(Matmul());
  }

  void check_passes(DType dtype, const ConvGeometry& geometry, const Ints& x, const Ints& w,
                    const Ints& y) {
    SCOPED_TRACE(Conv({geometry}).describe());
    const auto check_pass = [&](const auto& primitive, std::array<const Ints*, 3> shapes) {
      for (const Ints* shape : shapes) {
        const int64_t gap = shape == &w || shapes[2] == &w ? 0 : dice_.pick({0, 0, 5});
        const auto order = shape == &w && w[1] == 1 ? filter_order : channels_last;
        add(dtype, *shape, strides_for(*shape, order(std::ssize(x)), gap));
      }
      check(primitive);
    };
    check_pass(Conv({geometry}), {&x, &w, &y});
    check_pass(ConvInputGrad({geometry}), {&y, &w, &x});
    check_pass(ConvWeightGrad({geometry}), {&x, &y, &w});
  }

  Dice dice_{1};

 private:
  /// Copies the arrays there, and the result back.
  void run(const Call& call) const {
    const auto kernel = device_->compile(call, nullptr);
    const auto launch = kernel->bind({});
    if (!launch) return;
    EXPECT_TRUE(launch->only_queues());
    std::vector<std::byte*> buffers;
    for (const GuardedArray& array : arrays_) {
      const auto bytes = std::ssize(array.bytes());
      device_->upload(buffers.emplace_back(device_->allocate(bytes + 1)), array.buffer(), bytes);
    }
    buffers.push_back(device_->allocate(launch->room_bytes() + 1));
    launch->run(buffers.data());
    device_->download(arrays_[2].buffer(), buffers[2], std::ssize(arrays_[2].bytes()));
    for (const std::byte* buffer : buffers) device_->release(buffer);
  }

  /// Uses up the three arrays.
  void check(const auto& primitive) {
    const BoundView result = arrays_[2].view();
    std::vector<Array> operands;
    std::string trace = format("{} to {}", result.dtype, result.shape);
    for (const GuardedArray& array : std::span(arrays_).first(2)) {
      operands.push_back({result.dtype, array.view().shape, array.elements()});
      trace += format(", from {} with strides {}", array.view().shape, array.view().strides);
    }
    Call call = call_of(primitive, arrays_);
    call.room = 3;
    arrays_[2].poison();
    run(call);
    EXPECT_TRUE(arrays_[2].surroundings_intact()) << trace;
    const std::vector<Scalar> got = std::exchange(arrays_, {})[2].elements();

    Ints no_symbols;
    const Array sums = evaluate(primitive, result.dtype, result.shape, operands, no_symbols);
    double largest = 1;
    for (const Scalar& sum : sums.elements) largest = std::max(largest, std::abs(sum.real()));
    for (size_t at = 0; at < got.size(); ++at) {
      if (is_float(result.dtype)) {
        const double bound = largest * (result.dtype == Float32 ? 3e-6 : 1e-13);
        ASSERT_NEAR(got[at].real(), sums.elements[at].real(), bound) << trace << " at " << at;
      } else {
        ASSERT_EQ(got[at].integer(), sums.elements[at].integer()) << trace << " at " << at;
      }
    }
  }

  Accelerator* device_ = Accelerator::of(test_device());
  std::vector<GuardedArray> arrays_;
};

TEST_F(GridCall, RandomMatmuls) {
  const auto size = [&] { return dice_.between(1, dice_.pick({1, 4, 20, 80})); };
  for (int i = 0; i < 80 && !HasFailure(); ++i) {
    Ints batch;
    while (dice_.one_in(3)) batch.push_back(dice_.between(1, 3));
    const int64_t m = size(), n = size(), k = dice_.one_in(12) ? 0 : size();
    check_matmul(Float32, batch, m, n, k);
  }
  check_matmul(Float32, {2, 3, 2, 2}, 17, 9, 5);
}

TEST_F(GridCall, OtherDTypesAndWrapping) {
  for (const DType dtype : {Float64, Int8, Int64}) {
    check_matmul(dtype, {}, 66, 20, 30);
    check_matmul(dtype, {2}, 3, 1, 1500);
  }
}

TEST_F(GridCall, LongSumsGoInParts) {
  check_matmul(Float32, {}, 1, 1, 300000);
  check_matmul(Float32, {2}, 20, 18, 1100);
  check_matmul(Float32, {}, 300, 1, 700);
  check_passes(Float32, {{1, 1}, {1, 1}, {1, 1}, 8}, {2, 8, 30, 20}, {8, 1, 3, 3}, {2, 8, 30, 20});
  check_passes(Float32, {{1, 1}, {1, 1}, {1, 1}, 1}, {2, 4, 20, 15}, {9, 4, 3, 3}, {2, 9, 20, 15});
}

TEST_F(GridCall, RandomConvolutions) {
  for (int i = 0; i < 60 && !HasFailure(); ++i) {
    const int64_t rank = dice_.between(1, 3), groups = dice_.pick({1, 1, 3, 4});
    const auto width = [&] {
      return dice_.between(1, dice_.pick<int64_t>({1, 4, 40 / rank / groups}));
    };
    const int64_t batch = dice_.one_in(20) ? 0 : dice_.between(1, 2);
    const int64_t channels = width(), features = width();
    ConvGeometry geometry{.groups = groups};
    Ints x{batch, groups * channels}, w{groups * features, channels}, y{batch, groups * features};
    for (int64_t axis = 0; axis < rank; ++axis) {
      geometry.strides.push_back(dice_.pick({1, 1, 1, 2, 2, 3, 4}));
      geometry.dilations.push_back(dice_.pick({1, 1, 1, 2, 3}));
      geometry.padding.push_back(dice_.one_in(5) ? dice_.between(-2, 7) : dice_.between(0, 1));
      x.push_back(dice_.between(1, 24 / rank - 2));
      w.push_back(dice_.between(1, 5 - rank));
      y.push_back(dice_.between(1, x.back() / geometry.strides.back() + 1));
    }
    check_passes(Float32, geometry, x, w, y);
  }
}

TEST(Library, IsGivenTheCallAndItsFirstElements) {
  static std::string heard;
  static constexpr auto list = [](const int64_t* first) { return Ints(first, first + 3); };
  static constexpr ProaPlugin plugin{
      .open = [](int32_t, ProaDevice**, ProaDeviceInfo*) { return PROA_OK; },
      .prepare =
          [](ProaDevice*, const ProaCall* call, ProaRoutine** routine) {
            heard = format("{} {} {} {} {} {} {} {}", call->kind == PROA_CONV_INPUT_GRAD,
                           call->dtype, list(call->operands[0].sizes), list(call->result.strides),
                           call->strides[0], call->dilations[0], call->padding[0], call->groups);
            *routine = reinterpret_cast<ProaRoutine*>(&heard);
            return PROA_OK;
          },
      .run =
          [](ProaDevice*, ProaStream*, ProaRoutine*, const ProaAddress* from, ProaAddress to) {
            heard += format(", ran {} {} {}", from[0], from[1], to);
            return PROA_OK;
          },
      .destroy_routine = [](ProaDevice*, ProaRoutine*) { heard += ", destroyed"; }};
  Accelerator device(1, "library", 0, plugin);
  const Call call{
      .primitive = std::make_shared<ConvInputGrad>(ConvInputGrad({{{2}, {3}, {-1}, 4}})),
      .operands = {{0, Float32, {2, 8, 5}, {40, 1, 8}, 1}, {0, Float32, {8, 1, 3}, {3, 1, 1}, 100}},
      .result = View{0, Float32, {2, 4, 9}, {36, 1, 4}, 200}};
  std::byte* const buffer = std::bit_cast<std::byte*>(ProaAddress{1000});
  device.compile(call, nullptr)->bind({})->run(&buffer);
  EXPECT_EQ(heard, "True float32 [2, 8, 5] [36, 1, 4] 2 3 -1 4, ran 1004 1400 1800, destroyed");
}

}  // namespace
}  // namespace proa::cpu
