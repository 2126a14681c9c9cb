"""Arrays of tensors: lists, or in a program variables that act as lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import proa
from proa import _core
from proa._core import Tensor
from proa._types import as_dtype


def create_array(dtype: object, initialized_list: Sequence[Tensor] | None = None) -> Any:
    """An array that holds those tensors."""
    items = [] if initialized_list is None else initialized_list
    if not isinstance(items, list | tuple) or not all(isinstance(x, Tensor) for x in items):
        raise TypeError(f"create_array: initialized_list must be a list of tensors, got {items!r}")
    if _core.open_graph() is None:
        return list(items)
    return proa.static.capture.TensorArray.of(items, as_dtype(dtype))


def array_write(x: Tensor, i: Tensor, array: Any = None) -> Any:
    """Puts `x` at place `i`, which may be the end, and returns the array."""
    array = create_array(x.dtype) if array is None else array
    if isinstance(array, list) and int(i) == len(array):
        array.append(x)
    else:
        array[i] = x
    return array


def array_read(array: Any, i: Tensor) -> Tensor:
    return array[i]


def array_length(array: Any) -> Any:
    return len(array) if isinstance(array, list) else array.length()
