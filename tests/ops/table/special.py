"""Special functions. tests/ops/test_special.py measures their accuracy."""

import numpy as np
from harness import FLOATS, Case, Op, Raises, T
from scipy import special

NAN, INF = np.nan, np.inf
NO_COMPLEX = Raises(RuntimeError, "complex64", Case(T(2, dtype="complex64")))
DTYPES = ("float64", "float32", "bfloat16")


def unary(name, reference, edges, low=None, high=None):
    cases = [
        Case(T(2, 9, low=low, high=high)),
        Case(T.of([*edges, NAN])).using(
            grad=0, reference=lambda x: np.array([*edges.values(), NAN])
        ),
    ]
    return Op(name, reference, cases, [NO_COMPLEX], DTYPES, any_shape=True, kernels=1)


def incomplete(name, reference):
    cases = [
        Case(T(2, 3, low=0.5, high=12), T(3, low=0.5, high=9)),
        Case(T.of([0, 0, 1, 1, INF, NAN]), T.of([0, 1, 0, INF, 1, 0])).using(grad=0),
    ]
    errors = [Raises(ValueError, "y must not be negative", Case(T.of([1]), T.of([-1])))]
    return Op(name, reference, cases, errors, DTYPES[:2], grad=1, any_shape=True)


ROWS = [
    unary("lgamma", special.gammaln, {0: INF, 1: 0, 2: 0, -3: INF, INF: INF, -INF: INF}, 0.2, 11),
    unary("digamma", special.digamma, {0: -INF, -3: NAN, INF: INF}, 0.2, 11),
    unary("erfinv", special.erfinv, {0: 0, 1: INF, -1: -INF, 2: NAN}, -0.9, 0.9),
    unary("i0", special.i0, {0: 1, -INF: INF}),
    unary("i1", special.i1, {0: 0, -INF: -INF}),
    unary("i0e", special.i0e, {0: 1, INF: 0}),
    unary("i1e", special.i1e, {0: 0, INF: 0}),
    unary("sinc", np.sinc, {0: 1, 3: 0, INF: 0}),
    Op(
        "polygamma",
        lambda x, n: special.polygamma(n, x),
        [Case(T(9, low=0.5, high=11), 1), Case(T.of([-0.4, -2.7, 3]), 2)],
        [Raises(ValueError, "got -1", Case(T(2), -1))],
        DTYPES,
        any_shape=True,
    ),
    Op(
        "multigammaln",
        special.multigammaln,
        [Case(T(2, 3, low=1.5, high=9), 3)],
        [Raises(ValueError, "got 0", Case(T(2), 0))],
        DTYPES[:2],
        grad=1,
    ),
    incomplete("gammainc", special.gammainc),
    incomplete("gammaincc", special.gammaincc),
    Op(
        "logaddexp",
        np.logaddexp,
        [
            Case(T(2, 9), T(9)),
            Case(T.of([1, 900]), T.of([1, 900])).using(dtypes=["float64"]),
            Case(T.of([INF, -INF, INF, NAN]), T.of([INF, -INF, -INF, 0])).using(grad=0),
        ],
        [Raises(ValueError, r"\[2\].*\[3\]", Case(T(2), T(3)))],
        FLOATS,
        any_shape=True,
    ),
]
