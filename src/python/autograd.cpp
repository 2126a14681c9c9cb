// The tape's entry points, and the Python callables that live on it.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "python/objects.h"
#include "run/backward.h"
#include "run/history.h"
#include "run/own_ops.h"
#include "run/tape.h"

namespace proa::python {
namespace {

using MaybeTensors = std::vector<std::optional<Tensor>>;

/// A Python callable that the tape holds. While there is none, the collector need not look there.
struct Held {
  explicit Held(nb::object function) : function(std::move(function)) { ++count; }
  ~Held() { --count; }
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;

  nb::object function;
  static inline int64_t count = 0;
};

Tensor tensor_or_none(std::string_view what, nb::handle object) {
  if (object.is_none()) return {};
  if (!is_tensor(object.ptr())) {
    fail(ErrorKind::Type, "{} must be a tensor or None, got {}", what, type_name(object.ptr()));
  }
  return tensor_of(object.ptr());
}

struct PythonCallback final : Callback, Held {
  using Held::Held;

  Tensor operator()(const Tensor& gradient) override {
    const nb::object held = function;
    if (!held.is_valid()) return {};
    return tensor_or_none("the result of a hook",
                          gradient ? call_python(held, gradient) : call_python(held));
  }
};

PythonCallback& python_callback(const std::shared_ptr<Callback>& callback) {
  return static_cast<PythonCallback&>(*callback);
}

/// Returns the function that removes the hook, and says whether it was still there.
nb::object add_hook(const Tensor& x, nb::object function) {
  const Edge edge = edge_of(x);
  if (!edge.node) fail(ErrorKind::Runtime, "register_hook: the tensor needs no gradient");
  std::erase_if(edge.node->hooks, [](const TapeNode::Hook& hook) {
    return !python_callback(hook.callback).function.is_valid();
  });
  const auto callback = std::make_shared<PythonCallback>(std::move(function));
  edge.node->hooks.push_back({edge.output, callback});
  return nb::cpp_function([weak = std::weak_ptr(callback)] {
    const std::shared_ptr<PythonCallback> alive = weak.lock();
    return alive && std::exchange(alive->function, {}).is_valid();
  });
}

/// A PyLayer's call. `function` maps the saved tensors and the gradients to a list of gradients.
struct LayerNode final : TapeNode, Held {
  LayerNode(nb::object function, int output_count)
      : TapeNode("PyLayer", output_count), Held(std::move(function)) {}

  Tensors backward(const Tensors& gradients, const std::vector<bool>& wanted) override {
    const nb::object held = function;
    nb::list restored;
    nb::list given;
    for (const Saved& value : std::vector(saved)) {
      // Always with its history: code that recomputes a forward pass reads `stop_gradient`.
      const GradMode with_history(true);
      const Tensor x = value.restore(*this).tensor;
      const Tensor copy = snapshot(x);
      set_edge(copy, edge_of(x));
      restored.append(copy);
    }
    for (const Tensor& gradient : gradients) given.append(gradient ? own_copy(gradient) : gradient);
    const nb::object returned = call_python(held, restored, given);
    Tensors results(wanted.size());
    for (size_t input = 0; input < wanted.size(); ++input) {
      const Tensor result =
          tensor_or_none("a result of PyLayer.backward", nb::object(returned[input]));
      if (!result || !wanted[input]) continue;
      Likeness type = types[input];
      const auto* next = dynamic_cast<const LayerNode*>(inputs[input].node.get());
      if (next && next->takes_any_dtype) type.geometry.dtype = result->dtype();
      results[input] = own_copy(checked_like("a result of PyLayer.backward", result, type));
    }
    return results;
  }

  void release() override {
    TapeNode::release();
    const auto dropped = std::pair(std::exchange(saved, {}), std::exchange(function, {}));
  }

