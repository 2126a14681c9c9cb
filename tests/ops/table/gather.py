"""The ops that gather from, and scatter to, the places that an integer tensor names."""

import numpy as np
from harness import ALL, INTEGERS, NUMBERS, WIDE_FLOATS, Case, Op, Raises, T

REDUCTIONS = {
    "assign": lambda parts: parts[-1],
    "add": np.sum,
    "mul": np.prod,
    "mean": np.mean,
    "amin": np.min,
    "amax": np.max,
}


def take_along_axis(x, indices, axis, broadcast=True):
    if not broadcast:
        x = x[tuple(slice(None if a == axis else n) for a, n in enumerate(indices.shape))]
    return np.take_along_axis(x, indices, axis)


def put_along_axis(x, indices, values, axis, reduce="assign", include_self=True, broadcast=True):
    if broadcast:
        shape = [indices.shape[a] if a == axis else n for a, n in enumerate(x.shape)]
        indices = np.broadcast_to(indices, shape)
    if broadcast or np.ndim(values) == 0:
        values = np.broadcast_to(values, indices.shape)
    parts, out = {}, x.copy()
    for at in np.ndindex(indices.shape):
        place = (*at[:axis], indices[at] % x.shape[axis], *at[axis + 1 :])
        parts.setdefault(place, [x[place]] if include_self else []).append(values[at])
    for place, items in parts.items():
        out[place] = REDUCTIONS[reduce](items)
    return out


def added(x, index, updates):
    out = x.copy()
    np.add.at(out, index, updates)
    return out


def assigned(x, index, updates):
    out = x.copy()
    out[index] = updates
    return out


def scatter(x, index, updates, overwrite=True):
    if index.ndim:
        index, updates = index.ravel(), updates[: len(index)]
    if overwrite:
        return assigned(x, index, updates)
    return added(assigned(x, index, 0), index, updates)


def along(axis, index):
    return (slice(None),) * axis + (index,)


def coordinates(index):
    return tuple(np.moveaxis(index, -1, 0))


X = T(3, 4)
ROWS_AT = np.array([2, 0, -1])
COLUMNS = np.array([[3, 3], [0, -2], [1, 2]])
POINTS = np.array([[[2, 3], [0, 1]], [[-1, -1], [1, 0]]])
PAST_END = np.array([0, 3])
OUT_OF_RANGE = "holds 3, which is out of range for a size of 3"

