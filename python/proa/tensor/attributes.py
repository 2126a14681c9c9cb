"""What a tensor can say about itself."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from proa import _C_ops, _core, _types
from proa._core import Tensor
from proa._types import COMPLEXES, FLOATS, INTEGERS, Size
from proa.device import Device
from proa.device.place import Place, parse_device, place_of_tensor
from proa.framework.settings import capturing
from proa.tensor._extend import alias, attribute, method


class TensorSize(int):
    """A number of elements, which can also be called as PyTorch's `size` is."""

    _shape: Size

    @classmethod
    def of(cls, shape: Size, count: int) -> TensorSize:
        size = cls(count)
        size._shape = shape
        return size

    def __call__(self, dim: int | None = None) -> Any:
        return self._shape if dim is None else self._shape[dim]

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


@method
def is_tensor(x: object) -> bool:
    """Whether `x` is a Tensor."""
    return isinstance(x, Tensor)


def _dtype_of(name: str, x: Tensor) -> _types.dtype:
    if not isinstance(x, Tensor):
        raise TypeError(f"{name}: x must be a tensor, got {type(x).__name__}")
    return x.dtype


@method
def is_floating_point(x: Tensor) -> bool:
    """Whether `x` has a float dtype."""
    return _dtype_of("is_floating_point", x) in FLOATS


@method
def is_complex(x: Tensor) -> bool:
    """Whether `x` has a complex dtype."""
    return _dtype_of("is_complex", x) in COMPLEXES


@method
def is_integer(x: Tensor) -> bool:
    """Whether `x` has an integer dtype."""
    return _dtype_of("is_integer", x) in INTEGERS


@capturing(None)
def broadcast_shape(x_shape: Sequence[int], y_shape: Sequence[int]) -> list[int]:
    """The shape that tensors of these two shapes broadcast to."""
    return _C_ops.broadcast_shape(x_shape, y_shape).tolist()


@attribute
def size(self: Tensor) -> TensorSize:
    """The number of elements. `size()` is the shape, and `size(axis)` one of its items."""
    return TensorSize.of(self.shape, self._numel())


@attribute
def place(self: Tensor) -> Place:
    """Where its memory is."""
    return place_of_tensor(self)


@functools.cache
def _named(device: tuple[str, int]) -> Device:
    return Device(*device)


@attribute
def device(self: Tensor) -> Device:
    """The name of its place."""
    return _named(parse_device(self.place))


@method
def get_device(self: Tensor) -> int:
    """The number of its device, or -1 on the CPU."""
    index = self.device.index
    return -1 if index is None else index


@attribute
def is_cuda(self: Tensor) -> bool:
    """Whether it is on a GPU."""
    return self.place.is_gpu_place()


@method
def element_size(self: Tensor) -> int:
    """The bytes in one element."""
    return _types.element_size(self.dtype)


@attribute
def itemsize(self: Tensor) -> int:
    """The bytes of one element."""
    return self.element_size()


@method
def stride(self: Tensor, dim: int | None = None) -> Any:
    """The strides, or one of them."""
    return self.strides if dim is None else self.strides[dim]


@method
def is_dense(self: Tensor) -> bool:
    """Whether all elements are stored."""
    return True


@method
def is_sparse(self: Tensor) -> bool:
    """Whether it is of that special kind. No dense tensor is."""
    return not self.is_dense()


def _kind(self: Tensor) -> _types.VarType:
    """The kind of variable that it is."""
    return _types.VarType.DENSE_TENSOR


_kind.__name__ = "type"
attribute(_kind)


@attribute
def layout(self: Tensor) -> str:
    """Paddle's name for row-major order."""
    return "NCHW"


@method
def _is_initialized(self: Tensor) -> bool:
    """Whether it holds any element."""
    return self._numel() > 0


@method
def data_ptr(self: Tensor) -> int:
    """The address of the first element. It and the strides hold while the tensor keeps its type."""
    return _core.address(self) if self._is_initialized() else 0


@method
def _is_shared_buffer_with(self: Tensor, other: Tensor) -> bool:
    return _core.share_storage(self, other)


@method
def __iter__(self: Tensor) -> Iterator[Tensor]:
    if self.ndim == 0:
        raise TypeError("a 0-d tensor cannot be iterated over")
    return map(self.__getitem__, range(len(self)))


alias("dim", "ndimension")
alias("stride", "get_strides")
alias("is_sparse", "is_sparse_coo", "is_sparse_csr", "is_selected_rows", "is_dist")


class LeftOutError(NotImplementedError, AttributeError):
    """So that `hasattr` says no."""


def _left_out(name: str, self: Tensor) -> None:
    raise LeftOutError(f"proa leaves out Tensor.{name}; use plain dense tensors, in one process")


for _name in (
    *("block", "get_map_tensor", "get_selected_rows", "grad_", "num_shard", "placements"),
    *("process_mesh", "reconstruct_from_", "rows", "set_string_list", "set_vocab"),
):
    setattr(Tensor, _name, property(functools.partial(_left_out, _name)))
