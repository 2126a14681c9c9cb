"""The ops that repeat, join, split and reorder elements."""

import numpy as np
from harness import ALL, Case, Op, Raises, T, paddle


def mover(name, reference, cases, errors, **fields):
    return Op(name, reference, cases, errors, **{"dtypes": ALL, "kernels": 1, **fields})


def expand(x, shape):
    sizes = [x.shape[i - len(shape)] if n == -1 else n for i, n in enumerate(shape)]
    return np.broadcast_to(x, sizes)


def split(x, sections, axis=0):
    if isinstance(sections, list):
        rest = x.shape[axis] - sum(sections) - 1
        sections = np.cumsum([rest if n == -1 else n for n in sections])[:-1]
    return np.split(x, sections, axis)


X = T(2, 3, 4)
COUNTS = np.array([2, 0, 3])

ROWS = [
    mover(
        "expand",
        expand,
        [
            Case(T(3, 1), [2, -1, 4]),
            Case(T(), [2]),
            Case(T(1, 3), [0, 3]),
            Case(T(3), 2, 3).using(reference=lambda x, *shape: expand(x, shape)),
        ],
        [
            Raises(ValueError, r"\[2, 3, 4\] does not broadcast to \[3, 4\]", Case(X, [3, 4])),
            Raises(ValueError, "negative size", Case(T(3), [-1, 3])),
        ],
    ),
    mover(
        "broadcast_to",
        expand,
        [Case(T(3, 1), [2, 3, 4])],
        [Raises(ValueError, "does not broadcast", Case(T(3), [4]))],
    ),
    mover(
        "expand_as",
        lambda x, y: np.broadcast_to(x, y.shape),
        [Case(T(3, 1), T(2, 3, 4, grad=False))],
        [Raises(ValueError, "does not broadcast", Case(T(3), X))],
    ),
    mover(
        "broadcast_tensors",
        lambda parts: np.broadcast_arrays(*parts),
        [Case([T(3, 1), T(2, 1, 4), T()])],
        [Raises(ValueError, "same dtype", Case([X, COUNTS]))],
        kernels=3,
    ),
    Op(
        "_C_ops.broadcast_shape",
        lambda a, b: np.array(np.broadcast_shapes(a, b)),
        [
            Case([2, 1, 0], [3, 1]),
            Case([-1, -1], [1, 3]).using(reference=lambda a, b: np.array([-1, 3])),
        ],
        [Raises(ValueError, r"\[2\].*\[3\]", Case([2], [3]))],
        grad=0,
        call=lambda a, b: paddle.to_tensor(paddle.broadcast_shape(a, b)),
    ),
    mover(
        "tile",
        np.tile,
        [Case(T(2, 3), [2, 1, 3]), Case(X, [2]), Case(T(2, 3), [0, 2]), Case(T(1, 3), [4, 1])],
        [Raises(ValueError, "negative", Case(X, [-1]))],
        any_shape=True,
    ),
    mover(
        "Tensor.repeat",
        lambda x, *repeats: np.tile(x, repeats),
        [Case(T(2, 3), 2, 2)],
        [Raises(ValueError, "negative", Case(X, 1, -2, 1))],
    ),
    mover(
        "repeat_interleave",
        lambda x, repeats, axis=None, output_size=None: np.repeat(x, repeats, axis),
        [
            Case(X, 2, 1),
            Case(X, COUNTS, -2),
            Case(T(2, 3), 3),
            Case(T(2, 3), 3, output_size=-1),
            Case(T(3), COUNTS.astype("int32"), output_size=5),
            Case(T(3), COUNTS * 0, 0),
        ],
        [
            Raises(ValueError, "repeats must be positive", Case(X, 0)),
            Raises(ValueError, "repeats holds -[23]", Case(X, -COUNTS, 1)),
            Raises(ValueError, "repeats of shape", Case(X, COUNTS, 0)),
            Raises(ValueError, "output_size must be 5, got 6", Case(X, COUNTS, 1, output_size=6)),
        ],
    ),
    mover(
        "concat",
        np.concatenate,
        [Case([T(2, 3), T(2, 0), T(2, 1), T(2, 4)], 1), Case([X, X]), Case((X,), -1)],
        [
            Raises(ValueError, "only along axis 0", Case([T(2, 3), T(2, 4)])),
            Raises(ValueError, "same dtype", Case([T(3), COUNTS])),
            Raises(ValueError, "at least 1 ax", Case([T(), T()])),
            Raises(ValueError, "at least one", Case([])),
        ],
        kernels=3,
    ),
    mover(
        "stack",
        np.stack,
        [Case([T(2, 3), T(2, 3)], -1), Case([X, X, X], 1)],
        [Raises(ValueError, "one shape", Case([T(2), T(3)]))],
        kernels=2,
        any_shape=True,
    ),
    mover(
        "hstack",
        np.hstack,
        [Case([T(2, 3), T(2, 1)]), Case([T(), T(3)]), Case(T(2, 3, 4))],
        [Raises(ValueError, "only along axis 1", Case([T(2, 3), T(3, 3)]))],
        kernels=2,
    ),
    mover(
        "vstack",
        np.vstack,
        [Case([T(2, 3), T(3)]), Case([T(), T()])],
        [Raises(ValueError, "only along axis 0", Case([T(2), T(3)]))],
        kernels=2,
    ),
    mover(
        "split",
        split,
        [Case(X, 2, -1), Case(X, [1, -1, 0, 2], 2), Case(X, [3], 1), Case(T(0, 2), 3)],
        [
            Raises(ValueError, "3 does not split into 2", Case(X, 2, 1)),
            Raises(ValueError, "do not make up a size of 3", Case(X, [1, 1], 1)),
            Raises(ValueError, "do not make up", Case(X, [4, -1], 1)),
            Raises(ValueError, "must be positive", Case(X, 0)),
            Raises(TypeError, "dim", Case(X, 2, dim=0)),
        ],
        kernels=2,
    ),
    mover(
        "chunk",
        lambda x, chunks, dim: np.split(x, chunks, dim),
        [Case(X, 3, dim=1)],
        [Raises(ValueError, "does not split", Case(X, 3))],
        kernels=3,
    ),
    mover(
        "flip",
        np.flip,
        [Case(X, [0, -1]), Case(X, 1)],
        [Raises(ValueError, "twice", Case(X, [0, 0]))],
    ),
    mover(
        "rot90",
        np.rot90,
        [Case(X), Case(X, -1, [2, 0]), Case(X, 2), Case(X, 7, [1, 2]), Case(X, -4)],
        [Raises(ValueError, "twice", Case(X, 1, [0, 0]))],
    ),
    mover(
        "roll",
        np.roll,
        [
            Case(X, [1, -5], [1, 2]),
            Case(X, 7),
            Case(X, [2, 3], [-1, 2]),
            Case(X, 4, 2),
            Case(T(1, 3), [2, 0], [0, 1]),
        ],
        [
            Raises(ValueError, "differ in length", Case(X, 1, [0, 1])),
            Raises(ValueError, "within", Case(X, 2**62 + 1)),
        ],
        kernels=4,
    ),
]
