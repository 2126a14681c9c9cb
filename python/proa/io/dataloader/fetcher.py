"""Reading one batch from a dataset, in whichever process does it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import proa
from proa.io.dataloader.batch_sampler import batched
from proa.io.dataloader.collate import default_collate_fn
from proa.io.dataloader.dataset import IterableDataset, TensorDataset


class EndOfStream:
    """Takes the place of a batch when an IterableDataset has no more."""


@dataclasses.dataclass
class Fetcher:
    dataset: Any
    collate_fn: Callable[[Any], Any] | None
    batches: bool
    #: These two apply to a stream. Other datasets get their batches from a sampler.
    batch_size: int | None
    drop_last: bool

    def start(self) -> Callable[[Any], Any]:
        """The function that gives a batch for what the sampler yields, during one pass."""
        dataset = self.dataset
        collate = self.collate_fn or (default_collate_fn if self.batches else lambda sample: sample)
        if isinstance(dataset, IterableDataset):
            stream = self._stream(collate)
            return lambda _: next(stream, EndOfStream)
        if not self.batches:
            return lambda index: collate(dataset[index])
        if type(dataset) is TensorDataset and collate is default_collate_fn:
            return lambda indices: _rows(dataset, indices)
        return lambda indices: collate([dataset[index] for index in indices])

    def _stream(self, collate: Callable[[Any], Any]) -> Iterator[Any]:
        size = self.batch_size
        for item in batched(self.dataset, size, self.drop_last) if size else self.dataset:
            yield collate(item)


def _rows(dataset: TensorDataset, indices: Any) -> list[Any]:
    """One gather for each tensor, instead of a slice for each sample and then a stack."""
    rows = [int(index) for index in indices]
    picked = proa.to_tensor(rows, "int64", "cpu")
    return [each[picked if isinstance(each, proa.Tensor) else rows] for each in dataset.tensors]
