"""Declaring a variable's shape, and `to_static`'s logs."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence

from proa import Tensor, _core


class _Log:
    """Writes to stderr, at a level that is set or else that of an environment variable."""

    def __init__(self, variable: str) -> None:
        self.variable = variable
        self.set(None, False)

    def set(self, level: int | None, also_to_stdout: bool) -> None:
        if not isinstance(level, int | None):
            raise TypeError(f"to_static: a log's level must be an integer, got {level!r}")
        self.level, self.also_to_stdout = level, also_to_stdout

    def write(self, least: int, text: Callable[[], str]) -> None:
        if least <= (int(os.getenv(self.variable) or 0) if self.level is None else self.level):
            for file in [sys.stderr, sys.stdout][: 1 + bool(self.also_to_stdout)]:
                print(f"to_static: {text()}", file=file)


capture_log, code_log = _Log("TRANSLATOR_VERBOSITY"), _Log("TRANSLATOR_CODE_LEVEL")


def set_dynamic_shape(variable: Tensor, shape_list: Sequence[int | None]) -> None:
    """Declares which sizes of a variable are free. A tensor stays as it is."""
    if _core.is_symbolic(variable):
        shape = [-1 if size is None else size for size in shape_list]
        _core.open_graph().retype(variable, variable.dtype, shape)


def set_verbosity(level: int | None = 0, also_to_stdout: bool = False) -> None:
    """From level 1, each capture is logged with its inputs, and from 2 with its program."""
    capture_log.set(level, also_to_stdout)


def set_code_level(level: int | None = 100, also_to_stdout: bool = False) -> None:
    """From level 1, each function is logged as it is converted. There is only one pass."""
    code_log.set(level, also_to_stdout)