  std::vector<Likeness> types;
  std::vector<Saved> saved;
  /// Only another layer can send a gradient that lacks its tensor's dtype.
  bool takes_any_dtype = false;
};

/// The outputs as new tensors, whose gradients go through `function` to the inputs.
std::vector<Tensor> record_layer(nb::object function, const std::vector<Tensor>& inputs,
                                 const std::vector<Tensor>& outputs,
                                 const std::vector<bool>& differentiable,
                                 const std::vector<Tensor>& saved, bool takes_any_dtype) {
  require(differentiable.size() == outputs.size(), "record_layer: each output needs its flag");
  std::vector<Edge> edges;
  std::ranges::transform(inputs, std::back_inserter(edges), edge_of);
  const auto node = make_ref<LayerNode>(std::move(function), static_cast<int>(outputs.size()));
  node->inputs = std::move(edges);
  node->takes_any_dtype = takes_any_dtype;
  for (const Tensor& input : inputs) node->types.emplace_back(input);
  std::vector<Tensor> known = inputs;
  std::vector<Tensor> results;
  for (int output = 0; output < node->output_count; ++output) {
    const Tensor& made = outputs[output];
    known.push_back(differentiable[output] ? made : Tensor());
    // Not an alias: a write to the result must not reach an input behind the tape's back.
    results.push_back(whole_copy(made));
    if (differentiable[output]) set_edge(results.back(), {node, output});
  }
  for (const Tensor& x : saved) {
    const auto found = std::ranges::find(known, x);
    node->saved.emplace_back(CallInput(x),
                             found == known.end() ? -1 : static_cast<int>(found - known.begin()));
  }
  return results;
}

/// Whether `x` has not been written since `saved` was taken from it.
bool is_snapshot_of(const Tensor& saved, const Tensor& x) {
  return saved->storage->data() == x->storage->data() && saved->has_place_of(*x);
}

/// Makes this thread save through `pack`, which returns the function that unpacks; None ends that.
void set_packer(nb::handle pack) {
  constinit static thread_local PyObject* current = nullptr;
  static const Packer packer = [](const Tensor& x) {
    return std::make_shared<PythonCallback>(call_python(nb::borrow(current), x));
  };
  current = pack.ptr();
  use_packer(pack.is_none() ? nullptr : &packer);
  // The thread's own dictionary keeps it alive, and lets go of it when the thread ends.
  nb::borrow(PyThreadState_GetDict())["proa.packer"] = pack;
}

// The methods of a context manager, whose `_before` is a stack of pairs: a mode, and the rest.

void enter_grad_mode(nb::handle self) {
  self.attr("_before") = nb::make_tuple(grad_enabled(), self.attr("_before"));
  set_grad_enabled(nb::cast<bool>(self.attr("enabled")));
}

void exit_grad_mode(nb::handle self, const nb::args& /*error*/) {
  const nb::object top = self.attr("_before");
  set_grad_enabled(nb::cast<bool>(top[0]));
  self.attr("_before") = top[1];
}

BackwardOptions options_of(const MaybeTensors& seeds, bool retain_graph) {
  BackwardOptions options{.retain_graph = retain_graph};
  for (const std::optional<Tensor>& seed : seeds) options.seeds.push_back(seed.value_or(Tensor()));
  return options;
}

/// Ids and rows in turn, if they are all of the gradient of `x`; or else nothing.
std::vector<Tensor> gradient_rows(const Tensor& x) {
  std::vector<Tensor> parts;
  if (!x->grad || !x->grad->tensor || !x->grad->tensor->storage->is_lazy_zero()) return parts;
  for (const Rows& rows : x->grad->rows) parts.insert(parts.end(), {rows.ids, rows.values});
  return parts;
}

int visit_node(TapeNode& node, visitproc visit, void* arg) {
  for (const TapeNode::Hook& hook : node.hooks) {
    if (hook.callback.use_count() == 1) Py_VISIT(python_callback(hook.callback).function.ptr());
  }
  if (const auto* layer = dynamic_cast<LayerNode*>(&node)) Py_VISIT(layer->function.ptr());
  return 0;
}

}  // namespace

int visit_history(const Tensor& tensor, visitproc visit, void* argument) {
  if (Held::count == 0 || !tensor.unique()) return 0;
  // A node belongs to this tensor once all of its references have been met on the way from here.
  std::unordered_map<const TapeNode*, int64_t> met;
  std::vector<TapeNode*> own;
  const auto meet = [&](const Edge& edge) {
    if (edge.node && (edge.node.unique() || ++met[edge.node.get()] == edge.node->references)) {
      own.push_back(edge.node.get());
    }
  };
  meet(tensor->edge);
  if (tensor->base && tensor->base.unique()) meet(tensor->base->edge);
  while (!own.empty()) {
    TapeNode* node = own.back();
    own.pop_back();
    if (const int stop = visit_node(*node, visit, argument)) return stop;
    std::ranges::for_each(node->inputs, meet);
  }
  return 0;
}

void bind_autograd(nb::module_& module) {
  module.def("grad_enabled", grad_enabled);
  module.def("set_grad_enabled", set_grad_enabled);
  module.def("enter_grad_mode", enter_grad_mode, nb::is_method());
  module.def("exit_grad_mode", exit_grad_mode, nb::is_method());
  module.def("backward",
             [](const std::vector<Tensor>& outputs, const MaybeTensors& seeds, bool retain_graph) {
               backward(outputs, options_of(seeds, retain_graph));
             });
  module.def("gradients", [](const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                             const MaybeTensors& seeds, std::vector<Tensor> constants,
                             bool retain_graph, bool create_graph) {
    BackwardOptions options = options_of(seeds, retain_graph);
    options.constants = std::move(constants);
    options.create_graph = create_graph;
    return gradients(outputs, inputs, options);
  });
  module.def("add_hook", add_hook);
  module.def("record_layer", record_layer);
  module.def("is_snapshot_of", is_snapshot_of);
  module.def("set_packer", set_packer, nb::arg("pack").none());
  module.def("retain_gradient", retain_gradient);
  module.def("drop_history", drop_history);
  module.def("zero_gradient", [](const Tensor& x) {
    if (x->grad) x->grad->rows.clear();
    if (const Tensor gradient = gradient_of(x)) write_zeros(gradient);
  });
  module.def("is_table", [](const Tensor& x) { return x->grad && x->grad->is_of_table; });
  module.def("gradient_rows", gradient_rows);
  module.def("node_name", [](const Tensor& x) {
    const Edge edge = edge_of(x);
    return edge.node ? std::optional(edge.node->name) : std::nullopt;
  });
}

}  // namespace proa::python
