"""Places: where a tensor's memory is."""

from __future__ import annotations

import functools
import operator
import os
from typing import Any

from proa import _core
from proa._core import Tensor
from proa._types import as_dtype
from proa.device.plugins import open_device

_PINNED = "gpu_pinned"
#: The core's handle of the CPU.
HOST = open_device("cpu", 0)


class Place:
    """A device's memory, or the host's pinned memory."""

    _kind, _index = "cpu", 0

    def is_cpu_place(self) -> bool:
        return self._kind == "cpu"

    def is_gpu_place(self) -> bool:
        return self._kind == "gpu"

    def is_cuda_pinned_place(self) -> bool:
        return self._kind == _PINNED

    def is_xpu_place(self) -> bool:
        return self._kind == "xpu"

    def is_ipu_place(self) -> bool:
        return self._kind == "ipu"

    def is_xpu_pinned_place(self) -> bool:
        return False

    def is_custom_place(self) -> bool:
        return self._kind not in _CLASSES

    def get_device_type(self) -> str:
        return self._kind

    def get_device_id(self) -> int:
        return self._index

    custom_device_type = get_device_type
    custom_device_id = gpu_device_id = ipu_device_id = xpu_device_id = get_device_id

    def set_place(self, place: object) -> None:
        """Makes it the same place as `place`."""
        vars(self).update(vars(place_of(place)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and (self._kind, self._index) == (other._kind, other._index)

    _equals = __eq__

    def __hash__(self) -> int:
        return hash((self._kind, self._index))

    def __repr__(self) -> str:
        is_host = self._kind in ("cpu", _PINNED)
        return f"Place({self._kind})" if is_host else f"Place({self._kind}:{self._index})"


class CPUPlace(Place):
    """The host's memory."""


class CUDAPlace(Place):
    """A GPU's memory. Like each of these, it cannot be made unless the device is there."""

    def __init__(self, device_id: int = 0) -> None:
        self.set_place(f"gpu:{operator.index(device_id)}")


class CUDAPinnedPlace(Place):
    """Host memory that an accelerator reads at full speed."""

    def __init__(self) -> None:
        self.set_place(_PINNED)


class XPUPlace(Place):
    """The memory of a device of the plugin "xpu"."""

    def __init__(self, device_id: int = 0) -> None:
        self.set_place(f"xpu:{operator.index(device_id)}")


class IPUPlace(Place):
    """The memory of the first device of the plugin "ipu"."""

    def __init__(self) -> None:
        self.set_place("ipu")


class CustomPlace(Place):
    """The memory of a device of any other plugin."""

    def __init__(self, device_type: str, device_id: int = 0) -> None:
        self.set_place(f"{device_type}:{operator.index(device_id)}")


_CLASSES: dict[str, type[Place]] = {
    "cpu": CPUPlace,
    "gpu": CUDAPlace,
    _PINNED: CUDAPinnedPlace,
    "xpu": XPUPlace,
    "ipu": IPUPlace,
}


def _place(cls: type[Place], kind: str, index: int) -> Place:
    place = object.__new__(cls)
    place._kind, place._index = kind, index
    return place


def parse_device(device: object) -> tuple[str, int]:
    """A kind and an index, whether or not there is such a device.

    None is the default device. A number counts among devices like it, or else among GPUs.
    """
    if isinstance(device, Place):
        return device._kind, device._index
    if device is None or type(device) is _core.Device:
        handle: Any = device or _core.default_device()
        return handle.kind, handle.index
    name = str(device)
    if name == "gpu" and (chosen := os.environ.get("FLAGS_selected_gpus")):  # noqa: SIM112
        name = f"gpu:{chosen.partition(',')[0]}"  # A launcher gives each rank its own.
    return _parse_name(f"{accelerator_kind()}:{name}" if name.isdecimal() else name)


@functools.lru_cache
def _parse_name(name: str) -> tuple[str, int]:
    kind, colon, number = name.strip().lower().partition(":")
    if not kind.isidentifier() or (colon and not (number.isdecimal() and len(number) < 10)):
        raise ValueError(f"a device is a Place or a name such as 'cpu' or 'gpu:0', got {name!r}")
    return "gpu" if kind == "cuda" else kind, 0 if kind in ("cpu", _PINNED) else int(number or 0)


def accelerator_kind() -> str:
    """What is meant where an accelerator is needed and none is named."""
    default = _core.default_device()
    return "gpu" if default is HOST else default.kind


def device_of(device: object) -> Any:
    """The core's handle for a Place or a name. Raises if there is no such device."""
    kind, index = parse_device(device)
    return HOST if kind == _PINNED else open_device(kind, index)


def accelerator_of(device: object) -> Any:
    """`device_of` for what the CPU cannot do. With that as the default, None is the first GPU."""
    found = device_of(0 if device is None and _core.default_device() is HOST else device)
    if found is HOST:
        raise ValueError(f"this needs an accelerator, got {device!r}")
    return found


def _pinning(device: object) -> Any:
    """The accelerator that pins host memory: `device`, if it is one."""
    try:
        return accelerator_of(None if device_of(device) is HOST else device)
    except ValueError as error:
        raise RuntimeError(f"pinned memory needs an accelerator: {error}") from None


def place_of(device: object) -> Place:
    """The Place, of its own class, for whatever names one. Raises if there is no such device."""
    kind, index = parse_device(device)
    _pinning(None) if kind == _PINNED else open_device(kind, index)
    return _place(_CLASSES.get(kind, CustomPlace), kind, index)


def place_of_tensor(x: Tensor) -> Place:
    if _core.is_page_locked(x):
        return _place(Place, _PINNED, 0)
    device = _core.default_device() if _core.is_symbolic(x) else _core.device_of(x)
    return _place(Place, device.kind, device.index)


def destination(device: object, pin: object = False) -> tuple[Any, Any]:
    """The device that a tensor is to go to, and the accelerator that is to pin it, if any."""
    kind, index = parse_device(device)
    pins = pin or kind == _PINNED
    found = (HOST, _pinning(device)) if pins else (open_device(kind, index), None)
    # A program computes on one device, which is chosen when it runs.
    return found if _core.open_graph() is None else (None, None)


def placed(x: Tensor, device: object, blocking: bool = True, pin: bool = False) -> Tensor:
    """`x` if it is there already, and otherwise a copy that passes gradients back."""
    target, pinner = destination(device, pin)
    if pinner is not None:
        return x if _core.is_page_locked(x) else _core.page_locked(x, pinner)
    return x if target is None else _core.moved_to(x, target, bool(blocking))


def rebind(x: Tensor, device: object = None, dtype: object = None, blocking: bool = True) -> None:
    """Gives `x` and its gradient another place or dtype. It stays the same object."""
    if x.is_sparse():
        sparse: Any = x
        sparse._places, x = placed(sparse._places, device, blocking), x.values()

    def converted(tensor: Tensor) -> Tensor:
        if not (_core.is_symbolic(tensor) or tensor._is_initialized()):  # As under LazyGuard.
            home = _core.device_of(tensor) if device is None else device_of(device)
            return _core.zeros(tensor.shape, as_dtype(dtype or tensor.dtype), home)
        values = tensor.detach().astype(dtype or tensor.dtype)
        return values if device is None else placed(values, device, blocking)

    values = converted(x)
    if not _core.share_storage(values, x):
        grad = None if x.grad is None else converted(x.grad)
        x.data, x.grad = values, grad
