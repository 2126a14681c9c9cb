"""The ops under sparse tensors. tests/sparse has the functions that are made of them."""

import numpy as np
from harness import WIDE_FLOATS, Case, Op, Raises, T, paddle

C = paddle._C_ops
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


def in_file(name, reference, *arguments, bad=None):
    """A saved op of the matrix with VALUES at PLACES, whose result is made dense."""

    def call(values, *rest):
        x = C.sparse_coo_tensor_sp(values, paddle.to_tensor(INDICES), [2, 3])
        y = getattr(C, name)(*(x if item is ... else item for item in rest))
        return C.coo_to_dense_sp(y) if isinstance(y, list) else y

    def expected(values, *rest):
        return reference(*(dense(PLACES, values, (2, 3)) if item is ... else item for item in rest))

    errors = bad and [Raises(ValueError, bad[0], Case(T(3), *bad[1:]))]
    return Op(
        f"_C_ops.{name}", expected, [Case(T(3), *arguments)], errors, WIDE_FLOATS, 1, call=call
    )


def stored_softmax(x, axis):
    weights = np.exp(x) * (x != 0)
    return weights / weights.sum(axis, keepdims=True)


def on_channels(function):
    """`function` of the [1, 3, 2] tensor that has `values` at its first and last site."""

    def call(values, *rest):
        x = C.sparse_coo_tensor_sp(values, paddle.to_tensor([[0, 0], [2, 0]]), [1, 3, 2])
        return C.coo_to_dense_sp(function(x, *rest))

    return call


IN_FILES = [
    Op(
        "_C_ops.sparse_coo_tensor_sp",
        lambda values, indices, shape: (PLACES, values, np.zeros([0, *shape], "int64")),
        [Case(T(3), INDICES, [2, 3])],
        [Raises(ValueError, "shape", Case(T(4), INDICES, [2, 3]))],
    ),
    in_file("coo_to_dense_sp", lambda x: x, ..., bad=("sparse", [T(3)])),
    in_file("coalesce_sp", lambda x: x, ..., bad=("sparse", [T(3)])),
    in_file("indices_sp", lambda x: INDICES, ..., bad=("sparse", [T(3)])),
    in_file(
        "coo_combine", lambda x, y, _: x * y, ..., ..., "multiply", bad=("function", ..., ..., "")
    ),
    in_file("add_coo_dense_sp", lambda x, y: x + y * (x != 0), ..., T(), bad=("shape", ..., T(2))),
    in_file("mv_coo_sp", np.matmul, ..., T(3), bad=("same batch", ..., T(2))),
    in_file(
        "addmm_coo_dense_sp",
        lambda z, x, y, beta, alpha: beta * z + alpha * x @ y,
        *(T(2, 4), ..., T(3, 4), 0.5, 2.0),
        bad=("same batch", T(2, 4), ..., T(2, 4), 0.5, 2.0),
    ),
    in_file("transpose_coo_sp", np.transpose, ..., [1, 0], bad=("perm", ..., [0])),
    in_file("reshape_coo_sp", np.reshape, ..., [-1, 2], bad=("fit", ..., [4, -1])),
    in_file(
        "slice_coo_sp", lambda x, *_: x[:, 1:], ..., [1], [1], [9], bad=("pair", ..., [1], [], [])
    ),
    in_file(
        "sum_coo_sp",
        lambda x, *_: x.sum(0),
        ...,
        [0],
        None,
        False,
        bad=("axis", ..., [2], None, False),
    ),
    in_file("softmax_coo_sp", stored_softmax, ..., 1, bad=("axis", ..., 2)),
    Op(
        "_C_ops.conv3d_sp",
        lambda x, kernel, *_: np.stack([x[1] @ kernel[0], x[0] @ kernel[1]])[None],
        [Case(T(2, 2), T(2, 2, 4), [0], [1], [1], 1, False, "")],
        [Raises(ValueError, "kernel", Case(T(2, 2), T(2, 3, 4), [0], [1], [1], 1, False, ""))],
        WIDE_FLOATS,
        grad=1,
        call=on_channels(lambda *arguments: C.conv3d_sp(*arguments)),
    ),
]

ROWS = [
    *IN_FILES,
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
