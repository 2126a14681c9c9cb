"""Turning the recording of gradients on and off, for one thread."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator
from typing import Any

from proa import _core

_GENERATOR_FLAG = 0x20  # inspect.CO_GENERATOR; that module is slow to import.


def is_grad_enabled() -> bool:
    """Whether this thread records ops for backward."""
    return _core.grad_enabled()


class _GradMode:
    """A context manager, and a decorator with or without parentheses."""

    enabled: bool
    _before: object = None

    # Native, since Ctrl-C inside a Python method would leave the mode changed for good.
    __enter__ = _core.enter_grad_mode
    __exit__ = _core.exit_grad_mode

    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        mode = super().__new__(cls)
        return mode if function is None else mode(function)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        enabled = self.enabled

        def in_mode(step: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            before = _core.grad_enabled()
            try:
                _core.set_grad_enabled(enabled)
                return step(*args, **kwargs)
            finally:
                _core.set_grad_enabled(before)

        def call(*args: Any, **kwargs: Any) -> Any:
            return in_mode(function, *args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            # The caller's own mode holds between the steps.
            steps = function(*args, **kwargs)
            resume, sent = steps.send, None
            while True:
                try:
                    item = in_mode(resume, sent)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, sent = steps.send, (yield item)
                except BaseException as error:
                    resume, sent = steps.throw, error

        flags = getattr(getattr(function, "__code__", None), "co_flags", 0)
        return functools.wraps(function)(generate if flags & _GENERATOR_FLAG else call)


class no_grad(_GradMode):
    """Ops are not recorded, so their results need no gradient.

    >>> x = paddle.to_tensor(1.0, stop_gradient=False)
    >>> with paddle.no_grad():
    ...     (2 * x).stop_gradient
    True
    """

    enabled = False


class enable_grad(_GradMode):
    """Ops are recorded, even inside `no_grad`."""

    enabled = True


class set_grad_enabled(_GradMode):
    """Sets the mode at once. As a context manager it sets it back at the end."""

    def __new__(cls, mode: bool) -> Any:
        return super().__new__(cls)

    def __init__(self, mode: bool) -> None:
        self.enabled = bool(mode)
        super().__enter__()
        self._entered_early = True

    def __enter__(self) -> None:
        if not self._entered_early:
            super().__enter__()
        self._entered_early = False

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        with self:
            return super().__call__(function)
