"""Jacobians and Hessians, whose rows are computed when they are asked for."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import proa
from proa._core import Tensor
from proa.autograd.engine import grad
from proa.autograd.mode import enable_grad


class Jacobian:
    """The derivative of each element of `ys` by each of `xs`: index it, or use it as a tensor.

    Its shape is the batch, if there is one, then the rest of the shape of `ys`, and that of `xs`.
    """

    @enable_grad()
    def __init__(self, ys: Tensor, xs: Tensor, is_batched: bool = False) -> None:
        self._axis = axis = int(is_batched)
        for name, x in ("ys", ys), ("xs", xs):
            if not axis <= x.ndim <= axis + 1:
                raise ValueError(
                    f"jacobian: {name} must have rank {axis} or {axis + 1}, got {x.ndim}"
                )
        self.shape = [*xs.shape[:axis], *ys.shape[axis:], *xs.shape[axis:]]
        self._xs, self._has_rows = xs, ys.ndim > axis
        self._ys = ys.moveaxis(-1, 0) if self._has_rows else ys.unsqueeze(0)
        self._rows: dict[int, Tensor] = {}

    @enable_grad()
    def _row(self, index: int) -> Tensor:
        if index not in self._rows:
            (row,) = grad(self._ys[index], self._xs, create_graph=True, allow_unused=True)
            self._rows[index] = proa.zeros_like(self._xs) if row is None else row
        return self._rows[index]

    def __getitem__(self, indexes: Any) -> Tensor:
        items = list(indexes) if isinstance(indexes, tuple) else [indexes]
        if not all(isinstance(item, int | slice) for item in items):
            raise IndexError(f"a Jacobian takes only integers and slices, got {indexes!r}")
        if not self._has_rows:
            return self._row(0)[indexes]
        items += [slice(None)] * (self._axis + 1 - len(items))
        chosen = range(self._ys.shape[0])[items.pop(self._axis)]
        if isinstance(chosen, int):
            return self._row(chosen)[tuple(items)]
        items.insert(self._axis, slice(len(chosen)))
        return proa.stack([self._row(index) for index in chosen or [0]], self._axis)[tuple(items)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self[()], name)

    def _operate(self, name: str, other: Any) -> Tensor:
        return getattr(self[()], name)(other[()] if isinstance(other, Jacobian) else other)


for _name in "add sub mul truediv floordiv mod pow matmul eq ne lt le gt ge".split():  # noqa: SIM905
    setattr(Jacobian, f"__{_name}__", functools.partialmethod(Jacobian._operate, f"__{_name}__"))


class Hessian(Jacobian):
    """The Jacobian of a gradient."""


def _for_each(given: Any, function: Any) -> Any:
    return tuple(map(function, given)) if isinstance(given, Sequence) else function(given)


def _is_batched(batch_axis: int | None) -> bool:
    if batch_axis not in (None, 0):
        raise ValueError(f"batch_axis must be None or 0, got {batch_axis!r}")
    return batch_axis == 0


def jacobian(ys: Any, xs: Any, batch_axis: int | None = None) -> Any:
    """The `Jacobian` of `ys` by `xs`. Each that is a list adds a level of tuples, `ys` first.

    >>> x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    >>> paddle.autograd.jacobian(x * x, x)[:].tolist()
    [[2.0, 0.0], [0.0, 4.0]]
    """
    is_batched = _is_batched(batch_axis)
    return _for_each(ys, lambda y: _for_each(xs, lambda x: Jacobian(y, x, is_batched)))


@enable_grad()
def hessian(ys: Tensor, xs: Any, batch_axis: int | None = None) -> Any:
    """The second derivatives of one number, or of one for each item of a batch.

    For a list of `xs`, the result has a tuple for each of them, with a `Hessian` for each.
    """
    is_batched = _is_batched(batch_axis)
    if any(size != 1 for size in ys.shape[is_batched:]):
        raise ValueError(f"hessian: ys must be one number for each item, got shape {ys.shape}")
    slopes = jacobian(ys.reshape([-1] * is_batched), xs, batch_axis)
    return _for_each(slopes, lambda y: _for_each(xs, lambda x: Hessian(y[()], x, is_batched)))
