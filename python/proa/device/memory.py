"""What an accelerator is, and how much of its memory this process holds."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from proa.device.place import HOST, accelerator_of
from proa.device.plugins import opened

# The pool resets both of its peaks at once, so the one that was not meant is kept here.
_kept_peaks: dict[Any, dict[str, int]] = {}


def get_device_properties(device: object = None) -> Any:
    """Its `name`, `major`, `minor`, `total_memory` and `multi_processor_count`."""
    return SimpleNamespace(**accelerator_of(device).info())


def get_device_name(device: object = None) -> str:
    """What its maker calls it."""
    return get_device_properties(device).name


def get_device_capability(device: object = None) -> tuple[int, int]:
    """Its major and minor version."""
    properties = get_device_properties(device)
    return properties.major, properties.minor


def _bytes(device: object, name: str) -> int:
    found = accelerator_of(device)
    return max(found.memory()[name], _kept_peaks.get(found, {}).get(name, 0))


def _reset_peaks(device: object, *but: str) -> None:
    found = accelerator_of(device)
    _kept_peaks[found] = {name: _bytes(found, name) for name in but}
    found.reset_peaks()


def memory_allocated(device: object = None) -> int:
    """The bytes that tensors hold."""
    return _bytes(device, "allocated")


def memory_reserved(device: object = None) -> int:
    """The bytes that tensors hold, and those kept for the next ones."""
    return _bytes(device, "reserved")


def max_memory_allocated(device: object = None) -> int:
    """The peak of `memory_allocated` since its last reset."""
    return _bytes(device, "max_allocated")


def max_memory_reserved(device: object = None) -> int:
    """The peak of `memory_reserved` since its last reset."""
    return _bytes(device, "max_reserved")


def reset_max_memory_allocated(device: object = None) -> None:
    """Lowers the peak of `memory_allocated` to its present value."""
    _reset_peaks(device, "max_reserved")


def reset_max_memory_reserved(device: object = None) -> None:
    """Lowers the peak of `memory_reserved` to its present value."""
    _reset_peaks(device, "max_allocated")


def reset_peak_memory_stats(device: object = None) -> None:
    """Lowers both peaks to the present values."""
    _reset_peaks(device)


def mem_get_info(device: object = None) -> tuple[int, int]:
    """The bytes that this process has not reserved, and all that the device has."""
    total = get_device_properties(device).total_memory
    return total - memory_reserved(device), total


def memory_summary(device: object = None) -> None:
    """Prints what is allocated and reserved, now and at the most."""
    for name in accelerator_of(device).memory():
        print(f"{name:<14}{_bytes(device, name) / 2**20:12.2f} MiB")


def vmm_compact(device: object = None) -> int:
    """Gives back the memory that no tensor holds, and returns how many bytes that was."""
    before = memory_reserved(device)
    accelerator_of(device).empty_pool()
    return before - memory_reserved(device)


def empty_cache() -> None:
    """Gives back the memory that no tensor holds, on every accelerator in use."""
    for device in set(opened.values()) - {HOST}:
        device.empty_pool()


def ipc_collect() -> None:
    """Frees the memory that was shared with other processes, of which proa has none."""
