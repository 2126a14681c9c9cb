"""The lines that report a loop's progress."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterable
from typing import Any, TextIO

import numpy as np


def _number(value: Any) -> str:
    value = (
        value.item() if isinstance(value, np.ndarray | np.generic) and value.size == 1 else value
    )
    if not isinstance(value, float):
        return str(value)
    return f"{value:.4f}" if abs(value) > 0.001 else f"{value:.4e}"


def _pace(seconds: float) -> str:
    if seconds >= 1 or seconds == 0:
        return f"{seconds:.0f}s"
    return f"{seconds * 1e3:.0f}ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f}us"


def _clock(seconds: int) -> str:
    if seconds > 3600:
        return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{seconds // 60}:{seconds % 60:02}" if seconds > 60 else f"{seconds}s"


class ProgressBar:
    """Counts to `num`. `verbose` 1 redraws a bar in place, and 2 or 3 prints a line each time."""

    def __init__(
        self,
        num: int | None = None,
        width: int = 30,
        verbose: int = 1,
        start: bool = True,
        file: TextIO | None = None,
        name: str = "step",
    ) -> None:
        if num is not None and num <= 0:
            raise TypeError(f"ProgressBar: the number of steps must be positive, got {num}")
        columns = shutil.get_terminal_size().columns
        self._num, self._width = num, min(width, int(columns * 0.6), columns - 50)
        self._verbose, self.file, self.name = verbose, file, name
        self._start = time.perf_counter() if start else None
        self._drawn = 0

    def start(self) -> None:
        self._start = time.perf_counter()

    def update(self, current_num: int, values: Iterable[tuple[str, Any]] = ()) -> None:
        if not self._verbose:
            return
        total, elapsed = self._num, time.perf_counter() - (self._start or time.perf_counter())
        pace = max(elapsed, 0) / current_num if current_num else 0
        count = f"{current_num:{len(str(total))}}/{total}" if total else f"{current_num:3}"
        parts = [f"{self.name} {count}"]
        for key, value in values:
            numbers = value if isinstance(value, list) else [value]
            parts.append(" ".join([f"{key}:", *map(_number, numbers)]))
        is_open = False
        if self._verbose == 1 and total:
            is_open, done = current_num < total, int(self._width * current_num / total)
            bar = "=" * (done - 1) + (">" if is_open else "=") * (done > 0)
            parts[0] += f" [{bar.ljust(self._width, '.')}]"
            parts += [f"ETA: {_clock(int(pace * (total - current_num)))}"] * is_open
        line = " - ".join([*parts, f"{_pace(pace)}/{self.name}"])
        if self._verbose == 1:
            line, self._drawn = "\b" * self._drawn + "\r" + line.ljust(self._drawn), len(line)
        print(line, end="" if is_open else "\n", file=self.file, flush=True)
