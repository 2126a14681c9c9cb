"""The older names of eager mode."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from proa import disable_static as enable_dygraph
from proa import grad, no_grad
from proa import in_dynamic_mode as enabled
from proa.device import device_guard
from proa.framework.settings import capturing

__all__ = ["enable_dygraph", "enabled", "grad", "guard", "no_grad"]


@contextlib.contextmanager
def guard(place: object = None) -> Iterator[None]:
    """Runs its body in eager mode, on `place`."""
    with capturing(None), device_guard(place):
        yield
