"""Functions that only rearrange the arguments of others."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import proa
from proa import _C_ops, _core
from proa._core import Tensor
from proa.framework.random import Generator
from proa.tensor._extend import method
from proa.tensor.attributes import broadcast_shape
from proa.tensor.creation import to_tensor
from proa.tensor.factories import assign

_ops = _core.functions


def _splitter(function_name: str, least_rank: int, axis: int) -> Callable[..., list[Tensor]]:
    def split(x: Tensor, num_or_indices: Any, name: str | None = None) -> list[Tensor]:
        if x.ndim < least_rank:
            raise ValueError(f"{function_name}: x needs {least_rank} axes, got shape {x.shape}")
        return x.tensor_split(num_or_indices, min(axis, x.ndim - 1))

    split.__name__ = split.__qualname__ = function_name
    split.__doc__ = f"`tensor_split` along axis {axis}."
    return method(split)


vsplit = _splitter("vsplit", 2, 0)
hsplit = _splitter("hsplit", 1, 1)
dsplit = _splitter("dsplit", 3, 2)


def _with_out(twin: Any) -> Callable[..., Tensor]:
    """These two are the only twins that take `out`."""

    def shift(
        x: Tensor, y: Any, is_arithmetic: bool = True, out: Tensor | None = None, name: Any = None
    ) -> Tensor:
        result = twin(x, y, is_arithmetic)
        return result if out is None else assign(result, out)

    shift.__name__ = shift.__qualname__ = twin.__name__
    shift.__doc__ = twin.__doc__
    return method(shift)


bitwise_left_shift_ = _with_out(_ops["bitwise_left_shift_"])
bitwise_right_shift_ = _with_out(_ops["bitwise_right_shift_"])


@method
def broadcast_shapes(*shapes: Sequence[int]) -> list[int]:
    """The shape that tensors of all these shapes broadcast to."""
    return functools.reduce(broadcast_shape, shapes, [])


@method
def diag_embed(input: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices along `dim1` and `dim2`, with the last axis of `input` on a diagonal."""
    lines = input if isinstance(input, Tensor) else assign(input)
    return _C_ops.diag_embed(lines, offset, dim1, dim2)


@method
def histogramdd(
    x: Tensor,
    bins: Any = 10,
    ranges: Sequence[float] | None = None,
    density: bool = False,
    weights: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, list[Tensor]]:
    """A histogram of the points along the last axis of `x`, and its edges for each coordinate.

    `bins` is a number of equal bins, a list of such numbers, or a tuple of edges. `ranges` holds
    the low and the high end for each coordinate in turn; by default they are the data's.
    """
    if x.ndim < 2:
        raise ValueError(f"histogramdd: x needs 2 axes, got shape {x.shape}")
    points, width = x.flatten(0, -2), x.shape[-1]
    lows: Any
    highs: Any
    if ranges is None:
        lows, highs = points.min(0), points.max(0)
    elif len(ranges) == 2 * width:
        lows, highs = ranges[::2], ranges[1::2]
    else:
        raise ValueError(f"histogramdd: ranges must hold {2 * width} numbers, got {ranges}")
    edges = [
        proa.linspace(lows[axis], highs[axis], given + 1, x.dtype, device=x.place)
        if isinstance(given, int)
        else to_tensor(given, place=x.place)
        for axis, given in enumerate([bins] * width if isinstance(bins, int) else bins)
    ]
    return _C_ops.histogram_on_grid(points, edges, density, weights), edges


@method
def random_(
    x: Tensor, from_: int = 0, to: int | None = None, *, generator: Generator | None = None
) -> Tensor:
    """Fills `x` with uniform integers in [from_, to), or below a lone bound.

    With no bound they go as far as the dtype holds every integer.
    """
    if not isinstance(generator, Generator | None):
        raise TypeError(f"random_: generator must be a Generator, got {generator!r}")
    if to is None and from_ == 0:
        exact = x.is_floating_point()
        to = int(2 / proa.finfo(x.dtype).eps) if exact else proa.iinfo(x.dtype).max
    x[...] = proa.randint_like(x, from_, to)
    return x


def asarray(
    obj: Any,
    *,
    dtype: object = None,
    device: object = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`to_tensor`. With `copy=False` it shares the memory of a tensor or an array, or raises."""
    if copy is not False:
        return to_tensor(obj, dtype, device, not requires_grad)
    shared = obj if isinstance(obj, Tensor) else proa.from_dlpack(obj)
    if not _core.share_storage(shared, shared.to(device, dtype)):
        raise ValueError(f"asarray: copy is False, but dtype {dtype} or device {device} needs one")
    return shared.detach().requires_grad_(requires_grad)


def create_tensor(dtype: object, name: str | None = None, persistable: bool = False) -> Tensor:
    """An empty tensor, for `assign` to fill."""
    return Tensor(dtype=dtype, name=name, persistable=persistable)


# Paddle's class holds these too, though none starts with a tensor: `Tensor.concat([a, b])`.
method(broadcast_shape)
method(create_tensor)
for _name in ("block_diag", "broadcast_tensors", "concat", "multiplex", "stack"):
    method(_ops[_name])


@method
def create_parameter(
    shape: Sequence[int],
    dtype: object,
    name: str | None = None,
    attr: Any = None,
    is_bias: bool = False,
    default_initializer: Any = None,
) -> Tensor:
    """`paddle.create_parameter`."""
    return proa.create_parameter(shape, dtype, name, attr, is_bias, default_initializer)
