"""Orders in which to visit a dataset. As in Paddle, most random ones follow `np.random.seed`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

import proa

Item = TypeVar("Item")


def check_count(owner: object, name: str, value: object, error: type[Exception]) -> None:
    if not isinstance(value, int | np.integer) or value <= 0:
        raise error(f"{type(owner).__name__}: {name} must be a positive integer, got {value!r}")


class Sampler(Generic[Item]):
    """Yields indices. A subclass defines `__iter__`, and `__len__` if it can."""

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[Item]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__")


class SequenceSampler(Sampler[int]):
    """Each index in order."""

    def __init__(self, data_source: Any) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` random indices, or else the next that many from `generator`."""

    def __init__(
        self,
        data_source: Any,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterator[int] | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"RandomSampler: replacement must be a bool, got {replacement!r}")
        if num_samples is not None:
            check_count(self, "num_samples", num_samples, ValueError)
            if not replacement and num_samples > len(data_source):
                raise ValueError(
                    f"RandomSampler: without replacement, num_samples must be at most "
                    f"{len(data_source)}, got {num_samples}"
                )
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            yield from itertools.islice(self.generator, self.num_samples)
        else:
            size = len(self.data_source)
            yield from np.random.choice(size, self.num_samples, self.replacement).tolist()

    def __len__(self) -> int:
        return self.num_samples


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each as likely as its weight; with rows of weights, for each row."""

    def __init__(self, weights: Any, num_samples: int, replacement: bool = True) -> None:
        check_count(self, "num_samples", num_samples, ValueError)
        if not isinstance(replacement, bool):
            raise ValueError(
                f"WeightedRandomSampler: replacement must be a bool, got {replacement!r}"
            )
        self.weights = weights
        self.num_samples = num_samples
        self.replacement = replacement

    def _rows(self) -> np.ndarray:
        return np.atleast_2d(np.asarray(self.weights, np.float64))

    def __iter__(self) -> Iterator[int]:
        rows = self._rows()
        needed = 1 if self.replacement else self.num_samples
        usable = rows.ndim == 2 and (np.isfinite(rows) & (rows >= 0)).all()
        if not usable or (np.count_nonzero(rows, axis=1) < needed).any():
            raise AssertionError(
                "WeightedRandomSampler: weights must be a list or rows of finite numbers, none "
                f"negative and at least {needed} positive, got {rows}"
            )
        draws = [
            np.random.choice(len(row), self.num_samples, self.replacement, row / row.sum())
            for row in rows
        ]
        return iter(np.concatenate(draws).tolist())

    def __len__(self) -> int:
        return self.num_samples * len(self._rows())


class SubsetRandomSampler(Sampler[int]):
    """`indices` in a random order, which follows `paddle.seed`."""

    def __init__(self, indices: Sequence[int]) -> None:
        if len(indices) == 0:
            raise ValueError("SubsetRandomSampler: indices is empty")
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        order = proa.randperm(len(self.indices), device="cpu")
        return (self.indices[i] for i in order.tolist())

    def __len__(self) -> int:
        return len(self.indices)
