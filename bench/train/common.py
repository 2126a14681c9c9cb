"""The data, first weights and timing loop that every engine's training step shares."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

import measure

CHECKED_STEPS = 4  # each of the two batches twice, so that a wrong update shows in the loss
LSTM_WORDS, TRANSFORMER_WORDS = 2000, 1000
# The mobilenet's blocks: (channels in, channels out, kernel, stride, squeeze-excite).
BLOCKS = [
    (16, 32, 3, 1, False),
    (32, 64, 3, 2, False),
    (64, 64, 3, 1, False),
    (64, 128, 3, 2, False),
    (128, 128, 3, 1, False),
    (128, 256, 3, 2, False),
    (256, 256, 5, 1, False),
    (256, 256, 5, 1, False),
    (256, 512, 5, 2, True),
    (512, 512, 5, 1, True),
]


class Encoder(NamedTuple):
    """The sizes of a transformer that classifies each token, with heads of 64 features."""

    words: int
    length: int
    width: int
    layers: int
    classes: int


TRANSFORMER = Encoder(TRANSFORMER_WORDS, 64, 256, 4, TRANSFORMER_WORDS)

_data, _weights = np.random.default_rng(0), np.random.default_rng(1)


def normal(*shape: int) -> np.ndarray:
    return _data.standard_normal(shape).astype("float32")


def below(limit: int, *shape: int) -> np.ndarray:
    return _data.integers(limit, size=shape)


def weight(*shape: int) -> np.ndarray:
    """The next weight, as (outputs, inputs, ...). Three draws equal one draw of thrice the rows."""
    return (_weights.standard_normal(shape) / math.sqrt(math.prod(shape[1:]))).astype("float32")


BATCH = {
    "mlp": lambda: (normal(64, 784), below(10, 64)),
    "cnn": lambda: (normal(64, 1, 28, 28), below(10, 64)),
    "resnet18": lambda: (normal(32, 3, 32, 32), below(10, 32)),
    "mobilenet": lambda: (normal(16, 3, 96, 96), below(10, 16)),
    "lstm": lambda: (below(LSTM_WORDS, 32, 50), below(10, 32)),
    "transformer": lambda: (below(TRANSFORMER_WORDS, 16, 64), below(TRANSFORMER_WORDS, 16 * 64)),
    "pinn": lambda: (normal(2048, 1), normal(2048, 1), 0.1 * normal(2048, 1)),
}


def time_steps(
    step: Callable[..., float],
    batch: Callable[[], Sequence[np.ndarray]],
    to_tensor: Callable[[np.ndarray], object],
    seconds: float,
) -> None:
    """Times `step` on two batches in turn. The check is the first losses that it returns."""
    batches = itertools.cycle([[to_tensor(a) for a in batch()] for _ in range(2)])
    measure.report(
        lambda: step(*next(batches)),
        lambda: [step(*next(batches)) for _ in range(CHECKED_STEPS)],
        seconds,
    )
