"""Whatever a call is given, it returns or raises a clear error. See the scripts that these run.

PROA_FUZZ_SEED is the first seed, and PROA_FUZZ_COUNT about the number of calls.
"""

import itertools
import os
import pathlib
import signal
import subprocess
import sys

import pytest


def faults(script, first, end):
    """Yields each call that ended badly, and how. After a crash or a hang, a new child goes on."""
    while first < end:
        child = subprocess.run(
            [sys.executable, pathlib.Path(__file__).with_name(script), str(first), str(end)],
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


FORKS = pytest.mark.cpu_only("it forks")


@pytest.mark.parametrize(
    ("script", "calls_per_seed"),
    [
        ("bad_calls.py", 1),
        pytest.param("bad_programs.py", 75, marks=FORKS),
        pytest.param("bad_files.py", 150, marks=FORKS),
    ],
)
def test_nothing_ends_badly(script, calls_per_seed):
    first = int(os.environ.get("PROA_FUZZ_SEED", 0))
    seeds = max(int(os.environ.get("PROA_FUZZ_COUNT", 3000)) // calls_per_seed, 1)
    found = list(faults(script, first, first + seeds))
    assert not found, "\n".join(found)
