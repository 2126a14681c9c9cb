"""Signs, exponents and factors."""

import numpy as np
from harness import ALL, FLOATS, INTEGERS, NUMBERS, REALS, WIDE_FLOATS, Case, Op, Raises, T

NAN, INF = np.nan, np.inf
EDGES = T.of([0.0, -0.0, 1, -3, 1e-40, 3e38, INF, -INF, NAN])
NO_COMPLEX = [Raises(RuntimeError, "complex64", Case(T(2, dtype="complex64")))]
MISFIT = [Raises(ValueError, r"\[2\].*\[3\]", Case(T(2), T(3)))]
PAIR = Case(T(2, 5), T(5))
# Neighbouring Fibonacci numbers, and the ends of the range, take the most steps.
HARD = Case(
    np.array([0, 0, -12, 7540113804746346429, 2**63 - 1, 2**62, 3 << 40]),
    np.array([0, 5, 18, 4660046610375530309, 2**63 - 2, 2**63 - 1, 9 << 50]),
)


def elementwise(name, reference, cases, errors=MISFIT, dtypes=WIDE_FLOATS, **options):
    return Op(name, reference, cases, errors, dtypes, any_shape=True, **options)


def predicate(name, errors=NO_COMPLEX, dtypes=("float32", "bfloat16", "int32")):
    return elementwise(name, getattr(np, name), [Case(T(9)), Case(EDGES)], errors, dtypes, grad=0)


def is_next(out, x, y):
    np.testing.assert_array_equal(out, np.nextafter(x.astype("float32"), y.astype("float32")))


ROWS = [
    predicate("signbit"),
    predicate("isposinf"),
    predicate("isneginf"),
    predicate("isreal", None, ALL),
    elementwise(
        "positive",
        np.positive,
        [Case(T(3))],
        [Raises(TypeError, "bool", Case(T(2, dtype="bool")))],
        NUMBERS,
    ),
    elementwise(
        "copysign",
        lambda x, y: np.copysign(x, y).astype(x.dtype),
        [
            PAIR,
            Case(EDGES, -0.0).using(grad=0),
            Case(T(3), T(3, dtype="float64")).using(result="float64"),
        ],
        dtypes=REALS,
    ),
    elementwise(
        "heaviside",
        lambda x, y: np.heaviside(x, y).astype(x.dtype),
        [PAIR, Case(T.of([0, 1, -1], grad=False), T(3))],
        dtypes=("float32", "float16", "int64"),
    ),
    elementwise(
        "nextafter",
        None,
        [PAIR, Case(EDGES, T.of([[-INF], [0], [INF], [NAN]]))],
        dtypes=["float32"],
        check=is_next,
        grad=0,
    ),
    elementwise(
        "ldexp",
        lambda x, y: x * 2.0**y,
        [
            PAIR,
            Case(T.of([2.0**-1000, 0, 1]), T.of([2000, INF, -INF])).using(
                dtypes=["float64"], grad=0, reference=lambda x, y: np.array([2.0**1000, 0, 0])
            ),
        ],
    ),
    elementwise(
        "frexp",
        lambda x: tuple(part.astype(float) for part in np.frexp(x)),
        [Case(T(9)), Case(T.of([0, 8, 5e-324, INF, NAN])).using(dtypes=["float64"], grad=0)],
        [Raises(TypeError, "int64", Case(T(2, dtype="int64")))],
        FLOATS,
    ),
    elementwise(
        "hypot",
        np.hypot,
        [PAIR, Case(T.of([3e30, 0, INF]), T.of([4e30, 0, 1])).using(grad=0)],
        dtypes=FLOATS,
    ),
    elementwise("gcd", np.gcd, [PAIR, HARD], dtypes=INTEGERS[::2]),
    elementwise("lcm", np.lcm, [PAIR], dtypes=["int32"]),
    elementwise(
        "stanh",
        lambda x, a=0.67, b=1.7159: b * np.tanh(a * x),
        [Case(T(9)), Case(T(9), 2, 3)],
        [Raises(ValueError, "scale_a", Case(T(2), T(2)))],
    ),
]
