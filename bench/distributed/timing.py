"""The loop that every engine's ranks share. They must all take the same number of steps."""

import functools
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np

from train import common


def timed(step: Callable[[], object], count: int) -> float:
    samples = []
    for _ in range(count):
        start = time.perf_counter()
        step()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def time_cases(rank: int, to_tensor: Callable, all_reduce: Callable, trainer: Callable) -> None:
    """The command line has the seconds for each case, and then the cases."""
    seconds, *cases = sys.argv[1:]
    for case in cases:
        if case.isdecimal():
            all_reduce(x := to_tensor(np.full(int(case) // 4, rank + 1, "float32")))
            check = [x.min().item(), x.max().item()]
            x = to_tensor(np.zeros(int(case) // 4, "float32"))  # Sums of these stay finite.
            step = functools.partial(all_reduce, x)
        else:
            batches = [[*map(to_tensor, common.BATCH[case]())] for _ in range(4)][rank::2]
            step = in_turn(trainer(case), batches)
            check = [step() for _ in range(common.CHECKED_STEPS)]
        all_reduce(both := to_tensor(np.array([timed(step, 5)], "float32")))
        count = max(5, int(2 * float(seconds) / both.item()))
        timed(step, count // 2)
        print(json.dumps({"case": case, "seconds": timed(step, count), "check": check}), flush=True)


def in_turn(step: Callable[..., float], batches: list) -> Callable[[], float]:
    cycle = itertools.cycle(batches)
    return lambda: step(*next(cycle))
