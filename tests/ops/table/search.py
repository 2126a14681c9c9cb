"""The ops that sort, select by rank, find distinct values and search."""

import numpy as np
from harness import FLOATS, REALS, Case, Op, Raises, T


def argsort(x, axis=-1, descending=False, stable=False):
    if x.ndim == 0:
        return np.array(0)
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(argsort(np.flip(x, axis), axis), axis)


def sort(x, axis=-1, descending=False):
    return np.take_along_axis(x, argsort(x, axis, descending), axis) if x.ndim else x


def ranked(x, ranks, axis, descending=False):
    order = argsort(x, axis, descending).take(ranks, axis)
    return sort(x, axis, descending).take(ranks, axis), order


def median(x, axis=None, keepdim=False):
    return np.median(x.astype("float64"), axis, keepdims=keepdim)


def unique(x, *wanted, axis=None, dtype="int64"):
    found = np.unique(x if axis is not None else x.ravel(), *wanted, axis=axis, equal_nan=False)
    return [found[0], *(extra.astype(dtype) for extra in found[1:])] if any(wanted) else found


def unique_consecutive(x, return_inverse=False, return_counts=False, axis=None):
    rows = x.ravel() if axis is None else np.moveaxis(x, axis, 0)
    starts = np.array([i == 0 or np.any(row != rows[i - 1]) for i, row in enumerate(rows)], bool)
    runs = np.cumsum(starts) - 1
    extras = [runs] * return_inverse + [np.bincount(runs)] * return_counts
    return [np.moveaxis(rows[starts], 0, axis or 0), *extras]


def searchsorted(sequence, values, out_int32=False, right=False, side=None, sorter=None):
    if sequence.ndim > 1:
        rows = zip(sequence, values, strict=True)
        return np.array([searchsorted(*row, out_int32, right) for row in rows])
    found = np.searchsorted(sequence, values, side or ("right" if right else "left"), sorter)
    return found.astype("int32" if out_int32 else "int64")


X = T(3, 5)
TIES = T.of([2, np.nan, -0.0, 2, 0, -np.inf, np.nan, 2])
ROWS_TWICE = T.of([[2, 1, 0, 4, 1], [1, 5, 5, 0, 0], [2, 1, 0, 4, 1], [2, 1, 0, 4, 0]])
BAD_AXIS = "axis must be from -2 to 1"

ROWS = [
    Op(
        "argsort",
        argsort,
        [Case(X), Case(X, 0, True), Case(TIES, stable=True), Case(TIES, descending=True)],
        [Raises(ValueError, BAD_AXIS, Case(X, 2))],
        dtypes=REALS,
        grad=0,
        any_shape=True,
    ),
    Op(
        "sort",
        sort,
        [Case(X), Case(X, 0, True), Case(TIES).using(grad=0)],
        [
            Raises(RuntimeError, "real dtype", Case(T(3, dtype="complex64"))),
            Raises(TypeError, "dim", Case(X, dim=0)),
        ],
        dtypes=REALS,
        any_shape=True,
    ),
    Op(
        "topk",
        lambda x, k, axis=-1, largest=True: (
            ranked(x, range(k), axis, largest) if x.ndim else (x, 0)
        ),
        [Case(X, 2), Case(X, 3, 0, False), Case(TIES, 4).using(grad=0), Case(T(), 1)],
        [
            Raises(ValueError, "k must be from 1 to 5, got 6", Case(X, 6)),
            Raises(ValueError, "got 0", Case(X, 0)),
        ],
        dtypes=REALS,
        kernels=2,
    ),
    Op(
        "kthvalue",
        lambda x, k, axis=-1, keepdim=False: ranked(x, [k - 1] if keepdim else k - 1, axis),
        [Case(X, 2), Case(X, 3, 0, True), Case(TIES, 5).using(grad=0)],
        [Raises(ValueError, "k must be from 1 to 3", Case(X, 4, 0))],
        dtypes=REALS,
    ),
    Op(
        "median",
        median,
        [
            Case(T(3, 4), 1),
            Case(X, keepdim=True),
            Case(T(4, 3), 0, mode="min").using(
                reference=lambda x, axis, mode: ranked(x, 1, axis), result=None
            ),
            Case(T(3, 4), dim=1).using(reference=lambda x, dim: ranked(x, 1, dim), result=None),
            Case(TIES).using(grad=0),
            Case(TIES, 0, mode="min").using(
                reference=lambda x, axis, mode: (np.nan, 1), grad=0, result=None, dtypes=FLOATS
            ),
        ],
        [Raises(ValueError, "mode must be one of", Case(X, mode="max"))],
        dtypes=REALS,
        result=lambda dtype: "float64" if dtype == "float64" else "float32",
    ),
    Op(
        "unique",
        unique,
        [
            Case(ROWS_TWICE, True, True, True),
            Case(ROWS_TWICE, True, True, True, axis=0, dtype="int32").using(result=lambda own: own),
            Case(T(2, 9, 2, low=0, high=2), False, True, axis=-2).using(dtypes=["int64"]),
            Case(TIES),
            Case(T(0), True, True, True),
            Case(T(), False, False, True),
        ],
        [Raises(TypeError, "int32 or int64", Case(X, dtype="float32"))],
        dtypes=REALS,
        grad=0,
    ),
    Op(
        "unique_consecutive",
        unique_consecutive,
        [
            Case(T.of([[1, 1, 2], [2, 2, 1]]), True, True),
            Case(T.of([[1, 1, 1, 1], [2, 2, 3, 2]]), False, True, 1),
            Case(T(0), True),
        ],
        [Raises(ValueError, BAD_AXIS, Case(X, axis=2))],
        dtypes=REALS,
        grad=0,
    ),
    Op(
        "searchsorted",
        searchsorted,
        [
            Case(T.of([0, 1, 1, 1, 4, 7]), T.of([[1, 0], [9, 5]])),
            Case(T.of([[0, 1, 1, 3], [2, 2, 2, 2]]), T.of([[1, 3], [2, 1]]), True, True),
            Case(T.of([1, 2, np.nan]), TIES, side="right"),
            Case(T.of([3, 1, 2]), np.array(2), sorter=np.array([1, 2, 0])),
            Case(T(0), T(2)),
        ],
        [Raises(RuntimeError, "only along the last axis", Case(X, T(2, 5)))],
        dtypes=REALS,
        grad=0,
    ),
]
