"""Products of vectors and matrices, and contractions over labelled axes."""

import numpy as np
from harness import NUMBERS, Case, Op, Raises, T

MIXED = Raises(ValueError, "same dtype", Case(T(3, 3), T(3, 3, dtype="float64")))
BIG_INTEGERS = Case(np.array([2**31 + 1, 3]), np.array([2**30 + 1, -5]))


def matmul(x, y, transpose_x=False, transpose_y=False):
    x = x.swapaxes(-1, -2) if transpose_x and x.ndim > 1 else x
    return x @ (y.swapaxes(-1, -2) if transpose_y and y.ndim > 1 else y)


def addmm(input, x, y, beta=1, alpha=1):
    return (beta * input if beta else 0) + alpha * (x @ y)


def cross(x, y, axis=None):
    return np.cross(x, y, axis=x.shape.index(3) if axis is None else axis)


def product(name, reference, cases, errors):
    return Op(name, reference, cases, errors, NUMBERS)


def einsum(equation, *shapes):
    return Case(equation, *(T(*shape) for shape in shapes))


def paired(*args, same_as):
    return Case(*args).using(reference=lambda x, y, axes: np.tensordot(x, y, same_as))


ROWS = [
    Op(
        "matmul",
        matmul,
        [
            Case(T(2, 3, 4), T(4, 5)),
            Case(T(2, 1, 4, 3), T(5, 2, 4), True, True),
            Case(T(4), T(2, 5, 4), transpose_y=True),
            Case(T(4), T(4), True, True),
            Case(T(4), T(4, 3)),
            Case(T(2, 4, 3), T(4), transpose_x=True),
            Case(T(3, 4), T(2, 4, 5)),
            Case(T(2, 0), T(0, 3)),
            Case(T(2, 3), T(3, dtype="complex64")).using(grad=0),
            BIG_INTEGERS,
        ],
        [
            Raises(ValueError, "4 columns but y has 5 rows", Case(T(3, 4), T(5, 2))),
            Raises(ValueError, "at least 1 axis", Case(T(), T(2))),
            Raises(ValueError, r"\[2.*\[3", Case(T(2, 4, 4), T(3, 4, 4))),
            MIXED,
        ],
        NUMBERS,
        kernels=1,
    ),
    product("mm", np.matmul, [Case(T(3, 4), T(4, 5))], [MIXED]),
    product(
        "bmm",
        np.matmul,
        [Case(T(2, 3, 4), T(2, 4, 5))],
        [Raises(ValueError, "one batch size", Case(T(1, 3, 3), T(2, 3, 3)))],
    ),
    product(
        "mv", np.matmul, [Case(T(3, 4), T(4))], [Raises(ValueError, "vec", Case(T(3, 3), T(3, 3)))]
    ),
    product(
        "addmm",
        addmm,
        [
            Case(T(3, 5), T(3, 4), T(4, 5), 2, 3),
            Case(T(5), T(3, 4), T(4, 5)),
            Case(T.of([np.nan]), T(3, 4), T(4, 5), 0, 2).using(grad=0),
        ],
        [Raises(ValueError, "input", Case(T(2), T(3, 4), T(4, 5)))],
    ),
    product(
        "dot",
        lambda x, y: (x * y).sum(-1, x.dtype),
        [Case(T(37), T(37)), Case(T(2, 3), T(2, 3))],
        [Raises(ValueError, "one shape", Case(T(2), T(3))), MIXED],
    ),
    Op(
        "inner",
        np.inner,
        [
            Case(T(2, 3, 4), T(5, 1, 4)),
            Case(T(4), T(4)),
            Case(T(), T(2, 3)),
            Case(T(4, 1), T(1, 1)),
            BIG_INTEGERS,
        ],
        [Raises(ValueError, r"\[2, 3\] and \[2, 5\]", Case(T(2, 3), T(2, 5))), MIXED],
        NUMBERS,
        any_shape=True,
        kernels=1,
    ),
    Op(
        "outer",
        np.outer,
        [Case(T(2, 3), T(5)), Case(T(), T(2)), BIG_INTEGERS],
        [Raises(TypeError, "promotion", Case(T(2), T(2, dtype="int64")))],
        NUMBERS,
        any_shape=True,
        kernels=1,
    ),
    product("kron", np.kron, [Case(T(2, 3), T(4, 2)), Case(T(3), T(2, 1, 2))], [MIXED]),
    product(
        "cross",
        cross,
        [Case(T(2, 3, 4), T(2, 3, 4)), Case(T(3, 3), T(3, 3), -1)],
        [
            Raises(ValueError, "an axis of size 3", Case(T(2), T(2))),
            Raises(ValueError, "size 3 along axis 0", Case(T(2, 3), T(2, 3), 0)),
        ],
    ),
    product(
        "trace",
        lambda x, *args: np.trace(x, *args, dtype=x.dtype),
        [Case(T(3, 4)), Case(T(2, 3, 4), -1, 2, 0), Case(T(2, 3), 5)],
        [Raises(ValueError, "twice", Case(T(2, 2), 0, 1, 1))],
    ),
    product(
        "einsum",
        np.einsum,
        [
            einsum("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)),
            einsum("ij,jk,kl", (2, 3), (3, 4), (4, 5)),
            einsum("...ij, ...j -> i...", (2, 1, 3, 4), (5, 4)),
            einsum("ab,cd,bc->da", (2, 3), (4, 5), (3, 4)),
            einsum("iji->ji", (3, 2, 3)),
            einsum("iii", (3, 3, 3)),
            einsum("ba", (2, 3)),
            einsum("i,j", (2,), (3,)),
            einsum("bi,bi->b", (2, 3), (2, 3)),
            einsum("ij,jk->ik", (2, 1), (3, 4)),
            einsum("ijk,jl->l", (2, 3, 4), (3, 5)),
            einsum(",i", (), (3,)),
            einsum("ij,jk", (2, 0), (0, 3)),
            einsum("i->ii", (3,)).using(reference=lambda equation, x: np.diag(x)),
            einsum("iJ,jk", (2, 3), (3, 4)).using(reference=lambda equation, x, y: x @ y),
        ],
        [
            Raises(AssertionError, "names 2 operands, got 1", einsum("i,j", (2,))),
            Raises(AssertionError, "does not fit", einsum("i", (2, 2))),
            Raises(AssertionError, "does not fit", einsum("...ij", (2,))),
            Raises(AssertionError, "only letters", einsum("i.j", (2, 2))),
            Raises(AssertionError, "no operand has", einsum("i->j", (2,))),
            Raises(AssertionError, "size 2", einsum("i,i", (2,), (3,))),
        ],
    ),
    product(
        "tensordot",
        np.tensordot,
        [
            Case(T(2, 3, 4), T(3, 4, 5)),
            Case(T(2, 3, 4), T(4, 5, 2), [[-1, 0], [0, 2]]),
            Case(T(2), T(3), 0),
            paired(T(2, 3), T(2, 4), [0], same_as=[[0], [0]]),
            paired(T(2, 3, 4), T(5, 2, 4), [[0, 2], [1]], same_as=[[0, 2], [1, 2]]),
        ],
        [
            Raises(AssertionError, "from 0 to 1", Case(T(2), T(2), 2)),
            Raises(AssertionError, "size 2", Case(T(2), T(3), 1)),
            Raises(ValueError, "integers", Case(T(2), T(2), [0.5])),
        ],
    ),
]
