"""Replacing a tensor's data, and copying or pickling the tensor."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from proa import _C_ops, _core
from proa._core import Tensor
from proa._types import dtype
from proa.autograd.mode import no_grad
from proa.device.place import HOST, placed
from proa.tensor._extend import attribute, method
from proa.tensor.dense import DenseTensor

_copies = itertools.count()


def data(self: Tensor) -> Tensor:
    """The same elements without the history. Setting it makes this tensor a view of another."""
    return self.detach()


def _set_data(self: Tensor, value: Tensor) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"data must be a tensor, got {type(value).__name__}")
    _core.set_data(self, value)


attribute(data, _set_data)


@method
def set_value(self: Tensor, value: Any) -> None:
    """Writes an array or a tensor of the same shape and dtype into it, even if it is a leaf."""
    if isinstance(value, DenseTensor):
        value = value._tensor
    source = value if isinstance(value, Tensor) else _core.tensor_from(value, None, HOST)
    if _core.is_symbolic(self) or _core.is_symbolic(source):
        with no_grad():
            _C_ops.assign(source, self)
        return
    if source.shape != self.shape or source.dtype != self.dtype:
        raise AssertionError(
            f"set_value: {self.name} is {self.dtype} of shape {list(self.shape)}, "
            f"got {source.dtype} of shape {list(source.shape)}"
        )
    _core.set_value(self, source)


@method
def copy_(self: Tensor, other: Tensor, blocking: bool = True, non_blocking: bool = False) -> Tensor:
    """Takes the values of `other`, and its shape if that differs. No gradient reaches `other`."""
    if not isinstance(other, Tensor):
        raise ValueError(f"copy_: other must be a tensor, got {type(other).__name__}")
    if other.dtype != self.dtype and self._numel() > 0:
        raise RuntimeError(f"copy_: other must be {self.dtype}, got {other.dtype}")
    if _core.is_symbolic(self) or _core.is_symbolic(other):
        self.set_value(other)
    elif other.shape == self.shape and other.dtype == self.dtype:
        waits = blocking and not non_blocking
        _core.set_value(self, other if waits else placed(other.detach(), self.device, False))
    else:
        self.data = placed(_core.whole_copy(other), self.place)
    return self


@method
def set_tensor(self: Tensor, value: Tensor) -> None:
    """Takes a copy of the shape, the dtype and the elements of `value`."""
    self.data = placed(_core.whole_copy(value), self.place)


@method
def set_(
    x: Tensor,
    source: Tensor | None = None,
    shape: Sequence[int] | None = None,
    stride: Sequence[int] | None = None,
    offset: int = 0,
    name: str | None = None,
) -> Tensor:
    """Makes `x` a view of `source`, or of its storage as `as_strided` is; or with none, empty."""
    if not x.stop_gradient:
        raise ValueError(f"set_: {x.name} must need no gradient")
    if source is None:
        source = x.new_zeros([0])
    elif not isinstance(source, Tensor):
        raise ValueError(f"set_: source must be a tensor, got {type(source).__name__}")
    elif shape is not None or stride is not None or offset:
        if stride is None and shape is not None:
            stride = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        sizes = source.shape if shape is None else shape
        source = source.as_strided(sizes, source.strides if stride is None else stride, offset)
    x.data = source
    return x


@method
def resize_(
    x: Tensor, shape: Sequence[int], fill_zero: bool = False, name: str | None = None
) -> Tensor:
    """Gives `x` any shape. It keeps its first elements in row-major order; new ones are zeros."""
    shape = list(shape)
    if min(shape, default=0) < 0:
        raise ValueError(f"resize_: shape has a negative size: {shape}")
    count, kept = math.prod(shape), x.ravel()
    if count > x._numel():
        kept = _C_ops.concat([kept, x.new_zeros([count - x._numel()])])
    return x.set_(kept[:count].reshape(shape))


@method
def apply(self: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """`func` of it. It must need no gradient."""
    if not self.stop_gradient:
        raise RuntimeError("apply: the tensor must need no gradient")
    return func(self)


@method
def apply_(self: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """`apply`, in place."""
    return self.copy_(apply(self, func))


@method
def _clear_data(self: Tensor) -> None:
    """Lets go of its elements, and becomes empty."""
    self.data = _core.zeros([0], self.dtype, _core.device_of(self))


@method
def _share_buffer_to(self: Tensor, other: Tensor) -> None:
    other.data = self


def _rebuilt(
    kind: type[Tensor] | None,
    values: Any,
    element: dtype,
    name: str,
    stop_gradient: bool,
    persistable: bool,
    lod: Any,
    place: str = "cpu",
) -> Tensor:
    """A leaf with these values, made without the `__init__` of its class."""
    tensor = Tensor.__new__(kind or Tensor)
    data = values if isinstance(values, Tensor) else _core.tensor_from(values, element, HOST)
    tensor.data = placed(data, place)
    tensor.name, tensor.stop_gradient, tensor.persistable = name, stop_gradient, persistable
    if lod:
        _core.set_lod(tensor, lod)
    return tensor


def _settings(x: Tensor) -> tuple[Any, ...]:
    return x.stop_gradient, x.persistable, _core.lod(x), _core.device_of(x).name


@method
def __reduce__(self: Tensor) -> tuple[Any, ...]:
    # Tensor itself goes unnamed, since its module depends on whether the alias is installed.
    kind = None if type(self) is Tensor else type(self)
    arguments = kind, self.numpy(), self.dtype, self.name, *_settings(self)
    return _rebuilt, arguments, vars(self) or None


@method
def __deepcopy__(self: Tensor, memo: dict[int, Any]) -> Tensor:
    name = f"{self.name}_deepcopy_{next(_copies)}"
    twin = _rebuilt(type(self), _core.whole_copy(self), self.dtype, name, *_settings(self))
    memo[id(self)] = twin
    vars(twin).update(copy.deepcopy(vars(self), memo))
    return twin
