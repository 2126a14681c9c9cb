#include "run/tape.h"

#include <algorithm>
#include <utility>

#include "run/dispatch.h"
#include "run/history.h"

namespace proa {
namespace {

constinit thread_local const Packer* current_packer = nullptr;

/// A smaller value stays in the caches, and is cheaper to keep than to compute again.
constexpr int64_t kLeastRemadeBytes = 128 << 10;

class OpNode final : public TapeNode {
 public:
  explicit OpNode(Ref<Instance> instance)
      : TapeNode(instance->trace->name, static_cast<int>(instance->trace->graph.outputs.size())),
        instance_(std::move(instance)) {
    is_lookup = instance_->trace->is_lookup;
  }

  Tensors backward(const Tensors& gradients, const std::vector<bool>& wanted) override {
    OpCall call(*instance_);
    return dispatch(add_backward_arguments(call, gradients, wanted)).tensors;
  }

  std::optional<Rows> backward_to_rows(const Tensors& gradients,
                                       const std::vector<bool>& wanted) override {
    OpCall call(*instance_);
    const Tensors parts =
        dispatch(add_backward_arguments(call, gradients, wanted).add(kRows)).tensors;
    if (parts.empty()) return std::nullopt;
    return Rows{parts[0], parts[1], table};
  }

  void release() override {
    TapeNode::release();
    std::exchange(saved, {});
  }

  std::vector<Saved> saved;
  /// For a lookup: zeros like its table.
  Tensor table;

 private:
  friend class Remake;

  OpCall& add_backward_arguments(OpCall& call, const Tensors& gradients,
                                 const std::vector<bool>& wanted) {
    add_backward_words(call, gradients, wanted);
    for (size_t index = 0; index < saved.size(); ++index) {
      call.inputs.emplace_back(saved[index].restore(*this));
    }
    check_not_released(*this);
    for (const Tensor& gradient : gradients) {
      if (gradient) call.inputs.emplace_back(gradient);
    }
    return call;
  }

  Ref<Instance> instance_;
};

/// Computes a node's first result from what that node saved.
class Remake final : public Callback {
 public:
  explicit Remake(OpNode& node) : instance_(node.instance_) {
    const GradMode no_grad(false);
    for (const Saved& value : node.saved) inputs_.push_back(value.restore(node));
  }

  Tensor operator()(const Tensor& /*none*/) override {
    const GradMode no_grad(false);
    OpCall call(*instance_);
    add_backward_words(call, {}, {});
    for (const CallInput& input : inputs_) call.inputs.emplace_back(input);
    return dispatch_one(call.add(kRemake));
  }

 private:
  Ref<Instance> instance_;
  std::vector<CallInput> inputs_;
};

/// An activation's backward computes a norm's result in passing, which spares memory two trips.
Saved saved_input(const Trace& trace, const CallInput& input, int position) {
  const Tensor& x = input.tensor;
  TapeNode* maker = x && trace.is_elementwise && !current_packer ? x->edge.node.get() : nullptr;
  if (!maker || maker->sequence != x->storage->remade_by || maker->released ||
      !x->covers_storage()) {
    return {input, position};
  }
  return {std::make_shared<Remake>(static_cast<OpNode&>(*maker)), input, position};
}

}  // namespace

const Packer* use_packer(const Packer* packer) { return std::exchange(current_packer, packer); }

Saved::Saved(const CallInput& value, int position) : value_(value), position_(position) {
  if (!value.tensor) return;
  value_.tensor = snapshot(value.tensor);
  if (current_packer) {
    const GradMode no_grad(false);
    value_.tensor->stop_gradient = value.tensor->stop_gradient;
    packed_ = (*current_packer)(value_.tensor);
    // Only the type stays, to check what comes back.
    value_.tensor = Likeness(value_.tensor).zeros();
  }
}

Saved::Saved(std::shared_ptr<Callback> remake, const CallInput& value, int position)
    : value_(Likeness(value.tensor).zeros()), packed_(std::move(remake)), position_(position) {}

CallInput Saved::restore(TapeNode& node) const {
  CallInput value = value_;
  if (!value.tensor) return value;
  Edge edge;
  if (position_ >= 0 && grad_enabled()) {
    const int output = position_ - static_cast<int>(node.inputs.size());
    edge = output < 0 ? node.inputs[position_] : Edge{Ref(&node), output};
  }
  if (const std::shared_ptr<Callback> packed = packed_) {
    const Likeness type(value.tensor);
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
  if (trace.is_lookup) {
    const auto table = std::ranges::find(trace.wanted, true) - trace.wanted.begin();
    node->table = Likeness(call.inputs[table].tensor).zeros();
  }
  node->saved.reserve(trace.saved.size());
  for (const int position : trace.saved) {
    const int output = position - input_count;
    if (output < 0) {
      node->saved.push_back(saved_input(trace, call.inputs[position], position));
    } else {
      node->saved.emplace_back(CallInput(outputs[output]),
                               trace.differentiable[output] ? position : -1);
    }
  }
  if (trace.can_remake && !current_packer) {
    const TensorState& first = *outputs[trace.results[0]];
    if (first.geometry.bytes() >= kLeastRemadeBytes) first.storage->remade_by = node->sequence;
  }
  for (int output = 0; output < node->output_count; ++output) {
    const int target = trace.targets[output];
    const bool unchanged = target >= 0 && outputs[output] == call.inputs[target].tensor;
    if (trace.differentiable[output] && !unchanged) set_edge(outputs[output], {node, output});
  }
}

}  // namespace proa
