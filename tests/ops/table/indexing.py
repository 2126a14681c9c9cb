"""Indexing, and the ops that select by a mask. test_indexing.py has the general tests."""

import numpy as np
from harness import ALL, FLOATS, Case, Op, Raises, T


def getitem(x, index):
    return x[index]


def setitem(x, index, value):
    x[index] = value


def assigned(x, index, value, accumulate=False):
    out = x.copy()
    (np.add.at if accumulate else setitem)(out, index, value)
    return out


X = T(3, 4)
S = np.s_
AT = np.array([2, 0, -1])
MASK = np.arange(12).reshape(3, 4) % 5 < 2

ROWS = [
    Op(
        "_C_ops.getitem",
        getitem,
        [
            Case(X, S[::-2, None, 1]),
            Case(T(3, 2, 4), (AT, S[:], AT[:, None])),
            Case(X, MASK),
            Case(X, (MASK[:, 0], AT[:1])),
            Case(X, S[-(2**70) : 2**63 - 1]),
            Case(X, S[:: 2**63 - 1, :: -(2**63)]),
        ],
        [
            Raises(
                IndexError, r"index -5 is out of range for axis 1 of .*\[3, 4\]", Case(X, S[0, -5])
            ),
            Raises(IndexError, "holds 4", Case(X, AT + 2)),
            Raises(IndexError, "too many indices", Case(X, S[0, 0, 0])),
            Raises(IndexError, "mask of shape", Case(X, MASK[0])),
            Raises(IndexError, "does not broadcast", Case(X, (AT, MASK[0]))),
            Raises(ValueError, "one ellipsis", Case(X, S[..., ...])),
            Raises(ValueError, "step must not be 0", Case(X, S[::0])),
            Raises(ValueError, "integer dtype", Case(X, T(2))),
        ],
        dtypes=ALL,
        call=getitem,
        kernels=0,
    ),
    Op(
        "_C_ops.setitem",
        assigned,
        [
            Case(X, S[1, 3:0:-2], T(2)),
            Case(X, (S[1:], AT), T(1, 2, 1)),
            Case(X, MASK, T(6)),
            Case(X, MASK, 2.5),
            Case(X, MASK[:, 0], T(4)),
        ],
        [
            Raises(ValueError, r"shape \[3\] does not broadcast .* \[4\]", Case(X, 0, T(3))),
            Raises(ValueError, "complex number", Case(X, 0, 1j)),
            Raises(ValueError, "selects 6 places, but the value has 5", Case(X, MASK, T(5))),
        ],
        dtypes=ALL,
        call=setitem,
        updates=[0],
        kernels=1,
    ),
    Op(
        "index_put",
        assigned,
        [Case(X, (AT, AT), T(3)), Case(X, (AT,), T(4), True), Case(X, (MASK,), T(), True)],
        [
            Raises(IndexError, "holds 4", Case(X, (AT + 2,), T())),
            Raises(ValueError, "same dtype", Case(X, (AT, AT), AT)),
        ],
        dtypes=ALL,
    ),
    Op(
        "masked_select",
        lambda x, mask: getitem(*np.broadcast_arrays(x, mask)),
        [Case(X, MASK), Case(T(4), MASK), Case(X, MASK[0]), Case(X, MASK & False)],
        [Raises(ValueError, "dtype bool", Case(X, X))],
        dtypes=ALL,
    ),
    Op(
        "masked_fill",
        lambda x, mask, value: np.where(mask, np.asarray(value, x.dtype), x),
        [
            Case(X, MASK, 3),
            Case(T(4), MASK, T(3, 1)),
            Case(X, MASK[0], -np.inf).using(grad=0, dtypes=FLOATS),
        ],
        [Raises(ValueError, "broadcast", Case(X, MASK.T, 0))],
        dtypes=ALL,
        kernels=1,
    ),
    Op(
        "nonzero",
        lambda x, as_tuple=False: x.nonzero() if as_tuple else np.argwhere(x),
        [
            Case(T.of(MASK.reshape(2, 3, 2) * 3)),
            Case(T.of([0, np.nan, -0.0, 1]), True),
            Case(T.of(MASK), True),
            Case(T(2, 0)),
        ],
        [Raises(ValueError, "at least 1", Case(T()))],
        dtypes=ALL,
        grad=0,
    ),
]
