"""Elementwise arithmetic on two or more operands."""

import numpy as np
from harness import ALL, FLOATS, INEXACT, INTEGERS, NUMBERS, REALS, WIDE_FLOATS, Case, Op, Raises, T
from scipy.special import expit

NAN, INF = np.nan, np.inf
SIGNED = INTEGERS[:-1]


def misfits(**options):
    """The errors of any op on two operands."""
    return [
        Raises(ValueError, "do not broadcast", Case(T(2, 3), T(4), **options)),
        Raises(TypeError, "float32 and int64", Case(T(3), T(3, dtype="int64"), **options)),
    ]


def binary(name, reference, dtypes, cases=(), errors=(), right=None, **options):
    first = [Case(T(3, 37), T(37, **right or {})), Case(T(2, 1, 3), T(4, 1, **right or {}))]
    return Op(
        name,
        reference,
        [*first, *cases],
        [*misfits(), *errors],
        dtypes,
        any_shape=True,
        **options,
    )


def divide(x, y, rounding_mode=None):
    if rounding_mode == "floor":
        return x // y
    return np.trunc(x / y).astype(x.dtype) if rounding_mode else x / y


def scale(x, scale=1.0, bias=0.0, bias_after_scale=True, act=None):
    scale, bias = (np.reshape(number, ()).astype(x.dtype) for number in (scale, bias))
    out = x * scale + bias if bias_after_scale else (x + bias) * scale
    return {None: np.asarray, "relu": lambda y: y.clip(0), "sigmoid": expit}[act](out)


def power(x, y):
    if np.result_type(x, y).kind not in "iu":
        return np.power(x, y)
    return np.where((y < 0) & (abs(x) != 1), 0, np.power(x, np.abs(y).astype(x.dtype)))


BOOLS = Case(T(3, dtype="bool"), T(3, dtype="bool"))
BY_ZERO = Raises(ZeroDivisionError, "by zero", Case(np.array([1, 2]), np.array([3, 0])))
SIGNS = Case(T.of([7, -7, 7, -7, 8]), T.of([2, 2, -3, -3, -4])).using(
    dtypes=("float32", *SIGNED), grad=0
)
LEAST_BY_MINUS_ONE = Case(np.array([-(2**63)]), np.array([-1]))
NANS = Case(T.of([NAN, 1, NAN, -INF]), T.of([2, NAN, NAN, 0])).using(grad=0)

