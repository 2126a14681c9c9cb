"""Shared memory through which one request goes to a worker, and its batch comes back."""

from __future__ import annotations

import dataclasses
import mmap
import os
import pickle
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

import proa
from proa.io.dataloader.collate import is_numeric_array, map_fields

#: Where a message's pickle starts and ends.
Span = tuple[int, int]

_ALIGNMENT = 64


@dataclasses.dataclass
class _Stored:
    """Stands in a batch for an array whose elements are in the slot."""

    offset: int
    shape: tuple[int, ...]
    dtype: str


class Slot:
    """Memory with no name, so it goes with its last process however that ends.

    It grows to the largest message and is used again, since fresh pages cost more than copying.
    """

    def __init__(self) -> None:
        # A Connection only holds the descriptor: it closes it, and can carry it through a spawn.
        self._file = Connection(os.memfd_create("proa-batch"))
        self._mapping: mmap.mmap | None = None

    def write(self, message: Any, start: int = 0) -> Span:
        return start, self._put(pickle.dumps(message, pickle.HIGHEST_PROTOCOL), start)

    def read(self, span: Span) -> Any:
        start, end = span
        if self._mapping is None or len(self._mapping) < end:
            self._mapping = mmap.mmap(self._file.fileno(), 0, prot=mmap.PROT_READ)
        return pickle.loads(self._mapping[start:end])

    def write_batch(self, batch: Any) -> Span:
        end = 0

        def store(field: Any) -> Any:
            nonlocal end
            if isinstance(field, proa.Tensor):
                field = field.numpy()
            if not is_numeric_array(field):
                return field
            offset = end + -end % _ALIGNMENT
            end = self._put(np.ravel(field).view(np.uint8).data, offset)
            return _Stored(offset, field.shape, field.dtype.str)

        outline = map_fields(store, batch)
        return self.write(outline, end)

    def read_batch(self, span: Span) -> Any:
        """The batch, with a tensor that has its own memory for each array."""

        def restore(field: Any) -> Any:
            if not isinstance(field, _Stored):
                return field
            array = np.ndarray(field.shape, field.dtype, self._mapping, field.offset)
            return proa.to_tensor(array, place="cpu")

        return map_fields(restore, self.read(span))

    def _put(self, data: bytes | memoryview, offset: int) -> int:
        rest = memoryview(data)
        while rest:
            written = os.pwrite(self._file.fileno(), rest, offset)
            rest, offset = rest[written:], offset + written
        return offset
