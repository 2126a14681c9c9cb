#include "run/backward.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <queue>
#include <unordered_map>

#include "core/error.h"
#include "ops/promotion.h"
#include "run/grad_cell.h"
#include "run/host.h"
#include "run/own_ops.h"
#include "run/transfer.h"
#include "run/window.h"

namespace proa {
namespace {

/// One pass over the part of the tape that some outputs depend on.
class Pass {
 public:
  Pass(const std::vector<Tensor>& outputs, const BackwardOptions& options)
      : options_(options), mode_(options.create_graph) {
    for (const Tensor& constant : options.constants) constants_.push_back(edge_of(constant));
    for (size_t index = 0; index < outputs.size(); ++index) {
      const Edge edge = edge_of(outputs[index]);
      if (!edge.node) continue;
      const Tensor given = index < options.seeds.size() ? options.seeds[index] : Tensor();
      const Likeness type(outputs[index]);
      receive({task_for(edge.node), edge.output},
              given ? checked_like("the gradient of an output", given, type) : ones(type));
    }
    for (size_t index = 0; index < tasks_.size(); ++index) discover(tasks_[index]);
  }

  void accumulate_into_leaves() {
    for (Task& task : tasks_) task.needed = true;
    run();
  }

  std::vector<Tensor> gradients_of(const std::vector<Tensor>& inputs) {
    keeps_gradients_ = false;
    results_.resize(inputs.size());
    for (size_t index = 0; index < inputs.size(); ++index) {
      const Edge edge = edge_of(inputs[index]);
      const auto found = by_node_.find(edge.node.get());
      if (found == by_node_.end()) continue;
      found->second->needed = true;
      found->second->captures.emplace_back(edge.output, index);
    }
    std::vector<Task*> oldest_first;
    for (Task& task : tasks_) oldest_first.push_back(&task);
    std::ranges::sort(oldest_first, {}, [](const Task* task) { return task->node->sequence; });
    for (Task* task : oldest_first) task->needed |= std::ranges::any_of(task->inputs, is_needed);
    run();
    return std::move(results_);
  }

 private:
  struct Task;
  struct Port {
    Task* task;
    int output;
  };
  struct Task {
    explicit Task(Ref<TapeNode> node)
        : node(std::move(node)), gradients(this->node->output_count) {}

    Ref<TapeNode> node;
    Tensors gradients;
    SmallVector<Port, 4> inputs;
    /// Pairs of an output and the result that its gradient is.
    std::vector<std::pair<int, size_t>> captures;
    /// The tasks that have yet to send it a gradient.
    int waiting = 0;
    bool needed = false;
  };

  static bool is_needed(const Port& port) { return port.task && port.task->needed; }

  static Tensor ones(const Likeness& like) {
    const Geometry& type = like.geometry;
    const Tensor one = moved_to(scalar_tensor(1, type.dtype), *like.device, false);
    one->geometry = Geometry::strided(type.dtype, type.shape(), Ints(type.rank, 0));
    return one;
  }

  Task* task_for(const Ref<TapeNode>& node) {
    Task*& task = by_node_[node.get()];
    if (!task) task = &tasks_.emplace_back(node);
    return task;
  }

  void discover(Task& task) {
    for (const Edge& edge : task.node->inputs) {
      const auto is_edge = [&](const Edge& other) {
        return other.node == edge.node && other.output == edge.output;
      };
      const bool followed = edge.node && std::ranges::none_of(constants_, is_edge);
      const Port& port =
          task.inputs.emplace_back(Port{followed ? task_for(edge.node) : nullptr, edge.output});
      if (port.task) ++port.task->waiting;
    }
  }

  static void receive(const Port& port, Tensor gradient) {
    Tensor& total = port.task->gradients[port.output];
    if (!total) return void(total = std::move(gradient));
    const DType dtype = ops::common_dtype(total->dtype(), gradient->dtype());
    total = added(converted(total, dtype), converted(gradient, dtype));
  }

