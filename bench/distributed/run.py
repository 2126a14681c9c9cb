#!/usr/bin/env python3
"""Times all-reduce and data-parallel training on 2 ranks of this host, each with one thread.

Paddle and PyTorch use Gloo. Exits 1 if proa fails, disagrees or is under twice the better of them.
Example: run.py 4096 mlp
"""

import argparse
import json
import os
import pathlib
import shlex
import socket
import subprocess
import sys

HERE = pathlib.Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from compare import PEERS, agrees, environment  # noqa: E402

CASES = [*(str(4096 << shift) for shift in range(0, 15, 2)), "mlp", "resnet18", "transformer"]
ENGINES = {
    "proa": [*shlex.split(os.environ.get("PROA_RUN", "proa run")), HERE / "on_paddle.py"],
    "paddle": [PEERS / "paddle-3.3/bin/python", HERE / "on_paddle.py"],
    "torch": [PEERS / "peers/bin/python", HERE / "on_torch.py"],
}
TARGET = 2.0


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def run(engine: str, arguments: list[str]) -> dict[str, dict]:
    """Starts the ranks with the variables that each engine's launcher would give them."""
    ends = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    shared = environment(1, peer=engine != "proa") | {
        "PADDLE_MASTER": ends[0],
        "PADDLE_TRAINERS_NUM": "2",
        "PADDLE_TRAINER_ENDPOINTS": ",".join(ends),
        "PADDLE_DISTRI_BACKEND": "gloo",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    ranks = [
        subprocess.Popen(
            ENGINES[engine] + arguments,
            env=shared | {"PADDLE_TRAINER_ID": str(rank), "PADDLE_CURRENT_ENDPOINT": end},
            stdout=subprocess.DEVNULL if rank else subprocess.PIPE,
            text=True,
        )
        for rank, end in enumerate(ends)
    ]
    lines = ranks[0].communicate()[0].splitlines()
    if ranks[0].returncode:
        ranks[1].kill()
    ranks[1].wait()
    results = [json.loads(line) for line in lines if line.startswith('{"case"')]
    return {result["case"]: result for result in results}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help="bytes, or models of bench/train")
    parser.add_argument("--engines", default=",".join(ENGINES))
    parser.add_argument("--seconds", default="0.5", help="how long to time each case")
    parser.add_argument("--rounds", type=int, default=2, help="the best one counts")
    args = parser.parse_args()
    results: dict[str, dict] = {name: {} for name in args.engines.split(",")}
    for name in [*results] * args.rounds:
        for case, result in run(name, [args.seconds, *args.cases]).items():
            best = results[name].get(case, result)
            results[name][case] = min(best, result, key=lambda found: found["seconds"])
    print(f"{'µs':12}", *(f"{name:>10}" for name in results), "      lead")
    falls_short = False
    for case in args.cases:
        row = {name: found[case] for name, found in results.items() if case in found}
        times = [
            f"{row[name]['seconds'] * 1e6:10.1f}" if name in row else "    failed"
            for name in results
        ]
        ours, verdict = row.pop("proa", None), ""
        if ours and row:
            lead = min(peer["seconds"] for peer in row.values()) / ours["seconds"]
            is_same = all(agrees(ours["check"], peer["check"], 5e-3) for peer in row.values())
            verdict = f"{lead:9.2f}x" if is_same else " disagrees"
            falls_short |= lead < TARGET or not is_same
        falls_short |= ours is None
        print(f"{case:12}", *times, verdict)
    return int(falls_short)


if __name__ == "__main__":
    sys.exit(main())
