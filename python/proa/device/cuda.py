"""Questions about GPUs, answered as Paddle's CPU build does."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn


def device_count() -> int:
    """The number of GPUs."""
    return 0


def empty_cache() -> None:
    """Returns the unused memory of each GPU, of which there are none."""


def _needs_gpu(name: str, error: type[Exception] = ValueError) -> Callable[..., NoReturn]:
    def refuse(device: object = None) -> NoReturn:
        raise error(f"{name} needs a GPU, and this build of proa is CPU-only")

    refuse.__name__ = refuse.__qualname__ = name
    return refuse


get_device_capability = _needs_gpu("get_device_capability")
get_device_name = _needs_gpu("get_device_name")
get_device_properties = _needs_gpu("get_device_properties")
max_memory_allocated = _needs_gpu("max_memory_allocated")
max_memory_reserved = _needs_gpu("max_memory_reserved")
memory_allocated = _needs_gpu("memory_allocated")
memory_reserved = _needs_gpu("memory_reserved")
reset_max_memory_allocated = _needs_gpu("reset_max_memory_allocated")
reset_max_memory_reserved = _needs_gpu("reset_max_memory_reserved")
synchronize = _needs_gpu("synchronize", RuntimeError)
