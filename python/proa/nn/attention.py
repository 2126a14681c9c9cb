"""Choosing a kernel for attention. proa's compiler chooses, so these are only hints."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator


class SDPBackend(enum.IntEnum):
    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2


@contextlib.contextmanager
def sdpa_kernel(
    backends: SDPBackend | list[SDPBackend], set_priority: bool = False
) -> Iterator[dict[str, object]]:
    """Checks `backends`. Each gives the same attention here."""
    chosen = backends if isinstance(backends, list) else [backends]
    if not chosen or not all(isinstance(each, SDPBackend) for each in chosen):
        raise ValueError(f"sdpa_kernel: backends must be one or more SDPBackend, got {backends!r}")
    yield {}
