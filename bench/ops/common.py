"""Each case's inputs, and the timing loop that every engine's table of ops shares."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import measure

ROPE_SHAPE = (2, 512, 16, 64)  # batch, position, head, feature
ROPE_BASE = 500000.0

_data = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return _data.standard_normal(shape, dtype="float32")


def below(limit: int, *shape: int) -> np.ndarray:
    return _data.integers(limit, size=shape)


def rope_turns() -> np.ndarray:
    """The unit complex number that turns each pair of adjacent features, by position."""
    _, positions, _, width = ROPE_SHAPE
    angles = np.arange(positions)[:, None, None] * ROPE_BASE ** (-np.arange(0, width, 2) / width)
    return np.exp(1j * angles).astype("complex64")


# A case is named `op` or `op.variant`; the engines' tables are keyed by op.
INPUTS = {
    "add.tiny": lambda: [normal(4, 8), normal(8)],
    "cast-f16.tiny": lambda: [normal(4, 8)],
    "inner.tiny": lambda: [normal(4, 8), normal(3, 8)],
    "softmax.tiny": lambda: [normal(4, 8)],
    "getitem.tiny": lambda: [normal(4, 8)],
    "setitem.tiny": lambda: [normal(4, 8), normal(4)],
    "cast-bf16": lambda: [normal(2048, 1024)],
    "cast-f16": lambda: [normal(2048, 1024)],
    "cast-int64": lambda: [100 * normal(4096, 2048)],
    "inner": lambda: [normal(8, 64, 768), normal(512, 768)],
    "outer": lambda: [normal(2048), normal(1536)],
    "ifftshift": lambda: [normal(1023, 1025)],
    "fft.1024": lambda: [normal(512, 2 * 1024).view("complex64")],
    "fft.prime": lambda: [normal(512, 2 * 1009).view("complex64")],
    "rope": lambda: [normal(*ROPE_SHAPE), normal(*ROPE_SHAPE)],
    "add": lambda: [normal(16, 128, 32, 32), normal(128, 1, 1)],
    "gelu": lambda: [normal(2048, 1024)],
    "softmax": lambda: [normal(2048, 1000)],
    "layer-norm": lambda: [normal(2048, 768), normal(768), normal(768)],
    "sum-first": lambda: [normal(8192, 4096)],
    "sum-last": lambda: [normal(4096, 1024)],
    "transpose": lambda: [normal(2048, 1024)],
    "concat": lambda: [normal(1024, 768) for _ in range(3)],
    "matmul": lambda: [normal(1024, 1024), normal(1024, 1024)],
    "matmul-bf16": lambda: [normal(1024, 1024), normal(1024, 1024)],
    "matmul.row": lambda: [normal(1, 2048), normal(2048, 2048)],
    "conv2d": lambda: [normal(8, 64, 56, 56), normal(64, 64, 3, 3)],
    "max-pool": lambda: [normal(4, 64, 112, 112)],
    "embedding": lambda: [below(30000, 64, 128), normal(30000, 256)],
    "topk": lambda: [normal(64, 32000)],
    "cumsum": lambda: [normal(2048, 1024)],
    "interpolate": lambda: [normal(4, 64, 64, 64)],
}


def op_of(case: str) -> str:
    return case.partition(".")[0]


def set_part(x: Any, part: Any) -> Any:
    x[1, 2:6] = part
    return x


def time_op(
    op: Callable, inputs: list, to_numpy: Callable[[object], np.ndarray], seconds: float
) -> None:
    step = functools.partial(op, *inputs)

    def check() -> list[float]:
        out = step()
        return measure.fingerprint(*map(to_numpy, out if isinstance(out, list | tuple) else [out]))

    measure.report(step, check, seconds)
