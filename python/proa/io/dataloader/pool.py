"""A DataLoader's worker processes, as their parent sees them.

Requests and batches lie in slots, and the pipes carry only a few bytes that say where. So neither
side ever blocks in a write, and the parent needs no thread.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import itertools
import multiprocessing
import os
import signal
import time
import weakref
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from proa.io.dataloader.fetcher import Fetcher
from proa.io.dataloader.slot import Slot
from proa.io.dataloader.worker import serve

_POLL_SECONDS = 0.5
_GRACE_SECONDS = 2


@dataclasses.dataclass
class _Worker:
    id: int
    process: BaseProcess
    connection: Connection
    slots: list[Slot]
    unanswered: int = 0
    #: Goes with the first request of a pass.
    seed: int | None = None


class WorkerPool:
    """Workers take requests in turn, and each answers in order, so the batches are in order."""

    def __init__(
        self,
        fetcher: Fetcher,
        count: int,
        prefetch: int,
        init: Callable[[int], object] | None,
        timeout: float,
    ) -> None:
        self._timeout = timeout
        self._prefetch = prefetch
        self._owner = os.getpid()
        self._workers: list[_Worker] = []
        self._requests: Iterator[Any] = iter(())
        self._pending: collections.deque[tuple[_Worker, int]] = collections.deque()
        self.close = weakref.finalize(self, _stop, self._workers, self._owner)
        # Scripts written for Paddle count on fork: their datasets need not be picklable.
        method = multiprocessing.get_start_method(allow_none=True) or "fork"
        context: Any = multiprocessing.get_context(method)
        for id in range(count):
            ours, theirs = context.Pipe()
            slots = [Slot() for _ in range(prefetch)]
            process = context.Process(
                target=serve, args=(theirs, slots, fetcher, id, count, init), daemon=True
            )
            process.start()
            theirs.close()
            self._workers.append(_Worker(id, process, ours, slots))

    def is_usable(self) -> bool:
        return os.getpid() == self._owner and all(w.process.is_alive() for w in self._workers)

    def start(self, requests: Iterator[Any], seed: int) -> None:
        """Begins a pass, after dropping what an abandoned one had asked for."""
        while self._pending:
            self._receive(self._pending.popleft()[0])
        self._requests = requests
        for worker in self._workers:
            worker.seed = seed
        for slot, worker in itertools.product(range(self._prefetch), self._workers):
            self._send_next(worker, slot)

    def batches(self) -> Iterator[Any]:
        while self._pending:
            worker, slot = self._pending.popleft()
            kind, span = self._receive(worker)
            if kind == "failure":
                raise worker.slots[slot].read(span).rebuild(worker.id)
            if kind == "batch":
                batch = worker.slots[slot].read_batch(span)
                self._send_next(worker, slot)
                yield batch

    def _send_next(self, worker: _Worker, slot: int) -> None:
        for request in itertools.islice(self._requests, 1):
            span = worker.slots[slot].write(request)
            with contextlib.suppress(ConnectionError):  # Its death is reported in its turn.
                worker.connection.send((slot, span, worker.seed))
            worker.seed = None
            worker.unanswered += 1
            self._pending.append((worker, slot))

    def _receive(self, worker: _Worker) -> tuple[str, Any]:
        deadline = time.monotonic() + (self._timeout or float("inf"))
        # A process that the dataset has forked may hold the pipe open after the worker's death.
        while not worker.connection.poll(min(_POLL_SECONDS, deadline - time.monotonic())):
            if not worker.process.is_alive():
                raise _death_of(worker)
            if time.monotonic() >= deadline:
                raise RuntimeError(
                    f"DataLoader: worker {worker.id} timed out after {self._timeout} seconds"
                )
        try:
            answer = worker.connection.recv()
        except (EOFError, ConnectionError):
            raise _death_of(worker) from None
        worker.unanswered -= 1
        return answer


def _death_of(worker: _Worker) -> RuntimeError:
    worker.process.join(_GRACE_SECONDS)
    code = worker.process.exitcode or 0
    how = f"by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"with status {code}"
    hint = "; the machine may be out of memory" if code == -signal.SIGKILL else ""
    return RuntimeError(
        f"DataLoader: worker {worker.id} (pid {worker.process.pid}) ended unexpectedly {how}{hint}"
    )


def _stop(workers: list[_Worker], owner: int) -> None:
    if os.getpid() != owner:
        return  # A fork has a copy of the pool, but the workers are not its own.
    for worker in workers:
        if worker.unanswered:
            worker.process.kill()
        else:
            with contextlib.suppress(OSError):
                worker.connection.send(None)  # A normal exit flushes what it has printed.
    deadline = time.monotonic() + _GRACE_SECONDS
    for worker in workers:
        worker.process.join(max(0, deadline - time.monotonic()))
        worker.process.kill()
        worker.process.join()
    workers.clear()
