"""Comparisons, logic, operations on bits, and choosing by a condition."""

import numpy as np
from harness import ALL, BOOL, COMPLEX, INTEGERS, Case, Op, Raises, T
from table.arithmetic import binary

NAN, INF = np.nan, np.inf
BITS = INTEGERS + BOOL
NO_FLOATS = Raises(RuntimeError, "float32", Case(T(2, dtype="float32"), T(2, dtype="float32")))
MIXED = Raises(ValueError, "same dtype", Case(T(2, dtype="int32"), T(2, dtype="int64")))
NEAR = T.of([1, 1, 1, INF, INF, NAN, 0]), T.of([1, 1.000002, 1.1, INF, -INF, NAN, INF])


def comparison(name, reference):
    cases = [
        Case(T.of([1, 2, 3, NAN, NAN]), T.of([2, 2, 2, 2, NAN])),
        Case(T.of([1 + 1j, 1 + 2j, 1 + 3j]), T.of(1 + 2j)).using(dtypes=COMPLEX),
        Case(T.of([44, 200]), 300).using(dtypes=["uint8"]),
        Case(T.of([1, 2]), 1.5).using(dtypes=["int64"]),
    ]
    return binary(name, reference, ALL, cases, grad=0, kernels=1)


def logical(name, reference):
    return binary(name, reference, ALL, [Case(T.of([0, 0, 2, NAN]), T.of([0, 1, 0, 3]))], grad=0)


def bitwise(name, reference):
    return Op(name, reference, [Case(T(3, 37), T(37))], [NO_FLOATS, MIXED], BITS, any_shape=True)


def shift_right(x, y, is_arithmetic=True):
    unsigned = f"u{x.itemsize}"
    return x >> y if is_arithmetic else (x.view(unsigned) >> y.view(unsigned)).view(x.dtype)


def shift(name, reference):
    cases = [
        Case(T(3, 37), T(37, low=0, high=8)),
        Case(T(4), T.of([1, 64, 100, -1]), False).using(dtypes=INTEGERS),
        Case(T(4), T.of([1, 64, 100, -1])),
    ]
    return Op(name, reference, cases, [NO_FLOATS], INTEGERS, any_shape=True)


def closeness(name, reference):
    cases = [
        Case(T(3, 9), T(3, 9), 0.5, 0.25),
        Case(*NEAR),
        Case(*NEAR, equal_nan=True),
        Case(T.of([1, NAN]), T.of([1, NAN]), equal_nan=True),
    ]
    return Op(name, reference, cases, [MIXED], ALL, grad=0, any_shape=True)


ROWS = [
    comparison("equal", np.equal),
    comparison("not_equal", np.not_equal),
    comparison("less_than", np.less),
    comparison("less_equal", np.less_equal),
    comparison("greater_than", np.greater),
    comparison("greater_equal", np.greater_equal),
    Op(
        "equal_all",
        np.array_equal,
        [
            Case(T(2, 3), T(2, 3)),
            Case(T.of([1, 2]), T.of([1, 2])),
            Case(T.of([1, 1]), T.of([1])),
            Case(T.of([NAN]), T.of([NAN])),
        ],
        [MIXED],
        ALL,
        grad=0,
        any_shape=True,
    ),
    closeness("isclose", np.isclose),
    closeness("allclose", np.allclose),
    logical("logical_and", np.logical_and),
    logical("logical_or", np.logical_or),
    logical("logical_xor", np.logical_xor),
    Op("logical_not", np.logical_not, [Case(T.of([0, 1, 2]))], None, ALL, grad=0),
    bitwise("bitwise_and", np.bitwise_and),
    bitwise("bitwise_or", np.bitwise_or),
    bitwise("bitwise_xor", np.bitwise_xor),
    Op(
        "bitwise_not",
        np.invert,
        [Case(T(3, 37))],
        [Raises(RuntimeError, "float32", Case(T(2, dtype="float32")))],
        BITS,
        any_shape=True,
    ),
    shift("bitwise_left_shift", lambda x, y, is_arithmetic=True: x << y),
    shift("bitwise_right_shift", shift_right),
    Op(
        "where",
        np.where,
        [
            Case(T(3, 37, dtype="bool"), T(37), T(3, 1)),
            Case(T(5, dtype="bool"), T(5), 0.5),
            Case(T(5, dtype="bool"), 1, 0),
            Case(T(5, dtype="bool"), 1.5, -INF).using(result="float32"),
            Case(T(3, 4, dtype="bool")),
        ],
        [
            Raises(ValueError, "condition must", Case(T(2), T(2), T(2))),
            Raises(ValueError, "or neither", Case(T(2, dtype="bool"), T(2))),
        ],
        ALL,
        any_shape=True,
        kernels=1,
    ),
    Op(
        "where_",
        lambda *args: [np.where(*args)] * 2,
        [Case(T(3, 4, dtype="bool"), T(3, 4), T(4))],
        [Raises(ValueError, r"x has shape \[4\]", Case(T(3, 4, dtype="bool"), T(4), T(4)))],
        updates=[1],
    ),
]
