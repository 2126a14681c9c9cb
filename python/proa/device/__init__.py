"""Choosing a device, and asking which there are."""

from __future__ import annotations

from typing import Any

from proa._core import Tensor
from proa.device import cuda
from proa.device.place import CPUPlace, Place, place_of


def set_device(device: object) -> Place:
    """Chooses where new tensors go."""
    place_of(device)
    return CPUPlace()


def get_device(input: Tensor | None = None) -> Any:
    """The name of the device that new tensors go to; for a tensor, its GPU's number, or -1."""
    return "cpu" if input is None else input.get_device()


def synchronize(device: object = None) -> None:
    """Waits for the device's work. On the CPU an op has finished when it returns."""
    place_of(device)


def _lacks_it() -> bool:
    """Whether this build supports that accelerator or library. It supports none."""
    return False


def _no_accelerators() -> list[str]:
    """The accelerators that are available. There are none."""
    return []


def is_compiled_with_custom_device(device_type: str) -> bool:
    return device_type in get_all_custom_device_type()


def get_cudnn_version() -> int | None:
    return None


is_compiled_with_cinn = is_compiled_with_cuda = is_compiled_with_distribute = _lacks_it
is_available = is_compiled_with_ipu = is_compiled_with_rocm = is_compiled_with_xpu = _lacks_it
get_all_custom_device_type = get_all_device_type = _no_accelerators
get_available_custom_device = get_available_device = _no_accelerators
device_count = cuda.device_count
empty_cache = cuda.empty_cache
