"""Ranges of time that a profiler records."""

from __future__ import annotations

import contextlib
import enum
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

#: In the order of their numbers in Paddle's files.
TracerEventType = enum.IntEnum(
    "TracerEventType",
    "Operator Dataloader ProfileStep CudaRuntime Kernel Memcpy Memset UserDefined OperatorInner "
    "Forward Backward Optimization Communication PythonOp PythonUserDefined "
    "DygraphKernelLaunch StaticKernelLaunch",
    start=0,
)


class Event(NamedTuple):
    name: str
    type: TracerEventType
    start_ns: int
    end_ns: int
    thread_id: int
    input_shapes: Any = None
    live_bytes: int | None = None


#: The running profiler's.
listener: Callable[[Event], None] | None = None


class RecordEvent(contextlib.ContextDecorator):
    """Names a range for the profiler: as a context, a decorator, or by `begin` and `end`."""

    def __init__(
        self, name: str, event_type: TracerEventType = TracerEventType.PythonUserDefined
    ) -> None:
        self.name, self.event_type = name, event_type
        self._start_ns: int | None = None

    def begin(self) -> None:
        self._start_ns = time.monotonic_ns() if listener else None

    def end(self) -> None:
        start, self._start_ns = self._start_ns, None
        if listener and start is not None:
            thread = threading.get_native_id()
            listener(Event(self.name, self.event_type, start, time.monotonic_ns(), thread))

    def _recreate_cm(self) -> RecordEvent:
        """Each call of a decorated function has a range of its own."""
        return RecordEvent(self.name, self.event_type)

    def __enter__(self) -> RecordEvent:
        self.begin()
        return self

    def __exit__(self, *error: object) -> None:
        self.end()
