"""The functions whose op depends on the Python types of their arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from proa import _C_ops
from proa._core import Tensor
from proa.autograd.mode import no_grad
from proa.tensor._extend import method
from proa.tensor.creation import to_tensor


def arange(
    start: Any = 0,
    end: Any = None,
    step: Any = 1,
    dtype: object = None,
    *,
    out: Tensor | None = None,
    device: object = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    name: str | None = None,
) -> Tensor:
    """The values from `start` up to, but without, `end`; or from 0 up to a lone `start`.

    Integers give int64, and floats the default dtype.

    >>> paddle.arange(1, 10, 3).tolist()
    [1, 4, 7]
    """
    if end is None:
        start, end = 0, start
    are_sizes = all(type(n) is int and abs(n) < 2**31 for n in (start, end, step))
    op = _C_ops.arange_of_sizes if are_sizes else _C_ops.arange
    return op(
        start,
        end,
        step,
        dtype,
        out=out,
        device=device,
        requires_grad=requires_grad,
        pin_memory=pin_memory,
    )


def assign(x: Any, output: Tensor | None = None) -> Tensor:
    """A copy of `x`, which replaces the shape, dtype and elements of `output` if that is given.

    Numbers and lists convert as in NumPy, so floats give float64. A number gets shape [1].
    """
    if not isinstance(x, Tensor):
        import numpy

        place = output.place if isinstance(output, Tensor) else None
        items = [x] if isinstance(x, (int, float, complex)) else x
        has_tensor = isinstance(x, (list, tuple)) and any(isinstance(item, Tensor) for item in x)
        x = to_tensor(items if has_tensor else numpy.asarray(items), None, place)
    if isinstance(output, Tensor) and output.is_leaf and not output.stop_gradient:
        with no_grad():  # Like `set_value`, it may write to a parameter.
            return _C_ops.assign(x, output)
    return _C_ops.assign(x, output)


def _at_least(rank: int, new_axes: list[list[int]]) -> Callable[..., Any]:
    """`new_axes` says where a tensor of each lower rank gains axes."""

    def at_least(*inputs: Any, name: str | None = None) -> Any:
        if len(inputs) == 1 and isinstance(inputs[0], (list, tuple)):
            inputs = tuple(inputs[0]) if all(isinstance(x, Tensor) for x in inputs[0]) else inputs
        tensors = [x if isinstance(x, Tensor) else to_tensor(x) for x in inputs]
        views = [x.unsqueeze(new_axes[x.ndim]) if x.ndim < rank else x for x in tensors]
        return views[0] if len(views) == 1 else views

    at_least.__name__ = at_least.__qualname__ = f"atleast_{rank}d"
    at_least.__doc__ = f"Each input with at least {rank} axes; a list of them if there are several."
    return method(at_least)


atleast_1d = _at_least(1, [[0]])
atleast_2d = _at_least(2, [[0, 1], [0]])
atleast_3d = _at_least(3, [[0, 1, 2], [0, 2], [2]])
