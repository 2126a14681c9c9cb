#!/usr/bin/env python3
"""Times single ops, training steps and decoding on a GPU, beside PyTorch eager and compiled.

Exits 1 if proa fails, disagrees with PyTorch or misses a target. Example: run.py softmax mlp
"""

import argparse
import os
import pathlib
import sys

import tomllib

HERE = pathlib.Path(__file__).resolve().parent
sys.path[0] = str(HERE.parent)

import compare  # noqa: E402
from gpu.common import MODELS, OPS  # noqa: E402

TRAINING = tomllib.loads((HERE.parent / "train/cases.toml").read_text())
CASES = [*OPS, *TRAINING, *MODELS][1:]
LEAST_SHARE_OF_LIMIT = 0.85
MOST_TINY_SECONDS = 3.4e-6
LEAST_LEADS = {"torch": 2.0, "torch-compile": 0.95}


def run(engine: str, case: str, args: argparse.Namespace) -> dict | None:
    """Each has a process of its own, since a fault on a GPU lasts as long as the process."""
    variables = compare.environment(threads=4, peer=False)
    if inherited := os.environ.get("PYTHONPATH"):
        variables["PYTHONPATH"] += ":" + inherited
    if engine == "proa":
        command = [
            sys.executable,
            "-m",
            "proa_launcher",
            "run",
            HERE / "on_paddle.py",
            case,
            args.device,
        ]
    else:
        peer = compare.PEERS / "peers/bin/python"
        device = "cpu" if args.toy else args.device.replace("gpu", "cuda")
        command = [peer if peer.exists() else sys.executable, HERE / "on_torch.py", case, device]
        command += ["--compile"] * (engine == "torch-compile")
    command += [f"--seconds={args.seconds}"] + ["--toy"] * args.toy
    return compare.result_of(engine, command, variables)


def judge(case: str, times: dict[str, float], floor: float) -> list[tuple[str, bool]]:
    """For each of the case's targets, how proa stands and whether it meets it."""
    seconds = times["proa"]
    if case == "tiny-add":
        return [(f"target {MOST_TINY_SECONDS * 1e6} us", seconds < MOST_TINY_SECONDS)]
    if case in OPS:
        share = floor / seconds
        text = f"floor {floor * 1e6:.1f} us: {share:.0%}, target {LEAST_SHARE_OF_LIMIT:.0%}"
        return [(text, share >= LEAST_SHARE_OF_LIMIT)]
    targets = {"torch-compile": MODELS[case]} if case in MODELS else LEAST_LEADS
    leads = {peer: times[peer] / seconds for peer in targets if peer in times}
    return [
        (f"{lead:.2f}x {peer}, target {targets[peer]}x", lead >= targets[peer])
        for peer, lead in leads.items()
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--peers", default=",".join(LEAST_LEADS), help="'' for proa alone")
    parser.add_argument("--seconds", type=float, default=0.5)
    parser.add_argument(
        "--toy", action="store_true", help="tiny ops and models, and peers on the CPU"
    )
    args = parser.parse_args()
    peers = list(filter(None, args.peers.split(",")))
    if unknown := {*args.cases} - {"copy", *CASES} | {*peers} - {*LEAST_LEADS}:
        parser.error(f"there is no case or peer called {', '.join(sorted(unknown))}")

    copies = [run(engine, "copy", args) for engine in ["proa", *peers[:1]]]
    if not copies[0]:
        return 1
    rate = max(r["bytes"] * r["calls"] / r["seconds"] for r in copies if r)
    print(f"the faster copy moves {rate / 1e12:.3g} TB/s, counting reads and writes", flush=True)

    cases, missed = args.cases or CASES, []
    for case in cases:
        results = {e: r for e in [*peers, "proa"] if (r := run(e, case, args))}
        times = {e: r["seconds"] / r.get("calls", 1) for e, r in results.items()}
        in_halves = 0.1 if case.startswith("llama") else 2e-2
        tolerance = TRAINING[case].get("tolerance", 1e-3) if case in TRAINING else in_halves
        checks = [r["check"] for r in results.values()]
        if "proa" not in results:
            verdicts = [("proa failed", False)]
        elif not compare.agrees(checks[-1], checks[0], tolerance):
            verdicts = [(f"WRONG: {checks[-1]}, not {checks[0]}", False)]
        else:
            verdicts = judge(case, times, results["proa"].get("bytes", 0) / rate)
        verdicts += [(f"{peer} failed", False) for peer in peers if peer not in results]
        cells = [f"{e} {t * 1e6:,.1f} us" for e, t in times.items()]
        cells += [text + " MISSED" * (not is_met) for text, is_met in verdicts]
        print(f"{case}: {' | '.join(cells)}", flush=True)
        missed += [case] * (not all(is_met for _, is_met in verdicts))
    print(f"{len(missed)} of {len(cases)} under target: {', '.join(missed) or 'none'}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
