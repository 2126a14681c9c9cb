"""Modes, flags and threads."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence

from proa import _core
from proa.device import set_device

Flag = bool | int | float | str

# These tune Paddle's allocators and libraries, and change no result here.
_HINTS: dict[str, Flag] = {
    "FLAGS_allocator_strategy": "auto_growth",
    "FLAGS_benchmark": False,
    "FLAGS_call_stack_level": 1,
    "FLAGS_conv_workspace_size_limit": 512,
    "FLAGS_cpu_deterministic": False,
    "FLAGS_cudnn_batchnorm_spatial_persistent": False,
    "FLAGS_cudnn_deterministic": False,
    "FLAGS_cudnn_exhaustive_search": False,
    "FLAGS_eager_delete_tensor_gb": 0.0,
    "FLAGS_embedding_deterministic": 0,
    "FLAGS_fraction_of_cpu_memory_to_use": 1.0,
    "FLAGS_fraction_of_gpu_memory_to_use": 0.92,
    "FLAGS_max_inplace_grad_add": 0,
    "FLAGS_paddle_num_threads": 1,
    "FLAGS_use_mkldnn": False,
    "FLAGS_use_onednn": False,
    "FLAGS_use_system_allocator": False,
}
_OPTIONS: dict[str, Flag] = {"FLAGS_amp_on_cpu": False}
# These would change what a program does, and proa has only the one behaviour.
_FIXED: dict[str, Flag] = {
    "FLAGS_check_nan_inf_level": 0,
    "FLAGS_enable_pir_api": True,
    "FLAGS_use_stride_kernel": True,
}
# How each of these is read and set, and its greatest value.
_SWITCHES: dict[str, tuple[Callable[[], Flag], Callable[[int], None], int]] = {
    "FLAGS_amp_on_cpu": (
        lambda: _OPTIONS["FLAGS_amp_on_cpu"],
        lambda on: _OPTIONS.update(FLAGS_amp_on_cpu=bool(on)),
        1,
    ),
    "FLAGS_check_nan_inf": (_core.checks_numbers, lambda on: _core.check_numbers(bool(on)), 1),
    "FLAGS_fusion": (_core.fusion, _core.set_fusion, 2),
}


def _switch(name: str, value: Flag) -> None:
    _, apply, most = _SWITCHES[name]
    levels = {"false": 0, "true": 1} | {str(level): level for level in range(most + 1)}
    if str(value).lower() not in levels:
        raise ValueError(f"{name} must be one of {', '.join(levels)}, got {value!r}")
    apply(levels[str(value).lower()])


for _name in _SWITCHES:
    if os.environ.get(_name):
        _switch(_name, os.environ[_name])


def _user_line() -> str:
    """The innermost line that is running outside proa."""
    frame, own = sys._getframe(), ("proa", "contextlib")
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in own:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def get_flags(flags: str | Sequence[str]) -> dict[str, Flag]:
    """The value of each of these flags."""
    known = _HINTS | _FIXED | {name: read() for name, (read, _, _) in _SWITCHES.items()}
    names = [flags] if isinstance(flags, str) else flags
    for name in names:
        if name not in known:
            raise ValueError(f"get_flags: there is no flag {name!r}")
    return {name: known[name] for name in names}


def set_flags(flags: dict[str, Flag]) -> None:
    """Sets flags. One that asks for a behaviour that proa lacks raises."""
    if not isinstance(flags, dict):
        raise TypeError(f"set_flags: flags must be a dict, got {flags!r}")
    for name, value in flags.items():
        if name in _HINTS:
            _HINTS[name] = value
        elif name in _SWITCHES:
            _switch(name, value)
        elif name not in _FIXED:
            raise ValueError(f"set_flags: there is no flag {name!r}")
        elif value != _FIXED[name]:
            raise NotImplementedError(f"set_flags: proa does not support {name}={value!r}")


def in_dynamic_mode() -> bool:
    """Whether ops run as they are called."""
    return _core.open_graph() is None


def in_declarative_mode() -> bool:
    """Whether `to_static` or `jit.save` is capturing a function."""
    return getattr(_core.open_graph(), "is_function", False)


def capturing(graph: object) -> contextlib._GeneratorContextManager[None]:
    """Adds this thread's op calls to a graph of static/capture.py, or with None runs them."""
    # Undecorated, so that mypy knows its type wherever it enters the package's import cycle.
    return _capturing(graph)


@contextlib.contextmanager
def _capturing(graph: object) -> Iterator[None]:
    before = _core.open_graph()
    try:
        _core.set_open_graph(graph)
        yield
    finally:
        _core.set_open_graph(before)


@contextlib.contextmanager
def casting(mode: object) -> Iterator[None]:
    """Has this thread's ops cast their tensors by a mode of amp/auto_cast.py, or with None not."""
    before = _core.autocast()
    try:
        _core.set_autocast(mode)
        yield
    finally:
        _core.set_autocast(before)


def disable_static(place: object = None) -> None:
    """Makes ops run as they are called, which they do from the start; on `place`, if given."""
    set_device(place)
    _core.set_open_graph(None)


def enable_static() -> None:
    """Makes this thread's op calls build the default program."""
    from proa.static import default_main_program

    _core.set_open_graph(default_main_program())


def disable_signal_handler() -> None:
    """Leaves signals to Python. proa installs no handler, so there is none to remove."""


def get_num_threads() -> int:
    """How many threads a large op uses."""
    return _core.thread_count()


def set_num_threads(count: int) -> None:
    """Sets how many threads the CPU's kernels use."""
    if count < 1:
        raise ValueError(f"set_num_threads: count must be at least 1, got {count}")
    _core.set_thread_count(count)
