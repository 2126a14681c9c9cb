"""DenseTensor: a tensor's data and its LoD, without its history."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from proa import _core
from proa._core import Tensor
from proa._types import VarType, as_dtype, dtype_name
from proa.device.place import HOST, Place, placed
from proa.framework.settings import capturing
from proa.tensor._extend import method

Lod = Sequence[Sequence[int]]


def _is_valid(lod: Lod, shape: Sequence[int]) -> bool:
    """Each level starts at 0, never falls, and ends at the number of items in the next."""
    # A tensor with no rows takes any number, so that the LoD can be set before the data.
    ends = [*(len(level) - 1 for level in lod[1:]), shape[0] or None if shape else -1]
    return all(
        len(level) > 1 and level[0] == 0 and end in (level[-1], None) and sorted(level) == level
        for level, end in zip(lod, ends, strict=False)
    )


# A DenseTensor holds real elements, even while a program is being built.
_moved = capturing(None)(placed)


class DenseTensor:
    """The LoD is a list of levels, each the offsets at which sequences along axis 0 start."""

    def __init__(self, recursive_sequence_lengths: Lod = ()) -> None:
        self._tensor = Tensor()
        self.set_recursive_sequence_lengths(recursive_sequence_lengths)

    def set(self, array: Any, place: object = None, zero_copy: bool = False) -> None:
        """Takes the shape, dtype and values of `array`; with `zero_copy`, its memory."""
        import numpy

        array, held = numpy.asarray(array), self._tensor
        data = _core.imported(array)[0] if zero_copy else _core.tensor_from(array, None, HOST)
        data = _moved(data, place or held.place)
        is_alike = (data.shape, data.dtype, data.place) == (held.shape, held.dtype, held.place)
        if is_alike and not zero_copy:
            _core.set_value(self._tensor, data)
        else:
            self._hold(data)

    def _hold(self, data: Tensor) -> None:
        lod = self.lod()
        self._tensor.data = data
        _core.set_lod(self._tensor, lod)

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    _get_dims = shape

    def _set_dims(self, dims: Sequence[int]) -> None:
        """Keeps the elements if `dims` holds as many, and otherwise starts from zeros."""
        if math.prod(dims) == self._numel():
            self._hold(self._tensor.detach().reshape(dims))
        else:
            self._hold(_core.zeros(list(dims), self._tensor.dtype, _core.device_of(self._tensor)))

    def _mutable_data(self, place: object, dtype: object) -> int:
        """The address of its elements, which start from zeros if they had another dtype."""
        if as_dtype(dtype) != self._tensor.dtype:
            self._hold(_core.zeros(self.shape(), as_dtype(dtype), HOST))
        self._hold(_moved(self._tensor.detach(), place))
        return self._ptr()

    def _alloc_float(self, place: object) -> None:
        self._mutable_data(place, "float32")

    def _alloc_double(self, place: object) -> None:
        self._mutable_data(place, "float64")

    def _alloc_int(self, place: object) -> None:
        self._mutable_data(place, "int32")

    def _clear(self) -> None:
        self._tensor._clear_data()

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

    def _dtype(self) -> VarType:
        return VarType.of(self._tensor.dtype)

    def _place(self) -> Place:
        return self._tensor.place

    def _layout(self) -> str:
        return self._tensor.layout

    def _numel(self) -> int:
        return self._tensor._numel()

    def _is_initialized(self) -> bool:
        return self._tensor._is_initialized()

    def _ptr(self) -> int:
        return self._tensor.data_ptr()

    def _share_data_with(self, other: DenseTensor) -> DenseTensor:
        self._hold(other._tensor)
        return self

    @capturing(None)
    def _copy(self, place: object) -> DenseTensor:
        return self._tensor.detach()._copy_to(place).get_tensor()

    def _copy_from(self, tensor: DenseTensor, place: object) -> None:
        self._hold(tensor._copy(place)._tensor)

    def _slice(self, begin: int, end: int) -> DenseTensor:
        """A view of those rows."""
        return self._tensor.detach()[begin:end].get_tensor()

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> DenseTensor:
        """A copy of the same rank: an integer keeps its axis."""
        part = self._tensor.detach()
        for axis, item in enumerate(index if isinstance(index, tuple) else (index,)):
            kept = item if isinstance(item, slice) else [item]
            part = part[(slice(None),) * axis + (kept,)]
        return part.clone().get_tensor()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._tensor.__array__(dtype, copy)

    def __repr__(self) -> str:
        numbers = self._tensor.detach().flatten().tolist()
        fields = {
            "lod": "".join(map(str, self.lod())).replace("[", "{").replace("]", "}").join("{}"),
            "shape": self.shape(),
            "layout": self._layout(),
            "place": self._place(),
            "dtype": dtype_name(self._tensor.dtype),
            "data": " ".join(str(n) if type(n) is int else f"{n:g}" for n in numbers).join("[]"),
        }
        return "\n".join(f"  - {name}: {text}" for name, text in fields.items() if text != "{}")


@method
def get_tensor(self: Tensor) -> DenseTensor:
    """Its own data: what is set there changes this tensor."""
    dense = DenseTensor.__new__(DenseTensor)
    dense._tensor = self
    return dense


@method
def value(self: Tensor) -> Tensor:
    """Itself, for `value().get_tensor()`."""
    return self
