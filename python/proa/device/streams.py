"""Streams, which are an accelerator's queues of work, and the events that order and time them."""

from __future__ import annotations

from typing import Any

from proa.device.place import HOST, accelerator_of, device_of, place_of

_IS_URGENT = {-1: True, 0: False, 1: True, 2: False}


class Event:
    """A point in a stream's work. Any event can be timed; `blocking` only tunes Paddle."""

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        if interprocess:
            raise NotImplementedError("Event: proa does not share events between processes")
        self.device = place_of(accelerator_of(None))
        self._mark: Any = None

    def record(self, stream: Stream | None = None) -> None:
        """It happens once the stream has done the work that it has now."""
        stream = stream or current_stream(self.device)
        self.device, self._mark = stream.device, stream._device.mark(stream.raw_stream)

    def query(self) -> bool:
        """Whether it has happened, or was never recorded."""
        return self._mark is None or self._mark.has_happened()

    def synchronize(self) -> None:
        """Waits until it has happened."""
        if self._mark is not None:
            self._mark.synchronize()

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from it to `end_event`. It waits for both."""
        if self._mark is None or end_event._mark is None:
            raise RuntimeError("elapsed_time: both events must have been recorded")
        return 1000 * self._mark.seconds_until(end_event._mark)


class Stream:
    """A new queue, which goes before others if `priority` is 1 or -1; or else `stream_base`."""

    def __init__(
        self, device: object = None, priority: int = 2, stream_base: Stream | None = None
    ) -> None:
        if priority not in _IS_URGENT:
            raise ValueError(f"Stream: priority must be 1 (high) or 2 (normal), got {priority!r}")
        if stream_base is None:
            on = accelerator_of(device)
            self._stand_for(on, *on.create_stream(_IS_URGENT[priority]))
        else:
            vars(self).update(vars(_checked("Stream", stream_base)))

    def _stand_for(self, device: Any, handle: int, owner: object = None) -> Stream:
        self._device, self._owner = device, owner
        self.device = self.place = place_of(device)
        self.raw_stream = self.cuda_stream = handle
        return self

    @property
    def stream_base(self) -> Stream:
        return self

    def record_event(self, event: Event | None = None) -> Event:
        event = event or object.__new__(Event)
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Makes its later work wait for the event."""
        if event._mark is not None:
            self._device.await_mark(self.raw_stream, event._mark)

    def wait_stream(self, stream: Stream) -> None:
        """Makes its later work wait for the work that `stream` has now."""
        self.wait_event(stream.record_event())

    def query(self) -> bool:
        """Whether it has done all its work."""
        return self.record_event().query()

    def synchronize(self) -> None:
        """Waits until it has done all its work."""
        self._device.synchronize_stream(self.raw_stream)

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.raw_stream

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return self.raw_stream

    def __repr__(self) -> str:
        return f"<paddle.device.Stream device={self.device} stream={self.raw_stream:#x}>"


def _checked(caller: str, stream: object) -> Stream:
    if not isinstance(stream, Stream):
        raise TypeError(f"{caller}: expected a Stream, got {stream!r}")
    return stream


def get_stream_from_external(data_ptr: int, device: object = None) -> Stream:
    """Another library's stream, by its handle. That library must keep it alive."""
    return object.__new__(Stream)._stand_for(accelerator_of(device), data_ptr)


def current_stream(device: object = None) -> Stream:
    """Where the device's ops are queued."""
    return get_stream_from_external(accelerator_of(device).stream, device)


def set_stream(stream: Stream) -> Stream:
    """Queues its device's later ops on `stream`, and returns the stream that had them."""
    before = current_stream(_checked("set_stream", stream).device)
    stream._device.stream = stream.raw_stream
    return before


class stream_guard:
    """Queues its body's ops on `stream`, unless that is None."""

    def __init__(self, stream: Stream | None = None) -> None:
        self.stream = stream
        self._before: list[Stream] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            self._before.append(set_stream(self.stream))

    def __exit__(self, *error: object) -> None:
        if self.stream is not None:
            set_stream(self._before.pop())


StreamContext = stream = stream_guard


def synchronize(device: object = None) -> None:
    """Waits for the work of all the device's streams. On the CPU an op is done when it returns."""
    if (found := device_of(device)) is not HOST:
        found.synchronize()


def is_current_stream_capturing() -> bool:
    """False: proa records repeated work by itself, and never while a script's own code runs."""
    return False
