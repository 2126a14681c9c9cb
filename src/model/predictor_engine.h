// What a predictor shares with its clones: the runner, and what is known of the model's ports.
#pragma once

#include "model/predictor.h"
#include "run/runner.h"

namespace proa::model {

/// Guards the ports and the state of all predictors, for a few instructions at a time. There is
/// only one, so that a fork can wait for it.
std::mutex& predictor_mutex();

class Predictor::Engine {
 public:
  /// Sets `state` to its first value.
  Engine(Model model, State& state, Device& device, bool allows_bfloat16);

  /// The inputs, then the outputs.
  const std::vector<program::Port>& ports() const { return ports_; }
  size_t input_count() const { return input_count_; }
  /// "the input 'x'".
  std::string describe(size_t port) const;
  Device& device() const { return device_; }
  /// Whether equal inputs give equal outputs.
  bool is_repeatable() const { return repeatable_; }

  /// Checks the inputs. No output shares the elements of one that is `shared`.
  std::vector<Batch> run(const std::vector<Batch>& inputs, State& state) const;

 private:
  void check(size_t port, const Batch& input) const;
  /// The outputs come first in the result.
  std::vector<Packed> run_with_state(std::vector<Packed> arrays, State& state,
                                     bool any_shared) const;

  Device& device_;
  std::vector<program::Port> ports_;
  size_t input_count_;
  /// For each output, the input whose LoD it takes, or -1.
  std::vector<int> lod_sources_;
  bool repeatable_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace proa::model
