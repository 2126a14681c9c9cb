"""Running values, ranks, histograms and distances."""

import numpy as np
from harness import WIDE_FLOATS, Case, Op, Raises, T
from scipy import integrate, spatial, stats

NAN, INF = np.nan, np.inf
X = T(3, 5)
GAPS = T.of([[1, NAN, 4, 2, 3], [5, 7, 6, 9, 8], [NAN] * 5])
TIES = T.of([[1, 3, 3, 1, 2], [5, 4, 4, 2, 2]])
SOME = ("float32", "float64", "int32")
BAD_AXIS = Raises(ValueError, "axis", Case(X, 2))


def op(name, reference, cases, errors=(BAD_AXIS,), dtypes=WIDE_FLOATS, **options):
    return Op(name, reference, cases, errors, dtypes, **{"grad": 1} | options)


def running(name, extreme):
    def reference(x, axis=None, dtype="int64"):
        x, axis = (x.ravel(), 0) if axis is None else (x, axis)
        best = extreme.accumulate(x, axis)
        places = np.where((best == x) | np.isnan(x), np.indices(x.shape)[axis], 0)
        return best, np.maximum.accumulate(places, axis).astype(dtype)

    cases = [Case(X, 1), Case(X), Case(TIES, 1, "int32").using(grad=0), Case(GAPS, 1).using(grad=0)]
    return op(name, reference, cases, dtypes=SOME)


def logcumsumexp(x, axis=-1, flatten=False, exclusive=False, reverse=False):
    x = x.ravel() if flatten else x
    out = np.logaddexp.accumulate(np.flip(x, axis) if reverse else x, axis)
    if exclusive:
        out = np.delete(np.insert(out, 0, -INF, axis), -1, axis)
    return np.flip(out, axis) if reverse else out


def area(name, reference):
    return op(
        name,
        lambda y, x=None, dx=1.0, axis=-1: reference(y, x, dx=dx, axis=axis),
        [Case(X, X), Case(X), Case(X, T(3), axis=0), Case(X, dx=0.5)],
        [Raises(ValueError, "not both", Case(X, X, 1.0))],
    )


def quantile(name):
    def reference(x, q, axis=None, keepdim=False, interpolation="linear"):
        axes = tuple(axis) if isinstance(axis, list) else axis
        return getattr(np, name)(x, q, axes, method=interpolation, keepdims=keepdim)

    cases = [
        Case(X, 0.3, 1),
        Case(T(2, 3, 4), [0, 0.4, 1], [0, 2], True),
        Case(X, T.of([0.2, 0.7])),
        Case(T.of(GAPS.values[:2]), 0.4, 1).using(grad=0),
        *(Case(X, 0.4, 1, False, way) for way in ("lower", "higher", "nearest", "midpoint")),
    ]
    return op(name, reference, cases, [Raises(ValueError, "got 2", Case(X, 2))])


def lower_median(x, axis=None, keepdim=False):
    if axis is None:
        return lower_median(x.ravel(), 0)[0]
    rank = np.maximum((~np.isnan(x)).sum(axis, keepdims=True) - 1, 0) // 2
    return picked(
        x, np.take_along_axis(np.argsort(x, axis, kind="stable"), rank, axis), axis, keepdim
    )


def picked(x, places, axis, keepdim):
    both = np.take_along_axis(x, places, axis), places
    return tuple(part if keepdim else part.squeeze(axis) for part in both)


def mode(x, axis=-1, keepdim=False):
    wins = x == stats.mode(x, axis, keepdims=True).mode
    return picked(x, (wins * np.indices(x.shape)[axis]).max(axis, keepdims=True), axis, keepdim)


def extreme(name):
    def reference(x, dim=None, keepdim=False):
        if not isinstance(dim, int):
            return getattr(np, name)(x) if dim is None else getattr(np, name + "imum")(x, dim)
        return picked(x, getattr(np, "arg" + name)(x, dim, keepdims=True), dim, keepdim)

    return op(f"compat.{name}", reference, [Case(X, 1), Case(X), Case(X, 0, True), Case(X, T(5))])


def histogram(x, bins, low=0, high=0, weight=None, density=False):
    return np.histogram(x, bins, (low, high) if low != high else None, density, weight)[0]


def distances(x, y, p=2, mode=None):
    return np.linalg.norm(x[..., None, :] - y[..., None, :, :], p, -1)


COUNTED = {"grad": 0, "result": "float32"}
NO_BINS = [Raises(ValueError, "bins", Case(X, 0))]

