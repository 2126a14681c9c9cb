"""Sparse tensors from their indices and values."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from proa import _C_ops, _core, to_tensor
from proa._core import Tensor
from proa.device.place import placed
from proa.tensor.sparse_tensor import SparseTensor

__all__ = ["sparse_coo_tensor", "sparse_csr_tensor"]


def _values(data: Any, dtype: object, place: object, stop_gradient: bool) -> Tensor:
    if not isinstance(data, Tensor):
        return to_tensor(data, dtype, place, stop_gradient)
    values = placed(data.astype(dtype or data.dtype), place)
    if stop_gradient:
        return values.detach()
    return values if _core.is_symbolic(values) else values.requires_grad_()


def _index(where: str, data: Any, rank: int, values: Tensor) -> Tensor:
    index = to_tensor(data, place=values.device)
    if not index.is_integer():
        raise TypeError(f"{where} must hold integers, got {index.dtype}")
    if index.ndim != rank:
        raise ValueError(f"{where} must have rank {rank}, got shape {list(index.shape)}")
    return index


def _size_for(index: Tensor) -> int:
    return max(index.max().item() + 1, 0) if index.size else 0


def sparse_coo_tensor(
    indices: Any,
    values: Any,
    shape: Sequence[int] | None = None,
    dtype: object = None,
    place: object = None,
    stop_gradient: bool = True,
) -> SparseTensor:
    """A tensor that holds `values[i]` at `indices[:, i]`. By default `shape` just fits.

    A tensor given as `values` is shared, and gets a gradient unless `stop_gradient` is set.

    >>> x = paddle.sparse.sparse_coo_tensor([[0, 1], [2, 0]], [5.0, 7.0], shape=[2, 3])
    >>> x.to_dense().tolist()
    [[0.0, 0.0, 5.0], [7.0, 0.0, 0.0]]
    """
    values = _values(values, dtype, place, stop_gradient)
    indices = _index("sparse_coo_tensor: indices", indices, 2, values)
    axes, count = _core.declared_shape(indices)
    given = list(_core.declared_shape(values))
    if -1 in (count, *given[:1]):  # The program's ops compare them when it runs.
        count = given[0]
    if shape is None:
        shape = [*map(_size_for, indices), *values.shape[1:]]
    shape = list(map(operator.index, shape))
    if not 1 <= axes <= len(shape) or given != [count, *shape[axes:]]:
        raise ValueError(
            f"sparse_coo_tensor: indices of shape {list(indices.shape)} and values of shape "
            f"{list(values.shape)} do not make a tensor of shape {shape}"
        )
    places = _C_ops.coo_places(indices, shape[:axes])
    return SparseTensor(places, values, shape, index_dtype=indices.dtype)


def sparse_csr_tensor(
    crows: Any,
    cols: Any,
    values: Any,
    shape: Sequence[int] | None = None,
    dtype: object = None,
    place: object = None,
    stop_gradient: bool = True,
) -> SparseTensor:
    """A matrix whose row r has the `cols` and `values` from `crows[r]` up to `crows[r + 1]`.

    For a stack of matrices, all three hold one matrix after another.
    """
    values = _values(values, dtype, place, stop_gradient)
    crows = _index("sparse_csr_tensor: crows", crows, 1, values)
    cols = _index("sparse_csr_tensor: cols", cols, 1, values)
    if _core.declared_shape(values) != _core.declared_shape(cols):
        raise ValueError(
            f"sparse_csr_tensor: values must have shape {list(cols.shape)}, as cols does, "
            f"got {list(values.shape)}"
        )
    if shape is None:
        batch = (crows[:-1] > crows[1:]).sum().item() + 1
        shape = [*[batch] * (batch > 1), len(crows) // batch - 1, _size_for(cols)]
    shape = list(map(operator.index, shape))
    places = _C_ops.csr_places(crows, cols, shape)
    return SparseTensor(places, values, shape, csr=True, index_dtype=cols.dtype)
