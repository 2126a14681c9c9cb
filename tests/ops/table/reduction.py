"""Reductions, scans and norms."""

import numpy as np
from harness import ALL, FLOATS, INEXACT, INTEGERS, NUMBERS, REALS, Case, Op, Raises, T
from scipy import special

NAN, INF = np.nan, np.inf
BAD_AXIS = Raises(ValueError, "axis must be from -2 to 1", Case(T(2, 3), 2))
REPEATED_AXIS = Raises(ValueError, "twice", Case(T(2, 3), [1, -1]))
NOTHING = Raises(ValueError, "no elements", Case(T(0, 3), 0))
NANS = Case(T.of([[1, NAN, 3, NAN], [4, 6, 6, -INF], [NAN] * 4]), 1).using(grad=0)
EMPTY = Case(T(0, 3), 0).using(grad=0)


def over_axes(function):
    """Gives a NumPy reduction Paddle's arguments."""

    def reference(x, axis=None, keepdim=False, **options):
        everything = axis is None or axis == [] or x.ndim == 0
        axis = None if everything else tuple(np.atleast_1d(axis))
        return function(x, axis=axis, keepdims=keepdim, **options)

    return reference


def reduction(name, function, dtypes, cases=(), errors=(), **options):
    common = [
        Case(T(3, 4, 5), 1),
        Case(T(2, 3, 4), [2, -3], keepdim=True),
        Case(T(2, 3)),
        Case(T(2, 3), []),
        Case(T(), 0).using(grad=0),
    ]
    errors = [BAD_AXIS, REPEATED_AXIS, *errors]
    return Op(name, over_axes(function), [*common, *cases], errors, dtypes, **options)


def total(x, dtype=None, **options):
    dtype = dtype or ("int64" if x.dtype in ("bool", "int32") else x.dtype)
    return np.sum(x.astype(dtype), dtype=dtype, **options)


def mean(x, dtype=None, **options):
    return np.mean(x, **options).astype(dtype or x.dtype)


def prod(x, dtype=None, **options):
    return np.prod(x, dtype=dtype or x.dtype, **options)


def var(x, unbiased=True, correction=1, **options):
    return np.var(x, ddof=correction if unbiased else 0, **options)


def position(name):
    def reference(x, axis=None, keepdim=False, dtype="int64"):
        return getattr(np, name)(x, axis, keepdims=keepdim).astype(dtype)

    cases = [Case(T(3, 37, 5), 1), Case(T(3, 4)), Case(T(3, 4), keepdim=True), Case(T()), NANS]
    cases.append(Case(T(3, 4), -1, True, "int32"))
    bad_dtype = Raises(ValueError, "int32 or int64", Case(T(2), dtype="float32"))
    return Op(name, reference, cases, [BAD_AXIS, NOTHING, bad_dtype], REALS, grad=0)


def cumsum(x, axis=None, dtype=None):
    out = np.cumsum(x, axis, dtype or ("int64" if x.dtype.kind in "biu" else None))
    return out if axis is None else out.reshape(x.shape)


def vector_norm(x, p=2, axis=None, keepdim=False, dtype=None):
    size, options = np.abs(x), {"axis": axis, "keepdim": keepdim}
    if np.isinf(p):
        return over_axes(np.max if p > 0 else np.min)(size, **options)
    if p == 0:
        return over_axes(np.sum)(np.sign(size), **options)
    return over_axes(np.sum)(size**p, **options) ** (1 / p)


def matrix_norm(x, p="fro", axis=(-2, -1), keepdim=False):
    return np.linalg.norm(x, p, tuple(axis), keepdim)


def norm(x, p=None, axis=None, keepdim=False, dtype=None):
    if np.size(axis) == 2:
        return matrix_norm(x, p, axis, keepdim)
    return vector_norm(x, 2 if p in (None, "fro") else p, axis, keepdim)


