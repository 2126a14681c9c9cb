"""Tensors made from sizes and numbers, and the patterns of a matrix."""

import numpy as np
from harness import ALL, Case, Op, Raises, T, paddle

ONE_DTYPE = ("float32",)
NEGATIVE = Raises(ValueError, "negative size", Case([2, -1]))


def numpy_dtype(dtype):
    return "float32" if dtype in (None, "bfloat16") else dtype


def full(shape, fill_value, dtype=None):
    own = "bool" if isinstance(fill_value, bool) else None
    return np.full(shape, np.reshape(fill_value, ()), numpy_dtype(dtype or own))


def filled(name, number):
    def reference(*shape, dtype=None):
        return full(shape if len(shape) > 1 else shape[0], number, dtype)

    cases = [Case([2, 3]), Case([]), Case(4), Case(2, 0, 3), Case(np.array([2, 3]))]
    cases += [Case([2], dtype=dtype) for dtype in ALL]
    return Op(name, reference, cases, [NEGATIVE], ONE_DTYPE)


def filled_like(name, reference):
    cases = [Case(T(2, 3)), Case(T(2), dtype="int32")]
    return Op(name, reference, cases, None, ALL, any_shape=True)


def new(name, reference, *args, bad):
    errors = [Raises(ValueError, "negative size", Case(T(4), *bad))]
    return Op(f"Tensor.{name}", reference, [Case(T(4), *args)], errors, ALL)


def diag(x, offset=0, padding_value=0):
    if x.ndim == 2:
        return np.diag(x, offset)
    return np.where(np.diag(np.ones(x.size), offset), np.diag(x.ravel(), offset), padding_value)


def triangle(name):
    cases = [Case(T(2, 3, 4)), Case(T(4, 3), -1), Case(T(3, 3), 2), Case(T(3, 3), 9)]
    return Op(name, getattr(np, name), cases, [Raises(ValueError, "2 axes", Case(T(3)))], ALL)


def meshgrid(*args, indexing="ij"):
    return np.meshgrid(*(args[0] if isinstance(args[0], list) else args), indexing=indexing)


ROWS = [
    Op(
        "full",
        full,
        [
            Case([2, 3], 7),
            Case([2], True),
            Case([2], 1j).using(reference=np.full, result="complex128"),
            Case([2], 2**60 + 7, "int64"),
            Case([2], -2.7, "int32"),
            Case([2], np.array([3])),
            Case([], 0.1, dtype="float64"),
        ],
        [
            Raises(ValueError, "negative size", Case([-2], 1)),
            Raises(ValueError, "one element", Case([2], T(2))),
        ],
        ONE_DTYPE,
        kernels=1,
    ),
    Op(
        "full_like",
        np.full_like,
        [Case(T(2, 3), 2.5), Case(T(2), 1, dtype="int8")],
        [Raises(ValueError, "one element", Case(T(2), T(2)))],
        ALL,
        any_shape=True,
    ),
    new("new_full", lambda x, size, n: np.full(size, n, x.dtype), [2, 3], 7, bad=([-1], 7)),
    new("new_zeros", lambda x, *size: np.zeros(size, x.dtype), 2, 3, bad=[-1]),
    new("new_ones", lambda x, size: np.ones(size, x.dtype), [2, 3], bad=[-1]),
    filled("zeros", 0),
    filled("ones", 1),
    filled("empty", 0),
    filled_like("zeros_like", np.zeros_like),
    filled_like("ones_like", np.ones_like),
    filled_like("empty_like", np.zeros_like),
    Op(
        "_C_ops.arange_of_sizes",
        np.arange,
        [Case(0, 37, 1), Case(3, -8, -2), Case(3, 1, 1), Case(2, 9, 3, dtype="float64")],
        [Raises(ValueError, "step", Case(0, 3, 0))],
        ONE_DTYPE,
        kernels=1,
    ),
    Op(
        "_C_ops.arange",
        np.arange,
        [
            Case(0, 1, 0.3),
            Case(2.5, -1, -0.5, dtype="float64"),
            Case(3.0, 1, 1),
            Case(np.array(2**60), np.array(2**60 + 7), np.array(3)),
            Case(0, 2.1, 0.3).using(reference=lambda *_: np.arange(7) * 0.3),
        ],
        [
            Raises(ValueError, "step", Case(0, 3, 0.0)),
            Raises(ValueError, "inf elements", Case(0, np.inf, 1)),
            Raises(ValueError, "too far", Case(-(2**63), 2**62, 2**61)),
            Raises(ValueError, "nan elements", Case(0, np.nan, 1)),
        ],
        ONE_DTYPE,
    ),
    Op(
        "arange",
        np.arange,
        [Case(5), Case(2, 5), Case(2.5), Case(np.array(3))],
        dtypes=ONE_DTYPE,
        call=lambda *args: paddle.arange(*args),
    ),
    Op(
        "linspace",
        np.linspace,
        [
            Case(-1, 2.5, 37),
            Case(0, 10, 4, dtype="int32"),
            Case(2, 5, 1),
            Case(2, 5, 0),
            Case(np.array(0.1), 0.7, np.array(4), dtype="float64"),
        ],
        [Raises(ValueError, "num", Case(0, 1, -1))],
        ONE_DTYPE,
    ),
    Op(
        "eye",
        np.eye,
        [Case(3), Case(2, 4, dtype="int32"), Case(0, 2), Case(2, dtype="complex64")],
        [Raises(ValueError, "negative size", Case(-1))],
        ONE_DTYPE,
    ),
    triangle("tril"),
    triangle("triu"),
    Op(
        "diag",
        lambda x, *args: diag(x, *args).astype(x.dtype),
        [
            Case(T(3)),
            Case(T(3), -2, 9),
            Case(T(2), 1),
            Case(T()),
            Case(T(3, 4), 1),
            Case(T(2, 2), 5),
        ],
        [Raises(ValueError, "at most 2 axes", Case(T(2, 2, 2)))],
        ALL,
    ),
    Op(
        "meshgrid",
        meshgrid,
        [Case(T(2), T(3), T(4)), Case([T(2), T()]), Case(T(2), T(3), T(4), indexing="xy")],
        [
            Raises(ValueError, "at most 1 axes", Case(T(2, 2), T(2))),
            Raises(ValueError, "indexing", Case(T(2), T(2), indexing="yx")),
        ],
        ALL,
    ),
    Op(
        "shape", lambda x: np.array(x.shape, "int64"), [Case(T(2, 1, 3))], None, ALL, any_shape=True
    ),
    Op(
        "is_empty", lambda x: x.size == 0, [Case(T(2, 3)), Case(T(2, 0))], None, ALL, any_shape=True
    ),
    Op("numel", np.size, [Case(T(2, 3))], None, ALL, any_shape=True),
    Op("rank", lambda x: np.int32(x.ndim), [Case(T(2, 3))], None, ALL, any_shape=True),
]
