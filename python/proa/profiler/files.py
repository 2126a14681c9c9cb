"""A profiler's record as a Chrome trace, or in Paddle's protobuf format."""

from __future__ import annotations

import datetime
import io
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

from proa.framework.atomic_file import replacing
from proa.profiler.events import Event, TracerEventType

_ROOT = "root node"


class ProfilerResult:
    """The `events` of one recording, with each before those that it contains."""

    def __init__(self, events: list[Event]) -> None:
        self.events = sorted(events, key=lambda event: (event.start_ns, -event.end_ns))

    def save(self, path: str, format: str = "json") -> None:
        if format not in ("json", "pb"):
            raise ValueError(f"export: format must be 'json' or 'pb', got {format!r}")
        with replacing(os.fspath(path)) as file:
            file.write((_chrome_trace if format == "json" else _protobuf)(self.events))


def _chrome_trace(events: list[Event]) -> bytes:
    entries = []
    for name, kind, start, end, thread, shapes, live_bytes in events:
        owner = {"pid": os.getpid(), "tid": thread}
        span = {"name": name, "cat": kind.name, "ts": start / 1e3, "dur": (end - start) / 1e3}
        details = {} if shapes is None else {"input_shapes": shapes}
        entries.append({"ph": "X", "args": details} | span | owner)
        if live_bytes is not None:
            counter = {"name": "tensors", "ts": end / 1e3, "args": {"bytes": live_bytes}}
            entries.append({"ph": "C"} | counter | owner)
    return json.dumps({"displayTimeUnit": "ms", "traceEvents": entries}).encode()


def _varint(number: int) -> bytes:
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _message(*fields: int | bytes | list[bytes]) -> bytes:
    """The fields are numbered from 1, and a list is a repeated one."""
    parts = []
    for number, field in enumerate(fields, 1):
        if isinstance(field, int):
            parts.append(_varint(number << 3) + _varint(field))
            continue
        for item in field if isinstance(field, list) else [field]:
            parts.append(_varint(number << 3 | 2) + _varint(len(item)) + item)
    return b"".join(parts)


def _protobuf(events: list[Event]) -> bytes:
    """Paddle's NodeTreesProto: for each thread, a tree of ranges under one root."""
    trees = []
    for thread in {event.thread_id for event in events}:
        root = Event(_ROOT, TracerEventType.UserDefined, 0, 2**64 - 1, thread)
        nodes: list[bytes] = []
        parents = [(-1, root.end_ns)]
        for name, kind, start, end, *_ in [root, *(x for x in events if x.thread_id == thread)]:
            while parents[-1][1] < end:
                parents.pop()
            event = _message(name.encode(), kind, start, end, os.getpid(), thread)
            nodes.append(_message(len(nodes), parents[-1][0], event))
            parents.append((len(nodes) - 1, end))
        trees.append(_message(thread, nodes))
    return _message(b"1.0.2", 0, trees)


def _fields(message: bytes, wanted: int | None = None) -> Iterator[Any]:
    """The values of all fields, or of those with one number."""
    stream = io.BytesIO(message)

    def varint() -> int:
        byte = stream.read(1)[0]
        return byte if byte < 128 else byte & 127 | varint() << 7

    while stream.tell() < len(message):
        (number, wire_type), value = divmod(varint(), 8), varint()
        if wire_type not in (0, 2) or (wire_type and value > len(message) - stream.tell()):
            raise ValueError("a field is damaged")
        field = stream.read(value) if wire_type else value
        if wanted in (None, number):
            yield field


def load_profiler_result(filename: str) -> ProfilerResult:
    """The ranges of a file in the format 'pb', from proa or from Paddle."""
    with open(filename, "rb") as file:
        content, events = file.read(), []
    try:
        for node in (node for tree in _fields(content, 3) for node in _fields(tree, 2)):
            (event,) = _fields(node, 3)
            name, kind, start, end, _, thread = _fields(event)
            if name.decode() != _ROOT:
                events.append(Event(name.decode(), TracerEventType(kind), start, end, thread))
    except (AttributeError, IndexError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"load_profiler_result: cannot read {filename}: {error}") from error
    return ProfilerResult(events)


def _exporter(folder: str, worker: str | None, format: str) -> Callable[[Any], None]:
    os.makedirs(folder, exist_ok=True)

    def export(profiler: Any) -> None:
        name = worker or f"host_{os.uname().nodename}pid_{os.getpid()}"
        now = f"{datetime.datetime.now():%Y_%m_%d_%H_%M_%S_%f}"
        profiler.export(os.path.join(folder, f"{name}_time_{now}.paddle_trace.{format}"), format)

    return export


def export_chrome_tracing(dir_name: str, worker_name: str | None = None) -> Callable[[Any], None]:
    """An `on_trace_ready` that writes each recording into `dir_name`, as a Chrome trace."""
    return _exporter(dir_name, worker_name, "json")


def export_protobuf(dir_name: str, worker_name: str | None = None) -> Callable[[Any], None]:
    """An `on_trace_ready` that writes the ranges into `dir_name`, in Paddle's format."""
    return _exporter(dir_name, worker_name, "pb")