ROWS = [
    reduction(
        "sum", total, ALL, [EMPTY, Case(T(9), dtype="int32").using(grad=0), Case(T(70, 300), 0)]
    ),
    reduction(
        "mean",
        mean,
        NUMBERS,
        [
            Case(T(0, 3), 0).using(dtypes=FLOATS, grad=0),
            Case(T(9), dtype="float32").using(dtypes=INTEGERS),
        ],
        [Raises(ValueError, "no elements", Case(T(0, dtype="int64")))],
    ),
    Op("sum", lambda x, axis, keepdim: x.sum(axis, keepdims=keepdim), [Case(T(2, 3), 1, True)]),
    reduction("prod", prod, NUMBERS, [EMPTY, Case(T.of([[2, 0, 3], [0, 0, 5]]), 1)]),
    reduction("max", np.max, REALS, [NANS, Case(T(0, 3), 1)], [NOTHING]),
    reduction("min", np.min, REALS, [NANS], [NOTHING]),
    reduction("amax", np.max, REALS, [NANS], [NOTHING]),
    reduction("amin", np.min, REALS, [NANS], [NOTHING]),
    reduction("all", np.all, ALL, [EMPTY, Case(T.of([[0, 1], [2, 3]]), 1)], grad=0),
    reduction("any", np.any, ALL, [EMPTY, Case(T.of([[0, 1], [0, 0]]), 1)], grad=0),
    reduction("count_nonzero", np.count_nonzero, ALL, [EMPTY], grad=0),
    position("argmax"),
    position("argmin"),
    reduction(
        "logsumexp",
        special.logsumexp,
        FLOATS,
        [Case(T.of([[1000, 999], [-INF, -INF], [INF, 0], [-INF, -1000]]), 1).using(grad=0)],
    ),
    reduction(
        "var",
        var,
        INEXACT,
        [Case(T(7), unbiased=False), Case(T(7), correction=2.5), Case(T(9, low=1000, high=1003))],
        [Raises(ValueError, "not both", Case(T(3), unbiased=True, correction=2))],
    ),
    reduction("std", lambda *a, **k: np.sqrt(var(*a, **k)), FLOATS, [Case(T(7), unbiased=False)]),
    reduction("nansum", lambda x, **k: total(np.where(x != x, 0, x), **k), REALS, [NANS]),
    reduction("nanmean", np.nanmean, REALS, [NANS]),
    Op(
        "cumsum",
        cumsum,
        [
            Case(T(3, 37), 1),
            Case(T(4, 3, 5), 0),
            Case(T(2, 3)),
            Case(T()),
            Case(T(3), 0, "int32").using(grad=0),
        ],
        [BAD_AXIS],
        ALL,
    ),
    Op(
        "cumprod",
        lambda x, dim=None: np.cumprod(x, dim, x.dtype),
        [Case(T(3, 5), 1), Case(T.of([[2, 0], [0, 3], [4, 0]]), 0).using(grad=1), Case(T(2, 3))],
        [BAD_AXIS],
        NUMBERS,
    ),
    Op(
        "linalg.vector_norm",
        vector_norm,
        [
            Case(T(3, 4, 5), axis=1),
            *(Case(T(3, 4), p, [0, 1], True) for p in (1, 3, 0, 0.5, -1, INF, -INF)),
            *(Case(T.of([0, 0]), p).using(grad=1) for p in (2, 3, 0.5)),
            Case(T(4), dtype="float64"),
        ],
        [Raises(RuntimeError, "int64", Case(T(2, dtype="int64")))],
        INEXACT,
    ),
    Op(
        "linalg.matrix_norm",
        matrix_norm,
        [
            Case(T(2, 3, 4)),
            *(Case(T(2, 3, 4), p, [2, 0]) for p in (1, -1, INF, -INF, 2, -2, "nuc")),
        ],
        [
            Raises(ValueError, "got 3", Case(T(2, 2), 3)),
            Raises(ValueError, "2 axes", Case(T(2))),
        ],
        INEXACT,
    ),
    Op(
        "norm",
        norm,
        [Case(T(3, 4)), Case(T(3, 4), "fro", 1), Case(T(3, 4), 1), Case(T(3, 4), 1, [0, 1], True)],
        [Raises(ValueError, "'two'", Case(T(2), "two"))],
        INEXACT,
    ),
    Op(
        "dist",
        lambda x, y, p=2: vector_norm(x - y, p),
        [Case(T(3, 4), T(4)), Case(T(3), T(3), INF), Case(T(3), T(3), 1.5)],
        [Raises(ValueError, r"\[2\].*\[3\]", Case(T(2), T(3)))],
        any_shape=True,
    ),
]
