// Runs a saved classifier, and then trains a linear layer to give the same answers.
//
//     fit_and_predict MODEL PARAMS
#include <proa/proa.h>

#include <cstdio>

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: fit_and_predict MODEL PARAMS");
  namespace F = proa::nn::functional;
  using proa::Tensor;

  proa::seed(0);
  const Tensor images = proa::randn({64, 3, 16, 16});
  const Tensor scores = proa::Predictor(argv[1], argv[2]).run({images})[0];
  const Tensor labels = proa::argmax(scores, proa::arg("axis", -1));

  const Tensor pixels = proa::flatten(images, 1);
  const Tensor weight = proa::zeros({pixels.shape()[1], scores.shape()[1]});
  weight.set_stop_gradient(false);
  for (int step = 0; step < 20; ++step) {
    F::cross_entropy(proa::matmul(pixels, weight), labels).backward();
    const proa::NoGrad unrecorded;
    proa::subtract_(weight, 0.1 * weight.grad());
    weight.clear_grad();
  }
  const Tensor same = proa::argmax(proa::matmul(pixels, weight), -1) == labels;
  std::printf("%d of 64 answers agree\n", proa::sum(same).item<int>());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
