"""The ops that look at a tensor's elements in another shape or order."""

import numpy as np
from harness import ALL, Case, Op, Raises, T


def view(name, reference, cases, errors, **fields):
    return Op(name, reference, cases, errors, **{"dtypes": ALL, "kernels": 0, **fields})


def reshape(x, shape):
    return x.reshape([x.shape[i] if n == 0 and x.size else n for i, n in enumerate(shape)])


def flatten(x, start_axis=0, stop_axis=-1):
    x = np.atleast_1d(x)
    before, after = x.shape[:start_axis], x.shape[stop_axis % x.ndim + 1 :]
    return x.reshape(*before, np.prod(x.shape[start_axis : x.ndim - len(after)]), *after)


def squeeze(x, axis=None):
    named = range(x.ndim) if axis is None else np.atleast_1d(axis)
    return x.squeeze(tuple(a for a in named if x.shape[a] == 1))


def unsqueeze(x, axis):
    for place in np.atleast_1d(axis):
        x = np.expand_dims(x, place)
    return x


def strided_slice(x, axes, starts, ends, strides=None):
    for i, axis in enumerate(axes):
        x = x.take(np.arange(x.shape[axis])[starts[i] : ends[i] : strides and strides[i]], axis)
    return x


def unbind(x, axis=0, num=None):
    return list(np.moveaxis(x, axis, 0))


def unfold(x, axis, size, step):
    windows = np.lib.stride_tricks.sliding_window_view(x, size, axis)
    return windows.take(range(0, windows.shape[axis % x.ndim], step), axis % x.ndim)


X = T(2, 3, 4)
BAD_AXIS = "must be from -3 to 2"

