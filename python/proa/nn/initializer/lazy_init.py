"""Making layers without drawing their first values."""

from __future__ import annotations

import contextvars

postponing = contextvars.ContextVar("postponing", default=False)


class LazyGuard:
    """Within it, a new parameter takes no memory until it is set, or its `initialize()` is called.

    One that is read before that gets memory, and holds zeros.
    """

    def __enter__(self) -> None:
        self._token = postponing.set(True)

    def __exit__(self, *error: object) -> None:
        postponing.reset(self._token)
