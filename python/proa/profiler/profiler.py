"""The profiler, and the schedules that say which steps it records."""

from __future__ import annotations

import enum
import os
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from proa import _core
from proa.profiler import events
from proa.profiler.events import Event, RecordEvent, TracerEventType
from proa.profiler.files import ProfilerResult, export_chrome_tracing
from proa.profiler.tables import SortedKeys, SummaryView, summary_lines

ProfilerState = enum.Enum("ProfilerState", "CLOSED READY RECORD RECORD_AND_RETURN", start=0)
ProfilerTarget = enum.Enum("ProfilerTarget", "CPU GPU XPU CUSTOM_DEVICE", start=0)

_RECORDING = ProfilerState.RECORD, ProfilerState.RECORD_AND_RETURN


def _stop_listening() -> None:
    events.listener = None
    _core.log_calls(False)


# Nothing would ever empty a data loader's worker's log.
os.register_at_fork(after_in_child=_stop_listening)


def make_scheduler(
    *, closed: int, ready: int, record: int, repeat: int = 0, skip_first: int = 0
) -> Callable[[int], ProfilerState]:
    """After `skip_first` steps, cycles through the three states: `repeat` times, or for ever."""
    if min(closed, ready, record - 1, repeat, skip_first) < 0:
        raise AssertionError(
            "make_scheduler: record must be positive and the rest not negative, got "
            f"{closed=}, {ready=}, {record=}, {repeat=}, {skip_first=}"
        )

    def state_at(step: int) -> ProfilerState:
        cycle, place = divmod(step - skip_first, closed + ready + record)
        if cycle < 0 or 0 < repeat <= cycle or place < closed:
            return ProfilerState.CLOSED
        if place < closed + ready:
            return ProfilerState.READY
        return _RECORDING[place == closed + ready + record - 1]

    return state_at


class Profiler:
    """Records op calls, data loading and `RecordEvent`s between `start` and `stop`.

    `scheduler` gives the state of each step, or is the (first, end) of the steps to record. Each
    finished recording goes to `on_trace_ready`, by default as a Chrome trace into ./profiler_log.
    With `timer_only` nothing is recorded, and only `step_info` has anything to say.
    """

    def __init__(
        self,
        *,
        targets: Iterable[ProfilerTarget] | None = None,
        scheduler: Callable[[int], ProfilerState] | Sequence[int] | None = None,
        on_trace_ready: Callable[[Profiler], None] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        timer_only: bool = False,
        emit_nvtx: bool = False,
        custom_device_types: Sequence[str] = (),
        with_flops: bool = False,
    ) -> None:
        if emit_nvtx or with_flops:
            option = "emit_nvtx" if emit_nvtx else "with_flops; use paddle.flops"
            raise NotImplementedError(f"Profiler: does not support {option}")
        self.targets = {ProfilerTarget.CPU}
        if others := [*({*(targets or ())} - self.targets), *(custom_device_types or ())]:
            warnings.warn(f"Profiler: records the host's times, not {others}", stacklevel=2)
        if isinstance(scheduler, Sequence):
            first, end = max(scheduler[0], 0), scheduler[1]
            ready = min(first, 1)
            scheduler = make_scheduler(
                closed=first - ready, ready=ready, record=end - first, repeat=1
            )
        self.scheduler = scheduler or (lambda step: ProfilerState.RECORD)
        self.on_trace_ready = on_trace_ready
        self.record_shapes, self.profile_memory = record_shapes, profile_memory
        self.timer_only = timer_only
        self.step_num = 0
        self.current_state = ProfilerState.CLOSED
        self.profiler_result: ProfilerResult | None = None
        self._events: list[Event] | None = None
        self._step = RecordEvent("")
        self._reset_costs()

    def _reset_costs(self) -> None:
        self._steps = self._samples = self._step_ns = self._reading_ns = 0

    def _hear(self, event: Event) -> None:
        if event.type == TracerEventType.Dataloader:
            self._reading_ns += event.end_ns - event.start_ns
        if self._events is not None:
            self._events.append(event)

    def _begin_step(self) -> None:
        if not self.timer_only:
            self.current_state = self.scheduler(self.step_num)
        if self.current_state not in _RECORDING and self._events is not None:
            self._deliver()
        elif self.current_state in _RECORDING and self._events is None:
            self._events = []
            _core.log_calls(True)
        self._step = RecordEvent(f"ProfileStep#{self.step_num}", TracerEventType.ProfileStep)
        self._step.begin()
        self._began_ns = time.monotonic_ns()

    def _deliver(self) -> None:
        recorded, self._events = self._events or [], None
        for name, start, end, thread, shapes, held in _core.log_calls(False):
            shapes = [list(shape) for shape in shapes] if self.record_shapes else None
            held = held if self.profile_memory else None
            recorded.append(Event(name, TracerEventType.Operator, start, end, thread, shapes, held))
        self.profiler_result = ProfilerResult(recorded)
        (self.on_trace_ready or export_chrome_tracing("profiler_log"))(self)

    def start(self) -> None:
        """Begins the first step. It takes over from any profiler that was left running."""
        _stop_listening()
        events.listener, self._events = self._hear, None
        self._begin_step()

    def step(self, num_samples: int | None = None) -> None:
        """Ends a step, which took `num_samples`, and begins the next."""
        if events.listener != self._hear:
            raise RuntimeError("Profiler.step: the profiler is not running; start it first")
        self._step.end()
        self._step_ns += time.monotonic_ns() - self._began_ns
        self._steps += 1
        self._samples += num_samples or 0
        if self.current_state == ProfilerState.RECORD_AND_RETURN:
            self._deliver()
        self.step_num += 1
        self._begin_step()

    def stop(self) -> None:
        """Ends the last step, and any recording."""
        if events.listener == self._hear:
            self._step.end()
            events.listener = None
            if self._events is not None:
                self._deliver()

    def __enter__(self) -> Profiler:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def step_info(self, unit: str | None = None) -> str:
        """The mean times of the steps since the last call, and their rate in `unit`s or steps."""
        if not self._steps:
            return ""
        seconds, reading = self._step_ns / 1e9, self._reading_ns / 1e9
        text = f" reader_cost: {reading / self._steps:.5f} s" if reading else ""
        count, unit = (
            (self._samples, unit or "samples") if self._samples else (self._steps, "steps")
        )
        text += f" batch_cost: {seconds / self._steps:.5f} s ips: {count / seconds:.3f} {unit}/s"
        self._reset_costs()
        return text

    def export(self, path: str = "", format: str = "json") -> None:
        """Writes the last recording as a Chrome trace, or with 'pb' in Paddle's format."""
        if self.profiler_result:
            self.profiler_result.save(path, format)

    def summary(
        self,
        sorted_by: SortedKeys = SortedKeys.CPUTotal,
        op_detail: bool = True,
        thread_sep: bool = False,
        time_unit: str = "ms",
        views: Any = None,
    ) -> None:
        """Prints tables of the last recording. `op_detail` splits ops by their recorded shapes."""
        views = [views] if isinstance(views, SummaryView) else views or list(SummaryView)
        recorded = self.profiler_result.events if self.profiler_result else []
        for line in summary_lines(recorded, sorted_by, op_detail, thread_sep, time_unit, views):
            print(line)
