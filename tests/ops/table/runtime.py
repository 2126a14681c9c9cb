"""The ops that the runtime defines: copies, fills, sums of gradients, and the history of views."""

import numpy as np
from harness import ALL, INEXACT, Case, Op, Raises, T


def positions(shape, place):
    return np.tensordot(place[:-1], np.indices(shape), 1) + place[-1]


def read_view(base, base_place, length, place, shape, dtype):
    return base.ravel()[positions(shape, place)]


def write_view(base, base_place, length, place, value):
    row = base.flatten()
    row[positions(value.shape, place)] = value
    return row.reshape(base.shape)


PAIR = [Case(T(3, 37), T(3, 37))]
UNLIKE = [Raises(ValueError, "expected", Case(T(2), T(3)))]

ROWS = [
    Op("clone", lambda x: x, [Case(T(3, 37))], None, ALL, any_shape=True, kernels=0),
    Op(
        "Tensor.fill_",
        lambda x, value: (np.full_like(x, value),) * 2,
        [Case(T(3, 37), 1), Case(T(2), T())],
        [Raises(ValueError, "one number", Case(T(2), T(2)))],
        ALL,
        grad=0,
        updates=[0],
    ),
    Op(
        "Tensor.zero_",
        lambda x: (np.zeros_like(x),) * 2,
        [Case(T(3, 37))],
        None,
        ALL,
        grad=0,
        updates=[0],
    ),
    Op("_C_ops.copy_elements", lambda a, b: (b,), PAIR, UNLIKE, ALL, grad=0, updates=[0]),
    Op("_C_ops.accumulate", lambda a, b: (a + b,), PAIR, UNLIKE, INEXACT, grad=0, updates=[0]),
    Op(
        "_C_ops.accumulate_rows",
        lambda total, ids, rows: (total + np.eye(len(total))[ids].T @ rows,),
        [Case(T(4, 3), np.array([2, 0, 2]), T(3, 3))],
        [Raises(ValueError, "do not fit", Case(T(4, 3), np.array([2]), T(3, 3)))],
        grad=0,
        updates=[0],
    ),
    Op("_C_ops.add_gradients", np.add, PAIR, UNLIKE, INEXACT, any_shape=True, kernels=1),
    Op("_C_ops.convert", lambda x, dtype: x, [Case(T(3, 37), dtype="float64")], None),
    Op(
        "_C_ops.read_view",
        read_view,
        [Case(T(3, 4), None, 12, [-1, 4, 3], [2, 3], dtype="float64")],
        [Raises(ValueError, "place", Case(T(4), None, 4, [0], [2], "float64"))],
        ("float64",),
    ),
    Op(
        "_C_ops.write_view",
        write_view,
        [Case(T(3, 4), None, 12, [-1, 4, 3], T(2, 3))],
        [Raises(ValueError, "place", Case(T(4), None, 4, [0], T(2)))],
    ),
]
