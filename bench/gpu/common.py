"""The single ops' inputs, and the timing loop that both engines share."""

import argparse
import math
from collections.abc import Callable

import numpy as np

import measure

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


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("case")
    parser.add_argument("device")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--toy", action="store_true")
    parser.add_argument("--seconds", type=float)
    return parser.parse_args()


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
