"""DenseTensor: a tensor's data and its LoD, without its history."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from proa import _core
from proa._core import Tensor
from proa._types import dtype
from proa.device.place import Place, place_of
from proa.tensor._extend import method

Lod = Sequence[Sequence[int]]


def _is_valid(lod: Lod, shape: Sequence[int]) -> bool:
    """Each level starts at 0, never falls, and ends at the number of items in the next."""
    ends = [*(len(level) - 1 for level in lod[1:]), shape[0] if shape else None]
    return all(
        len(level) > 1 and level[0] == 0 and level[-1] == end and sorted(level) == list(level)
        for level, end in zip(lod, ends, strict=False)
    )


class DenseTensor:
    """The LoD is a list of levels, each the offsets at which sequences along axis 0 start."""

    def __init__(self, tensor: Tensor | None = None) -> None:
        self._tensor = Tensor() if tensor is None else tensor

    def set(self, array: Any, place: object = None, zero_copy: bool = False) -> None:
        """Takes the shape, dtype and values of `array`; with `zero_copy`, its memory."""
        place_of(place)
        if isinstance(array, (Tensor, DenseTensor)):
            array = array.__array__()
        data = _core.imported(array)[0] if zero_copy else _core.tensor_from(array, None)
        self._tensor.data = data

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def lod(self) -> list[list[int]]:
        return _core.lod(self._tensor)

    def set_lod(self, lod: Lod) -> None:
        levels = [[int(offset) for offset in level] for level in lod]
        if not _is_valid(levels, self.shape()):
            raise ValueError(f"the LoD {levels} does not fit a tensor of shape {self.shape()}")
        _core.set_lod(self._tensor, levels)

    def recursive_sequence_lengths(self) -> list[list[int]]:
        """The LoD as lengths instead of offsets."""
        return [[end - start for start, end in itertools.pairwise(level)] for level in self.lod()]

    def set_recursive_sequence_lengths(self, recursive_sequence_lengths: Lod) -> None:
        self.set_lod([[0, *itertools.accumulate(level)] for level in recursive_sequence_lengths])

    def has_valid_recursive_sequence_lengths(self) -> bool:
        return _is_valid(self.lod(), self.shape())

    def _dtype(self) -> dtype:
        return self._tensor.dtype

    def _place(self) -> Place:
        return self._tensor.place

    def _numel(self) -> int:
        return self._tensor._numel()

    def _share_data_with(self, other: DenseTensor) -> DenseTensor:
        self._tensor.data = other._tensor
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._tensor.__array__(dtype, copy)

    def __repr__(self) -> str:
        return f"DenseTensor(lod={self.lod()}, data={self._tensor.detach()!r})"


@method
def get_tensor(self: Tensor) -> DenseTensor:
    """Its own data: what is set there changes this tensor."""
    return DenseTensor(self)


@method
def value(self: Tensor) -> Tensor:
    """Itself, for `value().get_tensor()`."""
    return self
