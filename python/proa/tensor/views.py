"""Views that depend on where a tensor lies in its storage."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from proa import _C_ops, _core
from proa._core import Tensor
from proa._types import find_dtype
from proa.tensor._extend import attribute, method

_view, _view_as = _core.functions["view"], _core.functions["view_as"]


def _in_memory(name: str, x: Tensor) -> Tensor:
    if _core.is_symbolic(x):
        raise NotImplementedError(f"{name}: a program's variable has no place in memory to view")
    return x


def _checked_view(name: str, x: Tensor, result: Tensor) -> Tensor:
    if not (_core.share_storage(x, result) or _core.is_symbolic(result)) and result._numel() > 0:
        raise ValueError(
            f"{name}: shape {list(x.shape)} with strides {x.strides} cannot be seen as "
            f"{list(result.shape)}; use reshape(), which may copy"
        )
    return result


@method
def view(
    x: Tensor,
    shape_or_dtype: Any = None,
    name: Any = None,
    *sizes: Any,
    size: Any = None,
    dtype: object = None,
) -> Tensor:
    """The elements of `x` in another shape, or its bytes as another dtype. It never copies.

    The sizes may be separate arguments, of which the second takes the place of `name`.
    """
    second = None if isinstance(name, str) else name
    given = [item for item in (shape_or_dtype, second, *sizes, size, dtype) if item is not None]
    if dtype is not None and len(given) > 1:
        raise TypeError(f"view: give a shape or a dtype, not both, got {given}")
    if len(given) == 1 and not isinstance(given[0], list) and (dtype := find_dtype(given[0])):
        return (
            x.view(x.shape)
            if dtype is x.dtype
            else _core.reinterpreted(_in_memory("view", x), dtype)
        )
    return _checked_view("view", x, _view(x, *given))


@method
def view_as(x: Tensor, other: Tensor, name: str | None = None) -> Tensor:
    """`view` with the shape of `other`."""
    return _checked_view("view_as", x, _view_as(x, other))


@method
def as_strided(
    x: Tensor, shape: Sequence[int], stride: Sequence[int], offset: int = 0, name: str | None = None
) -> Tensor:
    """Any view of the storage of `x`. Strides count elements, and `offset` bytes from its start."""
    sizes, strides = list(map(operator.index, shape)), list(map(operator.index, stride))
    return _core.strided_view(_in_memory("as_strided", x), sizes, strides, operator.index(offset))


@attribute
def T(self: Tensor) -> Tensor:
    """A view with the axes in reverse order."""
    return _C_ops.reverse_axes(self)


@attribute
def mT(self: Tensor) -> Tensor:
    """A view with the last two axes swapped."""
    return self.matrix_transpose()
