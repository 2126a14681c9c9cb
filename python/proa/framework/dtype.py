"""The default dtype, and the limits of each dtype."""

from __future__ import annotations

from proa import _core
from proa._types import FLOATS, INTEGERS, as_dtype, dtype_name, element_size, find_dtype

# The stored bits of the significand, and the greatest exponent.
_FORMATS = {"float16": (10, 15), "bfloat16": (7, 127), "float32": (23, 127), "float64": (52, 1023)}
_PARTS = {"complex64": "float32", "complex128": "float64"}


def get_default_dtype() -> str:
    """The name of the dtype that floats get when none is asked for."""
    return _core.default_dtype().name.lower()


def set_default_dtype(d: object) -> None:
    """Sets that dtype, for all threads."""
    if find_dtype(d) not in FLOATS:
        raise TypeError(f"set_default_dtype: d must be a float dtype, got {d!r}")
    _core.set_default_dtype(as_dtype(d))


class finfo:
    """The limits of a float dtype, or of a complex dtype's parts."""

    def __init__(self, dtype: object) -> None:
        name = dtype_name(dtype)
        self.dtype = _PARTS.get(name, name)
        if self.dtype not in _FORMATS:
            raise ValueError(f"finfo: dtype must be a float or complex dtype, got {name}")
        fraction, exponent = _FORMATS[self.dtype]
        self.bits = 8 * element_size(as_dtype(self.dtype))
        self.eps = 2.0**-fraction
        self.max = (2 - self.eps) * 2.0**exponent
        self.min = -self.max
        self.tiny = self.smallest_normal = 2.0 ** (1 - exponent)
        self.resolution = 10.0 ** -(len(str(2**fraction)) - 1)

    def __repr__(self) -> str:
        names = ["min", "max", "eps", "resolution", "smallest_normal", "tiny"]
        limits = ", ".join(f"{name}={getattr(self, name):g}" for name in names)
        return f"paddle.finfo({limits}, bits={self.bits}, dtype={self.dtype})"


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, dtype: object) -> None:
        self.dtype = dtype_name(dtype)
        if as_dtype(dtype) not in INTEGERS:
            raise ValueError(f"iinfo: dtype must be an integer dtype, got {self.dtype}")
        self.bits = 8 * element_size(as_dtype(dtype))
        self.min = 0 if self.dtype.startswith("u") else -(2 ** (self.bits - 1))
        self.max = self.min + 2**self.bits - 1

    def __repr__(self) -> str:
        return f"paddle.iinfo(min={self.min}, max={self.max}, bits={self.bits}, dtype={self.dtype})"
