// Recording calls, and the values that their backward will read.
#pragma once

#include "run/trace.h"

namespace proa {

/// Turns a tensor into whatever gives it back when it is called, with no argument.
using Packer = std::function<std::shared_ptr<Callback>(const Tensor&)>;
/// Makes this thread save through `packer`, which may be null. Returns the one before.
const Packer* use_packer(const Packer* packer);

/// A value as it was when a node was recorded.
class Saved {
 public:
  /// `position` is its place among the node's inputs and then outputs, or -1 if it has no history.
  Saved(const CallInput& value, int position);
  /// For a value that is not kept, but computed again.
  Saved(std::shared_ptr<Callback> remake, const CallInput& value, int position);
  /// With its history, if gradients are being recorded.
  CallInput restore(TapeNode& node) const;

 private:
  CallInput value_;
  std::shared_ptr<Callback> packed_;
  int position_;
};

/// Gives the call's differentiable outputs a history.
void record(const OpCall& call, const Ref<Instance>& instance, const Tensors& outputs);

}  // namespace proa
