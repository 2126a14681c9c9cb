"""Matrices with a structure, parts of tensors, and writes into a copy."""

import itertools

import numpy as np
from harness import Case, Op, Raises, T
from scipy import linalg

X, VECTOR = T(3, 4), T(4)
MADE = {"dtypes": ["float32"], "grad": 0}
PLACES = np.array([[0, 2, 0], [1, 1, 1]])


def op(name, reference, cases, word, bad, **options):
    """The case `bad` raises a ValueError that holds `word`."""
    options = {"dtypes": ("float32", "int64"), "grad": 1} | options
    return Op(name, reference, cases, [Raises(ValueError, word, bad)], **options)


def assigned(x, index, value):
    out = x.copy()
    out[index] = value
    return out


def with_diagonal(x, y, offset=0, axis1=0, axis2=1):
    places = np.arange(x.size).reshape(x.shape).diagonal(offset, axis1, axis2)
    return assigned(x.ravel(), places, y).reshape(x.shape)


def diag_embed(x, offset=0, dim1=-2, dim2=-1):
    size = x.shape[-1] + abs(offset)
    out = with_diagonal(np.zeros((*x.shape[:-1], size, size), x.dtype), x, offset, -2, -1)
    return np.moveaxis(out, (-2, -1), (dim1, dim2))


def fill_diagonal(x, value, offset=0, wrap=False):
    out = x.copy()
    np.fill_diagonal(out[..., offset:], value, wrap)
    return out


def scatter_reduce(x, dim, index, src, reduce="sum"):
    out = x.copy()
    join = {"sum": np.add, "prod": np.multiply}[reduce]
    join.at(out, (np.arange(2)[:, None], index), src[:2, :3])
    return out


def chosen(x, r=2, repeats=False):
    ways = itertools.combinations_with_replacement if repeats else itertools.combinations
    return np.array(list(ways(x, r)), x.dtype).reshape(-1, r)


def triangle(name):
    return op(
        name,
        lambda row, col, offset=0: np.array(getattr(np, name)(row, offset, col)),
        [Case(3, 4), Case(4, 2, -1), Case(2, None, 5)],
        "negative",
        Case(-1, 2),
        **MADE,
    )


def powers(name):
    return op(
        name,
        lambda start, stop, num, base=10, dtype=None: np.logspace(
            start, stop, num, base=base, dtype=dtype
        ),
        [Case(-1, 2, 5, 2), Case(0, 9, 10, 10, "int64")],
        "num",
        Case(0, 1, -1, 2),
        **MADE,
    )


def with_end(name):
    return op(
        name,
        lambda start, end, step: np.arange(start, end + step / 2, step),
        [Case(1, 4, 1), Case(1, 0, -0.25)],
        "step",
        Case(0, 1, 0),
        **MADE,
    )


DIAGONALS = [Case(X, T(3)), Case(T(2, 3, 4), T(3, 1), -3, 2, 0)]

