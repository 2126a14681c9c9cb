"""Whatever an op or a method is given, it returns or raises a clear error. See bad_calls.py.

PROA_FUZZ_SEED is the first call's seed, and PROA_FUZZ_COUNT the number of calls.
"""

import itertools
import os
import pathlib
import signal
import subprocess
import sys

SCRIPT = pathlib.Path(__file__).with_name("bad_calls.py")


def faults(first, end):
    """Yields each call that ended badly, and how. After a crash or a hang, a new child goes on."""
    while first < end:
        child = subprocess.run(
            [sys.executable, SCRIPT, str(first), str(end)],
            capture_output=True,
            text=True,
            env=os.environ | {"POCL_MEMORY_LIMIT": "1"},
        )
        lines = child.stdout.splitlines()
        assert child.returncode <= 0 and lines, child.stderr
        yield from (f"{a}\n  {b}" for a, b in itertools.pairwise(lines) if b.startswith("!"))
        if child.returncode == 0:
            return
        yield f"{lines[-1]}\n  ! {signal.strsignal(-child.returncode)} {child.stderr[-300:]}"
        first = int(lines[-1].split()[0]) + 1


def test_bad_calls():
    first = int(os.environ.get("PROA_FUZZ_SEED", 0))
    found = list(faults(first, first + int(os.environ.get("PROA_FUZZ_COUNT", 3000))))
    assert not found, "\n".join(found)
