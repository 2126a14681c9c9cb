"""One pass over a DataLoader."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from proa.framework.settings import capturing
from proa.io.dataloader.collate import to_tensors
from proa.io.dataloader.dataset import IterableDataset
from proa.io.dataloader.fetcher import EndOfStream, Fetcher
from proa.io.dataloader.sampler import RandomSampler, SequenceSampler
from proa.profiler.events import RecordEvent, TracerEventType
from proa.utils.nest import flatten

if TYPE_CHECKING:
    from proa.io.reader import DataLoader


class _DataLoaderIterBase:
    """What `iter(loader)` gives. Its workers stop when it ends, fails or is dropped."""

    @capturing(None)
    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader
        fetcher = Fetcher(
            loader.dataset,
            loader.collate_fn,
            loader.auto_collate_batch,
            loader.batch_size,
            loader.drop_last,
        )
        if loader.num_workers == 0:
            self._batches = _read_here(fetcher, _requests(loader))
        else:
            self._batches = _read_in_workers(loader, fetcher, _requests(loader))
            next(self._batches)

    def __iter__(self) -> _DataLoaderIterBase:
        return self

    @capturing(None)
    def __next__(self) -> Any:
        with RecordEvent("Dataloader", TracerEventType.Dataloader):
            batch = to_tensors(next(self._batches), self._loader.places[0])
        if not (names := self._loader._feed_names):
            return batch
        fields = flatten(batch)
        if len(fields) != len(names):
            raise ValueError(f"DataLoader: feed_list has {names}, but a batch {len(fields)} fields")
        return [dict(zip(names, fields, strict=True))]

    def __len__(self) -> int:
        return len(self._loader)


def _requests(loader: DataLoader) -> Iterator[Any]:
    if isinstance(loader.dataset, IterableDataset):
        return itertools.repeat(None)
    if loader.batch_sampler is not None:
        return iter(loader.batch_sampler)
    return iter((RandomSampler if loader.shuffle else SequenceSampler)(loader.dataset))


def _read_here(fetcher: Fetcher, requests: Iterator[Any]) -> Iterator[Any]:
    fetch = fetcher.start()
    for request in requests:
        if (batch := fetch(request)) is EndOfStream:
            return
        yield batch


def _read_in_workers(
    loader: DataLoader, fetcher: Fetcher, requests: Iterator[Any]
) -> Iterator[Any]:
    """Yields None once the workers are busy, and then the batches."""
    from proa.io.dataloader.pool import WorkerPool

    # A pass owns its pool, so two passes at once do not disturb each other.
    pool, loader._idle_pool = loader._idle_pool, None
    if pool is None or not pool.is_usable():
        pool = WorkerPool(
            fetcher,
            loader.num_workers,
            loader.prefetch_factor,
            loader.worker_init_fn,
            loader.timeout,
        )
    keep = loader._persistent_workers
    try:
        pool.start(requests, seed=int(np.random.randint(0, sys.maxsize)))
        yield None
        yield from pool.batches()
    except GeneratorExit:
        raise
    except BaseException:
        keep = False
        raise
    finally:
        if keep:
            loader._idle_pool = pool
        else:
            pool.close()
