#include "run/history.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "run/grad_cell.h"
#include "run/own_ops.h"
#include "run/transfer.h"

namespace proa {
namespace {

constinit thread_local bool recording = true;

/// Stands for a write that lost the old value, whose gradient is therefore zero.
class OverwrittenNode final : public TapeNode {
 public:
  explicit OverwrittenNode(const Tensor& old) : TapeNode("overwrite", 1), old_(old) {
    inputs.push_back(old->edge);
  }

  Tensors backward(const Tensors& /*gradients*/, const std::vector<bool>& /*wanted*/) override {
    Tensors zeros;
    zeros.emplace_back(old_.zeros());
    return zeros;
  }

 private:
  Likeness old_;
};

/// Stands for a history that cannot be known, so that backward raises rather than misleads.
class LostNode final : public TapeNode {
 public:
  explicit LostNode(const Tensor& view) : TapeNode("view", 1) {
    inputs = {view->edge, edge_of(view->base)};
  }

  Tensors backward(const Tensors& /*gradients*/, const std::vector<bool>& /*wanted*/) override {
    fail(ErrorKind::Runtime,
         "a view has no gradient: its elements were written in place, and the tensor that it is a "
         "view of has been given other data");
  }
};

bool is_trained_leaf(const Tensor& x) { return needs_gradient(x) && is_leaf(x); }

/// The base of `x`, unless that has since moved to another storage.
Tensor base_of(const Tensor& x) {
  return x->base && x->base->storage == x->storage ? x->base : Tensor();
}

void check_not_leaf(const Tensor& target) {
  if (recording && is_trained_leaf(target)) {
    fail(ErrorKind::Value,
         "a leaf tensor that needs a gradient cannot be changed in place; "
         "use no_grad() or set_value()");
  }
}

/// The history of `target` once it holds `value`.
Edge edge_after_write(const Tensor& target, const Tensor& value) {
  if (needs_gradient(value)) return edge_of(value);
  return needs_gradient(target) ? Edge{make_ref<OverwrittenNode>(target)} : Edge{};
}

/// Writes `value` into the elements of `target`, and enters that in the histories.
void write(const Tensor& target, const Tensor& value) {
  if (!recording || (!needs_gradient(target) && !needs_gradient(value))) {
    const GradMode no_grad(false);
    return write_elements(target, value);
  }
  const Tensor base = base_of(target);
  Edge base_edge;
  if (base && !is_trained_leaf(base)) {
    base_edge = edge_after_write(base, with_view_replaced(base, target, value));
  } else if (base && needs_gradient(value)) {
    fail(ErrorKind::Value,
         "a view of a leaf tensor that needs a gradient cannot be changed in place; "
         "use no_grad() or set_value()");
  }
  // Writing constants into a leaf is `set_value`, after which its views are still its views.
  Edge edge = base && !base_edge.node ? target->edge : edge_after_write(target, value);
  {
    const GradMode no_grad(false);
    write_elements(target, value);
  }
  set_edge(target, std::move(edge));
  if (base_edge.node) set_edge(base, std::move(base_edge));
  target->writes_seen = ++target->storage->recorded_writes;
}

void take_view(const Tensor& target, const Tensor& value) {
  if (target->storage != value->storage) target->base = {};
  const bool same_rows = value->geometry.rank > 0 && target->geometry.rank > 0 &&
                         value->geometry.size[0] == target->geometry.size[0];
  if (!same_rows) target->lod = {};
  target->geometry = value->geometry;
  target->offset = value->offset;
  target->storage = value->storage;
}

}  // namespace

bool grad_enabled() { return recording; }

void set_grad_enabled(bool enabled) { recording = enabled; }

void replay_view(const Tensor& view) {
  view->writes_seen = view->storage->recorded_writes;
  const Tensor base = base_of(view);
  if (!base) return set_edge(view, {make_ref<LostNode>(view)});
  const GradMode record(true);
  set_edge(view, needs_gradient(base) ? edge_of(view_read_again(base, view)) : Edge{});
}

bool needs_gradient(const Tensor& x) {
  refresh_history(x);
  return !x->stop_gradient;
}

void set_needs_gradient(const Tensor& x, bool needs) {
  if (!needs || !needs_gradient(x)) x->base = {};
  x->stop_gradient = !needs;
}

bool is_leaf(const Tensor& x) {
  refresh_history(x);
  return !x->edge.node || x->edge.node->inputs.empty();
}

Edge edge_of(const Tensor& x) {
  if (!needs_gradient(x)) return {};
  if (!x->edge.node) {
    if (!x->grad) x->grad = make_ref<GradCell>();
    x->edge = {make_ref<TapeNode>("accumulate", 1)};
    x->edge.node->keepers.push_back({0, x->grad});
  }
  return x->edge;
}

void set_edge(const Tensor& x, Edge edge) {
  // A retained gradient is that of the newest value.
  if (x->grad && x->edge.node) {
    const auto is_own = [&](const TapeNode::Keeper& keeper) { return keeper.cell == x->grad; };
    if (std::erase_if(x->edge.node->keepers, is_own) > 0 && edge.node) {
      edge.node->keepers.push_back({edge.output, x->grad});
    }
  }
  x->stop_gradient = !edge.node;
  x->edge = std::move(edge);
}

void drop_history(const Tensor& x) {
  x->base = {};
  x->stop_gradient = true;
  x->edge = {};
}

void tie_to_base(const Tensor& view, const Tensor& source) {
  if (!recording) return;
  view->base = base_of(source) ? source->base : source;
  view->writes_seen = view->storage->recorded_writes;
}

void check_not_released(const TapeNode& node) {
  if (node.released) {
    fail(ErrorKind::System,
         "backward has already gone through this call of {}, and freed what it needs; "
         "pass retain_graph=True to the earlier one",
         node.name);
  }
}

void retain_gradient(const Tensor& x) {
  const Edge edge = edge_of(x);
  if (!edge.node) return;
  if (!x->grad) x->grad = make_ref<GradCell>();
  if (std::ranges::count(edge.node->keepers, x->grad, &TapeNode::Keeper::cell) == 0) {
    edge.node->keepers.push_back({edge.output, x->grad});
  }
}

Tensor gradient_of(const Tensor& x) {
  if (x->grad && !x->grad->rows.empty()) make_whole(*Ref(x->grad));
  return x->grad ? x->grad->tensor : Tensor();
}

void set_gradient(const Tensor& x, const Tensor& gradient) {
  Tensor stored = gradient ? moved_to(alias(gradient), x->device()) : Tensor();
  if (!x->grad) x->grad = make_ref<GradCell>();
  if (stored) stored->stop_gradient = (x->grad->tensor ? x->grad->tensor : gradient)->stop_gradient;
  x->grad->tensor = std::move(stored);
  x->grad->rows.clear();
}

Tensor checked_like(std::string_view what, const Tensor& x, const Likeness& like) {
  if (!x) fail(ErrorKind::Type, "{} must be a tensor", what);
  if (!std::ranges::equal(x->geometry.shape(), like.geometry.shape())) {
    fail(ErrorKind::Value, "{} must have shape {}, got {}", what, like.geometry.shape_list(),
         x->geometry.shape_list());
  }
  return converted(moved_to(x, *like.device), like.geometry.dtype);
}

void update_in_place(const Tensor& target, const Tensor& value) {
  if (&value->device() != &target->device())
    return update_in_place(target, moved_to(value, target->device()));
  if (!target->geometry.same_type(value->geometry)) return rebind_in_place(target, value);
  check_not_leaf(target);
  const int64_t version = target->storage->version;
  write(target, value);
  target->storage->version = version + 1;
}

void rebind_in_place(const Tensor& target, const Tensor& value) {
  check_not_leaf(target);
  value->storage->version = target->storage->version + 1;
  if (!recording) return set_data(target, value);
  Edge edge = edge_after_write(target, value);
  take_view(target, value);
  set_edge(target, std::move(edge));
}

void fill_output(const Tensor& target, const Tensor& value) {
  if (recording && is_trained_leaf(target) && needs_gradient(value)) drop_history(target);
  const GradMode mode(recording && !is_trained_leaf(target));
  update_in_place(target, value);
}

void set_value(const Tensor& target, const Tensor& value) {
  const GradMode mode(recording && !is_trained_leaf(target));
  write(target, alias(value));
}

void set_data(const Tensor& target, const Tensor& value) {
  refresh_history(target);
  if (target->storage == value->storage && target->dtype() == value->dtype() &&
      needs_gradient(target) && !is_leaf(target) && !target->has_place_of(*value)) {
    // Its elements keep their gradients, wherever they now stand.
    const GradMode record(true);
    Edge edge = edge_of(view_read_again(base_of(target) ? target->base : target, value));
    take_view(target, value);
    return set_edge(target, std::move(edge));
  }
  const bool is_alike =
      target->geometry.same_type(value->geometry) && &target->device() == &value->device();
  if (!is_alike && target->edge.node) {
    // Calls recorded so far give gradients of the old type, which must not meet the new ones.
    const Ref<TapeNode> old = std::exchange(target->edge, {}).node;
    target->grad = {};
    take_view(target, value);
    if (const Edge edge = edge_of(target); edge.node && old->inputs.empty()) {
      edge.node->hooks = old->hooks;
    }
  }
  take_view(target, value);
}

}  // namespace proa
