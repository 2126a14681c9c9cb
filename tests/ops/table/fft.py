"""Discrete Fourier transforms, their frequencies and their shifts."""

import numpy as np
import scipy.fft
from harness import ALL, COMPLEX, WIDE_FLOATS, Case, Op, Raises, T

CASES = {
    "": [
        Case(T(3, 6)),
        Case(T(4, 3), 7, 0, "ortho"),
        Case(T(13), 4, norm="forward"),
        Case(T(2, 3), 1),
        Case(T(0, 4)),
    ],
    "2": [Case(T(2, 3, 4)), Case(T(4, 2, 5), (3, 7), (2, 0), "ortho")],
    "n": [Case(T(2, 3, 4)), Case(T(2, 3, 4), (4, 3), norm="forward"), Case(T(5, 2), axes=[0])],
}
ERRORS = {
    "": [
        Raises(ValueError, "positive", Case(T(4), 0)),
        Raises(ValueError, "axis", Case(T(4), axis=1)),
        Raises(ValueError, "at least 1 axis", Case(T())),
        Raises(RuntimeError, "bool", Case(T(4, dtype="bool"))),
        Raises(ValueError, "'unit'", Case(T(4), norm="unit")),
    ],
    "2": [
        Raises(ValueError, "at least 2 axes", Case(T(4))),
        Raises(ValueError, "name 2 axes", Case(T(4, 4), axes=[0])),
    ],
    "n": [
        Raises(ValueError, "one length for each", Case(T(4, 4), (2, 2), (0,))),
        Raises(ValueError, "axes must be a list", Case(T(4, 4), axes=1)),
        Raises(ValueError, "twice", Case(T(4, 4), axes=(0, 0))),
    ],
}


def transform(kind, rank):
    dtypes, errors = (*COMPLEX, *WIDE_FLOATS, "int64"), ERRORS[rank]
    if kind in ("rfft", "ihfft"):
        dtypes = dtypes[len(COMPLEX) :]
        errors = [*errors, Raises(RuntimeError, "real", Case(T(4, 4, dtype="complex64")))]
    return Op(f"fft.{kind}{rank}", getattr(scipy.fft, kind + rank), CASES[rank], errors, dtypes)


def frequencies(name):
    def reference(n, d=1.0, dtype=None):
        return getattr(np.fft, name)(n, d)

    cases = [Case(7), Case(6, 0.25, dtype="float64"), Case(1)]
    errors = [Raises(ValueError, "n must", Case(0)), Raises(ValueError, "d must", Case(3, 0))]
    return Op(f"fft.{name}", reference, cases, errors, ["float32"])


def shift(name):
    cases = [Case(T(5, 4, 3)), Case(T(3, 7), 1), Case(T(2, 3, 5), (-2, -1)), Case(T(1))]
    errors = [Raises(ValueError, "axes", Case(T(3), 1))]
    return Op(f"fft.{name}", getattr(np.fft, name), cases, errors, ALL)


ROWS = [
    *(
        transform(k, rank)
        for k in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
        for rank in CASES
    ),
    frequencies("fftfreq"),
    frequencies("rfftfreq"),
    shift("fftshift"),
    shift("ifftshift"),
]
