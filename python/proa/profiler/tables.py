"""A profiler's record as tables of text."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Collection, Iterator

from proa.profiler.events import Event, TracerEventType

#: Times are the host's, so each GPU key sorts as its CPU key does.
SortedKeys = enum.Enum(
    "SortedKeys", "CPUTotal CPUAvg CPUMax CPUMin GPUTotal GPUAvg GPUMax GPUMin", start=0
)
SummaryView = enum.Enum(
    "SummaryView",
    "DeviceView OverView ModelView DistributedView KernelView OperatorView MemoryView "
    "MemoryManipulationView UDFView",
    start=0,
)

_NANOSECONDS = {"s": 1e9, "ms": 1e6, "us": 1e3, "ns": 1}
_TITLES = {
    SummaryView.OverView: "Overview",
    SummaryView.ModelView: "Model",
    SummaryView.OperatorView: "Operator",
    SummaryView.UDFView: "UserDefined",
}


def _row_of(event: Event, view: SummaryView, with_shapes: bool) -> str | None:
    if view == SummaryView.OverView:
        return event.type.name
    if event.type == TracerEventType.Operator:
        shapes = f" {event.input_shapes}" if with_shapes and event.input_shapes else ""
        return event.name + shapes if view == SummaryView.OperatorView else None
    if event.type == TracerEventType.PythonUserDefined:
        return event.name if view == SummaryView.UDFView else None
    return event.type.name if view == SummaryView.ModelView else None


def summary_lines(
    events: list[Event],
    sorted_by: SortedKeys,
    with_shapes: bool,
    by_thread: bool,
    unit: str,
    views: Collection[SummaryView],
) -> Iterator[str]:
    """A table for each view that has events. A ratio is a share of the whole recording."""
    if unit not in _NANOSECONDS:
        raise ValueError(f"summary: time_unit must be one of {list(_NANOSECONDS)}, got {unit!r}")
    if not events:
        return
    whole = (max(x.end_ns for x in events) - events[0].start_ns) / _NANOSECONDS[unit]
    for view in (view for view in _TITLES if view in views):
        times = defaultdict(list)
        for event in events:
            if name := _row_of(event, view, with_shapes):
                name = f"thread {event.thread_id}: {name}" if by_thread else name
                times[name].append((event.end_ns - event.start_ns) / _NANOSECONDS[unit])
        if not times:
            continue
        figures = {name: (sum(x), sum(x) / len(x), max(x), min(x)) for name, x in times.items()}
        width, column = max(map(len, times)), sorted_by.value % 4
        heads = ["Calls", *(f"{x} ({unit})" for x in ("Total", "Avg", "Max", "Min")), "Ratio (%)"]
        yield f" {_TITLES[view]} Summary ".center(width + 14 * len(heads), "-")
        yield "Name".ljust(width) + "".join(head.rjust(14) for head in heads)
        for name in sorted(figures, key=lambda name: figures[name][column], reverse=column < 3):
            cells = [f"{x:14.3f}" for x in (*figures[name], 100 * figures[name][0] / whole)]
            yield f"{name:{width}}{len(times[name]):14}{''.join(cells)}"
        yield ""
    held = [event.live_bytes for event in events if event.live_bytes is not None]
    if held and SummaryView.MemoryView in views:
        yield f"Memory Summary: between op calls, tensors held at most {max(held):,} bytes"
