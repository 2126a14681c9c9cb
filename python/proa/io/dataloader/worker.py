"""What runs in a DataLoader's worker process."""

from __future__ import annotations

import dataclasses
import os
import pickle
import random
import signal
import threading
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

import proa
from proa.io.dataloader.fetcher import EndOfStream, Fetcher

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

    from proa.io.dataloader.slot import Slot


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    dataset: Any
    #: The same in all workers, and new for each pass.
    seed: int


_worker_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Which of a DataLoader's workers this process is, or None if it is not one."""
    return _worker_info


class WorkerTraceback(Exception):
    """Shows where in a worker an error arose, as that error's cause."""


class Failure:
    """An error in a form that always survives pickling."""

    def __init__(self, error: BaseException) -> None:
        self.summary = f"{type(error).__name__}: {error}"
        self.trace = "".join(traceback.format_exception(error))
        try:
            self.pickled = pickle.dumps(error)
        except Exception:
            self.pickled = b""

    def rebuild(self, worker: int) -> BaseException:
        try:
            error = pickle.loads(self.pickled)
        except Exception:
            error = RuntimeError(self.summary)
        error.__cause__ = WorkerTraceback(f"in DataLoader worker {worker}:\n{self.trace}")
        return error


def serve(
    connection: Connection,
    slots: list[Slot],
    fetcher: Fetcher,
    id: int,
    count: int,
    init: Callable[[int], object] | None,
) -> None:
    """Answers each (slot, span, seed) with (kind, span), until None arrives."""
    # Ctrl-C reaches the whole process group, and the parent decides what follows.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    proa.set_num_threads(1)
    proa.set_device("cpu")
    while (order := connection.recv()) is not None:
        index, span, seed = order
        slot = slots[index]
        try:
            if seed is not None:
                _start_pass(WorkerInfo(id, count, fetcher.dataset, seed))
                if init is not None:
                    init(id)
                    init = None
                fetch = fetcher.start()
            batch = fetch(slot.read(span))
            answer = ("end", None) if batch is EndOfStream else ("batch", slot.write_batch(batch))
        except Exception as error:
            answer = "failure", slot.write(Failure(error))
        connection.send(answer)


def _start_pass(info: WorkerInfo) -> None:
    global _worker_info
    _worker_info = info
    random.seed(info.seed + info.id)
    proa.seed(info.seed + info.id)
    words = [info.id, info.seed % 2**32, info.seed >> 32, 0]
    np.random.seed(np.random.SeedSequence(words).generate_state(4))


def _end_with_parent() -> None:
    """Ends this process once its parent has gone, even if the dataset is stuck."""
    import multiprocessing

    parent, parent_id = multiprocessing.parent_process(), os.getppid()
    assert parent is not None
    # `is_alive` watches a pipe, which stays open while any later fork of the parent lives.
    while parent.is_alive() and os.getppid() == parent_id:
        parent.join(timeout=1)
    os._exit(1)