ROWS = [
    binary(
        "add",
        lambda x, y, alpha=None: x + (y if alpha is None else alpha * y),
        ALL,
        [
            Case(T(4), T(4), alpha=2.5).using(dtypes=INEXACT),
            Case(T(4), 2),
            Case(np.array([1, 2]), 2**60 + 7),
        ],
        kernels=1,
    ),
    binary(
        "subtract",
        lambda x, y, alpha=1: x - alpha * y,
        NUMBERS,
        [Case(T(4), T(4), alpha=3), Case(1.5, T(4))],
        [Raises(RuntimeError, "bool", BOOLS)],
    ),
    binary(
        "multiply",
        np.multiply,
        ALL,
        [
            Case(T(4), 0.25).using(dtypes=ALL),
            Case(T(4, low=0, high=0.5), 1e5).using(dtypes=FLOATS, grad=0),
        ],
        kernels=1,
    ),
    binary(
        "divide",
        divide,
        NUMBERS,
        [
            Case(T(4), 300).using(dtypes=INTEGERS),
            Case(*SIGNS.args, rounding_mode="trunc").using(**SIGNS.overrides),
            Case(*SIGNS.args, rounding_mode="floor").using(**SIGNS.overrides),
            Case(T.of([1, -1, 0]), 0).using(dtypes=("float32", "int32"), grad=0),
        ],
        [Raises(ValueError, "rounding_mode", Case(T(2), T(2), rounding_mode="up"))],
        right={"low": 1},
    ),
    binary("true_divide", np.divide, NUMBERS, right={"low": 1}),
    binary(
        "floor_divide",
        np.floor_divide,
        REALS,
        [
            SIGNS,
            LEAST_BY_MINUS_ONE,
            Case(T.of([1, -1, 1, 1, 0, INF]), T.of([0.1, INF, INF, 0, 0, 2])).using(
                dtypes=WIDE_FLOATS
            ),
        ],
        [BY_ZERO, Raises(RuntimeError, "real", Case(T(2, dtype="complex64"), 2))],
        right={"low": 1},
        grad=0,
    ),
    binary(
        "remainder",
        np.remainder,
        REALS,
        [
            SIGNS,
            LEAST_BY_MINUS_ONE,
            Case(T.of([1, 1e20, -1]), T.of([0, 3, INF])).using(dtypes=WIDE_FLOATS, grad=0),
        ],
        [BY_ZERO],
        right={"low": 1},
    ),
    binary("maximum", np.maximum, REALS, [NANS], kernels=1),
    binary("minimum", np.minimum, REALS, [NANS]),
    binary("fmax", np.fmax, REALS, [NANS]),
    binary("fmin", np.fmin, REALS, [NANS]),
    Op(
        "scale",
        scale,
        [
            Case(T(3, 5), 2.5, 1.5),
            Case(T(4), np.array([3.0], "float32"), 0.5, False),
            Case(T(6), 2, act="relu").using(dtypes=FLOATS),
            Case(T(6), act="sigmoid").using(dtypes=FLOATS),
        ],
        [Raises(ValueError, "scale must have one element", Case(T(3), T(3)))],
        NUMBERS,
        any_shape=True,
    ),
    Op(
        "increment",
        lambda x, value=1: (x + value, x + value),
        [Case(T(1), 3), Case(T())],
        [Raises(ValueError, "one element", Case(T(2)))],
        REALS,
        updates=[0],
    ),
    Op(
        "add_n",
        lambda inputs: sum(inputs) if isinstance(inputs, list) else inputs,
        [Case([T(2, 3), T(2, 3), T(2, 3)]), Case([T(2)]), Case(T(2, 3))],
        [
            Raises(ValueError, "at least one", Case([])),
            Raises(ValueError, "one shape", Case([T(2, 3), T(3)])),
            Raises(ValueError, "same dtype", Case([T(3), T(3, dtype="float64")])),
        ],
        NUMBERS,
        any_shape=True,
        kernels=1,
    ),
    Op(
        "lerp",
        lambda x, y, weight: x + weight * (y - x),
        [Case(T(2, 3), T(3), T(2, 1)), Case(T(3), T(3), 0.25)],
        [Raises(RuntimeError, "int64", Case(T(2, dtype="int64"), T(2, dtype="int64"), 0.5))],
        any_shape=True,
    ),
    Op(
        "clip",
        lambda x, min=None, max=None: np.clip(x, min, max),
        [
            Case(T(3, 37), -1, 1),
            Case(T(9), max=0.5).using(dtypes=REALS),
            Case(T(9), np.array(0.25, "float32")),
            Case(T.of([NAN, INF, -INF]), 0).using(grad=0),
            Case(T.of([0, 100]), -300, 300).using(dtypes=("int8", "uint8")),
        ],
        [Raises(ValueError, "min is 3", Case(T(2), 3, 1))],
        REALS,
        any_shape=True,
    ),
    Op(
        "_C_ops.elementwise_pow",
        power,
        [
            Case(T(3, 5, low=0.5), T(5, low=0)),
            Case(T.of([2, -1, -1, 1, 3, 0]), T.of([-1, -3, -2, -9, 39, 0])).using(dtypes=["int64"]),
            Case(T.of([0, 0, -2, -2]), T.of([0, 2, 3, 0.5])).using(grad=0),
        ],
        misfits(),
        NUMBERS,
        tol=4,
        any_shape=True,
    ),
    Op(
        "_C_ops.pow_operator",
        power,
        [
            Case(T(3, 5), 3),
            *(Case(T(5, low=0.5), y) for y in (0.5, -1.5, 0, 1, -2, 2.5, 9, 0.3)),
            Case(T(5, low=1), 0.5).using(dtypes=("int32", *INEXACT)),
            Case(T.of([0, -1.5]), 2),
            Case(T.of([3, -1, 1]), 39).using(dtypes=["int64"]),
            Case(T.of([3, -1, 1]), -3).using(dtypes=SIGNED),
            Case(T.of([3, 1]), -2).using(dtypes=["uint8"]),
        ],
        None,
        NUMBERS,
        any_shape=True,
        kernels=1,
    ),
    Op("pow", lambda x, y: x * x, [Case(T(3), 2.0)], dtypes=NUMBERS),
    Op("pow", power, [Case(T(2, 3, low=0.5), T(3)), Case(T(3), 2), Case(2, T(3))], misfits()),
]
