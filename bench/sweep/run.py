#!/usr/bin/env python3
"""Times every op of the op table on proa, Paddle and PyTorch: tiny and large, forward and backward.

Prints the geometric means of proa's lead over the faster peer, and the losers, worst first. Exits 1
if there is a loser, or if proa fails. Example: run.py 'fft.*' '*pool2d' --reuse --all
"""

import argparse
import contextlib
import fnmatch
import itertools
import json
import math
import os
import pathlib
import pickle
import shlex
import statistics
import subprocess
import sys

HERE = pathlib.Path(__file__).resolve().parent
sys.path[0] = str(HERE.parent)
import compare  # noqa: E402
from sweep import calls  # noqa: E402

PEERS = ("paddle", "torch")
SIZES, DIRECTIONS = ("tiny", "large"), ("forward", "backward")
NOISE = 1.1
TOLERANCE = 2e-3
Results = dict[str, dict[str, dict]]  # by engine, then by "NAME SIZE DIRECTION"


def start(engine: str, args: argparse.Namespace) -> subprocess.Popen:
    if engine == "proa":
        command = [*shlex.split(args.proa), HERE / "on_paddle.py"]
    else:
        name, script, _ = compare.ENGINES[engine]
        command = [compare.PEERS / name / "bin" / "python", HERE / script]
    variables = compare.environment(args.threads, peer=engine != "proa")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, env=variables, **pipes)


def measure(engine: str, keys: list[str], seconds: float, args: argparse.Namespace) -> dict:
    """One engine at a time, since idle ones spin."""
    found, worker, rows = {}, None, calls.rows()
    for (name, size), group in itertools.groupby(keys, lambda key: key.split()[:2]):
        call = calls.call_of(rows[name], size, args.dtype)
        for key in group:
            direction = key.split()[2]
            if direction == "backward" and not call.has_gradient:
                continue
            worker = worker or start(engine, args)
            try:
                pickle.dump((call, direction, seconds), worker.stdin, pickle.HIGHEST_PROTOCOL)
                worker.stdin.flush()
                found[key] = pickle.load(worker.stdout)
            except (EOFError, BrokenPipeError):
                found[key], worker = {"error": f"ended with status {worker.wait()}"}, None
    if worker:
        worker.communicate()
    return found


def agrees(got: dict, want: dict) -> bool:
    """Each result's size is the same, and its sums are, next to the sum of magnitudes."""
    return all(
        a[0] == b[0] and (len(a) == 1 or math.dist(a, b) <= TOLERANCE * a[1] + 1e-6)
        for a, b in zip(got["check"], want["check"], strict=False)
    )


def standing(results: Results, key: str) -> dict[str, float | str]:
    """Each engine's time, or why it does not count."""
    own = results["proa"][key]
    cells = {}
    for engine in ("proa", *PEERS):
        result = results[engine].get(key, {"error": "not timed"})
        is_right = "error" in own or "error" in result or agrees(own, result)
        cells[engine] = result.get("error") or (result["seconds"] if is_right else "disagrees")
    return cells


def leads_of(results: Results, keys: list[str]) -> dict[str, float]:
    leads = {}
    for key in keys:
        own, *others = standing(results, key).values()
        times = [time for time in others if isinstance(time, float)]
        if times and isinstance(own, float):
            leads[key] = min(times) / own
    return leads


def report(results: Results, keys: list[str], args: argparse.Namespace) -> int:
    def line(key: str, width: int) -> str:
        cells = [
            f"{engine} {cell * 1e6:.4g}" if isinstance(cell, float) else f"{engine} {cell[:width]}"
            for engine, cell in standing(results, key).items()
        ]
        return f"{key.replace('nn.functional', 'F'):54} {' | '.join(cells)}"

    leads = leads_of(results, keys)
    losers = [key for key in leads if leads[key] < 1 / NOISE]
    print("Not counted:", *(line(key, args.why) for key in keys if key not in leads), sep="\n  ")
    print("Times in microseconds, worst first:")
    for key in sorted(leads if args.all else losers, key=leads.get):
        print(f"  {leads[key]:6.2f}x {line(key, args.why)}")
    for part in [*(f"{size} {direction}" for size in SIZES for direction in DIRECTIONS), ""]:
        if chosen := [key for key in leads if key.endswith(part)]:
            mean = statistics.geometric_mean(leads[key] for key in chosen)
            lost = sum(key in losers for key in chosen)
            print(f"{part or 'all':15} {mean:.2f}x; {lost} of {len(chosen)} slower")
    return int(bool(losers) or any("error" in results["proa"][key] for key in keys))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of ops' names, as in a shell")
    parser.add_argument("--size", choices=SIZES)
    parser.add_argument("--dtype", default="float32", choices=["float32", "float64"])
    parser.add_argument("--reuse", nargs="*", help="engines whose stored times serve; the peers")
    parser.add_argument("--all", action="store_true", help="list the winners too")
    parser.add_argument("--why", type=int, default=14, help="characters of each error to show")
    parser.add_argument("--seconds", type=float, default=0.005, help="for each measurement")
    parser.add_argument("--rounds", type=int, default=3, help="the most times a loser is timed")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--proa", default=os.environ.get("PROA_RUN", "proa run"))
    args = parser.parse_args()
    reused = () if args.reuse is None else args.reuse or PEERS

    store = HERE.parents[1] / "build" / f"sweep-{args.dtype}.json"
    results: Results = {engine: {} for engine in ("proa", *PEERS)}
    with contextlib.suppress(FileNotFoundError):
        results = json.loads(store.read_text())
    names = [n for n in calls.rows() if any(fnmatch.fnmatch(n, p) for p in args.patterns)]
    parts = itertools.product(names, [args.size] if args.size else SIZES, DIRECTIONS)
    keys = wanted = [" ".join(part) for part in parts]
    for turn in range(args.rounds):
        for engine in [engine for engine in results if engine not in reused]:
            old = results[engine]
            for key in () if turn else wanted:
                old.pop(key, None)
            for key, new in measure(engine, wanted, args.seconds * (1 + 2 * turn), args).items():
                if not turn or new.get("seconds", math.inf) < old[key].get("seconds", 0):
                    old[key] = new
            store.parent.mkdir(exist_ok=True)
            store.write_text(json.dumps(results))
        keys = [key for key in keys if key in results["proa"]]
        wanted = [key for key, lead in leads_of(results, keys).items() if lead < 1]
    return report(results, keys, args)


if __name__ == "__main__":
    sys.exit(main())
