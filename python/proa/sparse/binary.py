"""Elementwise functions of two tensors."""

from __future__ import annotations

import numbers
from collections.abc import Callable

import proa
from proa import Tensor
from proa.sparse.unary import mapped
from proa.tensor.sparse_tensor import SparseTensor, checked_sparse, count_of, spread

__all__ = ["add", "divide", "is_same_shape", "mask_as", "multiply", "subtract"]


def _checked_pair(name: str, x: object, y: object) -> tuple[SparseTensor, SparseTensor]:
    x, y = checked_sparse(f"sparse.{name}: x", x), checked_sparse(f"sparse.{name}: y", y)
    if x.shape != y.shape:
        raise ValueError(f"sparse.{name}: y must have shape {x._shape}, got {y._shape}")
    return x, y


def _on_union(function: Callable[..., Tensor], x: object, y: object) -> SparseTensor:
    x, y = _checked_pair(function.__name__, x, y)
    places, rows, right = x._union(y)
    left = spread(x.values(), rows, count_of(places))
    return x._with(function(left, right), places=places, coalesced=True)


def add(x: SparseTensor, y: SparseTensor | Tensor, name: str | None = None) -> SparseTensor:
    """x + y, at the indices of either. A dense `y` of the shape of one value is added to each."""
    x = checked_sparse("sparse.add: x", x)
    if isinstance(y, Tensor) and y.is_dense() and y.shape == x.values().shape[1:]:
        return mapped(proa.add, x._distinct(), y)
    return _on_union(proa.add, x, y)


def subtract(x: SparseTensor, y: SparseTensor, name: str | None = None) -> SparseTensor:
    """x - y, at the indices of either."""
    return _on_union(proa.subtract, x, y)


def multiply(x: SparseTensor, y: SparseTensor | float, name: str | None = None) -> SparseTensor:
    """x * y, at the indices of either. `y` may be a number."""
    if isinstance(y, numbers.Number):
        return mapped(proa.multiply, x, y)
    return _on_union(proa.multiply, x, y)


def divide(x: SparseTensor, y: SparseTensor | float, name: str | None = None) -> SparseTensor:
    """x / y. Unless `y` is a number, the result stores every element, since 0 / 0 is NaN."""
    if isinstance(y, numbers.Number):
        return mapped(proa.divide, x, y)
    x, y = _checked_pair("divide", x, y)
    values = (x.to_dense() / y.to_dense()).flatten(0, len(x._sparse_shape) - 1)
    return x._with(values, places=proa.arange(len(values), device=x.device), coalesced=True)


def mask_as(x: Tensor, mask: SparseTensor, name: str | None = None) -> SparseTensor:
    """The elements of `x` at the indices of `mask`."""
    mask = checked_sparse("sparse.mask_as: mask", mask)._distinct()
    return mask._with(mask._read("sparse.mask_as: x", x))


def is_same_shape(x: SparseTensor | Tensor, y: Tensor) -> bool:
    """Whether two tensors, dense or sparse, have one shape."""
    return x.is_same_shape(y)
