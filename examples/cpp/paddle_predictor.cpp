// Classifies a grey image, with only what Paddle's own library has too.
//
//     paddle_predictor MODEL PARAMS
#include <algorithm>
#include <cstdio>
#include <stdexcept>

#include "paddle_inference_api.h"

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: paddle_predictor MODEL PARAMS");
  paddle_infer::Config config;
  config.SetModel(argv[1], argv[2]);
  config.DisableGpu();
  config.EnableMKLDNN();
  config.SetCpuMathLibraryNumThreads(4);
  config.EnableMemoryOptim();
  const auto predictor = paddle_infer::CreatePredictor(config);

  const std::vector<float> image(3 * 16 * 16, 0.5F);
  const auto input = predictor->GetInputHandle(predictor->GetInputNames()[0]);
  input->Reshape({1, 3, 16, 16});
  input->CopyFromCpu(image.data());
  predictor->Run();

  const auto output = predictor->GetOutputHandle(predictor->GetOutputNames()[0]);
  std::vector<float> scores(output->shape()[1]);
  output->CopyToCpu(scores.data());
  const auto best = std::max_element(scores.begin(), scores.end());
  std::printf("class %td of %zu scores %.3f\n", best - scores.begin(), scores.size(), *best);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
