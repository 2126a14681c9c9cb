"""A tensor as another dtype, in another place, or as another library's data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from proa._core import Tensor
from proa._types import DTYPES, as_dtype, find_dtype
from proa.device.place import place_of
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
    """It on a device, in a dtype, or both; or with the device and dtype of another tensor."""
    for given in (*args, other):
        if isinstance(given, Tensor):
            dtype = given.dtype
        elif find_dtype(given):
            dtype = given
        elif given is not None and not isinstance(given, bool):
            device = given
    place_of(device)
    # Paddle copies whenever the dtype is given by its name.
    if copy or isinstance(dtype, str):
        return self.cast(as_dtype(dtype or self.dtype))
    return self if dtype is None else self.astype(dtype)


@method
def _copy_to(self: Tensor, place: object, blocking: bool = True) -> Tensor:
    return self.to(place, copy=True)


@method
def cpu(self: Tensor) -> Tensor:
    """It in the host's memory."""
    return self


@method
def cuda(self: Tensor, device_id: int | None = None, blocking: bool = True) -> Tensor:
    """It in a GPU's memory."""
    return self.to(f"gpu:{device_id or 0}")


@method
def pin_memory(self: Tensor, blocking: bool = True) -> Tensor:
    """It in host memory that a GPU can read."""
    return self.to(place_of(None, pinned=True))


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
