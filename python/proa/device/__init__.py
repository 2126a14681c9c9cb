"""Choosing a device, and asking which there are. Calling the module gives a device's name."""

from __future__ import annotations

import os
from typing import Any

from proa import _core
from proa._core import Tensor
from proa._modules import lazy_names, make_callable
from proa.device import plugins
from proa.device.place import CPUPlace as CPUPlace
from proa.device.place import IPUPlace as IPUPlace
from proa.device.place import Place, accelerator_kind, device_of, parse_device, place_of
from proa.device.place import XPUPlace as XPUPlace


def set_device(device: object) -> Place:
    """Chooses where new tensors go, for all threads."""
    _core.set_default_device(device_of(device))
    return place_of(None)


def get_device(input: Tensor | None = None) -> Any:
    """The name of the device that new tensors go to; for a tensor, its device's number, or -1."""
    return _core.default_device().name if input is None else input.get_device()


def current_device() -> int:
    """The number of the device that new tensors go to."""
    return _core.default_device().index


class device_guard:
    """Makes `device` the default for its body."""

    def __init__(self, device: object = None) -> None:
        self.place = place_of(device)
        self._before: list[Any] = []

    def __enter__(self) -> None:
        self._before.append(_core.default_device())
        set_device(self.place)

    def __exit__(self, *error: object) -> None:
        set_device(self._before.pop())


device = device_guard


class Device(str):
    """A device's name as PyTorch spells it. It need not be there, until it is used."""

    def __new__(cls, type: object = None, index: int | None = None) -> Device:
        kind, number = parse_device(type if index is None else f"{type}:{index}")
        name = f"{'cuda' if kind == 'gpu' else kind}:{number}"
        return super().__new__(cls, "cpu" if kind in ("cpu", "gpu_pinned") else name)

    @property
    def type(self) -> str:
        return self.partition(":")[0]

    @property
    def index(self) -> int | None:  # type: ignore[override]
        return None if self == "cpu" else parse_device(self)[1]

    def __enter__(self) -> Device:
        _left_behind.append(device_of(None))
        set_device(self)
        return self

    def __exit__(self, *error: object) -> None:
        set_device(_left_behind.pop())


_left_behind: list[Any] = []


def device_count() -> int:
    """The number of devices like the default one, or of GPUs if that is the CPU."""
    return plugins.count(accelerator_kind())


def is_available() -> bool:
    """Whether there is an accelerator."""
    return device_count() > 0


def get_all_device_type() -> list[str]:
    """The kinds of accelerator that can be used."""
    return list(plugins.kinds())


def get_all_custom_device_type() -> list[str]:
    """The names of the installed plugins, other than `gpu`, `xpu` and `ipu`."""
    return [kind for kind in plugins.kinds() if kind not in ("gpu", "xpu", "ipu")]


def _names(kinds: list[str]) -> list[str]:
    return [f"{kind}:{index}" for kind in kinds for index in range(plugins.count(kind))]


def get_available_device() -> list[str]:
    """The names of the accelerators that can be used."""
    return _names(get_all_device_type())


def get_available_custom_device() -> list[str]:
    """The devices of those plugins, such as `opencl:0`."""
    return _names(get_all_custom_device_type())


def is_compiled_with_custom_device(device_type: str) -> bool:
    """Whether such a device can be used, which is what scripts ask this for."""
    return device_type not in ("cpu", "gpu") and plugins.count(device_type) > 0


def is_compiled_with_cuda() -> bool:
    """Whether a GPU can be used."""
    return plugins.count("gpu") > 0


def is_compiled_with_xpu() -> bool:
    """Whether a plugin named `xpu` has a device."""
    return plugins.count("xpu") > 0


def is_compiled_with_ipu() -> bool:
    """Whether a plugin named `ipu` has a device."""
    return plugins.count("ipu") > 0


def _lacks_it() -> bool:
    """Whether proa is built with that library, which it is not."""
    return False


is_compiled_with_cinn = is_compiled_with_distribute = is_compiled_with_rocm = _lacks_it


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Every device takes bfloat16. GPUs have instructions for it from their generation 8."""
    default = _core.default_device()
    return including_emulation or (default.kind == "gpu" and default.info()["major"] >= 8)


def get_cudnn_version() -> int | None:
    """None: which libraries a plugin uses is its own affair."""
    return None


_LAZY = {
    "proa.device.generator": "get_rng_state manual_seed manual_seed_all set_rng_state",
    "proa.device.memory": """empty_cache get_device_capability get_device_name get_device_properties
        ipc_collect max_memory_allocated max_memory_reserved mem_get_info memory_allocated
        memory_reserved memory_summary reset_max_memory_allocated reset_max_memory_reserved
        reset_peak_memory_stats vmm_compact""",
    "proa.device.streams": """Event Stream StreamContext current_stream get_stream_from_external
        is_current_stream_capturing set_stream stream stream_guard synchronize""",
    "proa.tensor": """BFloat16Tensor BoolTensor ByteTensor CharTensor DoubleTensor FloatTensor
        HalfTensor IntTensor LongTensor ShortTensor""",
}
#: What `proa.device.cuda` and `proa.cuda` have too, and the module of each.
LAZY_NAMES = {name: module for module, names in _LAZY.items() for name in names.split()}
__getattr__ = lazy_names(__name__, LAZY_NAMES)


make_callable(__name__, Device)

if _first := os.getenv("PROA_DEVICE"):
    try:
        set_device(_first)
    except ValueError as _error:
        raise ValueError(f"PROA_DEVICE={_first}: {_error}") from None
