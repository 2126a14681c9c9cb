"""Copies, changes of dtype, and the parts of complex numbers."""

import dataclasses

import numpy as np
from harness import ALL, COMPLEX, INEXACT, WIDE_FLOATS, Case, Op, Raises, T, paddle


def cast(x, dtype):
    kept = x if dtype == "bool" or dtype in COMPLEX else x.real
    return kept.astype("float32" if dtype == "bfloat16" else dtype)


def part(name, reference, errors=None):
    return Op(name, reference, [Case(T(3, 37))], errors, COMPLEX + WIDE_FLOATS, any_shape=True)


ROWS = [
    Op(
        "cast",
        cast,
        [
            Case(T(3, 37), dtype="complex128").using(grad=0),
            Case(T(5), dtype="float64").using(dtypes=INEXACT),
            *(Case(T(9, low=0, high=9), dtype=dtype).using(dtypes=ALL, grad=0) for dtype in ALL),
        ],
        [Raises(TypeError, "float33", Case(T(2), "float33"))],
        ALL,
        any_shape=True,
        kernels=1,
    ),
    Op(
        "_C_ops.assign",
        lambda x, output=None: x if output is None else (x, x),
        [Case(T(2, 3)), Case(T(2, 3), T(4, dtype="int32")).using(updates=[1], grad=0)],
        None,
        ALL,
        any_shape=True,
    ),
    Op(
        "assign",
        lambda x: np.array([x]) if isinstance(x, float) else np.asarray(x),
        [Case(T(2, 3)), Case([1, 2]), Case(2.5).using(result="float64")],
        call=lambda x: paddle.assign(x),
    ),
    Op(
        "complex",
        lambda real, imag: real + 1j * imag,
        [Case(T(3, 37), T(37))],
        [Raises(ValueError, "same dtype", Case(T(2), T(2, dtype="float64")))],
        WIDE_FLOATS,
        any_shape=True,
    ),
    Op(
        "polar",
        lambda radius, angle: radius * np.exp(1j * angle),
        [Case(T(3, 37), T(37)), Case(T(2), T(2, dtype="float64")).using(result="complex128")],
        [Raises(RuntimeError, "angle", Case(T(2), T(2, dtype="int64")))],
        WIDE_FLOATS,
        any_shape=True,
    ),
    part("real", np.real),
    part("imag", np.imag),
    part("conj", np.conj),
    part("angle", np.angle, [Raises(RuntimeError, "int32", Case(T(2, dtype="int32")))]),
    Op(
        "as_real",
        lambda x: np.stack([x.real, x.imag], -1),
        [Case(T(3, 5))],
        [Raises(RuntimeError, "complex", Case(T(2, dtype="float32")))],
        COMPLEX,
        any_shape=True,
        kernels=0,
    ),
    Op(
        "as_complex",
        lambda x: x[..., 0] + 1j * x[..., 1],
        [Case(T(3, 5, 2)), Case(T(2))],
        [
            Raises(ValueError, "size 2", Case(T(2, 3))),
            Raises(RuntimeError, "int32", Case(T(2, dtype="int32"))),
        ],
        WIDE_FLOATS,
        kernels=0,
    ),
]
ROWS += [dataclasses.replace(row, name=f"view_{row.name}") for row in ROWS[-2:]]
