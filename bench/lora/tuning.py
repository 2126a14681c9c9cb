"""What the engines' fine-tuning steps share."""

import numpy as np

from train import common

HUB_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
RANK, RATE = 8, 1e-3


def batch() -> tuple[np.ndarray, np.ndarray]:
    tokens = common.below(49152, 2, 257)
    return tokens[:, :-1].copy(), tokens[:, 1:].copy()


def first_factor(name: str, inputs: int) -> np.ndarray:
    """The same on each engine, in whatever order it lists its layers."""
    random = np.random.default_rng(list(name.encode()))
    return (random.standard_normal((inputs, RANK)) / inputs**0.5).astype("float32")
