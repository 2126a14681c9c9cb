// Running a saved model on tensors.
#pragma once

#include <string>

#include "proa/tensor.h"

namespace proa::model {
class Predictor;
}

#pragma GCC visibility push(default)

namespace proa::api {

/// Copies are one predictor, and any number of threads may run it at once.
class Predictor {
 public:
  /// From a model's two files, a folder and their prefix, or a folder that holds one model. Runs
  /// take at most `threads` threads; with 0, as many as the process does.
  explicit Predictor(const std::string& model, const std::string& params = "", int threads = 0);

  std::vector<std::string> input_names() const;
  std::vector<std::string> output_names() const;
  /// From a tensor for each input to one for each output.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;

 private:
  std::shared_ptr<model::Predictor> loaded_;
};

}  // namespace proa::api

#pragma GCC visibility pop
