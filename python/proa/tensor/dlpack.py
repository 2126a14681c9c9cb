"""Sharing memory with other libraries, through DLPack."""

from __future__ import annotations

from typing import Any

from proa import _core
from proa._core import Tensor
from proa.device.place import place_of
from proa.tensor._extend import method

_CPU_DEVICE = (1, 0)


def from_dlpack(dlpack: Any, *, device: object = None, copy: bool | None = None) -> Tensor:
    """A tensor over the memory of a DLPack capsule, or of an object with `__dlpack__`.

    Memory that is read-only or misaligned is copied, unless `copy` is False.
    """
    place_of(device)
    tensor, shared = _core.imported(dlpack)
    if copy is False and not shared:
        raise BufferError("from_dlpack: read-only or misaligned memory cannot be shared")
    return tensor.clone() if copy else tensor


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
    if stream not in (None, -1) or dl_device not in (None, _CPU_DEVICE):
        raise BufferError(f"the tensor is on the CPU, got stream {stream} and device {dl_device}")
    return _core.exported(self.clone() if copy else self).__dlpack__(max_version=max_version)


@method
def __dlpack_device__(self: Tensor) -> tuple[int, int]:
    return _CPU_DEVICE
