#!/usr/bin/env python3
"""Runs workloads on proa and its peers, side by side, and prints proa's lead over the best peer.

A workload is a folder with a cases.toml; each case names its peers and its target. Exits 1 if proa
fails, disagrees with the first peer or misses a target. Example: compare.py train ocr/det
"""

import argparse
import json
import math
import os
import pathlib
import shlex
import subprocess
import sys

import tomllib

HERE = pathlib.Path(__file__).resolve().parent
PEERS = pathlib.Path(os.environ.get("PROA_PEERS", "~/.cache/proa-peers")).expanduser()

# engine: (environment, script, mode)
ENGINES = {
    "paddle": ("paddle-3.3", "on_paddle.py", ""),
    "paddle-onednn": ("paddle-3.2", "on_paddle.py", "onednn"),
    "torch": ("peers", "on_torch.py", ""),
    "torch-compile": ("peers", "on_torch.py", "compile"),
    "jax": ("peers", "on_jax.py", ""),
    "numpy": ("peers", "on_numpy.py", ""),
    "onnxruntime": ("peers", "on_onnx.py", "onnxruntime"),
    "openvino": ("peers", "on_onnx.py", "openvino"),
    "llama.cpp": ("peers", "on_llama_cpp.py", ""),
}


def environment(threads: int, peer: bool = True) -> dict[str, str]:
    """Peers get the settings that an expert would give them; proa runs on its defaults."""
    # Some machines pin OpenBLAS to an old core, or forbid bytecode caches: both slow the peers.
    dropped = ("OPENBLAS_", "PYTHONDONTWRITEBYTECODE")
    variables = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
    variables["PYTHONPATH"] = str(HERE)
    variables["OMP_NUM_THREADS"] = str(threads)
    # These libraries report usage over the network unless told not to.
    variables |= dict.fromkeys(
        ["HF_HUB_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT", "ORT_DISABLE_TELEMETRY"], "1"
    )
    if peer:
        variables |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34)}
        if "avx512f" in pathlib.Path("/proc/cpuinfo").read_text():
            variables["MKL_DEBUG_CPU_TYPE"] = "7"  # or Paddle's MKL runs 5x slower on AMD
    return variables


def run(engine: str, folder: pathlib.Path, case: str, args: argparse.Namespace) -> dict | None:
    if engine == "proa":
        command, script, mode = shlex.split(args.proa), "on_paddle.py", ""
    else:
        name, script, mode = ENGINES[engine]
        command = [str(PEERS / name / "bin" / "python")]
    command += [
        str(folder / script),
        case,
        f"--mode={mode}",
        f"--threads={args.threads}",
        f"--seconds={args.seconds}",
    ]
    return result_of(engine, command, environment(args.threads, peer=engine != "proa"))


def result_of(engine: str, command: list, variables: dict[str, str]) -> dict | None:
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    lines = [line for line in done.stdout.splitlines() if line.startswith('{"seconds"')]
    if done.returncode or not lines:
        print(f"  {engine} failed: {done.stderr.strip()[-300:]}", file=sys.stderr)
        return None
    return json.loads(lines[-1])


def agrees(got: list[float], want: list[float], tolerance: float) -> bool:
    scale = tolerance * max(map(abs, want))
    return len(got) == len(want) and all(
        abs(g - w) <= scale for g, w in zip(got, want, strict=False)
    )


def compare(folder: pathlib.Path, case: str, spec: dict, args: argparse.Namespace) -> float:
    """Prints one row. Returns proa's speed over the best peer's: 0 if proa fails or is wrong."""
    peers = [p for p in spec["peers"] if not args.peers or p in args.peers] or spec["peers"][:1]
    best: dict[str, dict] = {}
    for _ in range(args.rounds):
        for engine in peers + ["proa"] * bool(args.proa):
            result = run(engine, folder, case, args)
            if result and (engine not in best or result["seconds"] < best[engine]["seconds"]):
                best[engine] = result
    want = next((best[p]["check"] for p in peers if p in best), None)
    right = {
        e: r
        for e, r in best.items()
        if want and agrees(r["check"], want, spec.get("tolerance", 1e-3))
    }
    cells = [
        f"{e} {r['seconds'] * 1e3:.4g} ms ({r['first']:.2g} s first, {r['peak_mb']:.0f} MB)"
        + " WRONG" * (e not in right)
        for e, r in best.items()
    ]
    times = [r["seconds"] for e, r in right.items() if e != "proa"]
    ratio = min(times) / right["proa"]["seconds"] if times and "proa" in right else 0.0
    verdict = f" | {ratio:.2f}x, target {spec['target']}x" if args.proa else ""
    print(f"{folder.name}/{case}: {' | '.join(cells)}{verdict}", flush=True)
    return ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workload or workload/case; all by default")
    parser.add_argument(
        "--proa",
        default=os.environ.get("PROA_RUN", "proa run"),
        help="the command that runs a Paddle script on proa; '' for peers alone",
    )
    parser.add_argument("--peers", type=lambda text: text.split(","), help="only these peers")
    parser.add_argument("--root", type=pathlib.Path, default=HERE, help="where the workloads are")
    parser.add_argument("--rounds", type=int, default=2, help="each engine's best round counts")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=2.0)
    args = parser.parse_args()

    ratios, missed = [], []
    for name in args.names or sorted(p.parent.name for p in args.root.glob("*/cases.toml")):
        workload, _, only = name.partition("/")
        folder = args.root.resolve() / workload
        cases = tomllib.loads((folder / "cases.toml").read_text())
        for script in sorted(folder.glob("prepare_*.py")):  # prepare_<environment>.py
            python = PEERS / script.stem.removeprefix("prepare_") / "bin" / "python"
            subprocess.run([python, script], env=environment(args.threads), check=True)
        for case in [only] if only else cases:
            ratios.append(compare(folder, case, cases[case], args))
            if ratios[-1] < cases[case]["target"]:
                missed.append(f"{workload}/{case} {ratios[-1]:.2f}x")
    if not args.proa:
        return 0
    mean = math.prod(ratios) ** (1 / len(ratios))
    print(
        f"{mean:.2f}x the best peer (geometric mean); {len(missed)} of {len(ratios)} under target"
        + (": " + ", ".join(missed) if missed else "")
    )
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
