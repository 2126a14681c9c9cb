// Running the tape backwards.
#pragma once

#include "run/tensor.h"

namespace proa {

struct BackwardOptions {
  /// One for each output; ones where there is none.
  std::vector<Tensor> seeds;
  bool retain_graph = false;
  /// Records the backward pass, so that it can be differentiated.
  bool create_graph = false;
  /// No gradient goes through these.
  std::vector<Tensor> constants;
};

/// Adds to the `grad` of each leaf that the outputs depend on.
void backward(const std::vector<Tensor>& outputs, const BackwardOptions& options = {});

/// The gradient of each input, or none for one that the outputs do not depend on.
std::vector<Tensor> gradients(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                              const BackwardOptions& options = {});

}  // namespace proa
