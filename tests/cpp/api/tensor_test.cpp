// Tensors, ops and gradients, through the public headers alone.
#include <gtest/gtest.h>

#include <thread>

#include "errors.h"
#include "proa/proa.h"

namespace proa {
namespace {

using Floats = std::vector<float>;

Tensor grid() { return {Floats{0, 1, 2, 3, 4, 5}, {2, 3}}; }
Floats values(const Tensor& x) { return x.to_vector<float>(); }

TEST(Tensor, KeepsItsElementsAndConvertsThemOnTheWayOut) {
  const Tensor x(std::vector<int16_t>{-1, 2}, {2, 1});
  EXPECT_EQ(x.dtype(), DType::Int16);
  EXPECT_EQ(x.shape(), (Shape{2, 1}));
  EXPECT_EQ(x.to_vector<double>(), (std::vector<double>{-1, 2}));
  EXPECT_EQ(Tensor(std::vector<uint64_t>{7}, {}).item<int>(), 7);
  EXPECT_EQ(values(Tensor(Floats(), {3, 0}) + 1), Floats());
  const Tensor z(std::vector{std::complex(0.0, 2.0)}, {});
  EXPECT_EQ((z * std::complex(0.0, 1.0)).item<std::complex<double>>(), -2.0);
}

TEST(Tensor, MovesBetweenDevicesWithItsGradient) {
  EXPECT_ERROR(set_device({"abacus"}), "no plugin for the device 'abacus'");
  EXPECT_EQ(grid().place(), get_device());
  const Place there{"opencl"};
  try {
    synchronize(there);
  } catch (const std::runtime_error& error) {
    GTEST_SKIP() << error.what();
  }
  const Tensor x = grid().set_stop_gradient(false);
  const Tensor y = x.to(there) * x;
  EXPECT_EQ(y.place(), there);
  y.to({}).backward();
  EXPECT_EQ(x.grad().place(), Place());
  EXPECT_EQ(values(x.grad()), values(2 * x));
  set_device(there);
  EXPECT_EQ(grid().place(), there);
  set_device({});
}

TEST(Tensor, RefusesWhatDoesNotFit) {
  EXPECT_ERROR(Tensor(Floats(5), {2, 3}), "has 6 elements, not 5");
  EXPECT_ERROR(Tensor(Floats(1), {-1}), "-1");
  EXPECT_ERROR(grid().item<float>(), "has 6 elements, not 1");
  EXPECT_ERROR(Tensor().shape(), "undefined");
}

TEST(Tensor, IndexesAsPythonDoes) {
  const Tensor x = grid();
  EXPECT_EQ(values(x[-1]), (Floats{3, 4, 5}));
  EXPECT_EQ(values(x[{ellipsis, Slice{{}, {}, -2}}]), (Floats{2, 0, 5, 3}));
  EXPECT_EQ((x[{none, 0, Slice{1, INT64_MAX}}].shape()), (Shape{1, 2}));
  EXPECT_EQ(values(x[x > 3]), (Floats{4, 5}));
  EXPECT_EQ(values(x[argmin(x)]), (Floats{0, 1, 2}));
  x[1].set(Slice{1}, 9);
  EXPECT_EQ(values(x), (Floats{0, 1, 2, 3, 9, 9}));
}

TEST(Ops, TakePositionsKeywordsAndDefaults) {
  const Tensor x = grid();
  EXPECT_EQ(sum(x).item<float>(), 15);
  EXPECT_EQ(values(sum(x, 0)), (Floats{3, 5, 7}));
  EXPECT_EQ(sum(x, arg("keepdim", true), arg("axis", {0, 1})).shape(), (Shape{1, 1}));
  EXPECT_EQ(reshape(x, {-1, 2}).shape(), (Shape{3, 2}));
  EXPECT_EQ(zeros(shape(x), "int8").dtype(), DType::Int8);
  EXPECT_EQ(values(concat({x[1], x[0]})), (Floats{3, 4, 5, 0, 1, 2}));
  EXPECT_EQ(values(matmul(x, x, arg("transpose_y", true))), (Floats{5, 14, 14, 50}));
  EXPECT_EQ(values(2 - -x[0] / 2), (Floats{2, 2.5, 3}));
  const Tensor image = ones({1, 1, 2, 2});
  EXPECT_EQ(values(nn::functional::conv2d(image, image, arg("padding", "same"))),
            (Floats{4, 2, 2, 1}));
}

TEST(Ops, GiveSeveralResultsOrWriteInPlace) {
  const Tensor x = grid();
  EXPECT_EQ(values(topk(x, 1).all()[1]), (Floats{2, 2}));
  EXPECT_EQ(split(x, 3, 1).all().size(), 3);
  add_(x, x);
  EXPECT_EQ(values(x[0]), (Floats{0, 2, 4}));
  call("Tensor.fill_", {x, 1});
  EXPECT_EQ(values(x), Floats(6, 1));
}

TEST(Ops, DrawFromTheSeed) {
  seed(3);
  const Floats first = values(rand({4}));
  EXPECT_NE(values(rand({4})), first);
  seed(3);
  EXPECT_EQ(values(rand({4})), first);
}

TEST(Ops, SayWhatIsWrongWithACall) {
  const Tensor x = grid();
  EXPECT_ERROR(call("no_such_op", {x}), "there is no op named no_such_op");
  EXPECT_ERROR(call("", {}), "there is no op named");
  EXPECT_ERROR(call("matmul", {x}), "matmul: y is missing");
  EXPECT_ERROR(matmul(x, "y"), "matmul: y must be a tensor");
  EXPECT_ERROR(matmul(x, x, arg("x", x)), "several values for 'x'");
  EXPECT_ERROR(matmul(x, x, arg("z", 1)), "no argument 'z'");
  EXPECT_ERROR(matmul(x, x, arg("out", x)), "out is for Python alone");
  EXPECT_ERROR(matmul(x, x), "[2, 3]");
}

TEST(Gradients, ReachLeavesAndHigherOrders) {
  const Tensor x = Tensor(Floats{1, 2}, {2}).set_stop_gradient(false);
  const Tensor first = grad({sum(x * x * x)}, {x}, true)[0];
  EXPECT_EQ(values(first), (Floats{3, 12}));
  EXPECT_FALSE(x.grad().defined());
  first.backward(Tensor(Floats{1, 10}, {2}));
  EXPECT_EQ(values(x.grad()), (Floats{6, 120}));
  x.clear_grad();
  EXPECT_FALSE(x.grad().defined());
  EXPECT_TRUE(x.detach().stop_gradient());
  EXPECT_ERROR((x * 2).backward(grid()), "[2, 3]");
  const NoGrad unrecorded;
  EXPECT_TRUE((x * 2).stop_gradient());
}

TEST(Gradients, AddUpFromManyThreads) {
  const Tensor weight = ones({1000}).set_stop_gradient(false);
  const auto work = [weight] {
    for (int step = 0; step < 20; ++step) sum(weight * 2).backward();
  };
  {
    const std::array threads{std::jthread(work), std::jthread(work), std::jthread(work)};
  }
  EXPECT_EQ(values(weight.grad()), Floats(1000, 120));
}

TEST(Predictor, RunsOnTensors) {
  const Predictor predictor(PROA_MODELS, "affine");
  EXPECT_EQ(predictor.input_names(), (std::vector<std::string>{"x", "shift"}));
  const Tensor columns = transpose(grid(), {1, 0});
  const std::vector<Tensor> outputs = predictor.run({columns, ones({3})});
  EXPECT_EQ(values(outputs[0][2]), (Floats{16, 23, 30}));
  EXPECT_EQ(values(outputs[1]), (Floats{0, 3, 1, 4, 2, 5}));
  EXPECT_ERROR(predictor.run({columns}), "[x, shift]");
}

}  // namespace
}  // namespace proa