ROWS = [
    Op(
        "gather",
        lambda x, index, axis=0: x.take(index[:, 0] if index.ndim == 2 else index, axis),
        [
            Case(X, ROWS_AT),
            Case(T(2, 3, 2), ROWS_AT.astype("int32")[:, None], 1),
            Case(X, np.array(3), -1),
            Case(X, ROWS_AT[:0]),
            Case(X, 1, COLUMNS[:2]).using(
                reference=lambda x, dim, index: take_along_axis(x, index, dim, False)
            ),
        ],
        [
            Raises(IndexError, OUT_OF_RANGE, Case(X, PAST_END)),
            Raises(IndexError, "holds 4294967296", Case(X, np.array([2**32]))),
            Raises(ValueError, "vector or a column", Case(X, COLUMNS)),
            Raises(ValueError, "integer dtype", Case(X, T(2))),
        ],
        dtypes=ALL,
    ),
    Op(
        "index_select",
        lambda x, index, axis=0: x.take(index, axis),
        [
            Case(X, ROWS_AT, 1),
            Case(X, 0, ROWS_AT).using(reference=lambda x, dim, index: x.take(index, dim)),
        ],
        [Raises(ValueError, OUT_OF_RANGE, Case(X, PAST_END))],
        dtypes=ALL,
    ),
    Op(
        "gather_nd",
        lambda x, index: x[coordinates(index)],
        [
            Case(T(3, 4, 2), POINTS),
            Case(X, POINTS[0, 0]),
            Case(X, POINTS[..., :1]),
            Case(X, POINTS[0, :, :0]).using(reference=lambda x, index: np.stack([x, x])),
        ],
        [
            Raises(ValueError, OUT_OF_RANGE, Case(X, PAST_END[:, None])),
            Raises(ValueError, "more axes", Case(X, ROWS_AT)),
        ],
        dtypes=ALL,
    ),
    Op(
        "index_sample",
        lambda x, index: np.take_along_axis(x, index, 1),
        [Case(X, abs(COLUMNS))],
        [
            Raises(ValueError, "holds -2", Case(X, COLUMNS)),
            Raises(ValueError, "as many rows", Case(X, COLUMNS[:1])),
        ],
        dtypes=ALL,
    ),
    Op(
        "take",
        lambda x, index, mode="raise": x.take(index, mode=mode),
        [Case(X, COLUMNS * 3), Case(X, COLUMNS * 7, "wrap"), Case(X, COLUMNS * 7, "clip")],
        [
            Raises(ValueError, "holds 12", Case(X, np.array([12]))),
            Raises(ValueError, "mode must be one of", Case(X, COLUMNS, "fold")),
        ],
        dtypes=ALL,
    ),
    Op(
        "take_along_axis",
        take_along_axis,
        [
            Case(X, COLUMNS, 1),
            Case(X, ROWS_AT[:, None], 0),
            Case(T(1, 4), COLUMNS, 1),
            Case(X, COLUMNS[:2], 1, False),
        ],
        [
            Raises(IndexError, OUT_OF_RANGE, Case(X, PAST_END[:, None], 0)),
            Raises(ValueError, "must have 2 axes", Case(X, ROWS_AT, 0)),
        ],
        dtypes=ALL,
    ),
    Op(
        "put_along_axis",
        put_along_axis,
        [
            Case(X, COLUMNS, T(3, 2), 1),
            Case(X, ROWS_AT[:, None], 2, 0, "add"),
            Case(X, COLUMNS[:2], T(3, 3), 1, broadcast=False),
            *(
                Case(X, COLUMNS, T(3, 2), 1, reduce, include_self).using(dtypes=WIDE_FLOATS)
                for reduce in list(REDUCTIONS)[1:]
                for include_self in (True, False)
            ),
        ],
        [
            Raises(IndexError, OUT_OF_RANGE, Case(X, PAST_END[:, None], T(2, 4), 0)),
            Raises(ValueError, "reduce must be one of", Case(X, COLUMNS, T(3, 2), 1, "xor")),
            Raises(ValueError, "values of shape", Case(X, COLUMNS, T(3, 3), 1)),
        ],
        dtypes=ALL,
    ),
    Op(
        "scatter",
        scatter,
        [
            Case(X, ROWS_AT, T(3, 4)),
            Case(X, ROWS_AT, T(3, 4), False),
            Case(X, np.array(1), T(4)),
            Case(X, ROWS_AT[:2, None], T(3, 4)),
            Case(X, 1, COLUMNS[1:], T(2, 2)).using(
                reference=lambda x, dim, at, src: put_along_axis(x, at, src, dim, broadcast=False)
            ),
        ],
        [
            Raises(IndexError, OUT_OF_RANGE, Case(X, PAST_END, T(2, 4))),
            Raises(ValueError, r"must have shape \[3, 4\]", Case(X, ROWS_AT, T(3, 5))),
        ],
        dtypes=ALL,
    ),
    Op(
        "scatter_nd_add",
        lambda x, index, updates: added(x, coordinates(index), updates),
        [
            Case(X, POINTS, T(2, 2)),
            Case(X, POINTS[..., :1], T(2, 2, 4)),
            Case(X, POINTS[0, :, :0], T(2, 3, 4)).using(reference=lambda x, _, u: x + u[0] + u[1]),
        ],
        [
            Raises(IndexError, OUT_OF_RANGE, Case(X, PAST_END[:, None], T(2, 4))),
            Raises(ValueError, "must have shape", Case(X, POINTS, T(2))),
        ],
        dtypes=NUMBERS,
    ),
    Op(
        "scatter_nd",
        lambda index, u, shape: added(np.zeros(shape, u.dtype), coordinates(index), u),
        [Case(POINTS, T(2, 2, 3), [3, 4, 3])],
        [Raises(ValueError, "negative", Case(POINTS, T(2, 2), [3, -4]))],
        dtypes=NUMBERS,
    ),
    Op(
        "index_add",
        lambda x, index, axis, value, alpha=1: added(x, along(axis, index), alpha * value),
        [
            Case(X, ROWS_AT, 0, T(3, 4)),
            Case(X, ROWS_AT, 1, T(3, 3), alpha=3),
            Case(X, 0, ROWS_AT, T(3, 4)).using(reference=lambda x, _, at, u: added(x, at, u)),
        ],
        [
            Raises(ValueError, OUT_OF_RANGE, Case(X, PAST_END, 0, T(2, 4))),
            Raises(ValueError, "must have shape", Case(X, ROWS_AT, 1, X)),
        ],
        dtypes=NUMBERS,
    ),
    Op(
        "index_fill",
        lambda x, index, axis, value: assigned(x, along(axis, index), value),
        [Case(X, ROWS_AT, 1, 7), Case(X, ROWS_AT, 0, T())],
        [Raises(IndexError, OUT_OF_RANGE, Case(X, PAST_END, 0, 1))],
        dtypes=ALL,
    ),
    Op(
        "bincount",
        np.bincount,
        [
            Case(T(9, low=0)),
            Case(T(0), minlength=2),
            Case(T(9, low=0), minlength=20),
            Case(np.array([3, 0, 3]), T(3)).using(dtypes=WIDE_FLOATS, grad=1),
        ],
        [
            Raises(ValueError, "holds -1", Case(ROWS_AT)),
            Raises(TypeError, "integers", Case(T(3, dtype="float32"))),
            Raises(ValueError, "weights must have shape", Case(PAST_END, T(3))),
        ],
        dtypes=INTEGERS,
        grad=0,
    ),
]