ROWS = [
    view(
        "reshape",
        reshape,
        [
            Case(X, [6, -1]),
            Case(X, [0, 4, 3]),
            Case(T(1, 1), []),
            Case(T(0, 3), [3, 0, 2]),
            Case(T(0, 3), [-1, 3]),
            Case(T(0, 3, 4), [0, -1]).using(reference=lambda x, shape: x.reshape(0, 12)),
            Case(X, 4, 6).using(reference=lambda x, *shape: x.reshape(shape)),
        ],
        [
            Raises(ValueError, r"\[5, -1\] does not fit shape \[2, 3, 4\]", Case(X, [5, -1])),
            Raises(ValueError, "does not fit", Case(X, [5, 5])),
            Raises(ValueError, "more than one -1", Case(X, [-1, -1])),
            Raises(ValueError, "negative size", Case(X, [-2, 12])),
            Raises(ValueError, "copies an axis", Case(T(6), [6, 0])),
            Raises(ValueError, "any size", Case(T(2, 0), [0, 0, -1])),
        ],
    ),
    view(
        "view",
        np.reshape,
        [Case(X, [2, 3, 2, -1])],
        [Raises(ValueError, "does not fit", Case(X, [7, 3]))],
    ),
    view(
        "view_as",
        lambda x, other: x.reshape(other.shape),
        [Case(X, T(2, 3, 2, 2, grad=False))],
        [Raises(ValueError, "does not fit", Case(X, T(5)))],
    ),
    view("ravel", np.ravel, [Case(X)], None, any_shape=True),
    view(
        "flatten",
        flatten,
        [Case(X), Case(X, 1), Case(X, 0, -2), Case(X, 1, 1)],
        [
            Raises(ValueError, "comes after", Case(X, 2, 1)),
            Raises(ValueError, BAD_AXIS, Case(X, 3)),
        ],
        any_shape=True,
    ),
    view(
        "unflatten",
        lambda x, axis, shape: x.reshape(*x.shape[:axis], *shape, *x.shape[axis:][1:]),
        [Case(X, -1, [2, -1]), Case(X, 1, [3, 1])],
        [Raises(ValueError, "does not fit", Case(X, 1, [2, -1]))],
    ),
    view(
        "squeeze",
        squeeze,
        [Case(T(1, 3, 1)), Case(T(1, 3, 1), -1), Case(T(1, 3, 1), [0, 1])],
        [Raises(ValueError, BAD_AXIS, Case(X, 3))],
        any_shape=True,
    ),
    view(
        "unsqueeze",
        unsqueeze,
        [Case(X, -1), Case(X, [2, 0]), Case(X, [0, -2]), Case(T(), [0, 0])],
        [Raises(ValueError, "must be from -4 to 3", Case(X, 4))],
        any_shape=True,
    ),
    view(
        "transpose",
        np.transpose,
        [
            Case(X, [2, 0, 1]),
            Case(X, [-1, 1, 0]),
            Case(X, [1, 0]).using(reference=lambda x, perm: x.swapaxes(0, 1)),
            Case(X, 0, -1).using(reference=np.swapaxes),
        ],
        [Raises(ValueError, "twice", Case(X, [0, 0, 1]))],
    ),
    view(
        "permute",
        lambda x, *dims: x.transpose(*dims),
        [Case(X, [1, 2, 0]), Case(X, 2, 0, 1)],
        [Raises(ValueError, "more axes", Case(X, [0, 1, 2, 3]))],
    ),
    view("_C_ops.reverse_axes", np.transpose, [Case(X)], None, call=lambda x: x.T, any_shape=True),
    view(
        "t", np.transpose, [Case(T(2, 3)), Case(T(3))], [Raises(ValueError, "at most 2", Case(X))]
    ),
    view(
        "matrix_transpose",
        lambda x: x.swapaxes(-1, -2),
        [Case(X)],
        [Raises(ValueError, "at least 2", Case(T(3)))],
    ),
    view(
        "moveaxis",
        np.moveaxis,
        [Case(X, 0, -1), Case(X, [0, 1], [2, 0]), Case(X, [2, 0], [1, 2])],
        [Raises(ValueError, "twice", Case(X, [0, 0], [1, 2]))],
    ),
    view(
        "slice",
        strided_slice,
        [
            Case(X, [1, 2], [1, -3], [3, -1]),
            Case(X, [-1], [-99], [2**31 - 1]),
            Case(X, [2], [3], [2]),
        ],
        [Raises(ValueError, "differ in length", Case(X, [0, 1], [0], [1, 1]))],
    ),
    view(
        "strided_slice",
        strided_slice,
        [Case(X, [1, 2], [0, 3], [3, 0], [2, -2]), Case(X, [2], [-1], [-5], [-1])],
        [Raises(ValueError, "step must not be 0", Case(X, [0], [0], [1], [0]))],
    ),
    view(
        "narrow",
        lambda x, dim, start, length: x.take(range(start, start + length), dim),
        [Case(X, 2, 1, 2), Case(X, -2, -2, 2), Case(X, 0, 2, 0)],
        [
            Raises(AssertionError, "do not fit a size of 4", Case(X, 2, 3, 2)),
            Raises(IndexError, "dim 3", Case(X, 3, 0, 1)),
        ],
    ),
    view("unbind", unbind, [Case(X), Case(X, -2)], [Raises(ValueError, BAD_AXIS, Case(X, 3))]),
    view(
        "unstack",
        unbind,
        [Case(X), Case(X, 1, 3)],
        [Raises(ValueError, "num must be", Case(X, 0, 3))],
        kernels=2,
    ),
    view(
        "diagonal",
        np.diagonal,
        [Case(T(3, 4)), Case(X, 1, 2, 0), Case(X, -1, -2, -1), Case(X, 2, 1, 2), Case(T(2, 3), 7)],
        [Raises(ValueError, "twice", Case(X, 0, 1, -2))],
    ),
    view(
        "unfold",
        unfold,
        [Case(T(2, 7), 1, 3, 2), Case(X, -2, 2, 1), Case(T(5), 0, 5, 9)],
        [
            Raises(ValueError, "size must be from 0 to 2", Case(X, 0, 3, 1)),
            Raises(ValueError, "step must be positive", Case(X, 0, 1, 0)),
        ],
    ),
    Op(
        "crop",
        lambda x, shape=(-1, -1), offsets=(0, 0): x[
            tuple(slice(a, None if n == -1 else a + n) for n, a in zip(shape, offsets, strict=True))
        ],
        cases=[Case(T(4, 5), [2, -1], [1, 2]), Case(T(4, 5), [3, 2]), Case(T(2, 3))],
        errors=[Raises(ValueError, "does not fit", Case(T(4, 5), [2, 4], [1, 2]))],
        dtypes=ALL,
    ),
]
