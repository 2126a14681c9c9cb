"""Times one case of a workload and prints a JSON line for compare.py."""

import argparse
import json
import os
import pathlib
import resource
import statistics
import time
from collections.abc import Callable

import numpy as np

PEERS = pathlib.Path(os.environ.get("PROA_PEERS", "~/.cache/proa-peers")).expanduser()
FILES = PEERS / "files"  # what a workload's prepare scripts export or draw


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("case")
    parser.add_argument("--mode", default="", help="the engine's variant, as compare.py names it")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=2.0, help="how long to keep timing")
    return parser.parse_args(namespace=argparse.Namespace(bfloat16=False))


def fingerprint(*arrays: object) -> list[float]:
    """Seeded weighted sums, which every element moves: engines show that they did the same work."""
    sums = []
    for array in map(np.asarray, arrays):
        values = array.real + array.imag if np.iscomplexobj(array) else array
        weighted = values.ravel() * np.random.default_rng(0).standard_normal(array.size, "float32")
        sums += [float(part.sum(dtype="float64")) for part in np.array_split(weighted, 4)]
    return sums


def report(
    step: Callable[[], object], check: Callable[[], list[float]], seconds: float, **facts: float
) -> None:
    """`step` does one unit of work and returns when it is complete; `check` runs before it."""
    start = time.perf_counter()
    checked = check()
    step()
    first = time.perf_counter() - start

    warm_until = time.perf_counter() + seconds / 2
    calls = 0
    while calls < 2 or time.perf_counter() < warm_until:
        step()
        calls += 1
    batch = max(1, int(calls / seconds / 500))  # about a millisecond a sample, for very short steps

    samples: list[float] = []
    stop = time.perf_counter() + seconds
    while len(samples) < 3 or time.perf_counter() < stop:
        start = time.perf_counter()
        for _ in range(batch):
            step()
        samples.append((time.perf_counter() - start) / batch)

    owners = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    peak_mb = max(resource.getrusage(owner).ru_maxrss for owner in owners) / 1024
    print(
        json.dumps(
            {
                "seconds": statistics.median(samples),
                "first": first,
                "peak_mb": peak_mb,
                "check": checked,
                **facts,
            }
        )
    )