  /// The newest node goes first, as it frees what was saved last, but a leaf as soon as it can.
  void run() {
    std::priority_queue<std::pair<int64_t, Task*>> ready;
    const auto schedule = [&](Task& task) {
      const int64_t sequence = task.node->sequence;
      ready.emplace(task.inputs.empty() ? INT64_MAX - sequence : sequence, &task);
    };
    for (Task& task : tasks_) {
      if (std::ranges::any_of(task.inputs, is_needed)) check_not_released(*task.node);
      if (task.needed && task.waiting == 0) schedule(task);
    }
    while (!ready.empty()) {
      Task& task = *ready.top().second;
      ready.pop();
      deliver(task);
      step(task);
      for (const Port& port : task.inputs) {
        if (is_needed(port) && --port.task->waiting == 0) schedule(*port.task);
      }
    }
  }

  /// Shows the node's finished gradients to all who asked for them.
  void deliver(Task& task) {
    // Copies, since a hook may add or remove hooks.
    for (const auto& [output, callback] : std::vector(task.node->hooks)) {
      Tensor& gradient = task.gradients[output];
      if (!gradient) continue;
      gradient = own_copy(gradient);
      const Likeness type(gradient);
      const Tensor shown = options_.create_graph ? gradient : alias(gradient);
      if (!options_.create_graph) shown->stop_gradient = false;  // As in Paddle.
      Tensor replacement = (*callback)(shown);
      if (!replacement) replacement = shown;
      if (!options_.create_graph) replacement = alias(replacement);
      gradient = checked_like("the result of a hook", replacement, type);
    }
    for (const auto& [output, result] : task.captures) {
      if (task.gradients[output]) results_[result] = own_copy(task.gradients[output]);
    }
    for (size_t index = 0; keeps_gradients_ && index < task.node->keepers.size(); ++index) {
      const auto [output, cell] = task.node->keepers[index];
      if (task.gradients[output]) add_to_cell(*cell, task.gradients[output]);
    }
  }

  /// Gives a lookup's table only the rows that were read, unless someone is to see its gradient.
  bool send_rows(Task& task, const Tensors& gradients) const {
    const Task& table = *std::ranges::find_if(task.inputs, is_needed)->task;
    const TapeNode& leaf = *table.node;
    if (!keeps_gradients_ || !leaf.inputs.empty() || leaf.keepers.size() != 1) return false;
    const Ref<GradCell> cell = leaf.keepers[0].cell;
    cell->is_of_table = true;
    if (options_.create_graph || !leaf.hooks.empty()) return false;
    const std::optional<Rows> rows = task.node->backward_to_rows(gradients, wanted_);
    if (rows) add_to_cell(*cell, *rows);
    return rows.has_value();
  }

  void step(Task& task) {
    const Tensors gradients = std::move(task.gradients);
    if (std::ranges::none_of(task.inputs, is_needed)) return;
    check_not_released(*task.node);
    wanted_.clear();
    for (const Port& port : task.inputs) wanted_.push_back(is_needed(port));
    const bool has_gradient = std::ranges::any_of(gradients, [](const Tensor& x) { return !!x; });
    const bool is_done = !has_gradient || (task.node->is_lookup && send_rows(task, gradients));
    const Tensors results = is_done ? Tensors() : task.node->backward(gradients, wanted_);
    if (!options_.retain_graph) task.node->release();
    for (size_t input = 0; input < results.size(); ++input) {
      if (wanted_[input] && results[input]) receive(task.inputs[input], std::move(results[input]));
    }
  }

  const BackwardOptions& options_;
  const GradMode mode_;
  bool keeps_gradients_ = true;
  std::vector<Edge> constants_;
  std::deque<Task> tasks_;
  std::unordered_map<const TapeNode*, Task*> by_node_;
  std::vector<bool> wanted_;
  std::vector<Tensor> results_;
};

}  // namespace

void backward(const std::vector<Tensor>& outputs, const BackwardOptions& options) {
  FusionWindow window;
  Pass(outputs, options).accumulate_into_leaves();
  window.close();
}

std::vector<Tensor> gradients(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                              const BackwardOptions& options) {
  FusionWindow window;
  std::vector<Tensor> results = Pass(outputs, options).gradients_of(inputs);
  window.close();
  return results;
}

}  // namespace proa
