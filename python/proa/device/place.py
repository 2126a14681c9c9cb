"""Places: where a tensor's memory is."""

from __future__ import annotations

import re


class Place:
    """The CPU, which is the only place."""

    def is_cpu_place(self) -> bool:
        return True

    def is_gpu_place(self) -> bool:
        return False

    is_cuda_pinned_place = is_xpu_place = is_xpu_pinned_place = is_gpu_place
    is_custom_place = is_ipu_place = is_gpu_place

    def gpu_device_id(self) -> int:
        return 0

    def set_place(self, place: Place) -> None:
        """Makes it the same place as `place`."""
        place_of(place)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place)

    _equals = __eq__

    def __hash__(self) -> int:
        return hash(Place)

    def __repr__(self) -> str:
        return "Place(cpu)"


class CPUPlace(Place):
    """The host's memory."""


class CUDAPlace(Place):
    """A GPU's memory. Making one raises, as in Paddle's CPU build."""

    def __init__(self, device_id: int = 0) -> None:
        place_of(f"gpu:{device_id}")


class CUDAPinnedPlace(Place):
    """Host memory that a GPU can read. Making one raises, as in Paddle's CPU build."""

    def __init__(self) -> None:
        place_of(None, pinned=True)


class XPUPlace(Place):
    """An XPU's memory. Making one raises."""

    def __init__(self, device_id: int = 0) -> None:
        place_of(f"xpu:{device_id}")


class IPUPlace(Place):
    """An IPU's memory. Making one raises."""

    def __init__(self) -> None:
        place_of("ipu")


class CustomPlace(Place):
    """The memory of a device that a plugin drives. Making one raises."""

    def __init__(self, device_type: str, device_id: int = 0) -> None:
        raise ValueError(f"CustomPlace: there is no device of the type {device_type!r}")


CPU = Place()


def place_of(device: object, pinned: object = False) -> Place:
    """The place that a name or a Place stands for; the current one for None."""
    if pinned:
        raise RuntimeError("pinned memory needs a GPU, and this build of proa supports none")
    if device is None or isinstance(device, Place):
        return CPU
    name = str(device).lower()
    if re.fullmatch(r"cpu(:\d+)?", name):
        return CPU
    if re.fullmatch(r"(gpu|cuda|dcu|xpu|ipu|npu)(:\d+)?|\d+", name):
        raise ValueError(f"the device {device!r} is not available: this build of proa is CPU-only")
    raise ValueError(f"a device is a Place or a name such as 'cpu' or 'gpu:0', got {device!r}")
