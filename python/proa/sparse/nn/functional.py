"""Networks on sparse tensors. Only stored values take part: the rest are absent, not zero."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import proa
from proa import Tensor, _C_ops, _core
from proa.framework.settings import capturing
from proa.nn import functional as F
from proa.nn.layer.arguments import Padding, Sizes
from proa.sparse.linalg import masked_matmul, matmul
from proa.sparse.manipulation import checked_axes
from proa.sparse.unary import mapped, of_values
from proa.tensor.sparse_tensor import SparseTensor, checked_sparse, count_of

relu = of_values(F.relu)
relu6 = of_values(F.relu6)


def leaky_relu(
    x: SparseTensor, negative_slope: float = 0.01, name: str | None = None
) -> SparseTensor:
    """`leaky_relu` of each stored value."""
    return mapped(F.leaky_relu, x, negative_slope)


def softmax(x: SparseTensor, axis: int = -1, name: str | None = None) -> SparseTensor:
    """The softmax of the stored values along `axis`."""
    x = checked_sparse("sparse.softmax: x", x)._distinct()
    (axis,), sparse = checked_axes("sparse.softmax: axis", [axis], x), len(x._sparse_shape)
    if axis >= sparse:
        return mapped(F.softmax, x, axis - sparse + 1)
    lines = x._places_within([other for other in range(sparse) if other != axis])
    return mapped(_C_ops.coo_softmax, x, lines.unique(return_inverse=True)[1])


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_mask: SparseTensor,
    key_padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Attention over [batch, heads, length, width], at the indices of `sparse_mask` only.

    That is [batch * heads, length, length]. A zero in `key_padding_mask`, of [batch, length], or
    in `attn_mask`, of [length, length], hides a key too. A query that sees no key gives zeros.
    """
    if not query.ndim == key.ndim == value.ndim == 4:
        shapes = [list(each.shape) for each in (query, key, value)]
        raise ValueError(f"sparse.attention: query, key and value need 4 axes, got {shapes}")
    batch, heads, length, width = query.shape
    scores = masked_matmul(query.flatten(0, 1), key.flatten(0, 1).mT, sparse_mask)
    stack, row, column = scores._indices()
    seen = proa.ones_like(row, "bool")
    for label, mask, size, index in (
        ("key_padding_mask", key_padding_mask, batch, stack // heads),
        ("attn_mask", attn_mask, length, row),
    ):
        if mask is None:
            continue
        if list(mask.shape) != (shape := [size, key.shape[2]]):
            raise ValueError(f"sparse.attention: {label} must be {shape}, got {list(mask.shape)}")
        seen &= mask[index, column] != 0
    scores = scores._with(scores.values()[seen] / math.sqrt(width), places=scores._places[seen])
    return matmul(softmax(scores), value.flatten(0, 1)).unflatten(0, [batch, heads])


def _sites(where: str, x: SparseTensor, data_format: str, expected: str) -> SparseTensor:
    """`x` as sorted places in [batch, space...], each with a row of channels."""
    checked_sparse(f"{where}: x", x)._check_format(where, csr=False)
    if data_format != expected or x.ndim != len(expected):
        raise ValueError(f"{where}: x must be {expected}, got {data_format} of shape {x._shape}")
    return x._split(x.ndim - 1)._sorted()


def _taps(
    x: SparseTensor, *window: Any, **options: Any
) -> tuple[Tensor, Tensor, Tensor, list[int]]:
    """`coo_taps`. Its shape follows from no place, so it is known also in a program."""
    pairs, sources, places, shape = _C_ops.coo_taps(x._places, x._sparse_shape, *window, **options)
    with capturing(None):
        if _core.is_symbolic(shape):
            shape = _C_ops.coo_taps(proa.arange(0), x._sparse_shape, *window, **options)[3]
        return pairs, sources, places, shape.tolist()


def _convolve(
    layout: str,
    submanifold: bool,
    x: SparseTensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
    data_format: str,
) -> SparseTensor:
    where = f"sparse.{'subm_' * submanifold}conv{len(layout) - 2}d"
    x = _sites(where, x, data_format, layout)
    if groups != 1:
        raise NotImplementedError(f"{where}: groups must be 1, got {groups}")
    if weight.ndim != x.ndim or weight.shape[-2] != x._shape[-1]:
        raise ValueError(
            f"{where}: weight must be [kernel..., {x._shape[-1]}, out] for x of shape {x._shape}, "
            f"got {list(weight.shape)}"
        )
    *kernel, _, channels = weight.shape
    if bias is not None and list(bias.shape) != [channels]:
        raise ValueError(f"{where}: bias must have shape {[channels]}, got {list(bias.shape)}")
    pairs, _, places, shape = _taps(x, kernel, stride, padding, dilation, submanifold=submanifold)
    if submanifold:
        found = proa.searchsorted(x._places, places).clip(max=x.nnz() - 1)
        kept = (x._places.index_select(found) == places).nonzero().flatten()
        pairs, places = pairs.index_select(kept), places.index_select(kept)
    by_tap = x.values() @ weight.moveaxis(-2, 0).flatten(1)
    terms = by_tap.reshape([x.nnz() * math.prod(kernel), channels]).index_select(pairs)
    out = x._moved(places, terms, [*shape, channels]).coalesce()
    return out if bias is None else mapped(proa.add, out, bias.astype(out.dtype))


def _conv(layout: str) -> Callable[..., SparseTensor]:
    def conv(
        x: SparseTensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        data_format: str = layout,
        name: str | None = None,
    ) -> SparseTensor:
        """The convolution with a weight of [kernel..., in, out], wherever it meets a value."""
        return _convolve(
            layout, False, x, weight, bias, stride, padding, dilation, groups, data_format
        )

    conv.__name__ = conv.__qualname__ = f"conv{len(layout) - 2}d"
    return conv


def _subm_conv(layout: str) -> Callable[..., SparseTensor]:
    def subm_conv(
        x: SparseTensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        data_format: str = layout,
        key: str | None = None,
        name: str | None = None,
    ) -> SparseTensor:
        """The convolution centred on each index of `x`, whatever `stride` and `padding` are.

        `key` is a hint that layers have the same indices, and changes nothing.
        """
        return _convolve(
            layout, True, x, weight, bias, stride, padding, dilation, groups, data_format
        )

    subm_conv.__name__ = subm_conv.__qualname__ = f"subm_conv{len(layout) - 2}d"
    return subm_conv


conv2d, conv3d = _conv("NHWC"), _conv("NDHWC")
subm_conv2d = subm_conv2d_igemm = _subm_conv("NHWC")
subm_conv3d = subm_conv3d_igemm = _subm_conv("NDHWC")


def max_pool3d(
    x: SparseTensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: str = "NDHWC",
    name: str | None = None,
) -> SparseTensor:
    """The greatest stored value in each window that has one. Equal ones share the gradient."""
    x = _sites("sparse.max_pool3d", x, data_format, "NDHWC")
    stride = kernel_size if stride is None else stride
    _, sources, places, shape = _taps(x, kernel_size, stride, padding, ceil_mode=ceil_mode)
    places, rows = places.unique(return_inverse=True)
    values = x.values().new_zeros([count_of(places), x._shape[-1]])
    values = values.put_along_axis(
        rows.unsqueeze(1), x.values().index_select(sources), 0, "amax", include_self=False
    )
    return x._with(values, places=places, shape=[*shape, x._shape[-1]])
