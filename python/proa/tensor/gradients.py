"""The methods of Tensor that concern its gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from proa import _core
from proa._core import Tensor
from proa.autograd import engine
from proa.tensor._extend import alias, attribute, method


class TensorHookRemoveHelper(NamedTuple):
    """`remove()` takes the hook off, and says whether it was still there."""

    remove: Callable[[], bool]


class GradNode(NamedTuple):
    """The step of the tape that receives a tensor's gradient."""

    op: str

    def name(self) -> str:
        return self.op


@method
def backward(
    self: Tensor,
    grad_tensor: Tensor | None = None,
    retain_graph: bool = False,
    *,
    dump_backward_graph_path: None = None,
) -> None:
    """Adds its gradient to the `grad` of each leaf that it depends on. See `autograd.backward`."""
    engine.backward(
        self, grad_tensor, retain_graph, dump_backward_graph_path=dump_backward_graph_path
    )


@method
def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> TensorHookRemoveHelper:
    """Has backward call `hook` with its gradient, and go on with the result unless that is None."""
    if not callable(hook):
        raise TypeError(f"register_hook: hook must be callable, got {hook!r}")
    return TensorHookRemoveHelper(_core.add_hook(self, hook))


@method
def retain_grads(self: Tensor) -> None:
    """Has backward fill in its `grad` even if it is not a leaf."""
    _core.retain_gradient(self)


@method
def clear_gradient(self: Tensor, set_to_zero: bool = True) -> None:
    """Fills its `grad` with zeros, or else makes it None."""
    if set_to_zero:
        _core.zero_gradient(self)
    else:
        self.grad = None


@method
def gradient(self: Tensor) -> Any:
    """Its `grad` as a NumPy array, or None."""
    return None if self.grad is None else self.grad.numpy()


@method
def _grad_ivar(self: Tensor) -> Tensor | None:
    return self.grad


@method
def detach_(self: Tensor) -> Tensor:
    """Drops its history, and so makes it a leaf that needs no gradient."""
    _core.drop_history(self)
    return self


@method
def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    """Sets `requires_grad`, and returns the tensor."""
    self.stop_gradient = not requires_grad
    return self


def requires_grad(self: Tensor) -> bool:
    """The opposite of `stop_gradient`."""
    return not self.stop_gradient


@attribute
def grad_fn(self: Tensor) -> GradNode | None:
    """The step of the tape that receives its gradient, if it needs one."""
    op = _core.node_name(self)
    return None if op is None else GradNode(op)


attribute(requires_grad, requires_grad_)
alias("clear_gradient", "clear_grad")
alias("retain_grads", "retain_grad")
