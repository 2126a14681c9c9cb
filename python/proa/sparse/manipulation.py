"""The functions that give a sparse tensor's values other indices."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence

import proa
from proa import Tensor, _C_ops
from proa.nn.layer.arguments import aliases
from proa.tensor.sparse_tensor import SparseTensor, checked_sparse

__all__ = ["coalesce", "reshape", "slice", "sum", "transpose"]


def checked_axes(where: str, axes: Iterable[int], x: SparseTensor) -> list[int]:
    given = list(map(operator.index, axes))
    counted = [axis % x.ndim for axis in given if -x.ndim <= axis < x.ndim]
    if len(set(counted)) != len(given):
        raise ValueError(f"{where} must name distinct axes of shape {x._shape}, got {given}")
    return counted


def _rearranged(x: SparseTensor, places: Tensor, values: Tensor, shape: list[int]) -> SparseTensor:
    """From single elements. The dense axes of `x` are dense again if they have kept their sizes."""
    result, dense = x._moved(places, values, shape), x.dense_dim()
    keeps = len(shape) > dense and shape[-dense:] == x._shape[-dense:]
    return result._split(len(shape) - dense) if keeps else result


def coalesce(x: SparseTensor, name: str | None = None) -> SparseTensor:
    """`x` with its indices in order, and the values of equal ones summed."""
    return checked_sparse("sparse.coalesce: x", x).coalesce()


def transpose(x: SparseTensor, perm: Sequence[int], name: str | None = None) -> SparseTensor:
    """`x` with its axes in the order `perm`."""
    flat = checked_sparse("sparse.transpose: x", x)._split(x.ndim)
    order = checked_axes("sparse.transpose: perm", perm, x)
    if len(order) != x.ndim:
        raise ValueError(f"sparse.transpose: perm must name all {x.ndim} axes, got {perm}")
    shape = [x._shape[axis] for axis in order]
    return _rearranged(x, flat._places_within(order), flat.values().clone(), shape)


@aliases(input="x")
def reshape(x: SparseTensor, shape: Sequence[int], name: str | None = None) -> SparseTensor:
    """`x` in another shape, in which 0 keeps a size and one -1 takes what is left."""
    flat = checked_sparse("sparse.reshape: x", x)._split(x.ndim)
    given = list(map(operator.index, shape))
    sizes = [x._shape[i] if size == 0 and i < x.ndim else size for i, size in enumerate(given)]
    if sizes.count(-1) == 1 and 0 not in sizes:
        sizes[sizes.index(-1)] = x.size // -math.prod(sizes)
    if min(sizes, default=-1) < 0 or math.prod(sizes) != x.size:
        raise ValueError(f"sparse.reshape: shape {given} does not fit x, of shape {x._shape}")
    return _rearranged(x, flat._places, flat.values().clone(), sizes)


def slice(
    x: SparseTensor,
    axes: Sequence[int],
    starts: Sequence[int],
    ends: Sequence[int],
    name: str | None = None,
) -> SparseTensor:
    """The part of `x` from `starts` up to `ends` along `axes`."""
    flat = checked_sparse("sparse.slice: x", x)._split(x.ndim)
    if not len(axes) == len(starts) == len(ends):
        raise ValueError(f"sparse.slice: axes {axes}, starts {starts} and ends {ends} must pair up")
    spans = [range(size) for size in x._shape]
    for i, axis in enumerate(checked_axes("sparse.slice: axes", axes, x)):
        spans[axis] = spans[axis][starts[i] : ends[i]]
    shape = [len(span) for span in spans]
    corner, sizes = proa.to_tensor([[span.start for span in spans], shape], place=x.device)
    indices = flat._indices() - corner.unsqueeze(1)
    kept = ((indices >= 0) & (indices < sizes.unsqueeze(1))).all(0).nonzero().flatten()
    places = _C_ops.coo_places(indices.index_select(kept, 1), shape)
    return _rearranged(x, places, flat.values().index_select(kept), shape)


def sum(
    x: SparseTensor,
    axis: int | Sequence[int] | None = None,
    dtype: object = None,
    keepdim: bool = False,
    name: str | None = None,
) -> SparseTensor:
    """The sums along `axis`, or of all elements. One sparse axis always stays, or two for CSR."""
    sparse = len(checked_sparse("sparse.sum: x", x)._sparse_shape)
    listed = axis if isinstance(axis, Sequence) else [] if axis is None else [axis]
    axes = checked_axes("sparse.sum: axis", listed or range(x.ndim), x)
    keepdim = keepdim or (x._csr and x.ndim == 2)
    # The new last axis gives the values the dtype of a sum, even if no dense axis is summed.
    within = [each - sparse + 1 for each in axes if each >= sparse]
    values = x.values().unsqueeze(-1).sum(-1, dtype)
    values = values.sum(within, values.dtype, keepdim) if within else values
    kept = [each for each in range(sparse) if each not in axes]
    sizes = [x._shape[i] if i in kept else 1 for i in (range(sparse) if keepdim else kept)]
    sizes += [1] * (1 + x._csr - len(sizes))
    return x._moved(x._places_within(kept), values, [*sizes, *values.shape[1:]])._sorted()
