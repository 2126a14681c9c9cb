"""The value types that the extension hands out: dtypes and shapes."""

from __future__ import annotations

import enum
import math
import sys
from collections.abc import Iterable
from typing import Any, SupportsIndex


class dtype(enum.Enum):
    """The type of a tensor's elements. The values are those in Paddle's files."""

    UNDEFINED = 0
    BOOL = 1
    UINT8 = 2
    INT8 = 3
    UINT16 = 4
    INT16 = 5
    UINT32 = 6
    INT32 = 7
    UINT64 = 8
    INT64 = 9
    FLOAT32 = 10
    FLOAT64 = 11
    COMPLEX64 = 12
    COMPLEX128 = 13
    PSTRING = 14
    FLOAT16 = 15
    BFLOAT16 = 16
    FLOAT8_E4M3FN = 17
    FLOAT8_E5M2 = 18

    __hash__ = object.__hash__

    def __str__(self) -> str:
        return f"paddle.{self.name.lower()}"

    def __repr__(self) -> str:
        return f"<DataType.{self.name}: {self.value}>"

    def __int__(self) -> int:
        return self.value


class VarType(enum.Enum):
    """The older names of the dtypes. Each is taken wherever a dtype is, but equals none."""

    BOOL = 0
    INT16 = 1
    INT32 = 2
    INT64 = 3
    FP16 = 4
    FP32 = 5
    FP64 = 6
    DENSE_TENSOR = 7
    UINT8 = 20
    INT8 = 21
    BF16 = 22
    COMPLEX64 = 23
    COMPLEX128 = 24
    UINT16 = 36
    UINT32 = 37
    UINT64 = 38

    @classmethod
    def of(cls, given: dtype) -> VarType:
        return cls[given.name.replace("BFLOAT", "BF").replace("FLOAT", "FP")]

    def __int__(self) -> int:
        return self.value


class ArgumentError(TypeError, ValueError):
    """An argument of the wrong type. Paddle raises either of these, by op and by argument."""


# Programs compare with these, but no tensor has one.
_UNHELD = (dtype.UNDEFINED, dtype.PSTRING, dtype.FLOAT8_E4M3FN, dtype.FLOAT8_E5M2)
DTYPES = {member.name.lower(): member for member in dtype if member not in _UNHELD}
FLOATS = frozenset({dtype.FLOAT16, dtype.BFLOAT16, dtype.FLOAT32, dtype.FLOAT64})
COMPLEXES = frozenset({dtype.COMPLEX64, dtype.COMPLEX128})
INTEGERS = frozenset(DTYPES.values()) - FLOATS - COMPLEXES - {dtype.BOOL}

# The short names mean what they do in NumPy, and uint16 is NumPy's stand-in for bfloat16.
_SPELLINGS: dict[object, dtype] = {
    **dict(DTYPES.items()),
    **{VarType.of(member): member for member in DTYPES.values()},
    **dict.fromkeys(["uint16"], dtype.BFLOAT16),
    **dict.fromkeys(["half"], dtype.FLOAT16),
    **dict.fromkeys(["single"], dtype.FLOAT32),
    **dict.fromkeys([float, "float", "double"], dtype.FLOAT64),
    **dict.fromkeys([int, "int", "long"], dtype.INT64),
    **dict.fromkeys([complex, "complex"], dtype.COMPLEX128),
    **dict.fromkeys([bool, "bool_"], dtype.BOOL),
}


def find_dtype(given: object) -> dtype | None:
    """The dtype that a name, a Python type or a NumPy type stands for, if any."""
    if isinstance(given, (str, type, VarType)) and given in _SPELLINGS:
        return _SPELLINGS[given]
    if isinstance(given, (str, dtype)) and (
        given in _UNHELD or given in ("float8_e4m3fn", "float8_e5m2")
    ):
        raise NotImplementedError(f"proa has no tensors of dtype {given}")
    numpy = sys.modules.get("numpy")
    if numpy and (
        isinstance(given, numpy.dtype)
        or (isinstance(given, type) and issubclass(given, numpy.generic))
    ):
        return _SPELLINGS.get(numpy.dtype(given).name)
    return given if isinstance(given, dtype) else None


def as_dtype(given: object) -> dtype:
    found = find_dtype(given)
    if found is None:
        raise TypeError(f"dtype must be one of {', '.join(DTYPES)}, got {given!r}")
    return found


def dtype_name(given: object) -> str:
    """NumPy's name for a dtype: "float32"."""
    return as_dtype(given).name.lower()


def element_size(given: dtype) -> int:
    bits = given.name.lstrip("BCEFILMNOPTUXA")
    return int(bits or 8) // 8


class Size(list[int]):
    """A shape: a list that also equals the tuple of its items."""

    __slots__ = ()

    def numel(self) -> int:
        return math.prod(self)

    def __eq__(self, other: object) -> bool:
        return list.__eq__(self, list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return list.__ne__(self, list(other) if isinstance(other, tuple) else other)

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        item = list.__getitem__(self, index)
        return Size(item) if type(item) is list else item

    def __add__(self, other: Iterable[int]) -> Size:  # type: ignore[override]
        return Size([*self, *other]) if isinstance(other, (list, tuple)) else NotImplemented

    def __radd__(self, other: Iterable[int]) -> Size:
        return Size([*other, *self]) if isinstance(other, (list, tuple)) else NotImplemented

    def __mul__(self, times: SupportsIndex) -> Size:
        return Size(list(self) * times)

    def __repr__(self) -> str:
        return f"paddle.Size({list(self)})"
