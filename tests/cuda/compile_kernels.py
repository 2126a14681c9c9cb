"""Compiles the kernels in a folder through the CUDA plugin. Errors and warnings fail it, and
spilled registers are listed."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cuda_table import Plugin, Refusal, find_library

TARGETS = ("sm_80", "sm_90")


def main(folder):
    paths = sorted(Path(folder).glob("*.kernel"))
    if not paths:
        return f"there is no kernel in {folder}"
    plugin = Plugin(find_library())

    def judge(path, target):
        try:
            code, log = plugin.compile(target, path.read_text())
            log += "" if b".text.proa_kernel" in code else "\nit has no entry point"
        except Refusal as error:
            log = str(error)
        if not log:
            return "clean"
        print(f"{path} for {target}: {log}", flush=True)
        return "spills" if all("are spilled" in line for line in log.splitlines()) else "fails"

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = [pool.submit(judge, path, target) for path in paths for target in TARGETS]
    verdicts = [job.result() for job in jobs]
    print(
        f"{len(paths)} kernels for {' and '.join(TARGETS)}: {verdicts.count('fails')} compiles"
        f" failed, and {verdicts.count('spills')} spilled registers"
    )
    return int("fails" in verdicts)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