ROWS = [
    op("diagonal_scatter", with_diagonal, DIAGONALS, "y of shape", Case(X, VECTOR)),
    op("Tensor.fill_diagonal_tensor", with_diagonal, DIAGONALS[:1], "y of shape", Case(X, VECTOR)),
    op("diag_embed", diag_embed, [Case(X), Case(X, -1, 2, 0)], "twice", Case(X, 0, 1, 1)),
    Op("diagflat", np.diagflat, [Case(T(2, 2)), Case(VECTOR, -1)], None, grad=1),
    op(
        "Tensor.fill_diagonal",
        fill_diagonal,
        [Case(X, 7), Case(X, 7, 1), Case(T(7, 3), 7, 0, True), Case(T(2, 2, 2), 7)],
        "equal sizes",
        Case(T(2, 2, 3), 7),
    ),
    triangle("tril_indices"),
    triangle("triu_indices"),
    powers("logspace"),
    powers("_C_ops.logspace"),
    with_end("range"),
    with_end("_C_ops.range_v2"),
    op(
        "block_diag",
        lambda x: linalg.block_diag(*x),
        [Case([X, T(), VECTOR])],
        "at most 2",
        Case([T(1, 1, 1)]),
    ),
    op(
        "vander",
        np.vander,
        [Case(VECTOR), Case(VECTOR, 3, True), Case(VECTOR, 0)],
        "got -1",
        Case(VECTOR, -1),
    ),
    op(
        "cartesian_prod",
        lambda x: np.array(list(itertools.product(*x)), x[0].dtype).reshape(-1, 3),
        [Case([T(2), T(3), T(2)])],
        "1 axes",
        Case([X]),
    ),
    op(
        "combinations",
        chosen,
        [Case(VECTOR), Case(VECTOR, 3, True), Case(T(2), 3)],
        "got -1",
        Case(VECTOR, -1),
    ),
    op(
        "dstack",
        np.dstack,
        [Case([X, T(3, 4, 2)]), Case([VECTOR, VECTOR])],
        "differ",
        Case([X, VECTOR]),
    ),
    op("column_stack", np.column_stack, [Case([X, T(3)])], "differ", Case([X, VECTOR])),
    op(
        "tensor_split",
        np.array_split,
        [Case(X, 3, 1), Case(X, 5), Case(X, [3, 1, -1, 9], 1)],
        "got 0",
        Case(X, 0),
    ),
    op(
        "Tensor.split_with_sizes",
        lambda x, sizes: np.split(x, sizes[:1]),
        [Case(X, [1, 2])],
        "make up",
        Case(X, [1]),
    ),
    op(
        "compat.split",
        lambda x, size, dim: tuple(np.split(x, range(3, x.shape[dim], 3), dim)),
        [Case(X, 3, 1), Case(X, [3, 1], 1)],
        "got 0",
        Case(X, 0),
    ),
    op("argwhere", np.argwhere, [Case(T.of([[0, 1], [2, 0]]))], "axes", Case(T()), grad=0),
    op(
        "masked_scatter",
        lambda x, mask, value: assigned(x, np.broadcast_to(mask, x.shape), value.ravel()[:6]),
        [Case(X, np.array([True, False, False, True]), T(2, 4))],
        "12 places",
        Case(X, np.array(True), VECTOR),
    ),
    op(
        "select_scatter",
        lambda x, values, *args: assigned(x, np.s_[:, -1], values),
        [Case(X, T(3), -1, -1)],
        "axes",
        Case(X, T(3), 2, 0),
    ),
    op(
        "slice_scatter",
        lambda x, value, *args: assigned(x, np.s_[:, 1::2], value),
        [Case(X, T(3, 2), [1], [1], [4], [2])],
        "differ in length",
        Case(X, X, [0], [], [], []),
    ),
    op(
        "scatter_add",
        scatter_reduce,
        [
            Case(X, 1, PLACES, X),
            Case(X, 1, PLACES, 2).using(
                reference=lambda x, axis, at, n: scatter_reduce(x, axis, at, np.full_like(x, n))
            ),
        ],
        "axis",
        Case(X, 2, PLACES, X),
    ),
    op(
        "scatter_reduce",
        scatter_reduce,
        [Case(X, 1, PLACES, X, "prod")],
        "reduce",
        Case(X, 1, PLACES, X, "or"),
    ),
    op(
        "multiplex",
        lambda inputs, index: np.choose(index, inputs),
        [Case([X, X], np.array([[1], [0], [1]]))],
        "holds 2",
        Case([X, X], np.array([[2], [0], [1]])),
    ),
    op(
        "shard_index",
        lambda x, *args: np.array([[-1], [0], [6], [-1]]),
        [Case(np.array([[6], [7], [13], [14]]), 20, 3, 1)],
        "shard_id",
        Case(PLACES, 20, 2, 2),
        **MADE,
    ),
    op(
        "baddbmm",
        lambda input, x, y, beta, alpha: beta * input + alpha * x @ y,
        [Case(T(2, 1, 2), T(2, 3, 4), T(2, 4, 2), 0.5, 2)],
        "3 axes",
        Case(X, X, X),
        dtypes=("float32", "float64"),
    ),
]
