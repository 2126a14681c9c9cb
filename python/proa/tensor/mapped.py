"""Tensors from parts of a file."""

from __future__ import annotations

import os

from proa._core import Tensor
from proa._types import as_dtype, element_size
from proa.device.place import HOST
from proa.tensor.creation import to_tensor


class MmapStorage:
    """The first `nbytes` bytes of a file, of which only the parts that are asked for are read."""

    def __init__(self, filename: str | os.PathLike[str], nbytes: int) -> None:
        import numpy

        self._bytes = numpy.memmap(filename, "uint8", "r", shape=nbytes)

    def get_slice(
        self, dtype: object = "uint8", start: int = 0, stop: int = -1, step: int = 1
    ) -> Tensor:
        """Every `step`-th of the `stop - start` elements from byte `start`; -1 reads them all."""
        size, total = element_size(as_dtype(dtype)), len(self._bytes)
        end = total - (total - start) % size if stop == -1 else start + (stop - start) * size
        if not 0 <= start <= end <= total:
            raise ValueError(f"get_slice: bytes {start} to {end} are not within the {total} mapped")
        return to_tensor(self._bytes[start:end], place=HOST).view(as_dtype(dtype))[::step]
