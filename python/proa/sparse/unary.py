"""The functions of each stored value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import proa
from proa import Tensor
from proa._types import INTEGERS, as_dtype
from proa.tensor.sparse_tensor import SparseTensor, checked_sparse

__all__ = [
    "abs",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cast",
    "deg2rad",
    "expm1",
    "isnan",
    "log1p",
    "neg",
    "pow",
    "rad2deg",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "tan",
    "tanh",
]


def mapped(function: Callable[..., Tensor], x: SparseTensor, *arguments: Any) -> SparseTensor:
    x = checked_sparse(f"sparse.{function.__name__}: x", x)
    return x._with(function(x.values(), *arguments))


def of_values(function: Callable[..., Tensor]) -> Callable[..., SparseTensor]:
    def apply(x: SparseTensor, name: str | None = None) -> SparseTensor:
        return mapped(function, x)

    apply.__name__ = apply.__qualname__ = function.__name__
    apply.__doc__ = f"`{function.__name__}` of each stored value."
    return apply


abs = of_values(proa.abs)
asin = of_values(proa.asin)
asinh = of_values(proa.asinh)
atan = of_values(proa.atan)
atanh = of_values(proa.atanh)
deg2rad = of_values(proa.deg2rad)
expm1 = of_values(proa.expm1)
isnan = of_values(proa.isnan)
log1p = of_values(proa.log1p)
neg = of_values(proa.neg)
rad2deg = of_values(proa.rad2deg)
sin = of_values(proa.sin)
sinh = of_values(proa.sinh)
sqrt = of_values(proa.sqrt)
square = of_values(proa.square)
tan = of_values(proa.tan)
tanh = of_values(proa.tanh)


def pow(x: SparseTensor, factor: float, name: str | None = None) -> SparseTensor:
    """Each stored value to the power `factor`."""
    return mapped(proa.pow, x, float(factor))


def cast(
    x: SparseTensor, index_dtype: object = None, value_dtype: object = None, name: str | None = None
) -> SparseTensor:
    """`x` with other dtypes. Indices that `index_dtype` cannot hold are given as int64."""
    x = checked_sparse("sparse.cast: x", x)
    index = as_dtype(index_dtype or x._index_dtype)
    if index not in INTEGERS:
        raise TypeError(f"sparse.cast: index_dtype must be an integer dtype, got {index}")
    return x._with(x.values().cast(value_dtype or x.dtype), index_dtype=index)
