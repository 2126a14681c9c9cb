"""The ops under sparse tensors. tests/sparse has the functions that are made of them."""

import numpy as np
from harness import Case, Op, Raises, T

PLACES = np.array([5, 1, 3])
INDICES = np.array([[1, 0, 1], [2, 1, 0]])
CROWS, COLS = np.array([0, 1, 3]), np.array([1, 0, 2])


def dense(places, values, shape):
    x = np.zeros(np.prod(shape), values.dtype)
    np.add.at(x, places, values)
    return x.reshape(shape)


def softmax(values, groups):
    weights = np.exp(values)
    return weights / ((groups[:, None] == groups) @ weights)


def on_indices(name, case, answer, *errors):
    return Op(f"_C_ops.{name}", lambda *_: answer, [case], errors, ("int64",), grad=0)


ROWS = [
    on_indices(
        "coo_places",
        Case(INDICES, [2, 3]),
        PLACES,
        Raises(ValueError, "indices", Case(INDICES, [2, 2])),
    ),
    on_indices(
        "coo_indices",
        Case(PLACES, [2, 3]),
        INDICES,
        Raises(IndexError, "places", Case(PLACES, [2, 2])),
    ),
    on_indices(
        "csr_places",
        Case(CROWS, COLS, [2, 3]),
        np.array([1, 3, 5]),
        Raises(ValueError, "must hold 4", Case(CROWS, COLS, [3, 3])),
        Raises(ValueError, "at 0", Case(np.array([1, 1, 3]), COLS, [2, 3])),
        Raises(ValueError, "fall", Case(np.array([0, 3, 1, 3]), COLS, [3, 3])),
        Raises(ValueError, "counts 2", Case(np.array([0, 1, 2]), COLS, [2, 3])),
        Raises(ValueError, "cols", Case(CROWS, COLS, [2, 2])),
    ),
    on_indices(
        "csr_crows",
        Case(PLACES, [2, 3]),
        CROWS,
        Raises(ValueError, "2 axes", Case(PLACES, [6])),
    ),
    on_indices(
        "coo_matmul_terms",
        Case(PLACES, [2, 3], np.array([0, 1, 5]), [3, 2]),
        (np.array([0, 2, 2]), np.array([2, 0, 1]), np.array([3, 2, 3])),
        Raises(ValueError, "same batch", Case(PLACES, [2, 3], PLACES, [2, 3])),
    ),
    on_indices(
        "coo_taps",
        Case(np.array([0, 2]), [1, 4], 2, 1, 0),
        (np.array([0, 2, 3]), np.array([0, 1, 1]), np.array([0, 2, 1]), np.array([1, 3])),
        Raises(ValueError, "stride", Case(PLACES, [1, 6], 2, 0, 0)),
    ),
    Op(
        "_C_ops.coo_matmul",
        lambda places, values, shape, y: dense(places, values, shape) @ y,
        [Case(PLACES, T(3), [2, 3], T(3, 2))],
        [Raises(ValueError, "same batch", Case(PLACES, T(3), [2, 3], T(2, 2)))],
    ),
    Op(
        "_C_ops.coo_masked_matmul",
        lambda x, y, places, shape: (x @ y).ravel()[places],
        [Case(T(2, 4), T(4, 3), PLACES, [2, 3])],
        [Raises(ValueError, "mask must have", Case(T(2, 4), T(4, 3), PLACES, [3, 2]))],
    ),
    Op(
        "_C_ops.coo_softmax",
        softmax,
        [Case(T(3, 2), np.array([1, 0, 1]))],
        [Raises(IndexError, "places", Case(T(3), PLACES))],
    ),
]
