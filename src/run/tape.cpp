#include "run/tape.h"

#include <utility>

#include "run/dispatch.h"
#include "run/history.h"

namespace proa {
namespace {

constinit thread_local const Packer* current_packer = nullptr;

class OpNode final : public TapeNode {
 public:
  explicit OpNode(Ref<Instance> instance)
      : TapeNode(instance->trace->name, static_cast<int>(instance->trace->graph.outputs.size())),
        instance_(std::move(instance)) {}

  Tensors backward(const Tensors& gradients, const std::vector<bool>& wanted) override {
    OpCall call(*instance_);
    add_backward_words(call, gradients, wanted);
    for (size_t index = 0; index < saved.size(); ++index) {
      call.inputs.emplace_back(saved[index].restore(*this));
    }
    check_not_released(*this);
    for (const Tensor& gradient : gradients) {
      if (gradient) call.inputs.emplace_back(gradient);
    }
    return dispatch(call).tensors;
  }

  void release() override {
    TapeNode::release();
    std::exchange(saved, {});
  }

  std::vector<Saved> saved;

 private:
  Ref<Instance> instance_;
};

}  // namespace

const Packer* use_packer(const Packer* packer) { return std::exchange(current_packer, packer); }

Saved::Saved(const CallInput& value, int position) : value_(value), position_(position) {
  if (!value.tensor) return;
  value_.tensor = snapshot(value.tensor);
  if (current_packer) {
    const GradMode no_grad(false);
    packed_ = (*current_packer)(value_.tensor);
    // Only the type stays, to check what comes back.
    value_.tensor = zero_tensor(value_.tensor->dtype(), value_.tensor->geometry.shape());
  }
}

CallInput Saved::restore(TapeNode& node) const {
  CallInput value = value_;
  if (!value.tensor) return value;
  Edge edge;
  if (position_ >= 0 && grad_enabled()) {
    const int output = position_ - static_cast<int>(node.inputs.size());
    edge = output < 0 ? node.inputs[position_] : Edge{Ref(&node), output};
  }
  if (const std::shared_ptr<Callback> packed = packed_) {
    const Geometry type = value.tensor->geometry;
    value.tensor = alias(checked_like("the result of the unpack hook", (*packed)({}), type));
  }
  if (edge.node) {
    value.tensor = alias(value.tensor);
    set_edge(value.tensor, std::move(edge));
  }
  return value;
}

void record(const OpCall& call, const Ref<Instance>& instance, const Tensors& outputs) {
  const Trace& trace = *instance->trace;
  const auto input_count = static_cast<int>(call.inputs.size());
  std::vector<Edge> edges(input_count);
  for (int input = 0; input < input_count; ++input) {
    if (trace.wanted[input]) edges[input] = edge_of(call.inputs[input].tensor);
  }
  const auto node = make_ref<OpNode>(instance);
  node->inputs = std::move(edges);
  node->saved.reserve(trace.saved.size());
  for (const int position : trace.saved) {
    const int output = position - input_count;
    if (output < 0) {
      node->saved.emplace_back(call.inputs[position], position);
    } else {
      node->saved.emplace_back(CallInput(outputs[output]),
                               trace.differentiable[output] ? position : -1);
    }
  }
  for (int output = 0; output < node->output_count; ++output) {
    const int target = trace.targets[output];
    const bool unchanged = target >= 0 && outputs[output] == call.inputs[target].tensor;
    if (trace.differentiable[output] && !unchanged) set_edge(outputs[output], {node, output});
  }
}

}  // namespace proa
