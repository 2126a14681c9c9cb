// Paddle's C++ predictor, used as its deployments use it.
#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "errors.h"
#include "paddle/include/paddle_inference_api.h"

namespace paddle_infer {
namespace {

using Floats = std::vector<float>;

Config affine() { return {PROA_MODELS "/affine.json", PROA_MODELS "/affine.pdiparams"}; }

void feed(Predictor& predictor, const std::string& name, const Floats& values,
          const std::vector<int>& shape) {
  const auto input = predictor.GetInputHandle(name);
  input->Reshape(shape);
  input->CopyFromCpu(values.data());
}

Floats answer(Predictor& predictor) {
  predictor.Run();
  const auto output = predictor.GetOutputHandle(predictor.GetOutputNames()[0]);
  Floats values(output->shape()[0] * output->shape()[1]);
  output->CopyToCpu(values.data());
  return values;
}

Floats answer(Predictor& predictor, float x) {
  feed(predictor, "x", {x, 0}, {1, 2});
  feed(predictor, "shift", {1, 1, 1}, {3});
  return answer(predictor);
}

TEST(Config, TakesWhatDeploymentsCall) {
  Config config;
  config.SetModel(PROA_MODELS, "affine");
  config.DisableGpu();
  config.EnableMKLDNN();
  config.EnableMkldnnBfloat16();
  config.SetMkldnnCacheCapacity(10);
  config.SetCpuMathLibraryNumThreads(10);
  config.EnableNewIR();
  config.EnableNewExecutor();
  config.SetOptimizationLevel(3);
  config.pass_builder()->DeletePass("any_pass");
  config.Exp_DisableMixedPrecisionOps({"feed", "fetch"});
  config.SwitchUseFeedFetchOps(false);
  config.SwitchSpecifyInputNames(true);
  config.SwitchIrOptim(true);
  config.EnableMemoryOptim();
  config.DisableGlogInfo();
  EXPECT_ERROR(config.EnableTensorRtEngine(1 << 20, 1, 3, Config::Precision::kHalf), "TensorRT");
  EXPECT_ERROR(config.EnableXpu(1 << 20), "no plugin for the device 'xpu'");
  EXPECT_EQ(answer(*CreatePredictor(config), 2), (Floats{1, 3, 5}));
}

TEST(Config, ChoosesTheDevice) {
  const char* named = std::getenv("TEST_DEVICE");
  const std::string name = named ? named : "cpu", kind = name.substr(0, name.find(':'));
  Config config = affine();
  EXPECT_ERROR(config.EnableCustomDevice("npu"), "no plugin for the device 'npu'");
  config.EnableCustomDevice(kind);
  const auto first = CreatePredictor(config), second = CreatePredictor(config);
  EXPECT_EQ(answer(*first, 2), (Floats{1, 3, 5}));

  // One's output is the other's input, where it lies.
  PlaceType place = PlaceType::kUNK;
  const auto output = first->GetOutputHandle(first->GetOutputNames()[0]);
  const float* elements = output->data<float>(&place, nullptr);
  EXPECT_EQ(place, output->place());
  EXPECT_EQ(place == PlaceType::kCPU, kind == "cpu");
  const auto shift = second->GetInputHandle("shift");
  EXPECT_ERROR(shift->ShareExternalData(elements, {3}, PlaceType::kIPU), "only its own place");
  shift->ShareExternalData(elements, {3}, place);
  feed(*second, "x", {0, 1}, {1, 2});
  EXPECT_EQ(answer(*second), (Floats{4, 7, 10}));
}

TEST(Config, TakesBuffersAndNamesAMissingFile) {
  const auto contents = [](const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    return std::string(std::istreambuf_iterator(file), {});
  };
  Config config = affine();
  const std::string program = contents(config.prog_file()), params = contents(config.params_file());
  config.SetModelBuffer(program.data(), program.size(), params.data(), params.size());
  EXPECT_EQ(answer(*CreatePredictor(config), 1), (Floats{1, 2, 3}));
  EXPECT_ERROR(config.SetModel("nowhere.json", ""), "nowhere.json");
  EXPECT_ERROR(CreatePredictor(Config()), "no model");
}

TEST(Handles, CarryTypesAndLod) {
  const auto predictor = CreatePredictor(affine());
  EXPECT_EQ(predictor->GetInputTensorShape()["x"], (std::vector<int64_t>{-1, 2}));
  EXPECT_EQ(predictor->GetInputTypes()["x"], DataType::FLOAT32);
  const std::vector<std::vector<size_t>> lod{{0, 0, 1}};
  predictor->GetInputHandle("x")->SetLoD(lod);
  answer(*predictor, 1);
  const auto output = predictor->GetOutputHandle(predictor->GetOutputNames()[0]);
  EXPECT_EQ(output->lod(), lod);
  EXPECT_EQ(GetNumBytesOfDataType(output->type()), 4);
}

TEST(Handles, ReadMemoryThatTheCallerKeepsWriting) {
  const auto predictor = CreatePredictor(affine());
  Floats x{1, 0};
  predictor->GetInputHandle("x")->ShareExternalData(x.data(), {1, 2}, PlaceType::kCPU);
  const auto handle = predictor->GetInputHandle("shift");
  handle->Reshape({3});
  float* shift = handle->mutable_data<float>(PlaceType::kCPU);
  std::fill_n(shift, 3, 0);
  EXPECT_EQ(answer(*predictor), (Floats{0, 1, 2}));
  x[0] = shift[0] = 2;
  EXPECT_EQ(answer(*predictor), (Floats{2, 2, 4}));
  x[0] = 7;
  PlaceType place{};
  int size = 0;
  const auto echo = predictor->GetOutputHandle(predictor->GetOutputNames()[1]);
  EXPECT_EQ(*echo->data<float>(&place, &size), 2);
  EXPECT_EQ(size, 2);
}

TEST(Handles, SayWhatIsWrongAndStayUsable) {
  const auto predictor = CreatePredictor(affine());
  std::array<int64_t, 3> integers{};
  EXPECT_ERROR(predictor->GetInputHandle("y"), "no input named 'y'");
  EXPECT_ERROR(predictor->GetInputHandle("x")->CopyFromCpu(integers.data()), "call Reshape");
  EXPECT_ERROR(predictor->GetInputHandle("x")->Reshape({-1, 2}), "the input 'x'");
  EXPECT_ERROR(predictor->Run(), "the input 'x' has no data");
  EXPECT_EQ(answer(*predictor, 1), (Floats{1, 2, 3}));
  const auto output = predictor->GetOutputHandle(predictor->GetOutputNames()[0]);
  EXPECT_ERROR(output->CopyToCpu(integers.data()), "float32, and was read as int64");
}

TEST(PredictorPool, ServesThreadsWhetherOrNotTheyShareAPredictor) {
  services::PredictorPool pool(affine(), 2);
  EXPECT_ERROR(pool.Retrieve(2), "there are 2 predictors");
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&pool, thread] {
      for (float x = 1000 * thread; x < 1000 * thread + 200; ++x) {
        ASSERT_EQ(answer(*pool.Retrieve(thread % 2), x), (Floats{1, x + 1, 2 * x + 1}));
      }
    });
  }
}

}  // namespace
}  // namespace paddle_infer
