"""Sharing memory with other libraries, through DLPack and CUDA's array interface."""

from __future__ import annotations

from typing import Any

from proa import _core
from proa._core import Tensor
from proa._types import dtype_name
from proa.device import plugins
from proa.device.place import HOST, placed
from proa.tensor._extend import attribute, method

# DLPack's numbers for kinds of memory.
_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED = 1, 2, 3, 13
_UNORDERED = -1


def _device_known_as(dlpack_type: int, index: int) -> Any:
    if dlpack_type in (_CPU, _CUDA_HOST):
        return HOST
    wanted = _CUDA if dlpack_type == _CUDA_MANAGED else dlpack_type
    for kind in plugins.kinds():
        if index < plugins.count(kind) and plugins.open_device(kind, index).dlpack_type == wanted:
            return plugins.open_device(kind, index)
    raise BufferError(f"no device here has DLPack's type {dlpack_type} and number {index}")


def _stream_number(device: Any, handle: int | None) -> int:
    """CUDA's first stream goes by 1, which its driver takes too."""
    return handle or int(device.dlpack_type == _CUDA)


def from_dlpack(dlpack: Any, *, device: object = None, copy: bool | None = None) -> Tensor:
    """A tensor over the memory of a DLPack capsule, or of an object with `__dlpack__`.

    Memory that is read-only, misaligned or not on `device` is copied, unless `copy` is False.
    """
    is_object = hasattr(dlpack, "__dlpack_device__")
    if is_object and (home := _device_known_as(*dlpack.__dlpack_device__())) is not HOST:
        stream = _stream_number(home, home.stream)
        try:
            dlpack = dlpack.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # The protocol's way to find a producer from before its version 1.
            dlpack = dlpack.__dlpack__(stream=stream)
    tensor, shared = _core.imported(dlpack)
    moved = tensor if device is None else placed(tensor, device)
    if copy is False and not (shared and moved is tensor):
        raise BufferError(
            "from_dlpack: cannot share read-only, misaligned or other devices' memory"
        )
    return moved.clone() if copy and moved is tensor else moved


def to_dlpack(x: Tensor) -> Any:
    """A DLPack capsule for the memory of `x`."""
    if not isinstance(x, Tensor):
        raise TypeError(f"to_dlpack: x must be a tensor, got {type(x).__name__}")
    return x.detach().__dlpack__()


@method
def __dlpack__(
    self: Tensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    if not self.stop_gradient:
        raise BufferError("a tensor that needs a gradient cannot be exported; detach() it first")
    home = _core.device_of(self)
    device = home if dl_device is None else _device_known_as(*dl_device)
    if device is not home and copy is False:
        raise BufferError(f"the tensor is on {home.name}, so only a copy can be on {device.name}")
    x = placed(self, device) if device is not home else self.clone() if copy else self
    dlpack_type, _ = x.__dlpack_device__()
    if stream not in (None, _UNORDERED) and (
        device is HOST or type(stream) is not int or stream < int(dlpack_type == _CUDA)
    ):
        raise BufferError(f"DLPack has no stream {stream!r} on {device.name}")
    array = _core.exported(x)  # This may queue work, so it goes before the wait.
    if device is not HOST and stream != _UNORDERED:
        theirs = _stream_number(device, stream)
        if theirs != _stream_number(device, device.stream):
            device.await_mark(theirs, device.mark(device.stream))
    return array.__dlpack__(max_version=max_version)


@method
def __dlpack_device__(self: Tensor) -> tuple[int, int]:
    device = _core.device_of(self)
    if device is not HOST and not device.dlpack_type:
        raise BufferError(f"other libraries cannot use the memory of {device.name}; call cpu()")
    return _CPU if device is HOST else device.dlpack_type, device.index


@attribute
def __cuda_array_interface__(self: Tensor) -> dict[str, Any]:
    import numpy

    device = _core.device_of(self)
    if device is HOST or device.dlpack_type != _CUDA:
        raise AttributeError(f"a tensor on {device.name} has no __cuda_array_interface__")
    if not self.stop_gradient:
        raise RuntimeError("a tensor that needs a gradient cannot be exported; detach() it first")
    name = dtype_name(self.dtype)
    return {
        "version": 3,
        "data": (self.data_ptr(), False),
        "typestr": "<V2" if name == "bfloat16" else numpy.dtype(name).str,
        "shape": tuple(self.shape),
        "strides": None if self.is_contiguous() else tuple(n * self.itemsize for n in self.strides),
        "stream": _stream_number(device, device.stream),
    }