ROWS = [
    running("cummax", np.maximum),
    running("cummin", np.minimum),
    op(
        "logcumsumexp",
        lambda x, axis=None: logcumsumexp(x, axis or 0, axis is None),
        [Case(X, 1), Case(T(2, 2)), Case(T.of([-INF, -900, 0, 900, 1])).using(grad=0)],
    ),
    op("_C_ops.logcumsumexp", logcumsumexp, [Case(X, 0, False, True, True)], grad=0),
    op(
        "diff",
        lambda x, n=1, axis=-1, **ends: np.diff(x, n, axis, **ends),
        [Case(X), Case(X, 2, 0, prepend=T(1, 5), append=T(2, 5)), Case(X, 9)],
        [Raises(ValueError, "got 0", Case(X, 0))],
        (*SOME, "bool"),
    ),
    area("trapezoid", integrate.trapezoid),
    area("cumulative_trapezoid", integrate.cumulative_trapezoid),
    quantile("quantile"),
    quantile("nanquantile"),
    op(
        "nanmedian",
        lambda x, axis=None, keepdim=False: np.nanmedian(x, axis, keepdims=keepdim),
        [
            Case(T(3, 4), 1),
            Case(T(2, 3, 2), [0, 2], True),
            Case(GAPS).using(grad=0),
            Case(X, 1, mode="min").using(reference=lambda x, axis, mode: lower_median(x, axis)),
        ],
    ),
    op(
        "_C_ops.nanmedian",
        lambda x, *args: (np.array([2.5, 7, NAN]), np.array([[3, 4], [1, 1], [-1, -1]])),
        [Case(GAPS, [1], False, "avg")],
        grad=0,
    ),
    op("compat.nanmedian", lower_median, [Case(X, 0, True), Case(X), Case(GAPS, 1).using(grad=0)]),
    op("compat.median", lower_median, [Case(T(3, 4), 1), Case(X)]),
    op("mode", mode, [Case(X), Case(X, 0, True), Case(TIES).using(grad=0)], dtypes=SOME),
    extreme("max"),
    extreme("min"),
    op("compat.sort", lambda x, dim: (np.sort(x, dim), np.argsort(x, dim)), [Case(X, 0)]),
    op(
        "msort",
        lambda input: np.sort(input, 0),
        [Case(X)],
        [Raises(RuntimeError, "complex", Case(T(2, dtype="complex64")))],
    ),
    op(
        "compat.unique",
        lambda x, sorted, inverse, counts: np.unique(x, False, inverse, counts),
        [Case(T.of([3, 1, 3, 2]), True, True, True)],
        [Raises(ValueError, "axis", Case(X, dim=2))],
        grad=0,
    ),
    op(
        "bucketize",
        lambda x, edges, right=False: np.searchsorted(edges, x, "right" if right else "left"),
        [Case(TIES, T.of([2, 4])), Case(TIES, T.of([2, 4]), right=True)],
        [Raises(ValueError, "1 axes", Case(X, X))],
        grad=0,
    ),
    op(
        "isin",
        np.isin,
        [Case(TIES, T.of([4, 1, 9])), Case(GAPS, T.of([NAN, 7]), invert=True), Case(X, T(0))],
        [Raises(RuntimeError, "complex", Case(X, T(2, dtype="complex64")))],
        SOME,
        grad=0,
    ),
    op(
        "histogram",
        histogram,
        [Case(T(4, 9), 5), Case(TIES, 3, 1, 4, T(2, 5, low=0, high=1), True), Case(GAPS, 2, 0, 4)],
        [*NO_BINS, Raises(ValueError, "width of inf", Case(T.of([1, INF])))],
        **COUNTED,
    ),
    op(
        "_C_ops.histogram",
        lambda x, weight, *args: histogram(x, *args[:3], weight),
        [Case(X, X, 4, -1, 1, False)],
        [Raises(ValueError, "as many weights", Case(X, T(2)))],
        **COUNTED,
    ),
    op(
        "histogram_bin_edges",
        lambda x, bins: np.histogram_bin_edges(x if x.size else [0], bins),
        [Case(X, 4), Case(T.of([2, 2]), 2)],
        NO_BINS,
        **COUNTED,
    ),
    op(
        "_C_ops.histogram_on_grid",
        lambda x, edges, density, weights: np.histogramdd(x, edges, None, density, weights)[0],
        [Case(T(20, 2), [T.of([-1, 0, 2]), T.of([-2, -1, 0, 1])], True, T(20, low=1, high=2))],
        [
            Raises(ValueError, "each column", Case(X, [T(2)])),
            Raises(ValueError, "at most", Case(T(2, 40), [T(3)] * 40)),
        ],
        grad=0,
    ),
    op(
        "cdist",
        distances,
        [
            Case(T(2, 3, 4), T(5, 4)),
            Case(X, T(2, 5), 1.5),
            Case(X, T(2, 5, dtype="float64")).using(result="float64"),
            Case(X, T(2, 5), 2, "use_mm_for_euclid_dist"),
        ],
        [Raises(ValueError, "rows of one size", Case(X, T(3, 4)))],
    ),
    op(
        "pdist",
        lambda x, p=2: spatial.distance.pdist(x, "minkowski", p=p),
        [Case(X), Case(X, 1)],
        [Raises(ValueError, "got -1", Case(X, -1))],
    ),
    op(
        "renorm",
        lambda x, p, axis, most: x * np.minimum(1, most / np.linalg.norm(x, p, 1 - axis, True)),
        [Case(X, 2, 1, 1.5), Case(X, 1, 0, 3)],
        [Raises(ValueError, "axis", Case(X, 2, 2, 1))],
    ),
    op(
        "reduce_as",
        lambda x, target: x.sum((0, 2))[:, None],
        [Case(T(2, 3, 4), T(3, 1, grad=False))],
        [Raises(ValueError, "target", Case(X, T(2)))],
    ),
]
