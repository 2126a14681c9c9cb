"""The two kinds of dataset, and the ways to join and divide them."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import proa

Sample = TypeVar("Sample")


class Dataset(Generic[Sample]):
    """Samples by index. A subclass defines `__getitem__` and `__len__`.

    >>> class Squares(paddle.io.Dataset):
    ...     def __len__(self):
    ...         return 3
    ...
    ...     def __getitem__(self, index):
    ...         return index**2
    >>> next(iter(paddle.io.DataLoader(Squares(), batch_size=3))).tolist()
    [0, 1, 4]
    """

    def __init__(self) -> None:
        pass

    def __getitem__(self, idx: int) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} does not define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} does not define __len__")


class _NotIndexed(RuntimeError, TypeError):
    """Paddle raises RuntimeError, and `list(dataset)` carries on only after a TypeError."""


class IterableDataset(Dataset[Sample]):
    """A stream of samples. A subclass defines `__iter__`.

    Each worker of a loader reads the whole stream, unless it uses `get_worker_info` to divide it.
    """

    def __iter__(self) -> Iterator[Sample]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__")

    def __getitem__(self, idx: int) -> Sample:
        raise _NotIndexed(f"{type(self).__name__} is an IterableDataset, and takes no index")

    def __len__(self) -> int:
        raise _NotIndexed(f"{type(self).__name__} is an IterableDataset, and has no length")


def _members(owner: object, datasets: Iterable[Any], streams: bool) -> list[Any]:
    members = list(datasets)
    if not members:
        raise AssertionError(f"{type(owner).__name__}: datasets is empty")
    for member in members:
        if isinstance(member, IterableDataset) != streams:
            raise AssertionError(
                f"{type(owner).__name__}: {'all' if streams else 'none'} of datasets must be "
                f"an IterableDataset, got a {type(member).__name__}"
            )
    return members


class TensorDataset(Dataset[tuple[Any, ...]]):
    """Sample i is the tuple of row i of each tensor."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        rows = [tensor.shape[0] for tensor in tensors]
        if len(set(rows)) > 1:
            raise AssertionError(f"TensorDataset: tensors must have as many rows, got {rows}")
        self.tensors = tensors

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return self.tensors[0].shape[0]


class ComposeDataset(Dataset[tuple[Any, ...]]):
    """Sample i holds the fields of sample i of each dataset."""

    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self.datasets = _members(self, datasets, streams=False)
        lengths = [len(dataset) for dataset in self.datasets]
        if len(set(lengths)) > 1:
            raise AssertionError(f"ComposeDataset: datasets must be of one length, got {lengths}")

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        fields: list[Any] = []
        for dataset in self.datasets:
            sample = dataset[idx]
            fields += sample if isinstance(sample, list | tuple) else [sample]
        return tuple(fields)

    def __len__(self) -> int:
        return len(self.datasets[0])


class ChainDataset(IterableDataset[Any]):
    """One stream after another."""

    def __init__(self, datasets: Iterable[IterableDataset]) -> None:
        self.datasets = _members(self, datasets, streams=True)

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)


class ConcatDataset(Dataset[Sample]):
    """One dataset after another."""

    def __init__(self, datasets: Iterable[Dataset[Sample]]) -> None:
        self.datasets = _members(self, datasets, streams=False)
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        return list(itertools.accumulate(map(len, sequence)))

    def __getitem__(self, idx: int) -> Sample:
        if not -len(self) <= idx < len(self):
            error = ValueError if idx < 0 else IndexError
            raise error(f"ConcatDataset: index {idx} is outside its {len(self)} samples")
        idx %= len(self)
        member = bisect.bisect_right(self.cumulative_sizes, idx)
        return self.datasets[member][idx - self.cumulative_sizes[member - 1] if member else idx]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class Subset(Dataset[Sample]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[Sample], indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, idx: int) -> Sample:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(
    dataset: Dataset[Sample], lengths: Sequence[float], generator: object = None
) -> list[Subset[Sample]]:
    """Deals `dataset` into parts, by `paddle.seed`. `lengths` are counts, or fractions of 1."""
    if generator is not None:
        raise NotImplementedError("random_split: generator is not supported; use paddle.seed")
    total = len(dataset)
    counts = [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        for extra in range(total - sum(counts)):
            counts[extra % len(counts)] += 1
        if 0 in counts:
            warnings.warn(f"random_split: part {counts.index(0)} is empty", stacklevel=2)
    if sum(counts) != total or any(count < 0 for count in counts):
        raise ValueError(f"random_split: lengths {lengths} do not divide {total} samples")
    order = proa.randperm(total, device="cpu").tolist()
    ends = itertools.accumulate(counts, initial=0)
    return [Subset(dataset, order[start:end]) for start, end in itertools.pairwise(ends)]
