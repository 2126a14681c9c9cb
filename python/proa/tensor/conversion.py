"""A tensor as another dtype, in another place, or as another library's data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from proa._core import Tensor
from proa._types import DTYPES, find_dtype
from proa.device.place import HOST, accelerator_of, placed
from proa.tensor._extend import method


def tolist(x: Tensor) -> Any:
    """The elements of `x` as nested lists of numbers."""
    return x.tolist()


@method
def to(
    self: Tensor,
    *args: Any,
    device: object = None,
    dtype: object = None,
    other: Tensor | None = None,
    blocking: bool | None = None,
    non_blocking: bool | None = None,
    copy: bool = False,
) -> Tensor:
    """It on a device, in a dtype, or both; or with the device and dtype of another tensor.

    A copy from the host that is not to block is only queued on the current stream.
    """
    for given in (*args, other):
        if isinstance(given, Tensor):
            device, dtype = given.place, given.dtype
        elif isinstance(given, bool):
            blocking = given
        elif find_dtype(given):
            dtype = given
        elif given is not None:
            device = given
    result = self if dtype is None else self.astype(dtype)
    if device is not None:
        result = placed(result, device, blocking is not False and not non_blocking)
    # Paddle copies whenever the dtype is given by its name.
    if result is self and (copy or isinstance(dtype, str)):
        return placed(self.cast(self.dtype), self.place)
    return result


@method
def _copy_to(self: Tensor, place: object, blocking: bool = True) -> Tensor:
    return self.to(place, blocking=blocking, copy=True)


@method
def cpu(self: Tensor) -> Tensor:
    """It in the host's memory."""
    return placed(self, HOST)


@method
def cuda(self: Tensor, device_id: int | None = None, blocking: bool = True) -> Tensor:
    """It on a GPU; or on the default device's kind of accelerator, if that is another."""
    return placed(self, accelerator_of(device_id), blocking)


@method
def pin_memory(self: Tensor, blocking: bool = True) -> Tensor:
    """It in host memory that an accelerator reads at full speed."""
    return placed(self, self.place, pin=True)


@method
def type_as(self: Tensor, other: Tensor) -> Tensor:
    """It with the dtype of `other`."""
    return self.astype(other.dtype)


@method
def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    if copy is False:
        raise ValueError("an array of a tensor is a copy; numpy.from_dlpack shares its memory")
    return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)


@method
def __complex__(self: Tensor) -> complex:
    return complex(self.item())


def _converter(name: str, dtype: str) -> Callable[[Tensor], Tensor]:
    def convert(self: Tensor) -> Tensor:
        return self.astype(DTYPES[dtype])

    convert.__name__, convert.__doc__ = name, f"It as {dtype}."
    return convert


for _name, _dtype in {
    **{name: name for name in DTYPES if name not in ("uint16", "uint32", "uint64")},
    "byte": "uint8",
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "cfloat": "complex64",
    "cdouble": "complex128",
}.items():
    method(_converter(_name, _dtype))

# With this, `array + tensor` leaves the sum to the tensor.
Tensor.__array_ufunc__ = None
