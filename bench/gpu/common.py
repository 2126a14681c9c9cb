"""The inputs and the timing loops that both engines share."""

import argparse
import math
import pathlib
import sys
from collections.abc import Callable

import numpy as np

import measure
from train import common as steps

sys.path.append(str(pathlib.Path(__file__).resolve().parents[1] / "llama"))
import generation

ROPE_BASE = 500000.0
# case: (dtype, the shapes of its inputs)
OPS = {
    "copy": ("float32", [(1 << 28,)]),
    "cast": ("float32", [(1 << 26,)]),
    "rope": ("bfloat16", [(4, 2048, 32, 128), (4, 2048, 8, 128)]),
    "outer": ("float32", [(8192,), (8192,)]),
    "ifftshift": ("float32", [(4097, 4097)]),
    "add-rms-norm": ("bfloat16", [(8192, 4096), (8192, 4096), (4096,)]),
    "softmax": ("float32", [(4096, 32000)]),
    "tiny-add": ("float32", [(8,)]),
}
# case: the least lead over torch.compile
MODELS = {"llama": 0.95, "llama-graph": 2.0, "bert": 1.0}
PROMPT, TOKENS = 64, 32


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("case")
    parser.add_argument("device")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--toy", action="store_true")
    parser.add_argument("--seconds", type=float)
    args = parser.parse_args()
    if args.toy:
        generation.LAYERS, generation.VOCABULARY = 2, 512
    return args


def bert(args: argparse.Namespace) -> tuple[steps.Encoder, Callable[[], tuple]]:
    """BERT-base's sizes, and what draws a batch for it."""
    rows, *sizes = (2, 100, 16, 128, 2, 2) if args.toy else (32, 30522, 128, 768, 12, 2)
    words, length, *_ = sizes
    return steps.Encoder(*sizes), lambda: (
        steps.below(words, rows, length),
        steps.below(2, rows * length),
    )


def llama_weight(name: str, shape: list[int]) -> np.ndarray:
    """Drawn by name, as [outputs, inputs], so that nothing is downloaded."""
    random = np.random.default_rng(list(name.encode()))
    return random.standard_normal(shape, "float32") * 0.02 + (len(shape) == 1)


def time_decoding(
    start: Callable[[object], Callable[[], None]],
    feed: Callable[[object], object],
    to_tensor: Callable[[np.ndarray], object],
    to_numpy: Callable[[object], np.ndarray],
    args: argparse.Namespace,
) -> None:
    """`start` reads a prompt, and returns what takes the cache back to its end.

    A step feeds fixed tokens one by one, and waits only for the last one's logits.
    """
    rewind = start(to_tensor(steps.below(generation.VOCABULARY, 1, PROMPT)))
    tokens = [to_tensor(steps.below(generation.VOCABULARY, 1, 1)) for _ in range(TOKENS)]

    def step() -> np.ndarray:
        rewind()
        for token in tokens:
            logits = feed(token)
        return to_numpy(logits)

    measure.report(step, lambda: measure.fingerprint(step()), args.seconds, calls=TOKENS)


def time_op(
    op: Callable[..., tuple],
    to_tensor: Callable[[np.ndarray, str], object],
    to_numpy: Callable[[object], np.ndarray],
    synchronize: Callable[[], None],
    args: argparse.Namespace,
) -> None:
    """A step queues many calls and waits for the last, so a wait is not charged to each."""
    dtype, shapes = OPS[args.case]
    random = np.random.default_rng(0)
    inputs = []
    for shape in shapes:
        sizes = [min(size, 24) for size in shape] if args.toy else shape
        values = random.standard_normal(min(math.prod(sizes), 1_000_003), "float32")
        inputs.append(to_tensor(np.resize(values, sizes), dtype))
    calls = 2 if args.toy else 5000 if args.case == "tiny-add" else 100

    def step() -> None:
        for _ in range(calls):
            op(*inputs)
        synchronize()

    results = op(*inputs)
    moved = sum(math.prod(t.shape) * t.element_size() for t in (*inputs, *results))
    samples = [to_numpy(t.flatten()[:: 1 if args.toy else 1009]) for t in results]
    del results
    measure.report(
        step, lambda: measure.fingerprint(*samples), args.seconds, calls=calls, bytes=moved
    )
