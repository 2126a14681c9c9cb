"""Scopes, in which a static program's parameters can be found by name."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from proa._core import Tensor


class Scope:
    """A parameter enters the scope in which it is made or run. It has one value in all of them."""

    def __init__(self) -> None:
        self.vars: dict[str, Tensor] = {}

    def var(self, name: str) -> Tensor:
        """The tensor of that name, which is made empty if there is none."""
        return self.vars.setdefault(name, Tensor())

    def find_var(self, name: str) -> Tensor | None:
        return self.vars.get(name)

    def local_var_names(self) -> list[str]:
        return list(self.vars)


_scopes = [Scope()]


def global_scope() -> Scope:
    """The scope that holds the variables of programs, as `scope_guard` last set it."""
    return _scopes[-1]


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Makes `scope` the global one."""
    _scopes.append(scope)
    try:
        yield
    finally:
        _scopes.pop()
