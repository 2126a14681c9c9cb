"""Makes the statement `import torch` give proa, for all modules or for some."""

from __future__ import annotations

import builtins
import contextlib
import importlib
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

Names = str | Iterable[str] | None


class _Proxy(ModuleType):
    """A module of proa under PyTorch's name, with that of `compat` in front of it."""

    def __getattr__(self, name: str) -> Any:
        path = self.__name__.removeprefix("torch")
        if not path and name == "relu":
            path = ".nn.functional"
        value = None
        with contextlib.suppress(ModuleNotFoundError):
            compat = importlib.import_module(f"proa.compat{path}")
            value = getattr(compat, name) if name in compat.__all__ else None
        if value is None:
            value = getattr(importlib.import_module(f"proa{path}"), name)
        return _Proxy(f"torch{path}.{name}") if isinstance(value, ModuleType) else value


class _Importer(NamedTuple):
    """Stands in for `__import__`. Unlike a finder, that is asked again by each module."""

    inner: Any
    scope: frozenset[str] | None
    blocked: frozenset[str]

    def applies(self) -> bool:
        """The nearest caller that lies in a named package decides."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            parts = frame.f_globals.get("__name__", "").split(".")
            packages = {".".join(parts[: count + 1]) for count in range(len(parts))}
            if packages & (self.blocked | (self.scope or set())):
                return not packages & self.blocked
        return self.scope is None

    def __call__(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        if level or name.partition(".")[0] != "torch" or not self.applies():
            return self.inner(name, globals, locals, fromlist, level)
        self.inner("proa" + name.removeprefix("torch"), fromlist=fromlist)
        return _Proxy(name if fromlist else "torch")


def _names(given: Names) -> frozenset[str]:
    return frozenset([given] if isinstance(given, str) else given or ())


def enable_compat(
    *,
    scope: Names = None,
    blocked_modules: Names = None,
    backend: str = "torch",
    silent: bool = False,
) -> None:
    """From now on `import torch` gives proa: everywhere, or in the packages of `scope`.

    Those in `blocked_modules` still get PyTorch. A second call adds to the first, and unless
    `silent` says so.
    """
    if backend != "torch":
        raise ValueError(f"enable_compat: backend must be 'torch', got {backend!r}")
    old: Any = builtins.__import__
    if not isinstance(old, _Importer):
        old = _Importer(old, frozenset(), frozenset({"torch"}))
    elif not silent:
        warnings.warn("enable_compat: it is enabled already; the scopes are joined", stacklevel=2)
    joined = None if scope is None or old.scope is None else old.scope | _names(scope)
    importer: Any = _Importer(old.inner, joined, old.blocked | _names(blocked_modules))
    builtins.__import__ = importer


def disable_compat() -> None:
    """Undoes `enable_compat`."""
    if isinstance(builtins.__import__, _Importer):
        builtins.__import__ = builtins.__import__.inner


@contextlib.contextmanager
def use_torch_proxy_guard(
    *, enable: bool = True, scope: Names = None, silent: bool = False
) -> Iterator[None]:
    """`enable_compat`, or without `enable` its opposite, for the length of a block."""
    before = builtins.__import__
    if enable:
        enable_compat(scope=scope, silent=silent)
    else:
        disable_compat()
    try:
        yield
    finally:
        builtins.__import__ = before
