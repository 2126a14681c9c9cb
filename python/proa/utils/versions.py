"""Checks of the installation, and marks for functions that are on their way out."""

from __future__ import annotations

import functools
import inspect
import re
import warnings
from collections.abc import Callable
from typing import Any

import proa


def _numbers(version: str) -> list[int]:
    numbers = [int(part) for part in version.split(".") if part.isdigit()]
    return numbers + [0] * (4 - len(numbers))


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raises unless the version of Paddle that proa stands in for is within the bounds."""
    for bound in [min_version] + [max_version] * (max_version is not None):
        if not isinstance(bound, str) or not re.fullmatch(r"\d+(\.\d+){0,3}", bound):
            error = ValueError if isinstance(bound, str) else TypeError
            raise error(f"require_version: a version must be a string like '2.6.0', got {bound!r}")
    own = proa.__version__
    if not _numbers(min_version) <= _numbers(own) <= _numbers(max_version or own):
        wanted = f"{min_version} to {max_version}" if max_version else f"{min_version} or later"
        raise RuntimeError(f"require_version: needs Paddle {wanted}, but proa stands in for {own}")


def run_check() -> None:
    """Takes a product and its gradient on the current device, and says that it worked."""
    with proa.enable_grad(), proa.framework.settings.capturing(None):
        x = proa.to_tensor([[1.0, 2.0], [3.0, 4.0]], stop_gradient=False)
        (gradient,) = proa.grad((x @ x).sum(), x)
        if gradient.tolist() != [[7, 11], [9, 13]]:
            raise RuntimeError(f"run_check: got the wrong gradient {gradient.tolist()}")
    print(f"proa {proa.version.proa_version} works on {proa.get_device()}.")


class VisibleDeprecationWarning(UserWarning):
    """Unlike a DeprecationWarning, it is shown by default."""


def deprecated(
    update_to: str = "", since: str = "", reason: str = "", level: int = 0
) -> Callable[[Any], Any]:
    """A decorator that says so in the docstring. A call warns at `level` 1, and raises at 2."""
    if level not in (0, 1, 2):
        raise AssertionError(f"deprecated: level must be 0, 1 or 2, got {level!r}")

    def mark(function: Any) -> Any:
        message = f'API "{function.__module__}.{function.__name__}" is deprecated'
        message += f" since {since}." if since else "."
        message += f' Use "{update_to}" instead.' * bool(update_to) + f" {reason}".rstrip()
        if function.__doc__:
            function.__doc__ = f"Warning: {message}\n\n{inspect.cleandoc(function.__doc__)}"

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if level == 2:
                raise RuntimeError(message)
            if _numbers(since) <= _numbers(proa.__version__):
                warnings.warn(message, VisibleDeprecationWarning, stacklevel=2)
            return function(*args, **kwargs)

        return call if level else function

    return mark
