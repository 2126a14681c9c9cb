"""Finds the plugins that drive accelerators. Nothing is looked for until one is asked for."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from typing import Any

from proa import _core

#: The core's handles of the devices that are open, by kind and index.
opened: dict[tuple[str, int], Any] = {("cpu", 0): _core.open_device("cpu", 0)}


@functools.cache
def _installed() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group="proa.devices")}


@functools.cache
def _register(kind: str) -> None:
    if kind in _installed():
        _core.register_plugin(kind, os.fspath(_installed()[kind].load()()))


def open_device(kind: str, index: int) -> Any:
    """The core's handle. Raises a ValueError that says why, if there is no such device."""
    if (kind, index) not in opened:
        _register(kind)
        opened[kind, index] = _core.open_device(kind, index)
    return opened[kind, index]


@functools.cache
def count(kind: str) -> int:
    """How many devices of that kind can be used."""
    _register(kind)
    try:
        return 1 if kind == "cpu" else _core.device_count(kind)
    except ValueError:
        return 0


def kinds() -> Iterator[str]:
    """The kinds of accelerator that can be used. "gpu" comes before any other plugin is loaded."""
    from glob import glob

    yield from filter(count, ["gpu"])
    found = set(_installed())
    for folder in filter(None, os.getenv("PROA_PLUGIN_PATH", "").split(os.pathsep)):
        found |= {name[len("libproa_") : -3] for name in glob("libproa_*.so", root_dir=folder)}
    yield from filter(count, sorted(found - {"gpu"}))
