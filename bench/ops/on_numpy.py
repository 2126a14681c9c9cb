"""The same calls on NumPy and SciPy, where they have the op."""

import numpy as np
import scipy.fft
import scipy.special

import measure
from ops import common

TURNS = common.rope_turns()


def top_50(x: np.ndarray) -> np.ndarray:
    """Finds the indices too, as the frameworks do."""
    places = np.argpartition(x, -50)[:, -50:]
    order = np.argsort(-np.take_along_axis(x, places, 1))
    return np.take_along_axis(x, np.take_along_axis(places, order, 1), 1)


OPS = {
    "add": lambda x, y: x + y,
    "getitem": lambda x: x[1, 2:6],
    "setitem": common.set_part,
    "cast-f16": lambda x: x.astype(np.float16),
    "cast-int64": lambda x: x.astype(np.int64),
    # np.inner leaves BLAS for more than two axes.
    "inner": lambda x, y: np.inner(x if x.ndim == 2 else x.reshape(-1, x.shape[-1]), y),
    "outer": lambda x, y: np.outer(x, y),
    "ifftshift": lambda x: np.fft.ifftshift(x),
    "fft": lambda x: scipy.fft.fft(x),
    "rope": lambda *xs: [(x.view(np.complex64) * TURNS).view(np.float32) for x in xs],
    "softmax": lambda x: scipy.special.softmax(x, -1),
    "sum-first": lambda x: x.sum(0),
    "sum-last": lambda x: x.sum(-1),
    "transpose": lambda x: np.ascontiguousarray(x.T),
    "concat": lambda *xs: np.concatenate(xs, 1),
    "matmul": lambda x, y: x @ y,
    "embedding": lambda ids, table: table.take(ids, 0),
    "topk": top_50,
    "cumsum": lambda x: x.cumsum(-1),
}

if __name__ == "__main__":
    args = measure.options()
    with scipy.fft.set_workers(args.threads):
        common.time_op(
            OPS[common.op_of(args.case)], common.INPUTS[args.case](), np.asarray, args.seconds
        )
