"""Samplers that yield a list of indices for each batch."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from proa import distributed
from proa.io.dataloader.dataset import IterableDataset
from proa.io.dataloader.sampler import RandomSampler, Sampler, SequenceSampler, check_count


def batched(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    rest = iter(items)
    while batch := list(itertools.islice(rest, size)):
        if len(batch) == size or not drop_last:
            yield batch


def _count_batches(samples: int, size: int, drop_last: bool) -> int:
    return samples // size if drop_last else -(-samples // size)


class BatchSampler(Sampler[list[int]]):
    """Groups the indices of `dataset`, or those that `sampler` yields."""

    _acc_steps = 1  # Subclasses multiply their batch size by it.

    def __init__(
        self,
        dataset: Any = None,
        sampler: Iterable[int] | None = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (sampler is None):
            raise AssertionError("BatchSampler: give either a dataset or a sampler")
        if isinstance(dataset, IterableDataset):
            raise AssertionError("BatchSampler: an IterableDataset has no indices")
        if sampler is None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        elif shuffle:
            raise AssertionError("BatchSampler: shuffle must be False when a sampler is given")
        check_count(self, "batch_size", batch_size, AssertionError)
        self.sampler = sampler
        self.shuffle = shuffle
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return batched(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return _count_batches(len(self.sampler), self.batch_size, self.drop_last)  # type: ignore[arg-type]


class DistributedBatchSampler(BatchSampler):
    """The batches of one of `num_replicas` processes. Indices repeat to make the shares equal.

    The shuffled order depends only on `epoch`, which counts the passes made.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        self.nranks = distributed.get_world_size() if num_replicas is None else num_replicas
        self.local_rank = distributed.get_rank() if rank is None else rank
        check_count(self, "batch_size", batch_size, AssertionError)
        check_count(self, "num_replicas", self.nranks, AssertionError)
        if not 0 <= self.local_rank < self.nranks:
            raise AssertionError(
                f"DistributedBatchSampler: rank must be in [0, {self.nranks}), "
                f"got {self.local_rank}"
            )
        self.dataset = dataset
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.drop_last = drop_last
        self.epoch = 0
        self.num_samples = -(-len(dataset) // self.nranks)
        self.total_size = self.num_samples * self.nranks

    def __iter__(self) -> Iterator[list[int]]:
        indices = np.resize(np.arange(len(self.dataset)), self.total_size)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(indices)
            self.epoch += 1
        # Processes take whole batches in turn, then equal parts of what is left.
        whole = self.total_size - self.total_size % (self.batch_size * self.nranks)
        batches = indices[:whole].reshape(-1, self.nranks, self.batch_size)
        yield from batches[:, self.local_rank].tolist()
        if whole < self.total_size and not self.drop_last:
            yield np.split(indices[whole:], self.nranks)[self.local_rank].tolist()

    def __len__(self) -> int:
        return _count_batches(self.num_samples, self.batch_size, self.drop_last)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order of the next pass."""
        self.epoch = epoch
