"""Tensors over parts of a file, or of another object's bytes."""

from __future__ import annotations

import math
import os
from typing import Any

from proa._core import Tensor
from proa._types import as_dtype, element_size
from proa.device.place import HOST
from proa.tensor.creation import to_tensor
from proa.tensor.dlpack import from_dlpack


def _elements(caller: str, data: Any, dtype: object, start: int, count: int | None) -> Tensor:
    size, total = element_size(as_dtype(dtype)), len(data)
    end = total - (total - start) % size if count is None else start + count * size
    if not 0 <= start <= end <= total:
        raise ValueError(f"{caller}: bytes {start} to {end} are not within the {total} mapped")
    part = data[start:end]
    # The caller may go on to view the bytes as any dtype whose size divides their number.
    is_shared = part.flags.writeable and part.ctypes.data % math.gcd(len(part), 8) == 0
    return (from_dlpack(part) if is_shared else to_tensor(part, place=HOST)).view(as_dtype(dtype))


def frombuffer(buffer: Any, dtype: object = "uint8", count: int = -1, offset: int = 0) -> Tensor:
    """`count` elements from byte `offset`, or all. Read-only or misaligned memory is copied."""
    import numpy

    data = numpy.frombuffer(buffer, "uint8")
    return _elements("frombuffer", data, dtype, offset, None if count == -1 else count)


class MmapStorage:
    """The first `nbytes` bytes of a file, of which only the pages that are used are read.

    Its tensors share its memory, unless they are misaligned. A write never reaches the file.
    """

    def __init__(self, filename: str | os.PathLike[str], nbytes: int) -> None:
        import numpy

        self._bytes = numpy.memmap(filename, "uint8", "c", shape=nbytes)

    def get_slice(
        self, dtype: object = "uint8", start: int = 0, stop: int = -1, step: int = 1
    ) -> Tensor:
        """Every `step`-th of the `stop - start` elements from byte `start`; -1 reads them all."""
        count = None if stop == -1 else stop - start
        return _elements("get_slice", self._bytes, dtype, start, count)[::step]
