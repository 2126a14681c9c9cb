"""Readers: functions of no arguments that give an iterable of samples."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from proa.io.dataloader.batch_sampler import batched

Reader = Callable[[], Iterable[Any]]


def batch(reader: Reader, batch_size: int, drop_last: bool = False) -> Reader:
    """A reader of lists of `batch_size` samples."""
    if int(batch_size) <= 0:
        raise ValueError(f"batch: batch_size must be positive, got {batch_size}")
    return lambda: batched(reader(), int(batch_size), drop_last)


def xmap_readers(
    mapper: Callable[[Any], Any],
    reader: Reader,
    process_num: int,
    buffer_size: int,
    order: bool = False,
) -> Reader:
    """A reader of `mapper(sample)`, that `process_num` threads run up to `buffer_size` ahead."""

    def take(pending: list[Future[Any]]) -> Any:
        ready = pending[0] if order else wait(pending, return_when=FIRST_COMPLETED).done.pop()
        pending.remove(ready)
        return ready.result()

    def read() -> Iterator[Any]:
        pending: list[Future[Any]] = []
        with ThreadPoolExecutor(process_num) as pool:
            for sample in reader():
                pending.append(pool.submit(mapper, sample))
                if len(pending) >= process_num + buffer_size:
                    yield take(pending)
            while pending:
                yield take(pending)

    return read
