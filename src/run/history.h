// A tensor's place on the tape, and how views and writes change it.
#pragma once

#include "run/tensor.h"

namespace proa {

/// Whether this thread records calls.
bool grad_enabled();
void set_grad_enabled(bool enabled);

class GradMode {
 public:
  explicit GradMode(bool enabled) : before_(grad_enabled()) { set_grad_enabled(enabled); }
  ~GradMode() { set_grad_enabled(before_); }
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;

 private:
  bool before_;
};

/// Derives a view's history again from its base, which has been written since.
void replay_view(const Tensor& view);
inline void refresh_history(const Tensor& x) {
  if (x->base && x->writes_seen != x->storage->recorded_writes) [[unlikely]]
    replay_view(x);
}

bool needs_gradient(const Tensor& x);
void set_needs_gradient(const Tensor& x, bool needs);
/// Whether no recorded call made it.
bool is_leaf(const Tensor& x);
/// Where the gradient of `x` goes; nowhere if it needs none.
Edge edge_of(const Tensor& x);
/// Makes `edge` the history of `x`, which needs a gradient if there is one.
void set_edge(const Tensor& x, Edge edge);
/// Makes `x` a leaf that needs no gradient.
void drop_history(const Tensor& x);
void tie_to_base(const Tensor& view, const Tensor& source);
void check_not_released(const TapeNode& node);

/// Makes backward fill in the `grad` of a tensor that is not a leaf.
void retain_gradient(const Tensor& x);
Tensor gradient_of(const Tensor& x);
void set_gradient(const Tensor& x, const Tensor& gradient);
/// What a tensor was like, without its elements.
struct Likeness {
  explicit Likeness(const Tensor& x) : geometry(x->geometry), device(&x->device()) {}
  Tensor zeros() const { return zero_tensor(geometry.dtype, geometry.shape(), *device); }

  Geometry geometry;
  Device* device;
};
/// `x` with the dtype and device of `like`, whose shape it must have. `what` names it in the error.
Tensor checked_like(std::string_view what, const Tensor& x, const Likeness& like);

// Writes. The first three refuse a leaf that needs a gradient, unless nothing is being recorded.

/// Gives `target` the values and history of `value`: in its own elements if the types are the
/// same, and otherwise by `rebind_in_place`.
void update_in_place(const Tensor& target, const Tensor& value);
/// Makes `target` the same view as `value`, with its history. Its aliases keep the old elements.
void rebind_in_place(const Tensor& target, const Tensor& value);
/// `update_in_place` for `out=`, which may be a leaf: it stays one unless `value` has a history.
void fill_output(const Tensor& target, const Tensor& value);
/// Writes the values of `value`, which has the same type, and passes no gradient to it.
void set_value(const Tensor& target, const Tensor& value);
/// Makes `target` the same view as `value`. A leaf stays the leaf that it is.
void set_data(const Tensor& target, const Tensor& value);

}  // namespace proa
