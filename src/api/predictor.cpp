#include "proa/predictor.h"

#include "api/access.h"
#include "model/predictor.h"

namespace proa::api {

Predictor::Predictor(const std::string& model, const std::string& params, int threads) {
  const auto [program, parameters] = model::find_model(model, params);
  loaded_ = std::make_shared<model::Predictor>(model::read_model(program, parameters), threads);
}

std::vector<std::string> Predictor::input_names() const { return loaded_->names(false); }

std::vector<std::string> Predictor::output_names() const { return loaded_->names(true); }

std::vector<Tensor> Predictor::run(const std::vector<Tensor>& inputs) const {
  const RuntimeLock lock;
  std::vector<proa::Tensor> given;
  for (const Tensor& x : inputs) given.push_back(Access::unwrap(x));
  std::vector<Tensor> outputs;
  for (proa::Tensor& x : loaded_->run(given)) outputs.push_back(Access::wrap(std::move(x)));
  return outputs;
}

}  // namespace proa::api
